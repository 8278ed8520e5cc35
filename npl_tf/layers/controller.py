"""The LSTM that reads a frame and an observation, and scores the next action."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from npl_tf.backend.loops import keep
from npl_tf.backend.private import in_xla
from npl_tf.backend.tensors import hashed_noise, product
from npl_tf.layers.choices import Choices
from npl_tf.layers.lstm import lstm_step
from npl_tf.traces.spec import Spec


@keras.saving.register_keras_serializable(package="npl_tf")
class Controller(keras.layers.Layer):
    """One step of the interpreter, without the stack.

    Called on `encoded` `[batch, feature]` from an `ObservationEncoder`, the running program's
    `embedding` `[batch, embedding_size]` and its `state` `[batch, state_size]`. Left out, they
    are those of a new frame of the Spec's first program. Returns `log_probs` `[batch, choice]`,
    which `choices` explains, and the new state.

    >>> from npl_tf.tasks import Addition
    >>> log_probs, state = Controller(Addition().spec, units=8)(tf.zeros([5, 16]))
    >>> log_probs.shape, state.shape
    (TensorShape([5, 29]), TensorShape([5, 16]))

    Args:
        spec: The operations and programs to choose from.
        units: The size of each LSTM layer.
        num_layers: The number of LSTM layers.
        embedding_size: The size of the embedding of a program with its arguments.
        mixer_units: If set, a two-layer MLP of this size mixes observation and embedding before
            the LSTM, as in the paper. It runs at every lattice node, so it is slower.
        program_key_size: If set, the programs' logits pass through this many linear units.
        state_noise: The standard deviation of uniform noise on the state, in training.
    """

    def __init__(
        self,
        spec: Spec | Mapping[str, Any],
        *,
        units: int = 64,
        num_layers: int = 1,
        embedding_size: int = 16,
        mixer_units: int | None = None,
        program_key_size: int | None = None,
        state_noise: float = 0.3,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spec = Spec.of(spec)
        self.units = units
        self.num_layers = num_layers
        self.embedding_size = embedding_size
        self.mixer_units = mixer_units
        self.program_key_size = program_key_size
        self.state_noise = state_noise
        self.choices = Choices(self.spec)
        self.state_size = 2 * units * num_layers
        self.seed_generator = keras.random.SeedGenerator()

    def build(self, encoded_shape: Sequence[Any]) -> None:
        choices, gates = self.choices, 4 * self.units
        first = self.mixer_units or gates
        self._add("embeddings", choices.size - choices.call_start, self.embedding_size)
        self._add("observation_kernel", encoded_shape[-1], first)
        self._add("embedding_kernel", self.embedding_size, first)
        self._add("input_bias", first)
        if self.mixer_units:
            self._add("mixer_kernel", first, first)
            self._add("mixer_bias", first)
        for layer in range(self.num_layers):
            if layer or self.mixer_units:
                self._add(f"kernel_{layer}", self.units if layer else first, gates)
                self._add(f"bias_{layer}", gates)
            self._add(f"recurrent_kernel_{layer}", self.units, gates)
        num_keyed = choices.num_programs if self.program_key_size else 0
        self._add("output_kernel", self.units, choices.size - num_keyed)
        self._add("output_bias", choices.size)
        if self.program_key_size:
            self._add("key_kernel", self.units, self.program_key_size)
            self._add("program_keys", self.program_key_size, num_keyed)

    def _add(self, name: str, *shape: int) -> None:
        initializer: Any = "zeros" if len(shape) == 1 else "glorot_uniform"
        if name == "embeddings":
            initializer = keras.initializers.RandomNormal(stddev=1.0)
        self.add_weight(name=name, shape=shape, initializer=initializer)

    def bind(self) -> BoundController:
        """Reads the weights before a loop. Read inside one, they are copied at every step."""
        return BoundController(self)

    def noise(self, leading_shape: Any) -> tf.Tensor:
        """Training noise for states, `[*leading_shape, state_size]`."""
        shape = tf.concat([leading_shape, [self.state_size]], axis=0)
        return self.state_noise * hashed_noise(shape, self.seed_generator.next(), self.dtype)

    def call(
        self,
        encoded: tf.Tensor,
        embedding: tf.Tensor | None = None,
        state: tf.Tensor | None = None,
        training: bool = False,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        bound = self.bind()
        batch_shape = tf.shape(encoded)[:1]
        if embedding is None:
            embedding = bound.embed_program(tf.zeros(batch_shape, tf.int32))
        if training and state is not None:
            state += self.noise(batch_shape)
        state = bound.advance(bound.project(encoded), embedding, state)
        return bound.log_probs(state), state

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "spec": self.spec.get_config(),
            "units": self.units,
            "num_layers": self.num_layers,
            "embedding_size": self.embedding_size,
            "mixer_units": self.mixer_units,
            "program_key_size": self.program_key_size,
            "state_noise": self.state_noise,
        }


class BoundController:
    """A controller's arithmetic, in the pieces that loops need.

    Training, parsing and decoding all take their steps here. A state is each layer's cell and
    then its output, side by side.
    """

    def __init__(self, controller: Controller) -> None:
        self.choices = controller.choices
        self.state_size = controller.state_size
        self._units = controller.units
        self._num_layers = controller.num_layers
        weights = {weight.name: tf.convert_to_tensor(weight) for weight in controller.weights}
        if controller.program_key_size:
            kernel, split = weights["output_kernel"], self.choices.call_start
            keyed = weights["key_kernel"] @ weights["program_keys"]
            weights["output_kernel"] = tf.concat([kernel[:, :split], keyed, kernel[:, split:]], 1)
        # Joining the matrices is faster under XLA. Without XLA it costs more than it saves.
        self._joined = in_xla()
        for layer in range(self._num_layers if self._joined else 0):
            kernel = weights.get(f"kernel_{layer}", weights["embedding_kernel"])
            recurrent = weights[f"recurrent_kernel_{layer}"]
            weights[f"joined_kernel_{layer}"] = tf.concat([kernel, recurrent], axis=0)
        self._weights = weights

    def project(self, encoded: tf.Tensor) -> tf.Tensor:
        """The part of a step that depends on the observation alone: `[..., projection]`."""
        return encoded @ self._weights["observation_kernel"] + self._weights["input_bias"]

    def advance(
        self, projected: tf.Tensor, embedding: tf.Tensor, state: tf.Tensor | None
    ) -> tf.Tensor:
        """The next `[rows, state]`. `None` is a new frame's zero state, and saves its products."""
        weights = self._weights
        signal, offset, kernel = embedding, projected, weights["embedding_kernel"]
        if "mixer_kernel" in weights:
            mixed = tf.nn.relu(keep(offset + signal @ kernel))
            signal = keep(mixed @ weights["mixer_kernel"] + weights["mixer_bias"])
        before = None if state is None else tf.split(state, 2 * self._num_layers, axis=1)
        after = []
        for layer in range(self._num_layers):
            if f"kernel_{layer}" in weights:
                offset, kernel = weights[f"bias_{layer}"], weights[f"kernel_{layer}"]
            if before is not None and self._joined:
                signal = tf.concat([signal, before[2 * layer + 1]], axis=1)
                kernel = weights[f"joined_kernel_{layer}"]
            elif before is not None:
                offset += before[2 * layer + 1] @ weights[f"recurrent_kernel_{layer}"]
            cell, signal = lstm_step(offset + product(signal, kernel), before and before[2 * layer])
            after += [cell, signal]
        return tf.concat(after, axis=1)

    def logits(self, state: tf.Tensor) -> tf.Tensor:
        """`[rows, state]` to `[rows, choice]`."""
        _, output = tf.split(state, [self.state_size - self._units, self._units], axis=1)
        return output @ self._weights["output_kernel"] + self._weights["output_bias"]

    def log_probs(self, state: tf.Tensor) -> tf.Tensor:
        return self.choices.log_softmax(keep(self.logits(state)))

    def embed_program(self, programs: tf.Tensor) -> tf.Tensor:
        """The embedding of top-level programs, which have no arguments."""
        embeddings = self._weights["embeddings"]
        return tf.one_hot(programs, embeddings.shape[0], dtype=embeddings.dtype) @ embeddings

    def embed_call(self, actions: tf.Tensor) -> tf.Tensor:
        """The embedding of what PUSH actions call: `[..., action]` to `[..., embedding]`."""
        embeddings = self._weights["embeddings"]
        return self.choices.call_hot(actions, embeddings.dtype) @ embeddings

    def embed_expected_call(self, log_probs: tf.Tensor) -> tf.Tensor:
        return self.choices.expected_call(log_probs) @ self._weights["embeddings"]
