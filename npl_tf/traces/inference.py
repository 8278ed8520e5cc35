"""Infers a Spec from traces."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from npl_tf.errors import InputError
from npl_tf.traces.cells import NUMBERS, cells_of, over_observations, to_quantities
from npl_tf.traces.lookalikes import check_lookalikes
from npl_tf.traces.spec import CATEGORY, QUANTITY, Field, Spec, Symbol, value_key
from npl_tf.traces.trace import OP, POP, PUSH, Action, Observation, Trace

MAX_VOCABULARY = 1000  # fields, operations, programs, and the values of one category or argument
MAX_SLOTS = 16
MAX_AXES = 4
MAX_FEATURES = 2**16  # in one observation, once its categories are one-hot
MAX_CHOICES = 2**13  # all names and argument values together


def infer_spec(traces: Iterable[Trace], *, kinds: Mapping[str, str] | None = None) -> Spec:
    """The smallest Spec that holds the traces. `kinds` makes a field a quantity or a category."""
    survey = _Survey(kinds or {})
    for trace in traces:
        over_observations(trace, survey.see_observations)
        survey.see_actions(trace)
    where = "" if isinstance(traces, Sequence | Iterator) else f"{traces}: "
    try:
        return survey.spec()
    except InputError as error:
        raise InputError(f"{where}{error}") from None


@dataclasses.dataclass
class _FieldSurvey:
    """What one field has held so far."""

    name: str
    kind: str | None
    shape: tuple[int, ...]
    numeric: bool | None = None
    low: float = np.inf
    high: float = -np.inf
    values: set[tuple[bool, Any]] = dataclasses.field(default_factory=set)

    def see(self, observations: Sequence[Observation]) -> None:
        cells, types = cells_of(self.name, self.shape, observations)
        if not types:
            return
        if self.numeric is None:
            self.numeric = type(next(cell for cell in cells if cell is not None)) in NUMBERS
        if self.kind == CATEGORY:
            numbers = [cell for cell in cells if type(cell) in NUMBERS]
            to_quantities(self.name, numbers, NUMBERS)
        elif self.numeric or self.kind == QUANTITY:
            values = to_quantities(self.name, cells, types)
            self.low = min(self.low, np.fmin.reduce(values))
            self.high = max(self.high, np.fmax.reduce(values))
            if len(self.shape) < 2 or np.any(values % 1 > 0):
                self.kind = QUANTITY
        elif types & NUMBERS:
            found = next(cell for cell in cells if type(cell) in NUMBERS)
            raise InputError(f"field {self.name!r} changes kind: it is a category, but has {found}")
        if self.kind != QUANTITY:
            distinct = set(zip(map(type, cells), cells, strict=True))
            new = {value_key(value) for _, value in distinct if value is not None} - self.values
            if len(self.values) + len(new) > MAX_VOCABULARY:
                remedy = "make it a quantity" if self.numeric else 'move free text into "meta"'
                raise InputError(
                    f"field {self.name!r} has more than the limit of {MAX_VOCABULARY:,} "
                    f"categories; {remedy}"
                )
            self.values |= new

    def field(self) -> Field:
        if self.kind == QUANTITY:
            return Field(self.name, low=float(self.low), high=float(self.high), shape=self.shape)
        return Field(self.name, categories=_ordered(self.values), shape=self.shape)


class _Survey:
    """What all traces have held so far. The Spec does not depend on the order of keys."""

    def __init__(self, kinds: Mapping[str, str]) -> None:
        for name, kind in kinds.items():
            if kind not in (QUANTITY, CATEGORY):
                raise InputError(f"the kind of {name!r} must be quantity or category, got {kind!r}")
        self._kinds = kinds
        self._fields: dict[str, _FieldSurvey] = {}
        self._slots: dict[int, dict[str, list[set[Any]]]] = {OP: {}, PUSH: {}}
        self._top_level: dict[str, None] = {}

    def see_observations(self, observations: Sequence[Observation]) -> None:
        for name in sorted(set().union(*observations) - self._fields.keys()):
            value = next((o[name] for o in observations if o.get(name) is not None), None)
            if value is not None:
                _require_few(len(self._fields) + 1, "fields")
                self._fields[name] = _FieldSurvey(name, self._kinds.get(name), _shape(name, value))
        for field in self._fields.values():
            field.see(observations)

    def see_actions(self, trace: Trace) -> None:
        self._top_level[trace.program] = None
        for action in {id(action): action for action in trace.actions}.values():
            try:
                _require_few(len(self._top_level), "programs")
                self._see_action(action)
            except InputError as error:
                raise InputError(f"{trace.name}, step {trace.step_of(action)}: {error}") from None

    def _see_action(self, action: Action) -> None:
        if action.kind == POP:
            return
        symbols = self._slots[action.kind]
        if action.name not in symbols:
            _require_few(len(symbols) + 1, "operations" if action.kind == OP else "programs")
            _require_few(len(action.args), "arguments", MAX_SLOTS)
            symbols[action.name] = [set() for _ in action.args]
        slots = symbols[action.name]
        if len(slots) != len(action.args):
            raise InputError(
                f"{action.name!r} has {len(action.args)} arguments here and {len(slots)} before"
            )
        for slot, value in zip(slots, action.args, strict=True):
            if (key := value_key(value)) not in slot:
                _require_few(len(slot) + 1, f"values for an argument of {action.name!r}")
                slot.add(key)

    def spec(self) -> Spec:
        if unused := self._kinds.keys() - self._fields.keys():
            raise InputError(f"a kind is given for {min(unused)!r}, but no trace has that field")
        if not self._slots[OP]:
            raise InputError("no trace performs an operation, so there is nothing to learn")

        def symbols(kind: int, names: Iterable[str]) -> list[Symbol]:
            return [Symbol(n, [_ordered(s) for s in self._slots[kind].get(n, [])]) for n in names]

        programs = dict.fromkeys([*self._top_level, *sorted(self._slots[PUSH])])
        spec = Spec(
            fields=[self._fields[name].field() for name in sorted(self._fields)],
            operations=symbols(OP, sorted(self._slots[OP])),
            programs=symbols(PUSH, programs),
        )
        choices = sum(1 + sum(map(len, s.slots)) for s in (*spec.operations, *spec.programs))
        _require_few(choices, "names and argument values", MAX_CHOICES)
        _require_few(spec.num_features, "one-hot features in an observation", MAX_FEATURES)
        check_lookalikes(spec)
        return spec


def _shape(name: str, value: Any) -> tuple[int, ...]:
    shape: list[int] = []
    value = value.tolist() if hasattr(value, "tolist") else value
    while isinstance(value, list | tuple):
        if not value:
            raise InputError(f"field {name!r} is an empty list; lists must have one fixed length")
        shape.append(len(value))
        _require_few(len(shape), f"axes in field {name!r}", MAX_AXES)
        value = next((cell for cell in value if cell is not None), None)
    _require_few(int(np.prod(shape, dtype=float)), f"cells in field {name!r}", MAX_FEATURES // 2)
    return tuple(shape)


def _ordered(keys: Iterable[tuple[bool, Any]]) -> list[Any]:
    values = [int(v) if isinstance(v, float) and v.is_integer() else v for _, v in keys]
    return sorted(values, key=lambda v: (isinstance(v, str), isinstance(v, bool), v))


def _require_few(count: int, what: str, limit: int = MAX_VOCABULARY) -> None:
    if count > limit:
        raise InputError(f"more than the limit of {limit:,} {what}")
