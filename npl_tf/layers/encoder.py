"""Turns observations into vectors, from nothing but a Spec."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from npl_tf.layers.grid_encoder import GridEncoder
from npl_tf.traces.spec import Field, Spec

# A quantity this many half-ranges from its centre already saturates the network. Clipping there
# keeps a wild value from overflowing.
_FARTHEST = 1e4


@keras.saving.register_keras_serializable(package="npl_tf")
class ObservationEncoder(keras.layers.Layer):
    """Encodes observations, `[..., observation_size]`, as `[..., units]`.

    A category becomes one-hot. A quantity is scaled so that its range is -1 to 1, which lets the
    model fill in values that it never saw together. Either has a flag for being absent. Grids
    of the same height and width pass through one `GridEncoder`. An MLP joins it all.

    >>> from npl_tf.tasks import Addition
    >>> absent = float("nan")
    >>> ObservationEncoder(Addition().spec)(tf.constant([[8.0, 5.0, absent, absent]])).shape
    TensorShape([1, 64])

    Args:
        spec: Its fields say what each column of an observation is.
        units: The size of the output and of the hidden layers.
        num_layers: The number of ReLU layers. With none, one linear layer is the whole MLP.
        one_hot: Treat each whole number in a quantity's range as a category, as the paper does.
    """

    def __init__(
        self,
        spec: Spec | Mapping[str, Any],
        *,
        units: int = 64,
        num_layers: int = 2,
        one_hot: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spec = Spec.of(spec)
        self.units = units
        self.num_layers = num_layers
        self.one_hot = one_hot
        self.grids = [GridEncoder(dtype=self.dtype) for _ in self._grid_shapes()]
        self.dense = [
            keras.layers.Dense(units, activation="relu" if num_layers else None, dtype=self.dtype)
            for _ in range(max(num_layers, 1))
        ]

    def build(self, observations_shape: Sequence[Any]) -> None:
        def width(field: Field) -> int:
            return field.size * ((self._num_categories(field) or 1) + 1)

        size = 1 + sum(width(field) for field in self.spec.fields if len(field.shape) < 2)
        for grid, (rows, columns) in zip(self.grids, self._grid_shapes(), strict=True):
            cells = sum(width(f) for f in self.spec.fields if f.shape[:2] == (rows, columns))
            grid.build((None, rows, columns, cells // (rows * columns)))
            size += grid.output_size
        for dense in self.dense:
            dense.build((None, size))
            size = self.units

    def call(self, observations: tf.Tensor) -> tf.Tensor:
        leading = tf.shape(observations)[:-1]
        count = tf.reduce_prod(leading)
        rows = tf.reshape(observations, [count, self.spec.observation_size])
        # The zeros keep the width above none when a Spec has no field.
        vectors = [tf.zeros([count, 1], rows.dtype)]
        planes: dict[Any, list[tf.Tensor]] = {shape: [] for shape in self._grid_shapes()}
        for field, columns in self.spec.columns:
            cells = self._encode_cells(field, rows[:, columns])
            width = field.size * cells.shape[2]
            if len(field.shape) < 2:
                vectors.append(tf.reshape(cells, [count, width]))
            else:
                channels = width // (field.shape[0] * field.shape[1])
                plane = tf.reshape(cells, [count, *field.shape[:2], channels])
                planes[field.shape[:2]].append(plane)
        for grid, members in zip(self.grids, planes.values(), strict=True):
            vectors.append(grid(tf.concat(members, axis=-1)))
        encoded = tf.concat(vectors, axis=1)
        for dense in self.dense:
            encoded = dense(encoded)
        encoded = tf.reshape(encoded, tf.concat([leading, [self.units]], axis=0))
        return tf.ensure_shape(encoded, [*observations.shape[:-1], self.units])

    def _grid_shapes(self) -> list[Sequence[int]]:
        return list(dict.fromkeys(f.shape[:2] for f in self.spec.fields if len(f.shape) >= 2))

    def _num_categories(self, field: Field) -> int:
        if self.one_hot and not field.categories:
            return round(field.high - field.low) + 1
        return len(field.categories)

    def _encode_cells(self, field: Field, cells: tf.Tensor) -> tf.Tensor:
        """`[rows, cell]` to `[rows, cell, feature]`."""
        cells = cells[..., None]
        absent = tf.math.is_nan(cells)
        flag = tf.cast(absent, cells.dtype)
        if count := self._num_categories(field):
            index = cells if field.categories else tf.round(cells - field.low)
            return tf.concat([tf.cast(index == np.arange(count), cells.dtype), flag], axis=-1)
        centre, half = field.high / 2 + field.low / 2, field.high / 2 - field.low / 2 or 1.0
        # An absent amount mostly acts as none, so it reads as 0, or as near to 0 as is in scale.
        nothing = min(max(0.0, centre - 2 * half), centre + 2 * half)
        scaled = (tf.where(~absent, cells, nothing) - centre) / half
        return tf.concat([tf.clip_by_value(scaled, -_FARTHEST, _FARTHEST), flag], axis=-1)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "spec": self.spec.get_config(),
            "units": self.units,
            "num_layers": self.num_layers,
            "one_hot": self.one_hot,
        }
