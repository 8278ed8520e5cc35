"""Translates between the user's names and the arrays of `examples`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from npl_tf.errors import InputError
from npl_tf.traces.examples import Example, make_example, name_of, unpad
from npl_tf.traces.spec import Field, Spec, index_values, value_key
from npl_tf.traces.trace import OP, POP, PUSH, RETURN, Action, Observation, Trace

_NOUNS = {OP: "operation", PUSH: "program"}


class Codec:
    """Encodes and decodes under one Spec, and names whatever the Spec lacks."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._symbols = {OP: spec.operations, PUSH: spec.programs}
        self._indices = {
            (kind, symbol.name): (index, [index_values(slot) for slot in symbol.slots])
            for kind, symbols in self._symbols.items()
            for index, symbol in enumerate(symbols)
        }
        self._field_names = {field.name for field in spec.fields}

    def encode(self, trace: Trace, name: str = "") -> Example:
        return make_example(
            self.encode_observations(trace.observations),
            self.encode_actions(trace.actions),
            self.encode_program(trace.program),
            trace.annotated,
            name or str(trace.extras.get("id", "")),
        )

    def decode(self, example: Example) -> Trace:
        return Trace(
            self.decode_actions(example["actions"]),
            self.decode_observations(example["observations"]),
            self.spec.programs[example["program"]].name,
            bool(example["annotated"]),
            {"id": name_of(example)},
        )

    def encode_program(self, name: str) -> int:
        return self._look_up(PUSH, name)[0]

    def encode_actions(self, actions: Iterable[Action]) -> np.ndarray:
        """Returns int32 `[steps, action_size]`."""
        # Equal actions are mostly one object, and identity tells `True` from `1`.
        actions = list(actions)
        distinct = {id(action): action for action in actions}
        position = {key: index for index, key in enumerate(distinct)}
        rows = np.array([self._encode_action(action) for action in distinct.values()], np.int32)
        return rows.reshape(-1, self.spec.action_size)[[position[id(a)] for a in actions]]

    def decode_actions(self, actions: np.ndarray) -> list[Action]:
        rows = list(map(tuple, unpad(actions).tolist()))
        decoded = {row: self._decode_action(*row) for row in set(rows)}
        return [decoded[row] for row in rows]

    def encode_observations(self, observations: Sequence[Observation]) -> np.ndarray:
        """Returns float32 `[observations, observation_size]`."""
        rows = np.array([self._encode_observation(seen) for seen in observations], np.float32)
        return rows.reshape(len(observations), self.spec.observation_size)

    def decode_observations(self, rows: np.ndarray) -> list[Observation]:
        columns, start = {}, 0
        for field in self.spec.fields:
            block = rows[:, start : start + field.size]
            distinct, inverse = np.unique(block, return_inverse=True)
            values = np.array([_decode_cell(field, cell) for cell in distinct.tolist()], object)
            columns[field.name] = values[inverse].reshape(len(rows), *field.shape).tolist()
            start += field.size
        return [{name: column[i] for name, column in columns.items()} for i in range(len(rows))]

    def _look_up(self, kind: int, name: str) -> tuple[int, list[dict[Any, int]]]:
        if (kind, name) not in self._indices:
            raise InputError(f"unknown {_NOUNS[kind]} {name!r}")
        return self._indices[kind, name]

    def _encode_action(self, action: Action) -> list[int]:
        row = [action.kind]
        if action.kind != POP:
            index, slots = self._look_up(action.kind, action.name)
            what = f"{_NOUNS[action.kind]} {action.name!r}"
            if len(slots) != len(action.args):
                raise InputError(f"{what} takes {len(slots)} arguments, got {len(action.args)}")
            row.append(index)
            for slot, value in zip(slots, action.args, strict=True):
                if value_key(value) not in slot:
                    raise InputError(f"unknown argument {value!r} of {what}")
                row.append(slot[value_key(value)])
        return row + [0] * (self.spec.action_size - len(row))

    def _decode_action(self, kind: int, index: int, *args: int) -> Action:
        if kind == POP:
            return RETURN
        symbol = self._symbols[kind][index]
        values = tuple(slot[arg] for slot, arg in zip(symbol.slots, args, strict=False))
        return Action(kind, symbol.name, values)

    def _encode_observation(self, observation: Observation) -> list[float]:
        if not self._field_names.issuperset(observation):
            for name, value in observation.items():
                if name not in self._field_names and value is not None:
                    raise InputError(f"unknown field {name!r}")
        row: list[float] = []
        for field in self.spec.fields:
            _encode_cells(field, observation.get(field.name), field.shape, row)
        return row


_FLOAT32_MAX = float(np.finfo(np.float32).max)


def _encode_cells(field: Field, value: Any, shape: Sequence[int], row: list[float]) -> None:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None:
        row.extend([math.nan] * math.prod(shape))
    elif isinstance(value, list | tuple) != bool(shape) or (shape and len(value) != shape[0]):
        expected = f"of shape {list(field.shape)}" if field.shape else "a single value"
        raise InputError(f"field {field.name!r} must be {expected}")
    elif shape:
        for cell in value:
            _encode_cells(field, cell, shape[1:], row)
    elif field.categories:
        if not isinstance(value, str | int | float) or value_key(value) not in field.category_index:
            raise InputError(f"unknown category {value!r} in field {field.name!r}")
        row.append(field.category_index[value_key(value)])
    elif type(value) in (int, float) and abs(value) <= _FLOAT32_MAX:
        row.append(value)
    else:
        raise InputError(f"field {field.name!r} must be a finite number, got {value!r}")


def _decode_cell(field: Field, cell: float) -> Any:
    if math.isnan(cell):
        return None
    if field.categories:
        return field.categories[int(cell)]
    return int(cell) if cell.is_integer() else cell
