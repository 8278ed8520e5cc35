"""An observation as the `step` signature takes it: one input for each field."""

import functools
import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.backend.strings import look_up
from npl_tf.serving.literals import STRING, is_number, is_utf8, literal_of, quoted, spelled
from npl_tf.traces.spec import Field, Spec, constants, copies

# Stands for an absent quantity, as NaN does. JSON has no NaN, and the server refuses null.
NO_QUANTITY = 1e38


def category_texts(categories: Sequence[Any]) -> list[str]:
    """Strings as they are and other values as JSON; all as JSON if two would then be alike."""
    values = constants(categories)
    plain = [value if isinstance(value, str) else json.dumps(value) for value in values]
    return plain if len({"", *plain}) > len(plain) else list(map(literal_of, values))


def input_names(spec: Spec) -> dict[str, str]:
    """Each field's input. `state` is taken, and an input needs a name, so those gain a `_`."""
    names, taken = {}, {"", "state"} | {field.name for field in spec.fields}
    for field in spec.fields:
        name = field.name
        while name in taken and field.name in ("", "state"):
            name += "_"
        taken.add(name)
        names[field.name] = name
    return names


def example_of(field: Field, precise: Collection[str]) -> np.ndarray:
    """One row of its input. A quantity is float64 if it is `precise`, or far from zero."""
    if field.categories:
        return np.full((1, *field.shape), [*category_texts(field.categories), "0"][0], object)
    dtype = np.float64 if field.name in precise or field.origin else np.float32
    return np.full((1, *field.shape), float(field.low), dtype)


class FieldInput:
    """One field of a batch of requests.

    Attributes:
        cells: `[batch, cell]`, as they were sent.
        absent: bool `[batch, cell]`.
        faults: What is wrong with the input `name`.

    Args:
        free: Whether a category that the field does not list is welcome.
    """

    def __init__(self, field: Field, name: str, tensor: tf.Tensor, free: bool) -> None:
        self.field, self.free = field, bool(field.categories) and (free or field.open)
        self.cells = tf.reshape(tensor, [-1, field.size])
        if field.categories:
            self.absent = self.cells == ""
            self.indices = look_up(self.cells, category_texts(field.categories))
            fault, wrong = "unknown category", (self.indices < 0) & ~self.absent
            if self.free:
                wrong &= ~self._unlisted[1]
        else:
            rounded = tf.cast(self.cells, tf.float32)
            self.absent = tf.math.is_nan(rounded) | (rounded == NO_QUANTITY)
            fault, wrong = "infinite value", tf.math.is_inf(rounded)
        self.faults = {f"{fault} in {name}": tf.reduce_any(wrong, axis=1)}
        if field.required:
            self.faults[f"missing {name}"] = tf.reduce_all(self.absent, axis=1)

    @functools.cached_property
    def _unlisted(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The literals of categories that the field does not list, and which are well formed.

        They are sent like the listed ones: all as JSON, as numbers, or as text.
        """
        values, cells = constants(self.field.categories), self.cells
        texts = [value for value in values if isinstance(value, str)]
        if any(a != b for a, b in zip(values, category_texts(values), strict=True) if a in texts):
            return cells, is_number(cells) | tf.strings.regex_full_match(cells, STRING)
        if values and not texts:
            return cells, is_number(cells)
        return quoted(cells), is_utf8(cells)

    def numbers(self) -> tf.Tensor:
        """Of a quantity: float64 `[batch, cell]`, with 0 where it is absent or infinite."""
        usable = tf.math.is_finite(tf.cast(self.cells, tf.float32)) & ~self.absent
        return tf.cast(tf.where(usable, self.cells, tf.zeros_like(self.cells)), tf.float64)

    @functools.cached_property
    def literals(self) -> tf.Tensor:
        """Each cell as JSON."""
        if not self.field.categories:
            return tf.where(self.absent, "null", spelled(self.numbers()))
        listed = ["null", *map(literal_of, constants(self.field.categories))]
        literals = tf.gather(listed, self.indices + 1)
        if not self.free:
            return literals
        return tf.where((self.indices < 0) & ~self.absent, self._unlisted[0], literals)

    def columns(self, others: dict[str, FieldInput]) -> tf.Tensor:
        """Its part of the network's rows, float32 `[batch, cell]`."""
        field = self.field
        if not field.categories:
            cells = self.cells - float(field.origin) if field.origin else self.cells
            return tf.where(self.absent, np.nan, tf.cast(cells, tf.float32))
        indices = tf.where(self.indices < 0, len(field.categories) - 1, self.indices)
        for index, name in reversed(copies(field.categories)):
            indices = tf.where(self.literals == others[name].literals, index, indices)
        return tf.where(self.absent, np.nan, tf.cast(indices, tf.float32))
