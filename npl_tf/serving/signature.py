"""What every signature shares. No operation in one may raise, or a bad row would fail its batch."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.layers.stack_cell import Stack
from npl_tf.traces.outcomes import Status
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP, POP, PUSH

OK = "ok"

Tensors = Mapping[str, tf.Tensor]
Faults = Mapping[str, tf.Tensor]  # from a cause to the rows that have it, bool [batch]


class Signature(NamedTuple):
    function: Callable[[Tensors], Tensors]
    example: Mapping[str, np.ndarray]  # one row of each input: its type, its shape, and a warm-up
    sequences: Sequence[str] = ()  # the inputs whose axis 1 has any length


class Served(NamedTuple):
    signatures: Mapping[str, Signature]
    description: Mapping[str, Any]  # what the `describe` signature tells clients


def texts(*values: str) -> np.ndarray:
    return np.array(values, object)


def status_of(faults: Faults) -> tf.Tensor:
    """Each row's first fault, or `OK`."""
    flags = tf.pad(tf.cast(tf.stack(list(faults.values()), 1), tf.int32), [[0, 0], [0, 1]])
    # The first of equal values is not certain to win an argmax.
    numbers = tf.range(len(faults) + 1)
    return tf.gather([*faults, OK], tf.reduce_min(tf.where(flags > 0, numbers, len(faults)), 1))


def run_faults(stack: Stack, unfinished: tf.Tensor) -> Faults:
    overflow = stack.depth > stack.max_depth
    return {str(Status.STACK_OVERFLOW): overflow, str(Status.OUT_OF_STEPS): unfinished}


def look_up(values: tf.Tensor, known: Sequence[str]) -> tf.Tensor:
    """Each string's index in `known`, or -1."""
    # Unique numbers strings in the order of their first appearance, by hashing.
    _, indices = tf.unique(tf.concat([list(known), tf.reshape(values, [-1])], axis=0))
    indices = tf.reshape(indices[len(known) :], tf.shape(values))
    return tf.ensure_shape(tf.where(indices < len(known), indices, -1), values.shape)


def to_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


class ActionTexts:
    """Spells actions, int32 `[count, action]`, in the terms of a trace file."""

    def __init__(self, spec: Spec) -> None:
        symbols = [*spec.operations, *spec.programs]
        self._first_program = len(spec.operations)
        self._names = [symbol.name for symbol in symbols]
        keys = ["op"] * len(spec.operations) + ["call"] * len(spec.programs)
        self._openings = [
            f'{{"{key}":{to_json(symbol.name)}' + ',"args":[' * bool(symbol.slots)
            for key, symbol in zip(keys, symbols, strict=True)
        ]
        self._closings = ["]" * bool(symbol.slots) + "}" for symbol in symbols]
        # Value 0 is that of every unused slot.
        self._values = [""]
        self._starts = np.zeros((len(symbols), spec.num_slots), np.int32)
        for index, symbol in enumerate(symbols):
            for slot, values in enumerate(symbol.slots):
                self._starts[index, slot] = len(self._values)
                self._values += ["," * bool(slot) + to_json(value) for value in values]

    def _symbols(self, actions: tf.Tensor) -> tf.Tensor:
        return actions[:, 1] + tf.where(actions[:, 0] == PUSH, self._first_program, 0)

    def names(self, actions: tf.Tensor) -> tf.Tensor:
        """Of operations; empty for other actions."""
        return tf.where(actions[:, 0] == OP, tf.gather(self._names, self._symbols(actions)), "")

    def arguments(self, actions: tf.Tensor) -> tf.Tensor:
        """Of operations and calls: JSON values, with commas between."""
        starts = tf.gather(self._starts, self._symbols(actions))
        return tf.strings.reduce_join(tf.gather(self._values, starts + actions[:, 2:]), axis=1)

    def steps(self, actions: tf.Tensor) -> tf.Tensor:
        """A JSON object for each."""
        opening, closing = (
            tf.gather(table, self._symbols(actions)) for table in (self._openings, self._closings)
        )
        step = tf.strings.join([opening, self.arguments(actions), closing])
        return tf.where(actions[:, 0] == POP, to_json({"return": True}), step)
