"""A script as text for people to read and check."""

import keyword
import unicodedata
from collections.abc import Sequence

from npl_tf.scripts.expressions import ARITHMETIC, ORDERS, Expression, parts
from npl_tf.scripts.printing.notation import (
    CHOICE,
    Line,
    Notation,
    distinct,
    flags_of,
    quoted,
)
from npl_tf.scripts.printing.statements import Act, Support
from npl_tf.scripts.printing.structure import structure
from npl_tf.scripts.printing.tidying import balanced
from npl_tf.scripts.script import Script
from npl_tf.traces.spec import Field, Spec
from npl_tf.traces.trace import OP, PUSH

_WORDS = {*keyword.kwlist, "absent", "doubt", "row_of", "column_of", "index_of"}
_LAST_COMMENT_COLUMN = 72


def explain(script: Script, spec: Spec | None = None, *, doubts: bool = False) -> str:
    """Every program as code in the user's own names, with the traces that support each branch.

    Args:
        script: What to print.
        spec: Tells which fields are flags, vectors or never absent, which makes for shorter text.
        doubts: Whether to show the cases that training left open too.
    """
    used = [part for expression in script.expressions() for part in parts(expression)]
    fields = {field.name: field for field in (spec.fields if spec else _guess_fields(used))}
    nodes = [node for program in script.programs.values() for node in program.nodes]
    operations = {node.name for node in nodes if node.kind == OP}
    sections = _heading(script, used)
    for name, program in script.programs.items():
        arity, variables, body = structure(program, doubts=doubts)
        variables = list(map(_name, distinct(variables, fields)))
        header = Line(0, f"def {_name(name)}({', '.join(variables[:arity])}):")
        lines = [header, *_Prose(variables, fields, operations).lines(body, 1)]
        sections.append(_with_comments(lines, script.traces))
    return "\n\n".join(sections) + "\n"


class _Prose(Notation):
    ABSENT = "absent"

    def __init__(self, variables: list[str], fields: dict[str, Field], operations: set[str]):
        super().__init__(variables, flags_of(fields.values()))
        self._fields, self._operations = fields, operations

    def value(self, expression: Expression, binding: int = CHOICE) -> str:
        return super().value(balanced(expression), binding)

    def action(self, act: Act) -> str:
        prefix = "call " * (act.kind == PUSH and act.name in self._operations)
        return f"{prefix}{_name(act.name)}({', '.join(map(self.value, act.args))})"

    def doubt(self, reason: str) -> str:
        return f"doubt({quoted(reason)})"

    def field(self, name: str, indices: list[str]) -> str:
        return _name(name) + "".join(f"[{index}]" for index in indices)

    def place(self, name: str, value: str, axis: int, channel: Sequence[int]) -> str:
        vector = name in self._fields and len(self._fields[name].shape) == 1
        function = "index_of" if vector else "column_of" if axis else "row_of"
        layer = f"[:, :, {', '.join(map(str, channel))}]" if channel else ""
        return f"{function}({value}, {_name(name)}{layer})"


def _name(name: str) -> str:
    """As it is if nobody could misread it, and otherwise in backticks."""
    plain = name.isidentifier() and name.isprintable() and unicodedata.is_normalized("NFKC", name)
    return name if plain and name not in _WORDS else quoted(name, "`")


def _guess_fields(used: list[Expression]) -> list[Field]:
    """The fields that a script reads. One that it compares only with booleans passes for a flag."""
    compared: dict[str, list[object]] = {p[1]: [] for p in used if p[0] in ("field", "place")}
    for part in used:
        match part:
            case ("==", ("field", name, *_), ("const", *values)) | (
                "in",
                ("field", name, *_),
                *values,
            ):
                compared[name] += (value for value in values if value is not None)
    return [
        Field(name, categories=[False, True] * (set(map(type, values)) == {bool}))
        for name, values in compared.items()
    ]


def _heading(script: Script, used: list[Expression]) -> list[str]:
    lines = []
    if script.traces:
        checked = _traces((script.traces,), script.traces)
        lines.append(f"# Checked on {checked}. Comments count those that took each branch.")
    if any(part[0] in ARITHMETIC or part[0] in ORDERS for part in used):
        lines.append("# In arithmetic, an absent value counts as 0.")
    return ["\n".join(lines)] if lines else []


def _traces(support: Support, total: int) -> str:
    """One trace may take several of a branch's leaves, so then only a lower bound is known."""
    most = max(support)
    bound = "+" * (sum(support) > most and most != total)
    return f"{most:,}{bound} trace{'s' * (most != 1 or bool(bound))}"


def _with_comments(lines: list[Line], total: int) -> str:
    texts = list(map(str, lines))
    widths = [_width(text) for text, line in zip(texts, lines, strict=True) if line.taken]
    column = max((width for width in widths if width <= _LAST_COMMENT_COLUMN), default=0)
    for index, line in enumerate(lines):
        if line.taken:
            texts[index] += " " * (column - _width(texts[index]))
            texts[index] += f"  # {_traces(line.taken, total)}"
        if line.taken and line.skipped:
            texts[index] += f", else {_traces(line.skipped, total).split()[0]}"
    return "\n".join(texts)


def _width(text: str) -> int:
    """In a terminal's columns."""
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
