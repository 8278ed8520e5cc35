"""Writes statements as lines in Python's syntax. A subclass says how to write names and actions."""

import abc
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from npl_tf.files.text import printable
from npl_tf.scripts.expressions import ABSENT, Expression, parts
from npl_tf.scripts.printing.statements import (
    Act,
    Assign,
    Check,
    If,
    Jump,
    Statement,
    Support,
    While,
)
from npl_tf.scripts.printing.structure import is_elif
from npl_tf.scripts.printing.tidying import choices, negated
from npl_tf.scripts.script import Doubt
from npl_tf.traces.spec import Field

INDENT = "    "

# How tightly each kind of expression binds.
CHOICE, OR, AND, NOT, COMPARISON, SUM, PRODUCT, ATOM = range(8)

Text = tuple[str, int]  # an expression, and how tightly it binds


class Line(NamedTuple):
    depth: int
    text: str
    taken: Support = ()  # for the branch that starts here
    skipped: Support = ()  # for its alternative, if that has no line of its own

    def __str__(self) -> str:
        return INDENT * self.depth + self.text


def quoted(text: str, mark: str = '"') -> str:
    """One line that is safe for a terminal. In double quotes, Python reads it as `text`."""
    return mark + printable(text.replace("\\", "\\\\").replace(mark, "\\" + mark)) + mark


def distinct(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """The names, with a number after any that is taken or has come before."""
    used, result = set(taken), []
    for name in names:
        candidate, number = name, 1
        while candidate in used:
            number += 1
            candidate = f"{name}_{number}"
        used.add(candidate)
        result.append(candidate)
    return result


def flags_of(fields: Iterable[Field]) -> dict[str, bool]:
    """The fields that are true, false or absent, each with whether it is never absent."""
    return {
        field.name: field.required and not field.shape
        for field in fields
        if set(map(type, field.categories)) == {bool}
    }


class Notation(abc.ABC):
    """For one function.

    Attributes:
        variables: How each variable is written.
        flags: The result of `flags_of`. Such a field is a test as it stands.
    """

    ABSENT: ClassVar[str]

    def __init__(self, variables: Sequence[str], flags: dict[str, bool]) -> None:
        self.variables, self.flags = variables, flags

    @abc.abstractmethod
    def action(self, act: Act) -> str: ...

    @abc.abstractmethod
    def doubt(self, reason: str) -> str: ...

    @abc.abstractmethod
    def field(self, name: str, indices: list[str]) -> str: ...

    @abc.abstractmethod
    def place(self, name: str, value: str, axis: int, channel: Sequence[int]) -> str: ...

    def number(self, expression: Expression, binding: int = CHOICE) -> str:
        """An operand of arithmetic."""
        return self.value(expression, binding)

    def division(self, sign: str, a: Expression, b: Expression) -> Text:
        return f"{self.number(a, PRODUCT)} {sign} {self.number(b, ATOM)}", PRODUCT

    def check(self, doubts: Sequence[Doubt], depth: int) -> Iterator[Line]:
        for doubt in doubts:
            yield Line(depth, f"if {self.test(doubt.test)}:")
            yield Line(depth + 1, self.doubt(doubt.reason))

    def lines(self, code: Sequence[Statement], depth: int) -> Iterator[Line]:
        for statement in code:
            match statement:
                case Act():
                    yield Line(depth, self.action(statement))
                case Assign():
                    yield Line(depth, self._assignment(statement))
                case Jump(keyword):
                    yield Line(depth, keyword)
                case Check(doubts):
                    yield from self.check(doubts, depth)
                case While(test, body, support):
                    yield Line(depth, f"while {self.test(test) if test else True}:", *support)
                    yield from self.lines(body, depth + 1)
                case If():
                    yield from self._branches(statement, depth)
        if not code:
            yield Line(depth, "pass")

    def value(self, expression: Expression, binding: int = CHOICE) -> str:
        """In brackets if it binds less tightly than `binding`."""
        return _bracketed(self._text(expression), binding)

    def test(self, test: Expression, binding: int = CHOICE) -> str:
        """Like `value`, where only the truth matters."""
        if self._is_plain(negated(test)):
            return _bracketed((f"not {self.test(negated(test), NOT)}", NOT), binding)
        if test[0] in ("and", "or"):
            own = AND if test[0] == "and" else OR
            text = f" {test[0]} ".join(self.test(operand, own) for operand in test[1:])
            return _bracketed((text, own), binding)
        if self._is_plain(test):
            return self.value((test[1] if test[0] == "not" else test)[1])
        return self.value(test, binding)

    def literal(self, value: Any) -> str:
        if isinstance(value, str):
            return quoted(value)
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        return self.ABSENT if value is None else repr(value)

    def _is_plain(self, test: Expression) -> bool:
        """Whether a test is a flag's name, or several with "and" and "or"."""
        match test:
            case "and" | "or", a, b:
                return self._is_plain(a) and self._is_plain(b)
            case "==", ("field", name, *_), ("const", True):
                return name in self.flags
            case "not", ("==", ("field", name, *_), ("const", False)):
                return self.flags.get(name, False)
        return False

    def _branches(self, branch: If, depth: int) -> Iterator[Line]:
        keyword, rest = "if", list[Statement]([branch])
        while is_elif(rest) and isinstance(rest[0], If):
            test, then, rest, (taken, skipped) = rest[0]
            yield Line(depth, f"{keyword} {self.test(test)}:", taken, () if rest else skipped)
            yield from self.lines(then, depth + 1)
            keyword = "elif"
        if rest:
            yield Line(depth, "else:", skipped)
            yield from self.lines(rest, depth + 1)

    def _assignment(self, assign: Assign) -> str:
        names = ", ".join(self.variables[variable] for variable in assign.variables)
        match assign.values:
            case [("+" | "-" as sign, ("variable", _) as a, b)] if self.number(a) == names:
                return f"{names} {sign}= {self.number(b)}"
        return f"{names} = {', '.join(map(self.value, assign.values))}"

    def _text(self, expression: Expression) -> Text:
        match expression:
            case "const", value:
                return self.literal(value), ATOM
            case "variable", index:
                return self.variables[index], ATOM
            case "field", name, *indices:
                return self.field(name, list(map(self.value, indices))), ATOM
            case "place", name, value, axis, *channel:
                return self.place(name, self.literal(value), axis, channel), ATOM
            case "min" | "max" | "abs" as function, *operands:
                return f"{function}({', '.join(map(self.number, operands))})", ATOM
            case "-", ("const", 0), a:
                return f"-{self.number(a, ATOM)}", PRODUCT
            case "+" | "-" | "*" as sign, a, b:
                own = PRODUCT if sign == "*" else SUM
                return f"{self.number(a, own)} {sign} {self.number(b, own + 1)}", own
            case "//" | "%" as sign, a, b:
                return self.division(sign, a, b)
            case "<" | "<=" as order, a, b:
                if _weight(a) < _weight(b):
                    order, a, b = order.replace("<", ">"), b, a
                return f"{self.number(a, SUM)} {order} {self.number(b, SUM)}", COMPARISON
            case "and" | "or" as word, a, b:
                own = AND if word == "and" else OR
                return f"{self.value(a, own)} {word} {self.value(b, own)}", own
            case "if", test, a, b:
                if table := self._table(expression):
                    return table, ATOM
                return f"{self.value(a, OR)} if {self.test(test, OR)} else {self.value(b)}", CHOICE
        holds = expression[0] != "not"
        match expression if holds else negated(expression):
            case "==", ("field" | "variable" | "place", *_) as a, b if b == ABSENT:
                sign, other = "is" if holds else "is not", self.ABSENT
            case "==", a, b:
                sign, other = "==" if holds else "!=", self.value(b, SUM)
            case "in", a, *values:
                sign, other = "in" if holds else "not in", self._collection(values)
            case _:
                raise ValueError(f"not an expression: {expression!r:.80}")
        return f"{self.value(a, SUM)} {sign} {other}", COMPARISON

    def _collection(self, values: Sequence[Any]) -> str:
        values = list(dict.fromkeys(values))
        if len(values) > 3 and all(type(value) is int for value in values):
            start, stop = min(values), max(values) + 1
            if stop - start == len(values):
                return f"range({start}, {stop})" if start else f"range({stop})"
        return f"({', '.join(map(self.literal, values))}{',' * (len(values) == 1)})"

    def _table(self, chain: Expression) -> str | None:
        """A dictionary, for several comparisons of one thing that each give a constant."""
        key, rows, count = None, dict[Any, Any](), 0
        while chain[0] == "if" and chain[2][0] == "const" and (found := choices(chain[1])):
            if key not in (None, found[0]):
                return None
            for value in found[1]:
                rows.setdefault(value, chain[2][1])
            key, chain, count = found[0], chain[3], count + 1
        if key is None or count < 2 or chain[0] != "const":
            return None
        table = ", ".join(f"{self.literal(a)}: {self.literal(b)}" for a, b in rows.items())
        return f"{{{table}}}.get({self.value(key)}, {self.value(chain)})"


def _bracketed(text: Text, binding: int) -> str:
    return text[0] if text[1] >= binding else f"({text[0]})"


def _weight(expression: Expression) -> int:
    """The side of a comparison with more that varies goes first: `a + b >= 10`."""
    return sum(part[0] in ("field", "variable", "place") for part in parts(expression))
