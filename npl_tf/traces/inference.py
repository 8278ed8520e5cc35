"""Infers a Spec from traces."""

import collections
import dataclasses
import math
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from npl_tf.errors import InputError
from npl_tf.traces.cells import NUMBERS, cells_of, is_ever_absent, over_observations, to_quantities
from npl_tf.traces.files import TraceFile
from npl_tf.traces.lookalikes import check_lookalikes
from npl_tf.traces.open_values import MAX_VOCABULARY, Tally, fill_open_vocabularies
from npl_tf.traces.spec import CATEGORY, OTHER, QUANTITY, Field, Spec, Symbol
from npl_tf.traces.trace import OP, POP, PUSH, Action, Observation, Trace

MAX_SLOTS = 16
MAX_AXES = 4
MAX_FEATURES = 2**16  # in one observation, once its categories are one-hot
MAX_CHOICES = 2**13  # all names and argument values together


def infer_spec(
    traces: Iterable[Trace], *, kinds: Mapping[str, str] | None = None, source: str = ""
) -> Spec:
    """The smallest Spec that holds the traces.

    Args:
        traces: The demonstrations.
        kinds: Makes a field a quantity or a category.
        source: Where the traces came from, for messages.
    """
    source = str(traces) if isinstance(traces, TraceFile) else source
    traces = list(traces) if isinstance(traces, Iterator) else traces
    survey = _Survey(kinds or {})
    for trace in traces:
        over_observations(trace, survey.see_observations)
        survey.see_actions(trace)
    try:
        spec = fill_open_vocabularies(survey.spec(), traces)
        _require_small(spec)
        check_lookalikes(spec)
    except InputError as error:
        raise InputError(f"{source}: {error}" if source else str(error)) from None
    return spec


@dataclasses.dataclass
class _FieldSurvey:
    """What one field has held so far."""

    name: str
    chosen: str | None  # the kind that the user gave
    shape: tuple[int, ...]
    required: bool
    numeric: bool | None = None
    fractions: bool = False
    low: float = math.inf
    high: float = -math.inf
    tally: Tally = dataclasses.field(default_factory=Tally)

    def see(self, observations: Sequence[Observation]) -> None:
        """Takes the observations of one trace."""
        cells, types = cells_of(self.name, self.shape, observations)
        self.required = self.required and not is_ever_absent(cells, math.prod(self.shape))
        if not types:
            return
        if self.numeric is None:
            self.numeric = type(next(cell for cell in cells if cell is not None)) in NUMBERS
        if self.chosen == CATEGORY:
            to_quantities(self.name, [cell for cell in cells if type(cell) in NUMBERS], NUMBERS)
        elif self.chosen is None and (types - NUMBERS if self.numeric else types & NUMBERS):
            found = next(c for c in cells if c is not None and (type(c) in NUMBERS) != self.numeric)
            kind = QUANTITY if self.numeric else CATEGORY
            raise InputError(
                f"field {self.name!r} changes kind: it is a {kind}, but has {found!r:.60}; "
                f"write null if it is absent, or add {_kind_option(self.name, CATEGORY)}"
            )
        elif self.numeric or self.chosen == QUANTITY:
            self.fractions |= bool(np.any(to_quantities(self.name, cells, types) % 1 > 0))
            numbers = set(cells) - {None}  # as Python's numbers, which round no integer
            self.low, self.high = min(self.low, min(numbers)), max(self.high, max(numbers))
        self.tally.add(cell for _, cell in _distinct(cells) if cell is not None)

    def field(self) -> Field:
        common: dict[str, Any] = {"shape": self.shape, "required": self.required}
        is_grid = len(self.shape) > 1
        is_open = self.tally.overflows or (
            not is_grid and self.chosen != CATEGORY and self.tally.hardly_repeats
        )
        measures = self.numeric and (not is_grid or self.fractions or is_open)
        if (self.chosen or (QUANTITY if measures else CATEGORY)) == CATEGORY:
            return Field(self.name, categories=[OTHER] if is_open else self.tally.values, **common)
        origin = _origin(self.low, self.high)
        low, high = (self.low, self.high) if origin else (float(self.low), float(self.high))
        return Field(self.name, low=low, high=high, origin=origin, open=is_open, **common)


class _Survey:
    """What all traces have held so far. The Spec does not depend on the order of keys."""

    def __init__(self, kinds: Mapping[str, str]) -> None:
        for name, kind in kinds.items():
            if kind not in (QUANTITY, CATEGORY):
                raise InputError(f"the kind of {name!r} must be quantity or category, got {kind!r}")
        self._kinds = kinds
        self._fields: dict[str, _FieldSurvey] = {}
        self._slots: dict[int, dict[str, list[Tally]]] = {OP: {}, PUSH: {}}
        self._top_level: dict[str, None] = {}
        self._is_first = True

    def see_observations(self, observations: Sequence[Observation]) -> None:
        for name in sorted(set().union(*observations) - self._fields.keys()):
            value = next((o[name] for o in observations if o.get(name) is not None), None)
            if value is not None:
                _require_few(len(self._fields) + 1, "fields")
                self._fields[name] = _FieldSurvey(
                    name, self._kinds.get(name), _shape(name, value), required=self._is_first
                )
        for field in self._fields.values():
            field.see(observations)
        self._is_first = self._is_first and not observations

    def see_actions(self, trace: Trace) -> None:
        self._top_level[trace.program] = None
        values = collections.defaultdict(list)
        marked = [mark.call for mark in trace.marks]
        for action in {id(action): action for action in (*trace.actions, *marked)}.values():
            try:
                _require_few(len(self._top_level), "programs")
                for tally, value in zip(self._slots_of(action), action.args, strict=True):
                    values[tally].append(value)
            except InputError as error:
                where = "a mark" if action in marked else f"step {trace.step_of(action)}"
                raise InputError(f"{trace.name}, {where}: {error}") from None
        for tally, seen in values.items():
            tally.add(seen)

    def _slots_of(self, action: Action) -> list[Tally]:
        if action.kind == POP:
            return []
        symbols = self._slots[action.kind]
        if action.name not in symbols:
            _require_few(len(symbols) + 1, "operations" if action.kind == OP else "programs")
            _require_few(len(action.args), "arguments", MAX_SLOTS)
            symbols[action.name] = [Tally() for _ in action.args]
        slots = symbols[action.name]
        if len(slots) != len(action.args):
            raise InputError(
                f"{action.name!r} has {len(action.args)} arguments here and {len(slots)} before"
            )
        return slots

    def spec(self) -> Spec:
        """A Spec in which each open vocabulary is still `OTHER` alone."""
        if unused := self._kinds.keys() - self._fields.keys():
            raise InputError(f"a kind is given for {min(unused)!r}, but no trace has that field")
        if not self._slots[OP]:
            raise InputError("no trace performs an operation, so there is nothing to learn")
        closed = self._closed_slots()

        def symbol(kind: int, name: str) -> Symbol:
            slots = self._slots[kind].get(name, [])
            return Symbol(name, [slot.values if slot in closed else [OTHER] for slot in slots])

        programs = dict.fromkeys([*self._top_level, *sorted(self._slots[PUSH])])
        return Spec(
            fields=[self._fields[name].field() for name in sorted(self._fields)],
            operations=[symbol(OP, name) for name in sorted(self._slots[OP])],
            programs=[symbol(PUSH, name) for name in programs],
        )

    def _closed_slots(self) -> set[Tally]:
        """The slots whose values repeat, less the largest while they are too many together."""
        symbols = [slots for kind in (OP, PUSH) for _, slots in sorted(self._slots[kind].items())]
        closed = [s for slots in symbols for s in slots if not (s.overflows or s.hardly_repeats)]
        closed.sort(key=lambda slot: len(slot.counts))
        totals = np.cumsum([len(slot.counts) for slot in closed])
        room = MAX_CHOICES - len(symbols) - len(self._top_level.keys() - self._slots[PUSH].keys())
        if len(closed) and totals[-1] > room:
            room //= 2  # the other half is for the frequent values of the slots that this opens
        return {slot for slot, total in zip(closed, totals, strict=True) if total <= room}


def _require_small(spec: Spec) -> None:
    choices = sum(1 + sum(map(len, s.slots)) for s in (*spec.operations, *spec.programs))
    _require_few(choices, "names and argument values", MAX_CHOICES)
    if spec.num_features > MAX_FEATURES:
        field = max(spec.fields, key=lambda field: field.size * max(len(field.categories), 1))
        remedy = "make it smaller"
        if field.categories and NUMBERS.issuperset(map(type, field.categories)):
            remedy = f"if they are measurements, add {_kind_option(field.name, QUANTITY)}"
        raise InputError(
            f"more than the limit of {MAX_FEATURES:,} one-hot features in an observation: field "
            f"{field.name!r} has {field.size:,} cells of {len(field.categories) or 'any'} values; "
            f"{remedy}"
        )


def _kind_option(name: str, kind: str) -> str:
    return f"--kind {shlex.quote(f'{name}={kind}')} (in Python, kinds={ ({name: kind}) })"


def _distinct(cells: list[Any]) -> set[tuple[type, Any]]:
    return set(zip(map(type, cells), cells, strict=True))


def _origin(low: float, high: float) -> float:
    """`low` if the range is so far from zero that float32 would blur its values, otherwise 0."""
    width, distance = high - low, min(abs(low), abs(high))
    precision = np.spacing(np.float32(distance))
    return low if distance > width and precision > (min(width / 2**16, 1) or 1) else 0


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


def _require_few(count: int, what: str, limit: int = MAX_VOCABULARY) -> None:
    if count > limit:
        raise InputError(f"more than the limit of {limit:,} {what}")
