"""Any value of a trace as one float64, so that a script can run in TensorFlow operations.

A number is itself. Absent, the booleans and each text have a code: a multiple of `ABSENT`, which
is far above any number.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.traces.spec import Field, Placeholder, Spec, copies

ABSENT = 2.0**512
FALSE, TRUE = 2 * ABSENT, 3 * ABSENT
LARGEST = 2.0**500  # arithmetic stops here, so that it never makes a code

# From a field's name to its cells' values, float64 [batch, cell].
Seen = Callable[[str], tf.Tensor]


def as_tensor(codes: Any) -> tf.Tensor:
    return tf.constant(codes, tf.float64)


class Values:
    """The codes of all values in some Specs, and of `others`.

    Attributes:
        coded: The values that are not numbers, in the order of their codes.
    """

    def __init__(self, specs: Iterable[Spec], others: Iterable[Any] = ()) -> None:
        known = list(others)
        for spec in specs:
            known += [value for field in spec.fields for value in field.categories]
            for symbol in (*spec.operations, *spec.programs):
                known += [value for slot in symbol.slots for value in slot]
        self.coded = [None, False, True, *sorted({v for v in known if isinstance(v, str)})]
        self._codes = {value: ABSENT * (1 + index) for index, value in enumerate(self.coded)}
        fractions = {v for v in known if isinstance(v, float) and float(np.float32(v)) != v}
        self._fractions = sorted(fractions)

    def code(self, value: Any) -> float:
        """A placeholder counts as absent."""
        if isinstance(value, Placeholder):
            return ABSENT
        return float(value) if type(value) in (int, float) else self._codes[value]

    def codes(self, values: Sequence[Any]) -> tf.Tensor:
        return as_tensor([self.code(value) for value in values])

    def read(self, field: Field, cells: tf.Tensor) -> tf.Tensor:
        """From a field's columns of an observation's rows, float32 `[batch, cell]`, to values."""
        absent = tf.math.is_nan(cells)
        if field.categories:
            indices = tf.cast(tf.where(absent, float(len(field.categories)), cells), tf.int32)
            return tf.gather(self.codes([*field.categories, None]), indices)
        numbers = tf.cast(cells, tf.float64)
        if field.origin:
            numbers += as_tensor(float(field.origin))
        for fraction in self._fractions:  # the float32 that is nearest to 0.1 stands for 0.1
            numbers = tf.where(
                cells == float(fraction - field.origin), as_tensor(fraction), numbers
            )
        return tf.where(absent, as_tensor(ABSENT), numbers)

    def write(self, field: Field, seen: Seen) -> tf.Tensor:
        """The reverse of `read`. A value that the field cannot hold is absent."""
        values = seen(field.name)
        if not field.categories:
            cells = tf.cast(values - as_tensor(float(field.origin)), tf.float32)
            return tf.where(values < as_tensor(ABSENT), cells, np.nan)
        known = [np.nan if isinstance(c, Placeholder) else c for c in field.categories]
        indices = index_among(values, self.codes(known))
        if field.open:
            indices = tf.where(indices < 0, len(known) - 1, indices)
        for index, name in reversed(copies(field.categories)):
            indices = tf.where(values == seen(name), index, indices)
        present = (indices >= 0) & (values != as_tensor(ABSENT))
        return tf.where(present, tf.cast(indices, tf.float32), np.nan)


def index_among(values: tf.Tensor, known: tf.Tensor) -> tf.Tensor:
    """Each value's index on the last axis of `known`, or -1."""
    return tf.reduce_max(tf.where(values[..., None] == known, tf.range(known.shape[-1]), -1), -1)
