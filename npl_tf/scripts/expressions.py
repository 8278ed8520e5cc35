"""The expressions that a script is made of, and what each one means.

An expression is a tuple of an operator and its operands, such as
`("%", ("+", ("field", "a"), ("field", "b")), ("const", 10))`. Operands in capitals are expressions.

    ("const", value)           text, a number, a boolean, or None for absent
    ("variable", index)        one of the running call's variables
    ("given", slot)            an argument of the action that is being taken; only in its updates
    ("field", name, *INDEX)    an observed value, or one cell of a vector or grid. It is absent if
                               an index is not a whole number within the field's shape
    ("place", name, value, axis, *channel)
                               the row (axis 0) or column (axis 1) of the only cell of a grid that
                               holds `value`, or the index of a vector's. Otherwise it is absent.
                               `channel` indexes the grid's axes after its first two
    ("+", A, B) and likewise "-", "*", "//", "%", "min" and "max"; ("abs", A)
                               as in Python, with absent and text as 0. Division by 0 is absent
    ("<", A, B), ("<=", A, B)  the same reading of A and B
    ("==", A, B)               Python's equality. Absent equals only absent
    ("in", A, *values)         whether A equals one of the values
    ("not", TEST), ("and", TEST, TEST), ("or", TEST, TEST)
    ("if", TEST, A, B)         A if the test holds, else B

A test is an expression whose operator is a comparison, "in", "not", "and" or "or".
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from npl_tf.traces.trace import Observation

Expression = tuple[Any, ...]
# From the observation, the call's variables and the action's arguments to a value.
Evaluator = Callable[[Observation, Sequence[Any], Sequence[Any]], Any]

ABSENT: Expression = ("const", None)

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": lambda a, b: a // b if b else None,
    "%": lambda a, b: a % b if b else None,
    "min": min,
    "max": max,
    "abs": abs,
}
ORDERS = {"<": operator.lt, "<=": operator.le}


def constant(value: Any) -> Expression:
    return ("const", value)


def operands(expression: Expression) -> Sequence[Expression]:
    """Those operands that are expressions themselves."""
    return [part for part in expression[1:] if isinstance(part, tuple)]


def parts(expression: Expression) -> Iterator[Expression]:
    """The expression and all within it, outermost first."""
    yield expression
    for operand in operands(expression):
        yield from parts(operand)


def leaves(expression: Expression) -> Iterator[Expression]:
    """What a tree of "if"s can give, with the branch where a test holds first."""
    if expression[0] != "if":
        yield expression
    else:
        yield from leaves(expression[2])
        yield from leaves(expression[3])


def rewrite(expression: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """Applies `change` to every part, innermost first."""
    return change(tuple(rewrite(p, change) if isinstance(p, tuple) else p for p in expression))


def evaluator(expression: Expression) -> Evaluator:
    """The expression as a function. Observations hold plain Python values, in lists."""
    name, *literals = expression
    inner = [evaluator(operand) for operand in operands(expression)]
    match name, inner:
        case "const", []:
            (value,) = literals
            return lambda seen, variables, given: value
        case "variable", []:
            (index,) = literals
            return lambda seen, variables, given: variables[index]
        case "given", []:
            (index,) = literals
            return lambda seen, variables, given: given[index]
        case "field", []:
            (field,) = literals
            return lambda seen, variables, given: seen.get(field)
        case "field", _:
            field = literals[0]
            return lambda *state: cell(state[0].get(field), [index(*state) for index in inner])
        case "place", []:
            field, value, axis, *channel = literals
            return lambda seen, variables, given: place(seen.get(field), value, channel)[axis]
        case "abs", [a]:
            return lambda *state: abs(_number(a(*state)))
        case _, [a, b] if name in ARITHMETIC or name in ORDERS:
            function = ARITHMETIC.get(name) or ORDERS[name]
            return lambda s, v, g: function(_number(a(s, v, g)), _number(b(s, v, g)))
        case "==", [a, b]:
            return lambda s, v, g: a(s, v, g) == b(s, v, g)
        case "in", [a]:
            values = frozenset(literals[1:])
            return lambda s, v, g: a(s, v, g) in values
        case "not", [a]:
            return lambda s, v, g: not a(s, v, g)
        case "and", [a, b]:
            return lambda s, v, g: a(s, v, g) and b(s, v, g)
        case "or", [a, b]:
            return lambda s, v, g: a(s, v, g) or b(s, v, g)
        case "if", [test, a, b]:
            return lambda s, v, g: a(s, v, g) if test(s, v, g) else b(s, v, g)
    raise ValueError(f"not an expression: {expression!r:.80}")


def cell(value: Any, indices: Sequence[Any]) -> Any:
    """`value[i][j]...`, or None if there is no such cell."""
    for index in indices:
        if value is None or not isinstance(index, int | float) or index not in range(len(value)):
            return None
        value = value[int(index)]
    return value


def place(cells: Any, value: Any, channel: Sequence[int] = ()) -> tuple[int | None, int | None]:
    """Where a vector or grid holds `value`, if it does so exactly once."""
    found: list[tuple[int, int | None]] = []
    for index, row in enumerate(cells or ()):
        if isinstance(row, list | tuple):
            row = [cell(one, channel) for one in row] if channel else row
            found += [(index, row.index(value))] * row.count(value) if value in row else ()
        elif row == value:
            found.append((index, None))
    return found[0] if len(found) == 1 else (None, None)


def _number(value: Any) -> Any:
    return +value if isinstance(value, int | float) else 0
