"""One step of a Neural Turing Machine (Graves, Wayne and Danihelka, 2014)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from npl_tf.backend.loops import keep
from npl_tf.errors import InputError
from npl_tf.layers.lstm import LSTMStack, bind_dense

CONTROLLERS = ("feedforward", "lstm")

_HEAD_LIMIT = 20.0
_SCALARS = 6  # of each head: strength, gate, three shifts and sharpness
_STAYING, _WALKING = (0, -1, 0, 2, 0, 0), (0, -2, 0, 0, 2, 0)
# Inside the cosine's square roots. A row that is nearly blank then resembles no key.
_BLANK = 1e-2


class NTMState(NamedTuple):
    memory: tf.Tensor  # [batch, column, row]
    weightings: tf.Tensor  # [batch, head, row]: the read heads', then the write heads'
    reads: tf.Tensor  # [batch, read head · column]
    controller: list[tf.Tensor]


@keras.saving.register_keras_serializable(package="npl_tf")
class NTMCell(keras.layers.Layer):
    """A cell for `keras.layers.RNN`. Its output is the controller's, and then what was just read.

    The memory starts blank, with every head on row 0. So no weight depends on `memory_rows`.

    >>> keras.layers.RNN(NTMCell(units=10, memory_width=4))(tf.zeros([2, 7, 3])).shape
    TensorShape([2, 14])

    Args:
        controller: "feedforward" or "lstm".
        units: The size of each of the controller's layers.
        num_layers: The number of those.
        heads: The number of read heads, and of write heads.
        memory_rows: N.
        memory_width: The size of each row.
        steep: Whether a key's strength grows exponentially, to over 1,000 in place of 20. A head
            can then tell apart rows that are nearly alike.
    """

    def __init__(
        self,
        *,
        controller: str = "feedforward",
        units: int = 100,
        num_layers: int = 1,
        heads: int = 1,
        memory_rows: int = 128,
        memory_width: int = 20,
        steep: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if controller not in CONTROLLERS:
            raise InputError(f"controller must be one of {CONTROLLERS}, got {controller!r}")
        self.controller, self.units, self.num_layers = controller, units, num_layers
        self.heads, self.memory_rows, self.memory_width = heads, memory_rows, memory_width
        self.steep = steep
        self.output_size = units + heads * memory_width
        self.lstm = LSTMStack(units, num_layers, dtype=self.dtype) if controller == "lstm" else None
        sizes = [] if self.lstm else [units] * num_layers
        sizes.append(2 * heads * (2 * memory_width + _SCALARS))
        self.dense = [keras.layers.Dense(size, dtype=self.dtype) for size in sizes]

    def build(self, inputs_shape: Sequence[Any]) -> None:
        size = inputs_shape[-1] + self.heads * self.memory_width
        for layer in filter(None, (self.lstm, *self.dense)):
            layer.build((None, size))
            size = self.units
        # Heads that all start blurred get almost no gradient. So the write heads are biased to
        # walk on, and every other read head to stay. The rest are free to go by content.
        bias = np.zeros((2, self.heads, 2 * self.memory_width + _SCALARS))
        scalars = bias[..., self.memory_width : -self.memory_width]
        scalars[0, ::2], scalars[1] = _STAYING, _WALKING
        self.dense[-1].bias.assign(bias.ravel())

    @property
    def state_size(self) -> list[int]:
        rows, width = self.memory_rows, self.memory_width
        lstm = [self.units] * (2 * self.num_layers if self.lstm else 0)
        return [width * rows, 2 * self.heads * rows, self.heads * width, *lstm]

    def first_state(self, batch: Any, rows: int) -> NTMState:
        return NTMState(
            tf.zeros([batch, self.memory_width, rows], self.dtype),
            tf.one_hot(tf.zeros([batch, 2 * self.heads], tf.int32), rows, dtype=self.dtype),
            tf.zeros([batch, self.heads * self.memory_width], self.dtype),
            self.lstm.first_state(batch) if self.lstm else [],
        )

    def get_initial_state(self, batch_size: Any = None) -> list[tf.Tensor]:
        return self._flatten(self.first_state(batch_size, self.memory_rows))

    def call(
        self, inputs: tf.Tensor, states: Sequence[tf.Tensor]
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        memory, weightings, reads, *controller = states
        memory = tf.reshape(memory, [-1, self.memory_width, self.memory_rows])
        weightings = tf.reshape(weightings, [-1, 2 * self.heads, self.memory_rows])
        output, state = self.bind()(inputs, NTMState(memory, weightings, reads, controller))
        return output, self._flatten(state)

    def _flatten(self, state: NTMState) -> list[tf.Tensor]:
        pairs = zip(tf.nest.flatten(state), self.state_size, strict=True)
        return [tf.reshape(tensor, [-1, size]) for tensor, size in pairs]

    def bind(self) -> Callable[..., tuple[tf.Tensor, NTMState]]:
        """The step from inputs `[batch, channel]` and a state to the output and the next state.

        It may be given noise for the LSTM's state, `[batch, 2·layer, unit]`.
        """
        *hidden, to_heads = map(bind_dense, self.dense)
        lstm = self.lstm.bind() if self.lstm else lambda *unchanged: unchanged
        heads, width = self.heads, self.memory_width

        def step(
            inputs: tf.Tensor, state: NTMState, noise: tf.Tensor | None = None
        ) -> tuple[tf.Tensor, NTMState]:
            controller = state.controller
            if noise is not None:
                controller = [part + noise[:, index] for index, part in enumerate(controller)]
            signal, controller = lstm(tf.concat([inputs, state.reads], axis=1), controller)
            for layer in hidden:
                signal = tf.tanh(keep(layer(signal)))
            emitted = tf.maximum(tf.minimum(keep(to_heads(signal)), _HEAD_LIMIT), -_HEAD_LIMIT)
            emitted = tf.reshape(emitted, [-1, 2 * heads, 2 * width + _SCALARS])
            keys, scalars, changes = tf.split(emitted, [width, _SCALARS, width], axis=2)
            weightings = address(state.memory, state.weightings, tf.tanh(keys), scalars, self.steep)
            reading, writing = tf.split(weightings, 2, axis=1)
            reads = keep(tf.matmul(reading, state.memory, transpose_b=True))
            reads = tf.reshape(reads, [-1, heads * width])
            erase, add = tf.split(changes, 2, axis=1)
            memory = write(state.memory, writing, tf.sigmoid(erase), tf.tanh(add))
            return tf.concat([signal, reads], 1), NTMState(memory, weightings, reads, controller)

        return step

    def get_config(self) -> dict[str, Any]:
        names = ("controller", "units", "num_layers", "heads", "memory_rows", "memory_width")
        return {**super().get_config(), **{name: getattr(self, name) for name in (*names, "steep")}}


def address(
    memory: tf.Tensor, before: tf.Tensor, keys: tf.Tensor, scalars: tf.Tensor, steep: bool
) -> tf.Tensor:
    """Each head's next weighting, `[batch, head, row]`, by content and then by location."""
    strength, gate, shifts, sharpness = tf.split(scalars, [1, 1, 3, 1], axis=2)
    strength = tf.nn.softplus(strength) + (tf.exp(strength / 2 - 3) if steep else 0)
    keys *= tf.math.rsqrt(tf.reduce_sum(keys * keys, axis=2, keepdims=True) + _BLANK)
    squares = keep(tf.reduce_sum(memory * memory, axis=1, keepdims=True))
    by_content = tf.nn.softmax(keep((strength * keys) @ memory) * tf.math.rsqrt(squares + _BLANK))
    gated = before + tf.sigmoid(gate) * (by_content - before)
    back, stay, forward = tf.split(tf.nn.softmax(shifts), 3, axis=2)
    shifted = back * _roll(gated, -1) + stay * gated + forward * _roll(gated, 1)
    # The power, as a softmax, so that it can neither vanish nor divide by zero.
    return tf.nn.softmax((1 + tf.nn.softplus(sharpness)) * tf.math.log(shifted + 1e-12))


def write(memory: tf.Tensor, weightings: tf.Tensor, erase: tf.Tensor, add: tf.Tensor) -> tf.Tensor:
    """All heads erase, and then all add. `erase` and `add` are `[batch, head, column]`."""
    rows = [weighting[:, None] for weighting in tf.unstack(weightings, axis=1)]
    for row, columns in zip(rows, tf.unstack(erase, axis=1), strict=True):
        memory *= 1 - row * columns[..., None]
    for row, columns in zip(rows, tf.unstack(add, axis=1), strict=True):
        memory += row * columns[..., None]
    return memory


def _roll(weightings: tf.Tensor, shift: int) -> tf.Tensor:
    return tf.concat([weightings[..., -shift:], weightings[..., :-shift]], axis=-1)
