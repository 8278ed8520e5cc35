"""Fits one rule: the shortest tree of tests that gives each step's next action, or an argument."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from npl_tf.scripts import expressions
from npl_tf.scripts.expressions import Expression, constant, parts
from npl_tf.scripts.search.conditions import Conditions, to_rows, to_set
from npl_tf.scripts.search.formulas import number_bits
from npl_tf.scripts.search.table import ABSENT_CODE, Table

_JUMP_BITS = 2.0  # of a leaf that names the next action
_LEAST_TEST_BITS = 2.0
_LEAST_FORMULA_BITS = 6.0
_MOST_FORMULA_BITS = 48.0
_BOUNDS = (24.0, 64.0)
_MOST_SPLITS = 80  # that a search within one bound looks at
_MOST_CLASSES = 48
_MOST_BANS = 4  # terms of one rule, the dearest, that rivals are sought for
# A leaf may be wrong in some steps, for this many bits, and so many times those of listing them.
# That keeps one wrong tree from distorting a rule, and tells a graph's search which way is better.
_WRONG_BITS, _LISTING_FACTOR = 20.0, 3.0


_Banned = frozenset[Expression]  # terms that a rule must do without


class TooHardError(Exception):
    """The search has spent its effort, or sees that it would."""


@dataclasses.dataclass
class Effort:
    """A budget of work. Unlike a time limit, it gives the same script on every machine."""

    left: float

    def spend(self, work: float) -> None:
        self.left -= work
        if self.left < 0:
            raise TooHardError("the search for short rules gave up")


class Rule(NamedTuple):
    bits: float
    expression: Expression
    wrong: int = 0  # steps


class _Leaf(NamedTuple):
    bits: float
    expression: Expression
    right: int  # the set of rows where it is right


class Rules:
    """Fits rules to sets of a table's rows, and remembers them."""

    def __init__(self, table: Table, effort: Effort) -> None:
        self.table, self.effort = table, effort
        self.next = functools.cache(self._next)
        self.argument = functools.cache(self._argument)
        self._conditions = functools.lru_cache(8)(self._new_conditions)

    def rivals(self, members: int, slot: int | None, margin: float) -> list[Expression]:
        """Rules nearly as short as `next`, or as a slot's, that do without one of its terms."""
        table, rule = (
            self.table,
            self.next(members) if slot is None else self.argument(members, slot),
        )
        codes, inside, found = table.codes[:, to_rows(members)], set(parts(rule.expression)), []
        used = [index for index, term in enumerate(table.terms) if term.expression in inside]
        # What the call remembers is mostly just a copy of the term, and so no rival.
        remembers = np.array([term.kind not in ("argument", "field") for term in table.terms], bool)
        bans = [(table.terms[index].expression, codes[index]) for index in used[-_MOST_BANS:]]
        if slot is not None:
            constants = [leaf for leaf in expressions.leaves(rule.expression) if leaf[0] == "const"]
            given = table.given[slot][to_rows(members)]
            bans += [(leaf, given) for leaf in constants[:_MOST_BANS] if len(constants) <= 2]
        for term, own in bans:
            twins = np.flatnonzero(remembers & np.all(codes == own, axis=1))
            banned = frozenset([term, *(table.terms[index].expression for index in twins)])
            limit = rule.bits + margin
            if slot is None:
                found.append(self._next(members, banned, limit))
            else:
                found.append(self._argument(members, slot, banned, limit))
        close = (one for one in found if not one.wrong and one.bits < rule.bits + margin)
        return list(dict.fromkeys(one.expression for one in close if one != rule))

    def _new_conditions(self, members: int, banned: _Banned) -> Conditions:
        conditions = Conditions(self.table, to_rows(members), banned)
        self.effort.spend(2 + len(conditions.terms) ** 2 * conditions.words / 4000)
        return conditions

    def _next(self, members: int, banned: _Banned = frozenset(), limit: float = math.inf) -> Rule:
        """Its leaves are indices into the table's labels."""
        labels = self.table.label[to_rows(members)]
        leaves = [
            _Leaf(_JUMP_BITS, constant(label), to_set(labels == label))
            for label in np.unique(labels).tolist()
        ]
        if len(leaves) < 2:
            return Rule(_JUMP_BITS, leaves[0].expression if leaves else constant(0))
        search = _Search(self._conditions(members, banned), leaves, leaves, self.effort)
        return search.shortest(2 ** len(labels) - 1, limit)

    def _argument(
        self, members: int, slot: int, banned: _Banned = frozenset(), limit: float = math.inf
    ) -> Rule:
        table, rows = self.table, to_rows(members)
        targets, everything = table.given[slot][rows], 2 ** len(rows) - 1
        variety = len(np.unique(table.given[slot][table.label == table.label[rows[0]]]))
        codes, counts = np.unique(targets, return_counts=True)
        constants = [
            _Leaf(self._constant_bits(code, variety), constant(table.values[code]), right)
            for code in codes[np.argsort(-counts, kind="stable")][: 4 * _MOST_CLASSES]
            if (right := to_set(targets == code)) and constant(table.values[code]) not in banned
        ]
        matches = table.codes[:, rows] == targets
        copies = [
            _Leaf(table.bits[i] + 1, table.terms[i].expression, to_set(matches[i]))
            for i in np.flatnonzero(matches.sum(axis=1) >= max(len(rows) / 16, 1))
            if not banned or not any(part in banned for part in parts(table.terms[i].expression))
        ]
        leaves = sorted(constants + copies, key=lambda leaf: leaf.bits)
        whole = next((leaf for leaf in leaves if leaf.right == everything), None)
        if whole and (len(codes) == 1 or whole.bits < 2 * _LEAST_FORMULA_BITS):
            return Rule(whole.bits, whole.expression)
        if not leaves or (limit <= _LEAST_FORMULA_BITS * 2 and not whole):
            return Rule(math.inf, constant(None), len(rows))
        conditions, worth = self._conditions(members, banned), 1 + math.log2(len(codes))
        is_number = ~(table.is_text | table.is_flag)[targets] & (targets != ABSENT_CODE)
        left, covering = everything, list[_Leaf]()
        while left and len(covering) < _MOST_CLASSES:
            numeric = to_rows(left & to_set(is_number))
            if len(covering) < 4 and len(np.unique(targets[numeric])) > 1:
                self.effort.spend(4)
                found = conditions.formulas.giving(
                    table.numbers[targets], numeric, _MOST_FORMULA_BITS
                )
                leaves += [_Leaf(f.bits, f.expression, to_set(f.holds & is_number)) for f in found]
            useful = [leaf for leaf in leaves if leaf.right & left]
            if not useful:
                break
            best = max(useful, key=lambda leaf: worth * (leaf.right & left).bit_count() - leaf.bits)
            covering.append(best._replace(right=best.right & left))
            left &= ~best.right
        leaves.sort(key=lambda leaf: leaf.bits)
        # Which steps belong together is a guess: those of one formula, or those of one value.
        rule = _Search(conditions, leaves, covering, self.effort).shortest(everything, limit)
        if (1 < len(constants) <= _MOST_CLASSES and rule.expression[0] == "if") or rule.wrong:
            other = _Search(conditions, leaves, constants[:_MOST_CLASSES], self.effort)
            rule = min(
                rule, other.shortest(everything, min(rule.bits, limit)), key=lambda one: one.bits
            )
        return rule

    def _constant_bits(self, code: int, variety: int) -> float:
        value = self.table.values[code]
        if isinstance(value, int | float) and not isinstance(value, bool):
            return 3 + float(number_bits(float(value)))
        return 3 + math.log2(variety)


class _Search:
    """Branch and bound over a few promising tests at each level of the tree.

    Args:
        leaves: The cheapest first.
        classes: Disjoint sets of rows that a leaf can give, by which tests are ranked.
    """

    def __init__(
        self,
        conditions: Conditions,
        leaves: Sequence[_Leaf],
        classes: Sequence[_Leaf],
        effort: Effort,
    ) -> None:
        self._conditions, self._leaves, self._effort = conditions, leaves, effort
        self._classes = [leaf.right for leaf in classes]
        self._splits_left = _MOST_SPLITS
        self._known: dict[int, tuple[float, Rule]] = {}

    def shortest(self, rows: int, limit: float) -> Rule:
        """Short rules are sought first, since a low limit rules most tests out at once."""
        for bound in (*(bound for bound in _BOUNDS if bound < limit), limit):
            self._splits_left = _MOST_SPLITS
            if (rule := self.best(rows, bound)).bits <= bound:
                break
        return rule

    def best(self, rows: int, limit: float, depth: int = 0) -> Rule:
        """The shortest rule for a set of rows. One of `limit` bits or more is of no use."""
        tried, rule = self._known.get(rows) or (0.0, self._leaf(rows))
        least = _LEAST_TEST_BITS + 2 * self._leaves[0].bits
        if tried >= limit or min(limit, rule.bits) <= least or self._splits_left <= 0:
            return rule
        if not rule.wrong and rule.expression[0] != "if" and rule.bits < 4 * least:
            return rule
        self._splits_left -= 1

        def bound() -> float:
            return min(limit, rule.bits)

        for bits, test, holds in self._tests(rows, bound, depth):
            sides = sorted((rows & holds, rows & ~holds), key=int.bit_count)
            room = bound() - bits
            if not sides[0] or room <= 2 * self._leaves[0].bits:
                continue
            small = self.best(sides[0], room - self._leaves[0].bits, depth + 1)
            if small.bits >= room - self._leaves[0].bits:
                continue
            large = self.best(sides[1], room - small.bits, depth + 1)
            if small.bits + large.bits < room:
                then, otherwise = (small, large) if sides[0] & holds else (large, small)
                expression = ("if", test, then.expression, otherwise.expression)
                rule = Rule(bits + small.bits + large.bits, expression, small.wrong + large.wrong)
        self._known[rows] = (math.inf if rule.bits < limit else limit), rule
        return rule

    def _leaf(self, rows: int) -> Rule:
        for leaf in self._leaves:
            if not rows & ~leaf.right:
                return Rule(leaf.bits, leaf.expression)
        leaf = max(self._leaves, key=lambda leaf: (leaf.right & rows).bit_count())
        counts = [(one & rows).bit_count() for one in self._classes]
        counts += [1] * (rows.bit_count() - sum(counts))
        bits = leaf.bits + _WRONG_BITS + _LISTING_FACTOR * float(listing_bits(np.array(counts)))
        return Rule(bits, leaf.expression, (rows & ~leaf.right).bit_count())

    def _tests(
        self, rows: int, limit: Callable[[], float], depth: int
    ) -> Iterator[tuple[float, Expression, int]]:
        """The tests worth trying. `limit` falls as they are tried."""
        conditions = self._conditions
        classes = sorted((c & rows for c in self._classes if c & rows), key=int.bit_count)[::-1]
        classes += filter(None, [rows & ~sum(classes)])
        count = np.searchsorted(conditions.bits, limit() - 2 * self._leaves[0].bits)
        self._effort.spend(0.3 + count * conditions.words * len(classes) / 2e5)
        if len(classes) < 2:
            return
        if not depth and limit() > 5 * _LEAST_FORMULA_BITS:
            yield from conditions.of_arguments
        if count:
            sets, bits = conditions.sets[:count], conditions.bits[:count]
            inside = np.array(
                [np.bitwise_count(sets & conditions.to_words(c)).sum(1, int) for c in classes]
            )
            totals = np.array([one.bit_count() for one in classes])
            sides = np.stack([inside, totals[:, None] - inside], axis=1)  # [class, side, test]
            left = listing_bits(sides)
            gains = _LISTING_FACTOR * (listing_bits(totals) - left.sum(axis=0))
            mixed = np.sum(left > 1e-9, axis=0)
            gains = np.where(
                sides.sum(axis=0).all(axis=0), gains + _WRONG_BITS * (1.5 - mixed), -1e9
            )
            # The most bits saved, the most for each bit spent, and that with one side settled.
            ranks = [gains - bits, gains / bits, np.where(mixed < 2, gains, -1e9) / bits**2]
            for index in dict.fromkeys(int(np.argmax(r)) for r in ranks[: 3 if depth < 4 else 1]):
                if gains[index] > bits[index] - _WRONG_BITS:
                    yield conditions.test(index)
        for one in classes[: 1 if len(classes) == 2 else 3] if len(classes) <= 4 else ():
            room = min(limit() - len(classes) * self._leaves[0].bits, _MOST_FORMULA_BITS)
            if room > _LEAST_FORMULA_BITS + 4:
                self._effort.spend(1)
                if found := conditions.separating(one, rows & ~one, room):
                    yield found.bits, found.expression, to_set(found.holds)


def listing_bits(counts: np.ndarray) -> np.ndarray:
    """What it takes to list each step's class, from counts `[class, ...]`."""
    total = counts.sum(axis=0)
    return total * np.log2(np.maximum(total, 1)) - np.sum(
        counts * np.log2(np.maximum(counts, 1)), 0
    )
