"""Puts the calls of an edited outline into the traces that it was written from."""

import dataclasses
import itertools
import logging
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from npl_tf.errors import InputError
from npl_tf.traces.authorship import is_person_labelled, without_parse_keys
from npl_tf.traces.marks import calls_of
from npl_tf.traces.outlines import notation
from npl_tf.traces.outlines.notation import Seal, spell
from npl_tf.traces.outlines.reading import Section, read_outline
from npl_tf.traces.trace import OP, POP, PUSH, RETURN, Action, Trace, places

_logger = logging.getLogger(__name__)


def apply_outline(path: str | Path, traces: Iterable[Trace]) -> Iterator[Trace]:
    """Yields every trace. One that the outline lacks, or shows unedited, stays as it is."""
    sections, edited, count = read_outline(Path(path)), [], 0
    for count, trace in enumerate(traces, 1):
        section = sections.pop(count - 1, None)
        result = _applied(section, trace) if section else trace
        if result is not trace:
            state = "annotated" if result.annotated else "partial" if result.marks else "flat"
            edited.append(f"{count - 1} ({state})")
        yield result
    for number, section in sections.items():
        raise InputError(f"{section.source}: there is no trace {number} among the {count:,} given")
    listed = ": " + ", ".join(edited[:10]) + ", ..." * (len(edited) > 10) if edited else ""
    _logger.info("the outline changes %s of %s traces%s", f"{len(edited):,}", f"{count:,}", listed)


def _applied(section: Section, trace: Trace) -> Trace:
    _, state, seal = section.heading
    now = Seal.of(trace, state, [])
    if seal and seal.identity != now.identity:
        raise InputError(
            f"{section.source}: this was not written from {trace.name}; give the outline's own "
            "files, in their order, and read their columns in the same way"
        )
    _require_operations(section, trace)
    tree, *others = trees = section.trees()

    def was_shown(state: str, tree: Sequence[Action]) -> bool:
        return seal is not None and Seal.of(trace, state, tree).shown == seal.shown

    if any(was_shown(state, one) for one in trees):
        return trace
    if others and others[0] != tree:
        source = next(line.source for line in section.lines if "\t" in line.indent)
        raise InputError(f"{source}: the nesting depends on a tab's width; use only tabs or spaces")
    has_calls = any(action.kind == PUSH for action in tree)
    if state == notation.FLAT and has_calls and any(was_shown(s, tree) for s in notation.STATES):
        raise InputError(f"{section.source}: to make the trace flat, delete its calls too")
    result = _with_tree(section, trace, tree, has_calls)
    if seal and seal.labels != now.labels and (trace.marks or is_person_labelled(trace)):
        if Seal.of(result, state, []).labels == now.labels:
            return trace
        raise InputError(
            f"{section.source}: {trace.name} has been annotated since this outline was written; "
            "to replace those calls, delete the checksum from this heading"
        )
    return dataclasses.replace(result, step_extras=_carried(section, trace, result.actions))


def _require_operations(section: Section, trace: Trace) -> None:
    lines = [line for line in section.lines if line.action.kind == OP]
    for line, operation in itertools.zip_longest(lines, trace.operations):
        if line is None or operation is None or spell(line.action) != spell(operation):
            source = (line or section.lines[-1]).source if section.lines else section.source
            found = f"`{spell(line.action):.80}`" if line else "no more operations"
            wanted = f"`{spell(operation):.80}`" if operation else "no more operations"
            raise InputError(
                f"{source}: the outline has {found} where {trace.name} has {wanted}; only calls "
                "may change, and a call's line ends in a colon"
            )


def _with_tree(section: Section, trace: Trace, tree: list[Action], has_calls: bool) -> Trace:
    """A cut-off trace cannot be annotated in full, so its calls become marks."""
    flat, state = without_parse_keys(trace.flat()), section.heading.state
    if trace.finished and state != notation.PARTIAL and (has_calls or state != notation.FLAT):
        operations = iter(trace.operations)
        actions = [next(operations) if action.kind == OP else action for action in tree]
        return dataclasses.replace(flat, actions=[*actions, RETURN], annotated=True, marks=[])
    for line in section.lines:
        if line.action.kind == PUSH and not line.has_body:
            raise InputError(
                f"{line.source}: in a partial or cut-off trace, a call must perform an operation"
            )
    return dataclasses.replace(flat, marks=calls_of(tree))


def _carried(section: Section, trace: Trace, actions: list[Action]) -> dict[Hashable, Any]:
    """The steps' times and meta. Those of a call follow it if it is renamed or moved."""
    kept = trace.flat().step_extras
    old, new = _calls(trace.actions), _calls(actions)
    # Calls are paired by all of name, start and end, and then by less and less.
    for parts in ((0, 1, 2), (1, 2), (0, 1), (0, 2)):
        waiting: dict[tuple, list] = {}
        for steps, call in reversed(new.items()):
            waiting.setdefault(tuple(call[part] for part in parts), []).append(steps)
        for steps, call in list(old.items()):
            if matches := waiting.get(tuple(call[part] for part in parts)):
                pairs = zip(steps, match := matches.pop(), strict=True)
                kept |= {to: trace.step_extras[at] for at, to in pairs if at in trace.step_extras}
                del old[steps], new[match]
    if lost := [call[0] for steps, call in old.items() if trace.step_extras.keys() & steps]:
        warnings.warn(
            f"{section.source}: {len(lost):,} call(s) with a time or meta, such as "
            f"{lost[0]!r:.60}, are gone; only {trace.name} still has those",
            stacklevel=2,
        )
    return kept


def _calls(actions: list[Action]) -> dict[tuple[Hashable, Hashable], tuple[str, int, int]]:
    """Each call's name, start and end, by the `places` of its own step and of its return."""
    found, running, calls = {}, [], iter(calls_of(actions))
    for action, place in zip(actions, places(actions), strict=True):
        if action.kind == PUSH:
            running.append((place, next(calls)))
        elif action.kind == POP and running:
            opening, (call, start, end) = running.pop()
            found[opening, place] = call.name, start, end
    return found
