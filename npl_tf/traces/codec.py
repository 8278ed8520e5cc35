"""Translates between the user's names and the arrays of `examples`."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from npl_tf.errors import InputError
from npl_tf.traces.cells import NUMBERS, over_observations, plain
from npl_tf.traces.examples import Example, make_example, name_of, unpad
from npl_tf.traces.observations import encode_field, with_known_fields
from npl_tf.traces.outcomes import Run, Status
from npl_tf.traces.spec import OTHER, Field, Placeholder, Spec, copies, index_values, value_key
from npl_tf.traces.trace import (
    OP,
    POP,
    PUSH,
    RETURN,
    Action,
    Observation,
    Trace,
    plain_number,
    with_observations,
)

_NOUNS = {OP: "operation", PUSH: "program"}


class _UnknownActionError(InputError):
    def __init__(self, message: str, action: Action) -> None:
        super().__init__(message)
        self.action = action


class _Slot:
    """Finds the entry for an argument: a copy of a field, else the value itself, else `OTHER`."""

    def __init__(self, entries: Sequence[Any]) -> None:
        self._index, self._copies = index_values(entries), copies(entries)
        self._other = self._index.get(value_key(OTHER))
        self._numbers = [entry for entry in entries if type(entry) in NUMBERS]

    def find(self, value: Any, seen: Observation) -> int | None:
        key = value_key(value)
        for index, name in self._copies:
            if value is not None and value_key(plain(seen.get(name))) == key:
                return index
        return self._index.get(key, self._other)

    def nearest(self, value: Any) -> Any:
        """For a number that the slot lacks, the closest that it has. Otherwise the value."""
        if type(value) not in NUMBERS or self.find(value, {}) is not None or not self._numbers:
            return value
        value = min(max(value, min(self._numbers)), max(self._numbers))
        return min(self._numbers, key=lambda number: abs(number - value))


class Codec:
    """Encodes and decodes under one Spec, and names whatever the Spec lacks."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._symbols = {OP: spec.operations, PUSH: spec.programs}
        self._indices = {
            (kind, symbol.name): (index, list(map(_Slot, symbol.slots)))
            for kind, symbols in self._symbols.items()
            for index, symbol in enumerate(symbols)
        }
        self._field_names = {field.name for field in spec.fields}

    def encode(self, trace: Trace) -> Example:
        observations = self.encode_trace_observations(trace)
        try:
            actions = self.encode_actions(trace.actions, trace.observations)
            program = self.encode_program(trace.program)
        except _UnknownActionError as error:
            raise InputError(f"{trace.name}, step {trace.step_of(error.action)}: {error}") from None
        except InputError as error:
            raise InputError(f"{trace.name}: {error}") from None
        return make_example(observations, actions, program, trace.annotated, trace.name)

    def encode_trace_observations(self, trace: Trace) -> np.ndarray:
        if len(trace.observations) != len(trace.operations) + 1:
            raise InputError(f"{trace.name}: needs one observation more than it has operations")
        observations = over_observations(trace, self.encode_observations)
        if len(observations) < len(trace.observations):
            blank = np.full((1, self.spec.observation_size), np.nan, np.float32)
            observations = np.concatenate([observations, blank])
        return observations

    def decode(self, example: Example) -> Trace:
        """Arrays do not hold open values, so those come back absent."""
        observations = self.decode_observations(example["observations"])
        return Trace(
            self.decode_actions(example["actions"], observations),
            observations,
            self.spec.programs[example["program"]].name,
            bool(example["annotated"]),
            {"id": name_of(example)},
        )

    def encode_program(self, name: str) -> int:
        return self._look_up(PUSH, name)[0]

    def encode_actions(
        self, actions: Iterable[Action], observations: Sequence[Observation] = ()
    ) -> np.ndarray:
        """Returns int32 `[steps, action_size]`. The run's observations show what was copied."""
        if observations and self.spec.has_open_slots:
            return self._encode_steps(with_observations(actions, observations))
        # Equal actions are mostly one object, and identity tells `True` from `1`.
        actions = list(actions)
        distinct = {id(action): action for action in actions}
        position = {key: index for index, key in enumerate(distinct)}
        rows = self._encode_steps((action, {}) for action in distinct.values())
        return rows[[position[id(action)] for action in actions]]

    def decode_actions(
        self, actions: np.ndarray, observations: Sequence[Observation] = ()
    ) -> list[Action]:
        """Copies are read from the run's observations. An argument that stays unknown is None."""
        rows = list(map(tuple, unpad(actions).tolist()))
        distinct = {row: self.decode_action(*row) for row in set(rows)}
        decoded = [distinct[row] for row in rows]
        if not self.spec.has_open_slots:
            return decoded
        steps = with_observations(decoded, observations or [{}] * (len(rows) + 1))
        return [filled(action, seen) for action, seen in steps]

    def approximate(self, trace: Trace) -> Trace:
        """The trace, with each number that its slot lacks replaced by the closest that it has.

        The network can parse that. Actions that need no change stay the same objects.
        """
        changed = {}
        for key, action in {id(action): action for action in trace.actions}.items():
            _, slots = self._indices.get((action.kind, action.name), (0, []))
            if len(slots) == len(action.args):
                args = tuple(map(_Slot.nearest, slots, action.args, strict=True))
                if args != action.args:
                    changed[key] = action._replace(args=args)
        if not changed:
            return trace
        return dataclasses.replace(trace, actions=[changed.get(id(a), a) for a in trace.actions])

    def settle(self, run: Run, example: Example) -> Run:
        """Makes a replay of `example` fit to compare with it, row by row, if slots are open.

        The run stops before an argument that it cannot name. Where a copy and a constant are the
        same value, it gets the entry that the example would have.
        """
        if not self.spec.has_open_slots:
            return run
        trace = example.get("trace")
        rows = run.actions.copy()
        actions = [self.decode_action(*row) for row in rows.tolist()]
        # Without the trace, all that is known of a field is whether it is absent.
        observations = trace.observations if trace else self._presence(example["observations"])
        for step, (action, seen) in enumerate(with_observations(actions, observations)):
            if (resolved := resolve(action, seen)) is None:
                return Run(Status.UNKNOWN_ARGUMENT, rows[:step], None)
            if trace and action.args:
                rows[step] = self._encode_action(resolved, seen)
        return run._replace(actions=rows)

    def encode_observations(self, observations: Sequence[Observation]) -> np.ndarray:
        """Returns float32 `[observations, observation_size]`."""
        observations = with_known_fields(observations, self._field_names)
        rows = np.empty((len(observations), self.spec.observation_size), np.float32)
        for field, columns in self.spec.columns:
            rows[:, columns] = encode_field(field, observations).reshape(-1, field.size)
        return rows

    def decode_observations(self, rows: np.ndarray) -> list[Observation]:
        columns = {}
        for field, span in self.spec.columns:
            distinct, inverse = np.unique(rows[:, span], return_inverse=True)
            values = np.array([_decode_cell(field, cell) for cell in distinct.tolist()], object)
            columns[field.name] = values[inverse].reshape(len(rows), *field.shape).tolist()
        return [{name: column[i] for name, column in columns.items()} for i in range(len(rows))]

    def _presence(self, rows: np.ndarray) -> list[Observation]:
        starts = {field.name: span.start for field, span in self.spec.columns}
        return [{name: True for name, i in starts.items() if row[i]} for row in ~np.isnan(rows)]

    def _look_up(self, kind: int, name: str) -> tuple[int, list[_Slot]]:
        if (kind, name) not in self._indices:
            raise InputError(f"unknown {_NOUNS[kind]} {name!r}")
        return self._indices[kind, name]

    def _encode_steps(self, steps: Iterable[tuple[Action, Observation]]) -> np.ndarray:
        rows = []
        for action, seen in steps:
            try:
                rows.append(self._encode_action(action, seen))
            except InputError as error:
                raise _UnknownActionError(str(error), action) from None
        return np.array(rows, np.int32).reshape(-1, self.spec.action_size)

    def _encode_action(self, action: Action, seen: Observation) -> list[int]:
        row = [action.kind]
        if action.kind != POP:
            index, slots = self._look_up(action.kind, action.name)
            what = f"{_NOUNS[action.kind]} {action.name!r}"
            if len(slots) != len(action.args):
                raise InputError(f"{what} takes {len(slots)} arguments, got {len(action.args)}")
            row.append(index)
            for slot, value in zip(slots, action.args, strict=True):
                if (entry := slot.find(value, seen)) is None:
                    raise InputError(f"unknown argument {value!r} of {what}")
                row.append(entry)
        return row + [0] * (self.spec.action_size - len(row))

    def decode_action(self, kind: int, index: int, *args: int) -> Action:
        """One row. The arguments of open slots may be placeholders, which `resolve` replaces."""
        if kind == POP:
            return RETURN
        symbol = self._symbols[kind][index]
        values: Any = tuple(slot[arg] for slot, arg in zip(symbol.slots, args, strict=False))
        return Action(kind, symbol.name, values)


def resolve(action: Action, seen: Observation) -> Action | None:
    """The action with its copies read from `seen`, or None if an argument stays unknown."""
    done = filled(action, seen)
    return done if done.args.count(None) == action.args.count(None) else None


def filled(action: Action, seen: Observation) -> Action:
    """The action with its copies read from `seen`. An argument that stays unknown is None."""

    def value(arg: Any) -> Any:
        if not isinstance(arg, Placeholder):
            return arg
        return None if arg.copies is None else plain_number(plain(seen.get(arg.copies)))

    return Action(action.kind, action.name, tuple(map(value, action.args)))


def _decode_cell(field: Field, cell: float) -> Any:
    if math.isnan(cell):
        return None
    if field.categories:
        category = field.categories[int(cell)]
        return None if isinstance(category, Placeholder) else category
    return field.origin + (int(cell) if cell.is_integer() else float(str(np.float32(cell))))
