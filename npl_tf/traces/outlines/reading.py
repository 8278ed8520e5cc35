"""Reads an outline that a person may have edited."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from npl_tf.errors import InputError
from npl_tf.files.lines import read_lines
from npl_tf.traces.files import MAX_LINE_BYTES
from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.outlines.notation import EMPTY, Heading, read_action, read_heading
from npl_tf.traces.trace import PUSH, RETURN, Action

_TAB_WIDTHS = (4, 8)


class Line(NamedTuple):
    source: str
    indent: str
    action: Action
    has_body: bool


class Section(NamedTuple):
    """One trace's part of an outline."""

    source: str
    heading: Heading
    lines: list[Line]

    def trees(self) -> list[list[Action]]:
        """Its actions, less the top level's return. Tabs among spaces may allow two readings."""
        trees, errors = [], []
        for width in _TAB_WIDTHS:
            try:
                trees.append(list(_actions(self.lines, width)))
            except InputError as error:
                errors.append(error)
        if not trees:
            raise errors[0]
        return trees


def read_outline(path: Path) -> dict[int, Section]:
    """The sections, by their traces' numbers."""
    sections: dict[int, Section] = {}
    lines: list[Line] | None = None
    for source, line in read_lines(path, MAX_LINE_BYTES, keep_indent=True):
        if (text := line.lstrip()).startswith("#"):
            continue
        try:
            if text != line and lines is not None:
                lines.append(Line(source, line.removesuffix(text), *read_action(text)))
                continue
            heading, lines = read_heading(text), []
            if earlier := sections.get(heading.number):
                raise InputError(f"trace {heading.number} is also at {earlier.source}; keep one")
            sections[heading.number] = Section(source, heading, lines)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    if not sections:
        raise InputError(f"{path}: the outline has no trace; its lines must end in LF or CRLF")
    return sections


def _actions(lines: Sequence[Line], tab_width: int) -> Iterator[Action]:
    levels: list[int] = []  # how far the actions of the top level and each open call are indented
    for before, line in zip([None, *lines], lines, strict=False):
        indent = len(line.indent.expandtabs(tab_width))
        if before is None or before.has_body:
            if before and indent <= levels[-1]:
                raise _without_body(before)
            levels.append(indent)
        while indent < levels[-1] and len(levels) > 1 and indent <= levels[-2]:
            levels.pop()
            yield RETURN
        if indent != levels[-1]:
            raise InputError(
                f"{line.source}: the indentation matches no line above; actions of one call line "
                "up, and a call's line ends in a colon"
            )
        if line.action.kind == PUSH and len(levels) >= MAX_DEPTH:
            raise InputError(f"{line.source}: calls nest deeper than the limit of {MAX_DEPTH:,}")
        yield line.action
        if line.action.kind == PUSH and not line.has_body:
            yield RETURN
    if lines and lines[-1].has_body:
        raise _without_body(lines[-1])
    yield from [RETURN] * (len(levels) - 1)


def _without_body(line: Line) -> InputError:
    return InputError(
        f"{line.source}: indent this call's actions below it, or write `{EMPTY}` after its colon"
    )
