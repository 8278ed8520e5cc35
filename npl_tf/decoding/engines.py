"""The two ways in which a model chooses its actions, behind one interface.

An engine takes observations and gives actions in its world's Spec, which need only fit the model's.
"""

import abc
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.backend.tensors import choose_rows
from npl_tf.decoding.machine import STUCK, Machine
from npl_tf.decoding.values import ABSENT, Seen, Values, as_tensor, index_among
from npl_tf.layers.stack_cell import Stack, new_stack, step_stack
from npl_tf.model.npl import NPL
from npl_tf.scripts.script import Script
from npl_tf.traces.spec import Placeholder, Spec, constants, copies
from npl_tf.traces.trace import OP, PAD, POP, PUSH


class Engine(abc.ABC):
    """Make one inside the `tf.function` that uses it.

    Attributes:
        spec: The world's.
        doubts: The reasons for which a step may be in doubt, after an empty one for no doubt.
    """

    spec: Spec
    doubts: Sequence[str] = ("",)

    @abc.abstractmethod
    def start(self, programs: tf.Tensor, max_depth: int) -> Stack:
        """Stacks that hold one new frame each, of the model's `programs` `[batch]`."""

    @abc.abstractmethod
    def step(
        self, rows: tf.Tensor, stack: Stack, active: tf.Tensor
    ) -> tuple[tf.Tensor, Stack, tf.Tensor | None]:
        """The actions `[batch, action]`, the stacks, and indices into `doubts` if it has any."""


def engine_for(model: NPL, spec: Spec, script: Script | None) -> Engine:
    if script is not None:
        return ScriptEngine(script, spec, [program.name for program in model.spec.programs])
    return NetworkEngine(model) if spec == model.spec else TranslatedNetwork(model, spec)


class NetworkEngine(Engine):
    """Takes the likeliest action, after `noise` `[batch, choice]` is added to the logits."""

    def __init__(self, model: NPL, noise: tf.Tensor | None = None) -> None:
        self.spec, self._model, self._noise = model.spec, model, noise
        self._controller = model.controller.bind()

    def start(self, programs: tf.Tensor, max_depth: int) -> Stack:
        return new_stack(self._controller, programs, max_depth)

    def step(
        self, rows: tf.Tensor, stack: Stack, active: tf.Tensor
    ) -> tuple[tf.Tensor, Stack, tf.Tensor | None]:
        controller, noise = self._controller, self._noise

        def choose(logits: tf.Tensor) -> tf.Tensor:
            return controller.choices.greedy(logits if noise is None else logits + noise)

        projected = controller.project(self._model.encoder(rows))
        actions, _, stack = step_stack(controller, projected, stack, active, choose)
        return actions, stack, None


class _Translation:
    """Between values, and the rows and actions of a world's Spec.

    Args:
        names: The kind and name of each action that an engine can choose.
        num_slots: How many arguments an engine gives to each. Those beyond its own are absent.
    """

    def __init__(
        self, spec: Spec, values: Values, names: Sequence[tuple[int, str]], num_slots: int
    ) -> None:
        self._spec, self._values = spec, values
        symbols = {
            (kind, symbol.name): (index, symbol)
            for kind, group in ((OP, spec.operations), (PUSH, spec.programs))
            for index, symbol in enumerate(group)
        }
        most = max([1, *(len(slot) for _, one in symbols.values() for slot in one.slots)])
        # For each name: an action's first two columns, and each slot's values, padded with NaN.
        self._heads = np.array([[kind, 0] for kind, _ in names], np.int32)
        self._slots = np.full((len(names), num_slots, most), np.nan)
        for number, key in enumerate(names):
            if key[0] in (PAD, POP):
                self._slots[number, :, 0] = ABSENT
            elif key in symbols:
                self._heads[number, 1], symbol = symbols[key]
                self._slots[number, len(symbol.slots) :, 0] = ABSENT
                for slot, known in enumerate(map(constants, symbol.slots)):
                    self._slots[number, slot, : len(known)] = list(map(values.code, known))

    def seen(self, rows: tf.Tensor) -> Seen:
        columns = {field.name: (field, span) for field, span in self._spec.columns}
        return functools.cache(
            lambda name: self._values.read(columns[name][0], rows[:, columns[name][1]])
        )

    def actions(
        self, names: tf.Tensor, args: tf.Tensor, complete: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The actions, and which are `complete` and in the Spec. The others are PAD."""
        indices = index_among(args, tf.gather(self._slots, names))
        complete &= tf.reduce_all(indices >= 0, axis=1)
        actions = tf.concat([tf.gather(self._heads, names), indices[:, : self._spec.num_slots]], 1)
        return choose_rows(complete, actions, tf.zeros_like(actions)), complete


class TranslatedNetwork(NetworkEngine):
    """For a world with another Spec. A category that the model lacks is absent, and a doubt."""

    def __init__(self, model: NPL, spec: Spec) -> None:
        super().__init__(model)
        own, self.spec, self._values = model.spec, spec, Values([spec, model.spec])
        self.doubts = ["", *(f"unknown category in {field.name}" for field in own.fields)]
        # The model's actions in one list, in which `_firsts` is where each kind begins.
        names = [(PAD, ""), *((OP, one.name) for one in own.operations)]
        names += [*((PUSH, one.name) for one in own.programs), (POP, "")]
        self._firsts = [0, 1, 1 + len(own.operations), len(names) - 1]
        self._translation = _Translation(spec, self._values, names, max(spec.num_slots, 1))
        # Every slot's entries in one list, after that of an unused slot.
        self._entries: list[Any] = [None]
        self._starts = np.zeros((len(names), max(spec.num_slots, 1)), np.int32)
        for number, symbol in enumerate([*own.operations, *own.programs], 1):
            for slot, entries in enumerate(symbol.slots):
                self._starts[number, slot] = len(self._entries)
                self._entries += entries

    def step(
        self, rows: tf.Tensor, stack: Stack, active: tf.Tensor
    ) -> tuple[tf.Tensor, Stack, tf.Tensor | None]:
        seen, was_stuck = self._translation.seen(rows), stack.depth == STUCK
        columns, doubt = [rows[:, :0]], tf.zeros_like(stack.depth)
        for number, field in enumerate(self._model.spec.fields, 1):
            columns.append(self._values.write(field, seen))
            if field.categories:
                lost = tf.math.is_nan(columns[-1]) & (seen(field.name) != as_tensor(ABSENT))
                doubt = tf.where(active & tf.reduce_any(lost, axis=1), number, doubt)
        stack = stack._replace(depth=tf.maximum(stack.depth, 0))
        actions, stack, _ = super().step(tf.concat(columns, axis=1), stack, active)

        names = tf.gather(self._firsts, actions[:, 0]) + actions[:, 1]
        spare = self._starts.shape[1] - self._model.spec.num_slots
        entries = tf.gather(self._starts, names) + tf.pad(actions[:, 2:], [[0, 0], [0, spare]])
        known = [np.nan if isinstance(one, Placeholder) else one for one in self._entries]
        args = tf.gather(self._values.codes(known), entries)
        for entry, name in copies(self._entries):
            args = tf.where(entries == entry, seen(name), args)
        actions, complete = self._translation.actions(names, args, ~was_stuck)
        return actions, stack._replace(depth=tf.where(complete, stack.depth, STUCK)), doubt


class ScriptEngine(Engine):
    """A run is `STUCK` at an action that the world's Spec lacks."""

    def __init__(self, script: Script, spec: Spec, programs: Sequence[str]) -> None:
        self._machine = machine = Machine(script, spec)
        self.spec, self.doubts, self._programs = spec, machine.doubts, programs
        names = [(node.kind, node.name) for node in machine.nodes]
        self._translation = _Translation(spec, machine.values, names, machine.num_slots)

    def start(self, programs: tf.Tensor, max_depth: int) -> Stack:
        top = tf.gather(self._machine.first_frames(self._programs), programs)
        callers = tf.zeros([tf.shape(top)[0], max_depth + 2, top.shape[1]], top.dtype)
        return Stack(top, callers, tf.ones_like(programs))

    def step(
        self, rows: tf.Tensor, stack: Stack, active: tf.Tensor
    ) -> tuple[tf.Tensor, Stack, tf.Tensor | None]:
        move = self._machine.choose(self._translation.seen(rows), stack, active)
        actions, complete = self._translation.actions(move.node, move.args, move.complete)
        return actions, self._machine.take(move._replace(complete=complete), stack), move.doubt
