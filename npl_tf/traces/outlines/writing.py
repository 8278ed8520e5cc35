"""Writes traces as an outline."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from npl_tf.files.lines import write_lines
from npl_tf.files.text import printable
from npl_tf.traces.authorship import is_person_labelled
from npl_tf.traces.cells import plain
from npl_tf.traces.marks import calls_of, find_marks
from npl_tf.traces.outlines import notation
from npl_tf.traces.outlines.notation import Heading, Seal, spell, spell_name, spell_value
from npl_tf.traces.records import tree_of
from npl_tf.traces.trace import MAIN, OP, POP, PUSH, RETURN, Action, Observation, Trace
from npl_tf.traces.trees import build_tree

INSTRUCTIONS = """\
# To add a call, write `NAME:` or `NAME(ARGUMENT, ...):` and indent its actions below it.
# A trace that you edit counts as annotated by you in full. In its heading, write `partial` to
# leave the other calls open, or `annotated` to accept it unedited. Leave the operations alone."""

_INDENT = "    "
_COMMENT_COLUMN = 40
_COMMENT_WIDTH = 100


def write_outline(path: str | Path, traces: Iterable[Trace]) -> None:
    """Writes all of a file's traces, in their order, for `apply_outline`."""
    write_lines(path, outline_lines(enumerate(traces)))


def outline_lines(traces: Iterable[tuple[int, Trace]]) -> Iterator[bytes]:
    """Each trace comes with its number among its file's traces, counting from 0."""
    return (f"{line}\n".encode() for line in _lines(traces))


def _lines(traces: Iterable[tuple[int, Trace]]) -> Iterator[str]:
    yield from INSTRUCTIONS.splitlines()
    for number, trace in traces:
        state, tree = _shown(trace)
        yield ""
        heading = Heading(number, state, Seal.of(trace, state, tree))
        yield _commented(str(heading), _about(trace, state))
        if seen := _changes({}, trace.observations[0]):
            yield f"{_INDENT}# sees {printable(seen)}"
        yield from _body(trace, state, tree)


def _shown(trace: Trace) -> tuple[str, list[Action]]:
    """The state, and the actions with every call closed, less the top level's return."""
    if (tree := tree_of(trace)) is not None:
        state = notation.ANNOTATED if is_person_labelled(trace) else notation.MODEL
    else:
        state = notation.PARTIAL if trace.marks else notation.FLAT
        tree = build_tree(trace, trace.marks)
    depth = 1 + sum((action.kind == PUSH) - (action.kind == POP) for action in tree)
    return state, [*tree, *[RETURN] * depth][:-1]


def _about(trace: Trace, state: str) -> str:
    parts = [f"id {trace.extras['id']!r:.60}" if "id" in trace.extras else trace.source]
    parts += [f"program {spell_name(trace.program)}"] * (trace.program != MAIN)
    parts += ["cut off"] * (not trace.finished)
    parts += [f"not parsed: {trace.extras['error']}"] if "error" in trace.extras else []
    if state == notation.MODEL and "confidence" in trace.extras:
        parts.append(f"confidence {trace.extras['confidence']:.3f}")
    return ", ".join(filter(None, parts))


def _body(trace: Trace, state: str, tree: Sequence[Action]) -> Iterator[str]:
    is_parsed = state == notation.MODEL
    marked = set(find_marks(calls_of(tree), trace.marks)) if is_parsed else set()
    chances = trace.extras.get("call_confidence", ()) if is_parsed else ()
    changes = itertools.starmap(_changes, itertools.pairwise(trace.recorded_observations))
    depth, calls = 1, 0
    for action, following in itertools.pairwise([*tree, RETURN]):
        if action.kind == POP:
            depth -= 1
        elif action.kind == OP:
            yield _commented(_INDENT * depth + spell(action), next(changes, ""))
        else:
            note = "your mark" * (calls in marked)
            if not note and chances and chances[calls] < 0.995:
                note = f"confidence {chances[calls]:.2f}"
            empty = f" {notation.EMPTY}" * (following.kind == POP)
            yield _commented(_INDENT * depth + spell(action) + empty, note)
            depth, calls = depth + 1, calls + 1


def _commented(text: str, comment: str) -> str:
    return f"{text:<{_COMMENT_COLUMN - 2}}  # {printable(comment)}" if comment else text


def _changes(before: Observation, after: Observation) -> str:
    """The new value of each field or cell that differs. A log may say nothing at its end."""
    found: list[str] = []
    for name in dict.fromkeys([*after, *before]) if after else ():
        found += _differences(spell_name(name), plain(before.get(name)), plain(after.get(name)))
    text = ", ".join(found)
    return text if len(text) <= _COMMENT_WIDTH else f"{text[: _COMMENT_WIDTH - 3]}..."


def _differences(name: str, old: Any, new: Any) -> Iterator[str]:
    if old == new and isinstance(old, bool) == isinstance(new, bool):
        return
    if not isinstance(new, list):
        yield f"{name}={spell_value(new)}"
    elif isinstance(old, list) and len(old) == len(new):
        for index, cells in enumerate(zip(old, new, strict=True)):
            yield from _differences(f"{name}[{index}]", *cells)
    else:
        yield f"{name}={new}" if len(str(new)) <= _COMMENT_WIDTH // 3 else f"{name}=[...]"
