"""Renames programs in all traces at once."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping

from npl_tf.errors import InputError
from npl_tf.traces.authorship import is_model_labelled, signed
from npl_tf.traces.records import to_step, tree_of
from npl_tf.traces.trace import PUSH, Action, Trace, places


def rename_programs(traces: Iterable[Trace], names: Mapping[str, str]) -> Iterator[Trace]:
    """`names` leads from old to new. Who labelled each tree stays the same."""
    if not all(names.values()):
        raise InputError("a program's new name cannot be empty")
    seen: set[str] = set()

    def new_name(name: str) -> str:
        seen.add(name)
        return names.get(name, name)

    def renamed(action: Action) -> Action:
        return action._replace(name=new_name(action.name)) if action.kind == PUSH else action

    for trace in traces:
        actions, extras = list(map(renamed, trace.actions)), dict(trace.extras)
        if not trace.annotated and (tree := tree_of(trace)) is not None:
            extras["open_tree"] = [to_step(renamed(action)) for action in tree]
        moves = zip(places(trace.actions), places(actions), strict=True)
        result = dataclasses.replace(
            trace,
            actions=actions,
            program=new_name(trace.program),
            extras=extras,
            step_extras={to: trace.step_extras[at] for at, to in moves if at in trace.step_extras},
            marks=[mark._replace(call=renamed(mark.call)) for mark in trace.marks],
        )
        yield signed(result) if is_model_labelled(trace) and actions != trace.actions else result
    if missing := names.keys() - seen:
        listed = ", ".join(f"{name!r:.60}" for name in sorted(seen)[:20])
        raise InputError(f"no trace has a program {min(missing)!r:.60}; they have {listed}")
