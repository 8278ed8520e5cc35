"""A plain LSTM from tokens to tokens."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

UNSCORED = -1  # the target of a step whose output does not count


@keras.saving.register_keras_serializable(package="npl_tf")
class SequenceLSTM(keras.Model):
    """From int32 tokens `[batch, step, channel]` to logits `[batch, step, vocabulary]`.

    Args:
        vocabulary: The number of tokens.
        channels: The number of tokens that it reads at each step.
        units: The size of each LSTM layer.
        num_layers: The number of LSTM layers.
    """

    def __init__(
        self,
        vocabulary: int,
        *,
        channels: int = 1,
        units: int = 128,
        num_layers: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocabulary, self.channels, self.units = vocabulary, channels, units
        self.embedding = keras.layers.Embedding(
            vocabulary, 32, embeddings_initializer=keras.initializers.RandomNormal(stddev=1.0)
        )
        self.lstms = [keras.layers.LSTM(units, return_sequences=True) for _ in range(num_layers)]
        self.logits = keras.layers.Dense(vocabulary)
        self(keras.Input((None, channels), dtype="int32"))

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        signal = keras.ops.concatenate(keras.ops.unstack(self.embedding(tokens), axis=2), axis=-1)
        for lstm in self.lstms:
            signal = lstm(signal)
        return self.logits(signal)

    def compile_for_tokens(self, optimizer: Any, **options: Any) -> None:
        """`compile` under XLA, with a cross-entropy that skips `UNSCORED` targets."""
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=UNSCORED)
        self.compile(optimizer, loss, jit_compile=True, **options)

    def accuracy(self, inputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        """The shares of whole sequences, and of single tokens, that it predicts.

        The inputs hold the right earlier outputs. Until its first mistake a free-running model
        would have fed itself the same, so `exact` is its score too.
        """
        wrong = (self.predict_on_batch(inputs).argmax(axis=-1) != targets) & (targets != UNSCORED)
        return {
            "exact": float(1 - wrong.any(axis=1).mean()),
            "operations": float(1 - wrong.sum() / np.sum(targets != UNSCORED)),
        }

    def get_config(self) -> dict[str, Any]:
        sizes = {"vocabulary": self.vocabulary, "channels": self.channels, "units": self.units}
        return {"name": self.name, **sizes, "num_layers": len(self.lstms)}
