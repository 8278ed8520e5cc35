"""Rewrites expressions into the forms that a person would choose."""

from npl_tf.scripts.expressions import ORDERS, Expression, constant, rewrite


def negated(test: Expression) -> Expression:
    """The opposite test. "not" remains only around "==" and "in"."""
    match test:
        case "not", inner:
            return inner
        case "<" | "<=" as order, a, b:
            return ("<=" if order == "<" else "<", b, a)
        case "and" | "or" as word, a, b:
            return ("or" if word == "and" else "and", negated(a), negated(b))
    return ("not", test)


def tidied(expression: Expression) -> Expression:
    """A simpler expression that always has exactly the same value."""
    return rewrite(expression, _tidy)


def balanced(expression: Expression) -> Expression:
    """Sums without brackets, and comparisons without minus: `1 <= a - (b - c)` is `b + 1 <= a + c`.

    With fractions the rounding may differ, so this is only for reading.
    """
    return rewrite(expression, _balance)


def choices(test: Expression) -> tuple[Expression, tuple[object, ...]] | None:
    """If a test only compares something with constants: that thing, and the constants."""
    match test:
        case "==", subject, ("const", value):
            return subject, (value,)
        case "in", subject, *values:
            return subject, tuple(values)
    return None


def _tidy(expression: Expression) -> Expression:
    match expression:
        case "not", test:
            return negated(test)
        case "==", ("const", _) as a, b:
            return ("==", b, a)
        case "==", ("if", p, ("const", a), ("const", b)), ("if", q, ("const", c), ("const", d)):
            if a != b and {a, b} == {c, d}:
                return ("==", p, q if a == c else negated(q))
        case "in", subject, value:
            return ("==", subject, constant(value))
        case "or", a, b if (first := choices(a)) and (second := choices(b)):
            if first[0] == second[0]:
                return ("in", first[0], *first[1], *second[1])
        case "and", ("not", a), ("not", b):
            return negated(_tidy(("or", a, b)))
        case "if", ("not", test), a, b:
            return ("if", test, b, a)
        case "+" | "-" as sign, a, ("const", int() | float() as number) if number < 0:
            return ("-" if sign == "+" else "+", a, constant(-number))
    return expression


def _balance(expression: Expression) -> Expression:
    if expression[0] in ORDERS:
        larger, smaller, offset = _terms(("-", expression[2], expression[1]))
        if not smaller or (larger and offset < 0):  # the number goes where it stands alone or adds
            return (expression[0], _sum(smaller, [], -offset), _sum(larger, [], 0))
        return (expression[0], _sum(smaller, [], 0), _sum(larger, [], offset))
    if expression[0] in ("+", "-") and (total := _sum(*_terms(expression)))[0] in ("+", "-"):
        return total
    return expression  # also `a + 0`, which differs from `a` if that is absent


def _terms(expression: Expression) -> tuple[list[Expression], list[Expression], float]:
    """A sum's added terms, its subtracted terms, and its constant."""
    match expression:
        case "const", int() | float() as number:
            return [], [], +number
        case "+" | "-" as sign, a, b:
            (plus, minus, first), (more, less, second) = _terms(a), _terms(b)
            if sign == "+":
                return plus + more, minus + less, first + second
            return plus + less, minus + more, first - second
    return [expression], [], 0


def _sum(plus: list[Expression], minus: list[Expression], offset: float) -> Expression:
    total = plus[0] if plus else constant(offset)
    for sign, terms in ("+", plus[1:]), ("-", minus):
        for term in terms:
            total = (sign, total, term)
    return _tidy(("+", total, constant(offset))) if plus and offset else total
