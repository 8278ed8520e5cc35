"""Each built-in task's requests and answers, in its own terms."""

import abc
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.backend.tensors import to_characters
from npl_tf.serving.signature import Faults, Tensors, look_up, texts
from npl_tf.tasks import Addition, Expression, NanoCraft, Task, addition, expression, infix
from npl_tf.tasks.nanocraft import COLOURS, EMPTY, MATERIALS, Site
from npl_tf.tasks.task import State

# These keep the slowest batch of 64 rows well within the server's time-out of 30 seconds.
MAX_DIGITS = 2_000
MAX_CHARACTERS = 4_000


class Problems(NamedTuple):
    state: State  # a row with a fault holds some harmless problem
    step_limits: tf.Tensor
    faults: Faults


class Requests(abc.ABC):
    example: Mapping[str, np.ndarray]
    max_depth = 64

    def __init__(self, task: Any) -> None:
        self.task = task

    @abc.abstractmethod
    def read(self, inputs: Tensors) -> Problems: ...

    @abc.abstractmethod
    def answer(self, state: State) -> Tensors:
        """Strings."""


def _any(faults: Faults) -> tf.Tensor:
    return tf.reduce_any(tf.stack(list(faults.values())), axis=0)


def _longest(strings: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.reduce_max(tf.strings.length(strings)), 1)


class _Sums(Requests):
    example = {"a": texts("958"), "b": texts("47")}  # noqa: RUF012

    def read(self, inputs: Tensors) -> Problems:
        faults = {}
        for name, text in sorted(inputs.items()):
            faults[f"{name} is empty"] = text == ""
            faults[f"{name} has over {MAX_DIGITS:,} digits"] = tf.strings.length(text) > MAX_DIGITS
            faults[f"{name} is not a number"] = ~tf.strings.regex_full_match(text, "[0-9]+")
        operands = tf.where(_any(faults)[:, None], "0", tf.stack([inputs["a"], inputs["b"]], 1))
        operands = tf.strings.regex_replace(operands, "^0+(.)", r"\1")
        pad = self.task.lay_out(operands, _longest(operands) + 2)
        return Problems(pad, self.task.step_limit(pad.last_column - 1), faults)

    def answer(self, state: addition.Pad) -> Tensors:
        return {"sum": self.task.bottom_rows(state)}


class _Expressions(Requests):
    example = {"expression": texts("(1+2)*3")}  # noqa: RUF012
    max_depth = 1024

    def read(self, inputs: Tensors) -> Problems:
        too_long = tf.strings.length(inputs["expression"]) > MAX_CHARACTERS
        text = tf.strings.regex_replace(tf.where(too_long, "", inputs["expression"]), r"\s", "")
        operand = r"\(*[0-9]\)*"
        well_formed = tf.strings.regex_full_match(text, f"{operand}([-+*/]{operand})*")
        faults = {
            f"over {MAX_CHARACTERS:,} characters": too_long,
            "not an expression": ~well_formed,
            "unbalanced brackets": ~infix.are_balanced(to_characters(text, _longest(text))),
        }
        # Brackets make the answer up to twice as long as the question.
        text = tf.where(_any(faults), "0", text)
        tree = self.task.lay_out(text, 2 * _longest(text), 2 * MAX_CHARACTERS)
        return Problems(tree, self.task.step_limit(tree.capacity - 1), faults)

    def answer(self, state: expression.Tree) -> Tensors:
        return {"bracketed": self.task.emitted_texts(state)}


class _Orders(Requests):
    _NUMBERS = ("row", "column", "height", "width")

    def __init__(self, task: NanoCraft) -> None:
        super().__init__(task)
        numbers = zip(self._NUMBERS, (0, 0, 2, 2), strict=True)
        self.example = {
            "colour": texts(COLOURS[0]),
            "material": texts(MATERIALS[0]),
            **{name: np.array([value], np.int32) for name, value in numbers},
            "placed": texts("0,1 1,1"),
        }

    def read(self, inputs: Tensors) -> Problems:
        size = self.task.grid
        colour = look_up(inputs["colour"], COLOURS[: self.task.colours])
        material = look_up(inputs["material"], MATERIALS[: self.task.materials])
        building = tf.stack([colour, material, *(inputs[name] for name in self._NUMBERS)], axis=1)
        corner, sides = building[:, 2:4, None], building[:, 4:, None]
        offsets = tf.range(size) - corner  # [batch, axis, position]
        inside = (offsets >= 0) & (offsets < sides)
        edge = (offsets == 0) | (offsets == sides - 1)
        walls = (
            inside[:, 0, :, None] & inside[:, 1, None] & (edge[:, 0, :, None] | edge[:, 1, None])
        )

        too_long = tf.strings.length(inputs["placed"]) > MAX_CHARACTERS
        words = tf.strings.split(tf.where(too_long, "", inputs["placed"]))
        cells = look_up(words.values, [f"{y},{x}" for y in range(size) for x in range(size)])
        # The first column counts the words that name no cell.
        indices = tf.stack([tf.cast(words.value_rowids(), tf.int32), cells + 1], axis=1)
        named = tf.scatter_nd(indices, tf.ones_like(cells), [tf.size(colour), size**2 + 1]) > 0
        placed = tf.reshape(named[:, 1:], [-1, size, size])
        fits = (corner >= 0) & (sides >= 2) & (corner <= size - sides)
        faults = {
            "unknown colour": colour < 0,
            "unknown material": material < 0,
            "the building is under 2x2, or off the grid": ~tf.reduce_all(fits, axis=[1, 2]),
            "placed must list cells of the walls, such as 1,3 2,2": (
                too_long | named[:, 0] | tf.reduce_any(placed & ~walls, axis=[1, 2])
            ),
        }
        building = tf.where(_any(faults)[:, None], 0, building)
        blocks = tf.where(placed[..., None], building[:, None, None, 1::-1], EMPTY)
        site = Site(blocks, tf.zeros_like(building[:, :2]), building)
        return Problems(site, tf.fill(tf.shape(colour), self.task.step_limit), faults)

    def answer(self, state: Site) -> Tensors:
        material, colour = tf.unstack(tf.maximum(state.blocks, 0), axis=-1)
        names = tf.strings.join([tf.gather(COLOURS, colour), tf.gather(MATERIALS, material)], " ")
        return {"blocks": tf.where(state.blocks[..., 0] == EMPTY, "", names)}


def requests_of(task: Task) -> Requests:
    kinds: dict[type, Any] = {Addition: _Sums, Expression: _Expressions, NanoCraft: _Orders}
    return kinds[type(task)](task)
