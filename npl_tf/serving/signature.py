"""What every signature shares. No operation in one may raise, or a bad row would fail its batch."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.backend.strings import Faults, Tensors
from npl_tf.backend.tensors import choose_rows
from npl_tf.decoding.machine import STUCK
from npl_tf.layers.stack_cell import Stack
from npl_tf.traces.outcomes import Status
from npl_tf.traces.spec import OTHER, Placeholder, Spec
from npl_tf.traces.trace import OP, POP, PUSH

OK = "ok"


class Signature(NamedTuple):
    function: Callable[[Tensors], Tensors]
    example: Mapping[str, np.ndarray]  # one row of each input: its type, its shape, and a warm-up
    sequences: Sequence[str] = ()  # the inputs whose axis 1 has any length


class Served(NamedTuple):
    signatures: Mapping[str, Signature]
    description: Mapping[str, Any]  # what the `describe` signature tells clients
    one_thread: bool = False  # whether its operations are all tiny, and read no variable


def status_of(faults: Faults) -> tf.Tensor:
    """Each row's first fault, or `OK`."""
    flags = tf.pad(tf.cast(tf.stack(list(faults.values()), 1), tf.int32), [[0, 0], [0, 1]])
    # The first of equal values is not certain to win an argmax.
    numbers = tf.range(len(faults) + 1)
    return tf.gather([*faults, OK], tf.reduce_min(tf.where(flags > 0, numbers, len(faults)), 1))


def run_faults(stack: Stack, unfinished: tf.Tensor) -> Faults:
    return {
        str(Status.UNKNOWN_ARGUMENT): stack.depth == STUCK,
        str(Status.STACK_OVERFLOW): stack.depth > stack.max_depth,
        str(Status.OUT_OF_STEPS): unfinished,
    }


def with_doubts(status: tf.Tensor, answered: tf.Tensor, reasons: tf.Tensor | None) -> tf.Tensor:
    """The status of an `answered` row names its reason for doubt, unless that is empty."""
    if reasons is None:
        return status
    return tf.where(answered & (reasons != ""), "unsure: " + reasons, status)


def only_where(rows: tf.Tensor, outputs: Tensors) -> dict[str, tf.Tensor]:
    """The outputs, with zeros or empty strings in all other rows."""
    return {name: choose_rows(rows, one, tf.zeros_like(one)) for name, one in outputs.items()}


def to_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


class ActionTexts:
    """Spells actions, int32 `[count, action]`, in the terms of a trace file.

    Attributes:
        copied: The fields of which an argument may be a copy.
    """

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
        # Every slot's entries in one list. Entry 0 is that of every unused slot.
        self._entries: list[Any] = [""]
        self._values = [""]
        self._starts = np.zeros((len(symbols), spec.num_slots), np.int32)
        for index, symbol in enumerate(symbols):
            for slot, entries in enumerate(symbol.slots):
                self._starts[index, slot] = len(self._values)
                self._entries += entries
                values = [None if isinstance(one, Placeholder) else one for one in entries]
                self._values += ["," * bool(slot) + to_json(value) for value in values]
        placeholders = {one for one in self._entries if isinstance(one, Placeholder)}
        self.copied = sorted(one.copies for one in placeholders if one.copies is not None)

    def _symbols(self, actions: tf.Tensor) -> tf.Tensor:
        return actions[..., 1] + tf.where(actions[..., 0] == PUSH, self._first_program, 0)

    def _entries_of(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._starts, self._symbols(actions)) + actions[..., 2:]

    def _are(self, entry: Placeholder, entries: tf.Tensor) -> tf.Tensor:
        return tf.gather([one == entry for one in self._entries], entries)

    def names(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._names, self._symbols(actions))

    def arguments(self, actions: tf.Tensor, copied: Tensors | None = None) -> tf.Tensor:
        """JSON values, with commas between. `copied` has those fields' JSON, `[count]`."""
        entries = self._entries_of(actions)
        values = tf.gather(self._values, entries)
        commas = ["," * bool(slot) for slot in range(self._starts.shape[1])]
        for name, literals in (copied or {}).items():
            copies = self._are(Placeholder(name), entries)
            values = tf.where(copies, commas + literals[:, None], values)
        return tf.strings.reduce_join(values, axis=1)

    def lack_arguments(self, runs: tf.Tensor, copied: Tensors) -> tf.Tensor:
        """Which runs, `[count, step, action]`, name no value, or copy a field that is absent."""
        entries = self._entries_of(runs)
        lacking = self._are(OTHER, entries)
        for name, literals in copied.items():
            lacking |= self._are(Placeholder(name), entries) & (literals == "null")[:, None, None]
        return tf.reduce_any(lacking & ((runs[..., :1] == OP) | (runs[..., :1] == PUSH)), [1, 2])

    def steps(self, actions: tf.Tensor) -> tf.Tensor:
        """A JSON object for each."""
        opening, closing = (
            tf.gather(table, self._symbols(actions)) for table in (self._openings, self._closings)
        )
        step = tf.strings.join([opening, self.arguments(actions), closing])
        return tf.where(actions[:, 0] == POP, to_json({"return": True}), step)
