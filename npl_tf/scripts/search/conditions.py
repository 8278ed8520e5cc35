"""The simple tests that a rule may ask of some steps, each as the set of steps where it holds."""

import itertools
import math
from collections.abc import Collection

import numpy as np

from npl_tf.scripts.expressions import ABSENT, Expression, constant, parts
from npl_tf.scripts.search.formulas import Formulas, Found, number_bits, plain
from npl_tf.scripts.search.table import ABSENT_CODE, Table

_MOST_VALUES = 40  # of a term that is tested against each of them
_PAIRED = 24  # one of two compared terms must be among so many of the cheapest
_EQUALS, _BELOW, _SAME, _LESS = range(4)


def to_set(marked: np.ndarray) -> int:
    """bool `[row]` as the bits of an integer."""
    return int.from_bytes(np.packbits(marked, bitorder="little").tobytes(), "little")


def to_rows(members: int) -> np.ndarray:
    octets = np.frombuffer(members.to_bytes(members.bit_length() // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(octets, bitorder="little"))


def _distinct(matrix: np.ndarray) -> np.ndarray:
    """The index of the first of each set of equal rows, in order."""
    return np.array(
        sorted({row.tobytes(): i for i, row in [*enumerate(matrix)][::-1]}.values()), int
    )


class Conditions:
    """What can be asked about some rows of a table. Rows are numbered afresh, from 0.

    Of terms that are equal in all those rows, only the cheapest is kept.

    Attributes:
        terms, term_bits, codes: Those terms, their costs, and `[term, row]`.
        sets: uint64 `[test, word]`: a bit for each row. The cheapest test is first.
        bits: Each test's cost.
        of_arguments: Tests on the call's arguments, which may pay off only a level further down.
    """

    def __init__(self, table: Table, rows: np.ndarray, banned: Collection[Expression] = ()) -> None:
        codes = table.codes[:, rows]
        usable = np.flatnonzero(codes.min(axis=1) < codes.max(axis=1))
        if banned:
            usable = usable[
                [not any(p in banned for p in parts(table.terms[i][0])) for i in usable]
            ]
        kept = usable[_distinct(codes[usable])]
        self._table, self.codes, self.term_bits = table, codes[kept], table.bits[kept]
        self.terms = [table.terms[index].expression for index in kept]
        kinds = np.array([table.terms[index].kind for index in kept], str)
        self._is_count, self._is_argument = kinds == "count", kinds == "argument"
        self._has_text = table.is_text[self.codes].any(axis=1)
        self._is_flag = table.is_flag[self.codes].any(axis=1)
        self._numbers = table.numbers[self.codes]
        self.words = -(-len(rows) // 64)

        holds, bits, self._recipes = map(
            np.concatenate, zip(*self._against_constants(), *self._between_terms(), strict=True)
        )
        holds = np.pad(holds, [(0, 0), (0, -len(rows) % 64)])
        sets = np.packbits(holds, axis=1, bitorder="little").view(np.uint64)
        # A test and its opposite split alike, so both get one fingerprint.
        everything = self.to_words(2 ** len(rows) - 1)
        upright = np.where(holds[:, :1], sets ^ everything, sets)
        mixers = np.random.default_rng(0).integers(2**63, size=self.words, dtype=np.uint64) * 2 + 1
        order = np.argsort(bits, kind="stable")
        order = order[upright[order].any(axis=1)]
        marks = ((upright ^ (upright >> 32)) * mixers).sum(axis=1)
        order = order[np.sort(np.unique(marks[order], return_index=True)[1])]
        self.sets, self.bits, self._recipes = sets[order], bits[order], self._recipes[order]
        self.of_arguments = list(self._on_arguments())

        # A flag counts as 0 or 1 beside real numbers, as a carry does, but not among its own kind.
        has_numbers = np.any(~self._has_text & ~self._is_flag & ~self._is_count)
        numeric = np.flatnonzero(~self._has_text & (has_numbers | ~self._is_flag))
        price = self.term_bits + 3 * self._is_flag
        numeric = numeric[np.argsort(price[numeric], kind="stable")]
        self.formulas = Formulas(
            self._numbers[numeric],
            [self.terms[index] for index in numeric],
            price[numeric],
            self._is_count[numeric],
        )

    def to_words(self, members: int) -> np.ndarray:
        return np.frombuffer(members.to_bytes(8 * self.words, "little"), np.uint64)

    def test(self, index: int) -> tuple[float, Expression, int]:
        """One of `sets`: its cost, its expression, and the rows where it holds."""
        kind, term, other = self._recipes[index]
        if kind in (_SAME, _LESS):
            operand = self.terms[other]
        elif kind == _BELOW:
            operand = constant(plain(self._table.numbers[other]))
        else:
            operand = constant(self._table.values[other])
        test = ("==" if kind in (_EQUALS, _SAME) else "<", self.terms[term], operand)
        return self.bits[index], test, int.from_bytes(self.sets[index].tobytes(), "little")

    def _against_constants(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        table, size = self._table, len(self._table.values)
        keys = np.arange(len(self.codes))[:, None] * size + self.codes
        keys, counts = np.unique(keys, return_counts=True)
        terms, codes = np.divmod(keys, size)
        variety = np.bincount(terms)[terms]
        common = counts * _MOST_VALUES >= 4 * self.codes.shape[1]
        tried = (
            (variety <= _MOST_VALUES) | common | (table.numbers[codes] == 0) & ~table.is_text[codes]
        )
        terms, codes, variety = terms[tried], codes[tried], variety[tried]
        numbers = table.numbers[codes]
        price = np.where(table.is_text[codes], 1 + np.log2(variety), 1 + number_bits(numbers))
        price = np.where(codes == ABSENT_CODE, 0.25, price)
        # Of `flag == True` and `flag == False`, the first reads better.
        price = np.where(table.is_flag[codes], 0.01 * (numbers == 0), price)
        # A count against a fixed number mostly fits by coincidence: all inputs had that size.
        price += 1 + self.term_bits[terms] + self._is_count[terms] * np.where(numbers > 1, 8, 2)
        recipes = np.stack([np.full_like(terms, _EQUALS), terms, codes], axis=1)
        ordered = ~self._has_text[terms] & ~self._is_flag[terms] & (codes != ABSENT_CODE)
        below = self._numbers[terms[ordered]] < numbers[ordered, None]
        return [
            (self.codes[terms] == codes[:, None], price, recipes),
            (below, price[ordered] + 0.5, recipes[ordered] + [_BELOW, 0, 0]),
        ]

    def _between_terms(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        ones, others = np.triu_indices(len(self.terms), 1)
        alike = (self._has_text[ones] == self._has_text[others]) & (ones < _PAIRED)
        alike &= (self._is_flag[ones] == self._is_flag[others]) & (others < 4 * _PAIRED)
        ones, others = ones[alike], others[alike]
        price = 2.5 + self.term_bits[ones] + self.term_bits[others]
        recipes = np.stack([np.full_like(ones, _SAME), ones, others], axis=1)
        # Comparing absent values is a short way to ask about two at once, and mostly a wrong one.
        absent = self.codes == ABSENT_CODE
        extra = 0.25 + 12 * np.any(absent[ones] & absent[others], axis=1)
        tests = [(self.codes[ones] == self.codes[others], price + extra, recipes)]
        ordered = ~self._has_text[ones] & ~self._is_flag[ones]
        for a, b in itertools.permutations((ones[ordered], others[ordered])):
            recipes = np.stack([np.full_like(a, _LESS), a, b], axis=1)
            tests.append((self._numbers[a] < self._numbers[b], price[ordered], recipes))
        return tests

    def _on_arguments(self) -> Collection[tuple[float, Expression, int]]:
        tests = []
        for term in np.flatnonzero(self._is_argument & (self._has_text | self._is_flag)).tolist():
            codes = np.unique(self.codes[term]).tolist()
            for size in range(1, len(codes) // 2 + 1) if len(codes) <= 5 else ():
                for some in itertools.combinations(codes, size):
                    if 2 * size < len(codes) or some[0] == codes[0]:
                        bits, test, holds = self._member(term, some, len(codes))
                        tests.append((bits, test, to_set(holds)))
        return tests[:16]

    def _member(self, term: int, codes: Collection[int], variety: int) -> Found:
        values = sorted((self._table.values[code] for code in codes), key=repr)
        test = ("in", self.terms[term], *values)
        if len(values) == 1:
            test = ("==", self.terms[term], ABSENT if values == [None] else constant(values[0]))
        bits = 2 + self.term_bits[term] + len(values) * math.log2(variety)
        return Found(bits, test, np.isin(self.codes[term], list(codes)))

    def separating(self, inside: int, outside: int, limit: float) -> Found | None:
        """The cheapest test by arithmetic, or by a set of words, that tells two sets apart."""
        sides = to_rows(inside), to_rows(outside)
        found = [self.formulas.separating(*sides, limit)]
        for term in np.flatnonzero(self._has_text & (self.term_bits + 5 < limit)).tolist():
            few, many = sorted((set(self.codes[term, side].tolist()) for side in sides), key=len)
            if len(few) > 1 and few.isdisjoint(many):
                found.append(self._member(term, few, len(few) + len(many)))
        return min(filter(None, found), key=lambda one: one.bits, default=None)
