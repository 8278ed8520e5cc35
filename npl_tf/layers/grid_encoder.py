"""Sums up a grid in a vector: what is in it, and where."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable(package="npl_tf")
class GridEncoder(keras.layers.Layer):
    """Encodes grids, `[batch, height, width, channel]`, as `[batch, output_size]`.

    A 3×3 convolution describes each cell's surroundings. Each attention head then finds a place
    in the grid, and reports its coordinates, its cell and its surroundings. A maximum over all
    places adds what occurs anywhere.

    >>> GridEncoder(filters=8, heads=2)(tf.zeros([3, 6, 6, 5])).shape
    TensorShape([3, 38])
    """

    def __init__(self, *, filters: int = 16, heads: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters = filters
        self.heads = heads
        self.surroundings = keras.layers.Dense(filters, activation="relu", dtype=self.dtype)
        self.attention = keras.layers.Dense(heads, use_bias=False, dtype=self.dtype)

    def build(self, grids_shape: Sequence[Any]) -> None:
        _, height, width, channels = grids_shape
        axes = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
        self._coordinates = np.stack(axes, axis=-1).astype(self.dtype)
        self._features = channels + 2 + self.filters
        self.output_size = self.heads * self._features + self.filters
        self.surroundings.build((None, 9 * channels))
        self.attention.build((None, self._features))

    def call(self, grids: tf.Tensor) -> tf.Tensor:
        _, height, width, _ = grids.shape
        padded = tf.pad(grids, [[0, 0], [1, 1], [1, 1], [0, 0]])
        # As a product of shifted copies: XLA's convolution gradients are slow on a CPU.
        shifts = [padded[:, y : y + height, x : x + width] for y in range(3) for x in range(3)]
        surroundings = self.surroundings(tf.concat(shifts, axis=-1))
        coordinates = tf.zeros_like(grids[..., :1]) + self._coordinates
        places = tf.concat([grids, coordinates, surroundings], axis=-1)
        places = tf.reshape(places, [-1, height * width, self._features])
        # One place must outweigh all the others, which takes logits that grow with their number.
        logits = self.attention(places) * np.log1p(height * width)
        found = tf.nn.softmax(tf.transpose(logits, [0, 2, 1])) @ places
        anywhere = tf.reduce_max(surroundings, axis=[1, 2])
        return tf.concat([tf.reshape(found, [-1, self.heads * self._features]), anywhere], axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "filters": self.filters, "heads": self.heads}
