"""Arithmetic on a few terms: formulas that give an argument, or that separate two sets of steps.

Thousands of formulas are tried at once on a few rows, and only those that survive on all rows.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from npl_tf.scripts.expressions import Expression, constant, rewrite
from npl_tf.traces.trace import plain_number

_A, _B, _C, _D = (("term", index) for index in range(4))
_PROBES = 24
_DIVISORS = (2, 3, 4, 8, 10, 16, 60, 100, 256)
_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "//": lambda a, b: np.floor(a / np.where(b == 0, np.nan, b)),
    "%": lambda a, b: a - b * _FUNCTIONS["//"](a, b),
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
}


class _Shape(NamedTuple):
    """A formula with blanks for terms."""

    pattern: Expression
    bits: float
    groups: tuple[int, ...]  # sizes of the runs of blanks whose order does not matter
    most_terms: int  # only so many of the cheapest terms fill them


_SHAPES = [
    _Shape(_A, 0, (1,), 64),
    _Shape(("+", _A, _B), 1, (2,), 24),
    _Shape(("-", _A, _B), 1, (1, 1), 24),
    *(_Shape((name, _A, _B), 3, (2,), 16) for name in ("*", "min", "max")),
    *(_Shape((name, _A, _B), 4, (1, 1), 12) for name in ("//", "%")),
    _Shape(("abs", ("-", _A, _B)), 4, (2,), 12),
    *(_Shape(("+", ("*", constant(k), _A), _B), 6, (1, 1), 12) for k in (2, 10)),
    _Shape(("+", ("+", _A, _B), _C), 1, (3,), 14),
    _Shape(("-", ("+", _A, _B), _C), 2, (2, 1), 14),
    _Shape(("-", ("-", _A, _B), _C), 2, (1, 2), 14),
    _Shape(("+", ("*", _A, _B), _C), 4, (2, 1), 9),
    _Shape(("-", _A, ("*", _B, _C)), 5, (1, 2), 8),
    _Shape(("+", ("+", ("*", _A, _B), _C), _D), 6, (2, 2), 6),
    _Shape(("-", ("-", ("+", _A, _B), _C), _D), 5, (2, 2), 7),
    _Shape(("+", ("+", ("+", _A, _B), _C), _D), 3, (4,), 8),
]
_SHAPES_WITH_REMAINDERS = 2  # tests such as `(a + b) % 2 == 0` are tried on the first few


class Found(NamedTuple):
    bits: float
    expression: Expression
    holds: np.ndarray  # bool [row]: where a test holds, or where a value is the right one


def number_bits(numbers: Any) -> Any:
    """Small whole numbers are cheap."""
    return 1 + 2 * np.log2(1 + np.abs(numbers)) + 8 * (np.floor(numbers) != numbers)


def plain(number: float) -> int | float:
    return plain_number(float(number))


def roundest(low: float, high: float) -> int | float:
    """The number with the fewest digits that is above `low`, and `high` at most."""
    if low < 0 <= high:
        return 0
    for digits in range(-16, 17):
        for number in (round(low / 2 + high / 2, digits), round(high, digits)):
            if low < number <= high:
                return plain(number)
    return plain(high)


class Formulas:
    """All formulas over some terms.

    Args:
        numbers: `[term, row]`, the cheapest term first.
        terms, bits: Each term's expression and cost.
        is_count: Whether it counts the call's own actions.
    """

    def __init__(
        self,
        numbers: np.ndarray,
        terms: Sequence[Expression],
        bits: np.ndarray,
        is_count: np.ndarray,
    ) -> None:
        self._numbers, self._terms = numbers, terms
        self._fillings = [_fillings(s.groups, min(len(terms), s.most_terms)) for s in _SHAPES]
        self._starts = np.cumsum([0, *map(len, self._fillings)])
        pairs = zip(_SHAPES, self._fillings, strict=True)
        self._bits = np.concatenate([shape.bits + bits[filled].sum(1) for shape, filled in pairs])
        self._only_counts = np.concatenate([is_count[filled].all(1) for filled in self._fillings])

    def _values(self, formulas: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`[row, formula]`, for formulas in rising order."""
        numbers, blocks = self._numbers.T[rows], [np.zeros((len(rows), 0))]
        cuts = np.searchsorted(formulas, self._starts)
        for shape in np.flatnonzero(np.diff(cuts)):
            own = formulas[cuts[shape] : cuts[shape + 1]] - self._starts[shape]
            blanks = [numbers.take(terms, axis=1) for terms in self._fillings[shape][own].T]
            blocks.append(_compute(_SHAPES[shape].pattern, blanks))
        return np.concatenate(blocks, axis=1)

    def _expression(self, formula: int) -> Expression:
        shape = np.searchsorted(self._starts, formula, "right") - 1
        filled = self._fillings[shape][formula - self._starts[shape]]
        return rewrite(
            _SHAPES[shape].pattern, lambda e: self._terms[filled[e[1]]] if e[0] == "term" else e
        )

    def separating(self, inside: np.ndarray, outside: np.ndarray, limit: float) -> Found | None:
        """The cheapest test below `limit` bits that holds in one set of rows and not the other."""
        formulas = np.flatnonzero(self._bits + 8 * self._only_counts + 4 < limit)
        if not len(formulas):
            return None
        for ones, others in ((spread(inside, 6), spread(outside, 6)), (inside, outside)):
            first, second = np.split(self._values(formulas, np.r_[ones, others]), [len(ones)])
            short = int(np.searchsorted(formulas, self._starts[_SHAPES_WITH_REMAINDERS]))
            tests = [*_separations(first, second, short), *_separations(second, first, short)]
            formulas, before = (
                formulas[np.unique(np.concatenate([t.fits for t in tests]))],
                formulas,
            )
            if not len(formulas):
                return None
        ranked = []
        for index, (fits, modulus, low, high) in enumerate(tests):
            nearest = low if modulus else np.clip(0, np.floor(low) + 1, np.ceil(high))
            bits = self._bits[before[fits]] + np.minimum(number_bits(nearest), 20)
            # A count against a fixed number mostly fits by chance: all inputs had that size.
            bits += max(3 * modulus, 2.5) + 8 * self._only_counts[before[fits]]
            ranked += [(bits.min(), index, np.argmin(bits))] if len(fits) else []
        bits, index, best = min(ranked)
        (fits, modulus, low, high), holds = tests[index], np.zeros(self._numbers.shape[1], bool)
        holds[inside if 2 * index < len(tests) else outside] = True
        formula = self._expression(before[fits[best]])
        if not modulus:
            return Found(bits, ("<", formula, constant(roundest(low[best], high[best]))), holds)
        formula = formula if modulus == 1 else ("%", formula, constant(modulus))
        return Found(bits, ("==", formula, constant(plain(low[best]))), holds)

    def giving(self, targets: np.ndarray, rows: np.ndarray, limit: float) -> list[Found]:
        """A few formulas that give `targets` in many of `rows`, and in one for certain."""
        formulas = np.flatnonzero(self._bits + 2 < limit)
        probes = spread(rows[np.argsort(-np.abs(targets[rows]), kind="stable")], _PROBES)
        values, wanted = self._values(formulas, probes).T, targets[probes]
        worth, ranked = 1 + math.log2(len(np.unique(wanted))), []
        for bits, own, offsets, wrap in _wrappings(values, wanted, targets, self._bits[formulas]):
            hits = np.sum(_compute(wrap, (values[own], offsets[:, None])) == wanted, axis=1)
            # Among formulas that fit every probe the cheapest may yet fail, so several go on.
            gains = worth * hits * len(rows) / len(probes) - bits
            for i in np.argsort(-gains, kind="stable")[:4]:
                if hits[i] > 1 and bits[i] < limit:
                    ranked.append((-gains[i], bits[i], formulas[own[i]], offsets[i], wrap))
        found, everywhere = [], np.arange(len(targets))
        for _, bits, formula, offset, wrap in sorted(ranked, key=lambda one: one[0])[:8]:
            result = _compute(wrap, (self._values(np.array([formula]), everywhere)[:, 0], offset))
            expression = _filled(wrap, self._expression(formula), plain(offset))
            found.append(Found(bits, expression, result == targets))
        return found


def spread(rows: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of the rows, evenly spaced, with the first and the last."""
    return rows if len(rows) <= count else rows[np.linspace(0, len(rows) - 1, count).astype(int)]


@functools.cache
def _fillings(groups: tuple[int, ...], terms: int) -> np.ndarray:
    """Every way to fill a shape's blanks with distinct terms, `[formula, blank]`."""
    choices = itertools.product(*(itertools.combinations(range(terms), size) for size in groups))
    filled = [row for row in (sum(parts, ()) for parts in choices) if len(set(row)) == len(row)]
    return np.array(filled, int).reshape(-1, sum(groups))


def _compute(pattern: Expression, blanks: Any) -> Any:
    if pattern[0] in ("term", "const"):
        return blanks[pattern[1]] if pattern[0] == "term" else pattern[1]
    return _FUNCTIONS[pattern[0]](*(_compute(part, blanks) for part in pattern[1:]))


def _wrappings(
    values: np.ndarray, wanted: np.ndarray, targets: np.ndarray, bits: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, Expression]]:
    """Ways from formulas (blank A) and an offset (blank B) to the first wanted value.

    Yields:
        The bits, the indices and the offsets of the formulas that suit a pattern, and the pattern.
    """
    first, goal, shifted = values[:, 0], wanted[0], ("+", _A, _B)

    def suiting(price: float, offsets: Any, allowed: np.ndarray, pattern: Expression) -> Any:
        own = np.flatnonzero(allowed)
        offsets = np.broadcast_to(offsets, first.shape)[own]
        return bits[own] + price + number_bits(offsets), own, offsets, pattern

    simple = bits <= bits.min(initial=np.inf) + 10
    yield suiting(
        2, goal - first, (np.abs(goal - first) <= 2) | simple & np.isfinite(first), shifted
    )
    yield suiting(4, goal + first, simple & np.isfinite(first), ("-", _B, _A))
    for factor in (2, 3, 4, 10):
        offsets, pattern = goal - factor * first, ("+", ("*", constant(factor), _A), _B)
        yield suiting(2 + number_bits(factor), offsets, np.abs(offsets) <= 2, pattern)
    if np.any(targets % 1):
        yield suiting(6, 0.0, first / 2 == goal, ("*", shifted, constant(0.5)))
        return
    for divisor, offset in itertools.product(_DIVISORS, (0.0, 1.0, -1.0)):
        if not offset or divisor == 2:
            allowed = (first + offset) // divisor == goal
            yield suiting(
                3 + math.log2(divisor), offset, allowed, ("//", shifted, constant(divisor))
            )
    low, high = targets.min(), targets.max()
    # The largest remainder may not have come up, so round moduli are tried too.
    moduli = {high + 1, *[m for m in _DIVISORS if high < m <= 2 * high + 2]} if low >= 0 else ()
    for modulus in sorted(moduli):
        offsets = (goal - first + 1) % modulus - 1
        pattern = ("%", shifted, constant(plain(modulus)))
        yield suiting(
            3 + math.log2(modulus), offsets, (offsets <= 1) | simple & (offsets > 1), pattern
        )
    if low == 1:  # counting from 1, round and round
        offsets = (goal - first) % high - 1
        pattern = ("+", ("%", shifted, constant(plain(high))), constant(1))
        yield suiting(6 + math.log2(high), offsets, offsets <= 1, pattern)


def _filled(wrap: Expression, formula: Expression, offset: float) -> Expression:
    def fill(part: Expression) -> Expression:
        if part[0] == "+" and part[2] == _B:
            return ("+-"[offset < 0], part[1], constant(abs(offset))) if offset else part[1]
        return part

    blanks = {_A: formula, _B: constant(offset)}
    return rewrite(rewrite(wrap, fill), lambda part: blanks[part] if part[0] == "term" else part)


class _Separation(NamedTuple):
    """Formulas that pass one kind of test in one set of rows, and fail it in another."""

    fits: np.ndarray  # their indices
    modulus: int  # 0 for "below a threshold", 1 for "equal to a number", more for a remainder
    low: np.ndarray  # for each, that number, or its largest value below the threshold
    high: np.ndarray  # and its smallest in the other rows


def _separations(ones: np.ndarray, others: np.ndarray, short: int) -> Iterator[_Separation]:
    """From values `[row, formula]`. Only the first `short` formulas have their remainders tried."""
    top, bottom = ones.max(axis=0), others.min(axis=0)
    fits = np.flatnonzero(top < bottom)
    yield _Separation(fits, 0, top[fits], bottom[fits])
    for modulus in (1, 2, 3):
        a, b = ones, others
        if modulus > 1:
            a, b = (_FUNCTIONS["%"](side[:, :short], modulus) for side in (ones, others))
        fits = np.flatnonzero(np.all(a == a[0], axis=0) & np.all(b != a[0], axis=0))
        yield _Separation(fits, modulus, a[0, fits], a[0, fits] + 1)
