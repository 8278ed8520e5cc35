"""Finds open fields and arguments, whose values hardly repeat, and what can be said of them.

E-mail addresses are open: a list of those in training is of no use for the next one. What a network
can learn is that an argument equals the field `email`, or is the frequent constant "bot".
"""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from npl_tf.traces.cells import NUMBERS, cells_of, plain
from npl_tf.traces.spec import OTHER, Placeholder, Spec, Symbol, value_key
from npl_tf.traces.trace import OP, PUSH, Observation, Trace, plain_number, with_observations

MAX_VOCABULARY = 1000  # fields, operations, programs, and the values of one category or argument

_MOST_CONSTANTS = 128  # of an open vocabulary
_FEWEST_RARE, _FEWEST_RARE_FRACTIONS = 11, 3  # ten values might be the digits
_CONSTANT_SHARE = 0.02  # of the traces
_COPY_SHARE = 0.05  # of the distinct numbers; fewer may equal a field by chance

_Key = tuple[bool, Any]


class Tally:
    """In how many traces each value of one field or slot occurs."""

    def __init__(self) -> None:
        self.counts: collections.Counter[_Key] = collections.Counter()
        self._num_traces = 0

    def add(self, values: Iterable[Any]) -> None:
        """Takes the values of one trace."""
        self._num_traces += 1
        if not self.overflows:
            self.counts.update(set(map(value_key, values)))

    @property
    def overflows(self) -> bool:
        return len(self.counts) > MAX_VOCABULARY

    @property
    def hardly_repeats(self) -> bool:
        """Whether most values occur in a single trace, and those are too many to be chance."""
        rare = [value for (_, value), count in self.counts.items() if count == 1]
        fractions = sum(type(plain_number(value)) is float for value in rare)
        many = len(rare) >= _FEWEST_RARE or fractions >= _FEWEST_RARE_FRACTIONS
        return self._num_traces > 1 and many and 2 * len(rare) > len(self.counts)

    @property
    def values(self) -> list[Any]:
        return _ordered(self.counts)


class _Uses:
    """Each value of one open field or slot, with the fields that held that value at the time."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._sources = sources
        self._steps: collections.Counter[tuple[_Key, tuple[str, ...]]] = collections.Counter()
        self._traces: dict[tuple[_Key, tuple[str, ...]], set[int]] = collections.defaultdict(set)

    def add(self, value: Any, seen: Observation, trace: int) -> None:
        key = value_key(value)
        sources = () if value is None else self._sources
        equal = tuple(name for name in sources if value_key(plain(seen.get(name))) == key)
        self._steps[key, equal] += 1
        self._traces[key, equal].add(trace)

    def entries(self, *, of_field: bool = False) -> list[Any]:
        """The constants that are frequent where nothing is copied, the copies, and `OTHER`."""
        copied = self._copied_fields()
        traces: dict[_Key, set[int]] = collections.defaultdict(set)
        for (key, equal), indices in self._traces.items():
            if not any(name in copied for name in equal):
                traces[key] |= indices
        total = len(set().union(*self._traces.values()))
        fewest = max(2 if total < 6 else 3, _CONSTANT_SHARE * total)
        frequent = [key for key in traces if len(traces[key]) >= fewest or key[1] is None]
        frequent.sort(key=lambda key: (-len(traces[key]), _rank(key[1])))
        if of_field and all(type(value) in NUMBERS for (_, value), _ in self._steps):
            # A server gets categories as text, and knows by a listed one that these are numbers.
            frequent = frequent or [min(key for key, _ in self._steps)]
        return [*_ordered(frequent[:_MOST_CONSTANTS]), *map(Placeholder, copied), OTHER]

    def _copied_fields(self) -> list[str]:
        """The field that explains the most distinct values, then the best for the rest, and so on.

        Numbers often agree by chance, so each counts only by the share of its uses that agree.
        """
        totals: collections.Counter[_Key] = collections.Counter()
        for (key, _), count in self._steps.items():
            totals[key] += count
        fewest = max(2, _COPY_SHARE * sum(type(value) in NUMBERS for _, value in totals))
        copied: list[str] = []
        while True:
            shares: dict[str, dict[_Key, float]] = collections.defaultdict(dict)
            for (key, equal), count in self._steps.items():
                for name in () if any(name in copied for name in equal) else equal:
                    share = shares[name].get(key, 0) + count / totals[key]
                    shares[name][key] = share if type(key[1]) in NUMBERS else 1
            scores = {name: sum(shares[name].values()) for name in sorted(shares)}
            if max(scores.values(), default=0) < fewest:
                return copied
            copied.append(max(scores, key=scores.__getitem__))


def fill_open_vocabularies(spec: Spec, traces: Iterable[Trace]) -> Spec:
    """Gives each open category and slot of `spec` its constants and copies, from the traces."""
    fields = [field for field in spec.fields if field.open and field.categories]
    if not fields and not spec.has_open_slots:
        return spec
    # Of two fields that may be equal, the later one tells the network so.
    comparable = [field.name for field in fields if not field.shape]
    of_fields = {
        field: _Uses([] if field.shape else comparable[: comparable.index(field.name)])
        for field in fields
    }
    scalars = [field.name for field in spec.fields if not field.shape]
    of_slots = {
        (kind, symbol.name): {i: _Uses(scalars) for i, on in enumerate(symbol.open_slots) if on}
        for kind, symbols in ((OP, spec.operations), (PUSH, spec.programs))
        for symbol in symbols
    }
    for index, trace in enumerate(traces):
        for field, uses in of_fields.items():
            for position, cell in enumerate(
                cells_of(field.name, field.shape, trace.observations)[0]
            ):
                if cell is not None:
                    uses.add(cell, trace.observations[position // field.size], index)
        for action, seen in with_observations(trace.actions, trace.observations):
            for slot, uses in of_slots.get((action.kind, action.name), {}).items():
                uses.add(action.args[slot], seen, index)

    def filled(kind: int, symbol: Symbol) -> Symbol:
        uses = of_slots[kind, symbol.name]
        slots = [uses[i].entries() if i in uses else slot for i, slot in enumerate(symbol.slots)]
        return Symbol(symbol.name, slots)

    return Spec(
        fields=[
            dataclasses.replace(f, categories=of_fields[f].entries(of_field=True))
            if f in of_fields
            else f
            for f in spec.fields
        ],
        operations=[filled(OP, symbol) for symbol in spec.operations],
        programs=[filled(PUSH, symbol) for symbol in spec.programs],
    )


def _ordered(keys: Iterable[_Key]) -> list[Any]:
    return sorted((plain_number(value) for _, value in keys), key=_rank)


def _rank(value: Any) -> tuple[bool, bool, bool, Any]:
    """Sorts numbers, then booleans, then text, then None."""
    return value is None, isinstance(value, str), isinstance(value, bool), value
