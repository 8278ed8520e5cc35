"""Turns observations into vectors, from nothing but a Spec."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from npl_tf.layers.features import features_of
from npl_tf.layers.grid_encoder import GridEncoder
from npl_tf.traces.spec import Spec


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
        markers: For each size of grid, its `GridEncoder`'s markers: `find_markers(examples, spec)`.
        detail: Whether grids that have markers report more than those.
    """

    def __init__(
        self,
        spec: Spec | Mapping[str, Any],
        *,
        units: int = 64,
        num_layers: int = 2,
        one_hot: bool = False,
        markers: Sequence[Sequence[int]] = (),
        detail: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spec = Spec.of(spec)
        self.units = units
        self.num_layers = num_layers
        self.one_hot = one_hot
        self._vector, *planes = features_of(self.spec, one_hot)
        self._planes = planes
        self.grids = [
            GridEncoder(markers=channels, detail=detail, dtype=self.dtype)
            for channels, _ in zip(markers or [()] * len(planes), planes, strict=True)
        ]
        self.dense = [
            keras.layers.Dense(units, activation="relu" if num_layers else None, dtype=self.dtype)
            for _ in range(max(num_layers, 1))
        ]

    def build(self, observations_shape: Sequence[Any]) -> None:
        size = 1 + self._vector.size
        for grid, planes in zip(self.grids, self._planes, strict=True):
            grid.build((None, *planes.shape))
            size += grid.output_size
        for dense in self.dense:
            dense.build((None, size))
            size = self.units

    def call(self, observations: tf.Tensor) -> tf.Tensor:
        if observations.shape.rank != 2:
            leading = tf.shape(observations)[:-1]
            rows = tf.reshape(observations, [tf.reduce_prod(leading), self.spec.observation_size])
            encoded = tf.reshape(self.call(rows), tf.concat([leading, [self.units]], axis=0))
            return tf.ensure_shape(encoded, [*observations.shape[:-1], self.units])
        # The zeros keep the width above none when a Spec has no field.
        vectors = [tf.pad(self._vector.read(observations), [[0, 0], [1, 0]])]
        for grid, planes in zip(self.grids, self._planes, strict=True):
            vectors.append(grid(planes.read(observations)))
        encoded = tf.concat(vectors, axis=1)
        for dense in self.dense:
            encoded = dense(encoded)
        return encoded

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "spec": self.spec.get_config(),
            "units": self.units,
            "num_layers": self.num_layers,
            "one_hot": self.one_hot,
            "markers": [grid.markers for grid in self.grids],
            "detail": all(grid.detail for grid in self.grids),
        }
