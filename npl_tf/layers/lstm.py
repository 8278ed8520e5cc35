"""LSTM layers for loops that read their weights beforehand."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from npl_tf.backend.loops import keep


def lstm_step(gates: tf.Tensor, cell: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
    """The next cell and the output, from `gates` `[rows, 4·units]`. A cell of None is zeros."""
    write, forget, candidate, read = tf.split(keep(gates), 4, axis=1)
    following = tf.sigmoid(write) * tf.tanh(candidate)
    if cell is not None:
        following += tf.sigmoid(forget) * cell
    return following, tf.sigmoid(read) * tf.tanh(following)


class LSTMStack(keras.layers.Layer):
    """LSTM layers, one step at a time. A state is a list of each layer's cell and output."""

    def __init__(self, units: int, num_layers: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.num_layers = units, num_layers

    def build(self, inputs_shape: Sequence[Any]) -> None:
        self.gates = [
            keras.layers.Dense(4 * self.units, dtype=self.dtype) for _ in range(self.num_layers)
        ]
        for layer, dense in enumerate(self.gates):
            dense.build((None, (self.units if layer else inputs_shape[-1]) + self.units))
            dense.bias.assign(np.repeat([0.0, 1.0, 0.0, 0.0], self.units))  # remember, at first

    def first_state(self, rows: Any) -> list[tf.Tensor]:
        return [tf.zeros([rows, self.units], self.dtype)] * (2 * self.num_layers)

    def bind(self) -> Callable[[tf.Tensor, list[tf.Tensor]], tuple[tf.Tensor, list[tf.Tensor]]]:
        """The step from inputs `[rows, feature]` and a state to `[rows, units]` and the next."""
        layers = list(map(bind_dense, self.gates))

        def step(signal: tf.Tensor, state: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            following = []
            for gates, cell, before in zip(layers, state[::2], state[1::2], strict=True):
                cell, signal = lstm_step(gates(tf.concat([signal, before], axis=1)), cell)
                following += [cell, signal]
            return signal, following

        return step


def bind_dense(dense: keras.layers.Dense) -> Callable[[tf.Tensor], tf.Tensor]:
    """A layer's product and bias, with its weights read now."""
    kernel, bias = tf.convert_to_tensor(dense.kernel), tf.convert_to_tensor(dense.bias)
    return lambda inputs: inputs @ kernel + bias
