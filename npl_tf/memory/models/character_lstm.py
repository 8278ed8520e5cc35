"""The LSTM of Learning to Execute (Zaremba and Sutskever, 2014): text in, text out.

An example is a dictionary of two strings, `prompt` and `answer`. The output is `answer`. The model
reads the prompt and a mark, and then writes the answer and another mark, the paper's full stop.
"""

from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from npl_tf.backend.loops import scan
from npl_tf.backend.strings import Tensors, texts, to_characters
from npl_tf.errors import InputError
from npl_tf.layers.lstm import LSTMStack, bind_dense
from npl_tf.memory.models.base import Judged, MemoryModel
from npl_tf.serving.signature import status_of

MAX_PROMPT = 4096
TEXT_SPEC = dict.fromkeys(("prompt", "answer"), tf.TensorSpec([None], tf.string))

_EMBEDDING_SIZE = 32
_MARK = 1  # token 0 is padding, and the alphabet's follow
_UNKNOWN = -1


@keras.saving.register_keras_serializable(package="npl_tf")
class CharacterLSTM(MemoryModel):
    """An embedding, LSTM layers, and a softmax over characters.

    Args:
        alphabet: The ASCII characters that prompts and answers may hold.
        max_answer: The most characters in an answer.
        units: The size of each LSTM layer.
        num_layers: The number of LSTM layers.
    """

    INPUTS = ("prompt",)
    PARTS = "characters"
    _LEAST_SIZES: ClassVar = {"tokens": (16,), "targets": (16,)}

    def __init__(
        self,
        alphabet: str,
        *,
        max_answer: int = 32,
        units: int = 128,
        num_layers: int = 2,
        **kwargs: Any,
    ) -> None:
        sizes = {"max_answer": max_answer, "units": units, "num_layers": num_layers}
        super().__init__({"alphabet": alphabet, **sizes}, **kwargs)
        if not alphabet.isascii() or "\0" in alphabet or len(set(alphabet)) < len(alphabet):
            raise InputError("the alphabet must be distinct ASCII characters, without NUL")
        self.alphabet, self.max_answer, self._size = alphabet, max_answer, 2 + len(alphabet)
        self.embeddings = self.add_weight(
            (self._size, _EMBEDDING_SIZE), keras.initializers.RandomNormal(stddev=1.0)
        )
        self.lstm = LSTMStack(units, num_layers, dtype=self.dtype)
        self.logits = keras.layers.Dense(self._size, dtype=self.dtype)
        self.lstm.build((None, _EMBEDDING_SIZE))
        self.logits.build((None, units))
        self.built = True

    @property
    def example_spec(self) -> dict[str, tf.TensorSpec]:
        return TEXT_SPEC

    def _tokens(self, strings: tf.Tensor, limit: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Each string's tokens and a mark, `[row, step]`, cut to the limit; and its length."""
        table = np.full(256, _UNKNOWN, np.int32)
        table[list(self.alphabet.encode())] = range(2, self._size)
        lengths = tf.strings.length(strings)
        ends = tf.minimum(lengths, limit)[:, None]
        width = tf.maximum(tf.reduce_max(ends), 0) + 1
        tokens, steps = tf.gather(table, to_characters(strings, width)), tf.range(width)
        return tf.where(steps < ends, tokens, tf.where(steps == ends, _MARK, 0)), lengths

    def encode(self, batch: Tensors, with_answers: bool) -> tuple[Tensors, tf.Tensor]:
        tokens, lengths = self._tokens(batch["prompt"], MAX_PROMPT)
        faults = {
            f"the prompt has over {MAX_PROMPT:,} characters": lengths > MAX_PROMPT,
            "the prompt has a character outside the alphabet": tf.reduce_any(tokens < 0, axis=1),
        }
        start = tf.minimum(lengths, MAX_PROMPT)  # the step that emits the answer's first token
        if not with_answers:
            tokens = tf.pad(tokens, [[0, 0], [0, self.max_answer]])
            return {"tokens": tokens, "start": start}, status_of(faults)
        answers, lengths = self._tokens(batch["answer"], self.max_answer)
        too_long = f"the answer has over {self.max_answer} characters; train on longer problems"
        faults[too_long] = lengths > self.max_answer
        faults["the answer has a character outside the alphabet"] = tf.reduce_any(answers < 0, 1)
        steps = tf.range(tf.reduce_max(start + tf.minimum(lengths, self.max_answer)) + 1)
        targets = _window(answers, steps - start[:, None])
        tokens = _window(tokens, steps + 0 * start[:, None]) + tf.pad(
            tf.where(targets == _MARK, 0, targets)[:, :-1], [[0, 0], [1, 0]]
        )
        return {"tokens": tokens, "targets": targets}, status_of(faults)

    def _embed(self, tokens: tf.Tensor, embeddings: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(tokens, self._size, dtype=self.dtype) @ embeddings

    def forced_logits(self, encoded: Tensors) -> tf.Tensor:
        """`[row, step, token]`, with the right earlier characters fed back."""
        inputs, step = (
            self._embed(tf.transpose(encoded["tokens"]), self.embeddings),
            self.lstm.bind(),
        )
        length, rows = tf.shape(inputs)[0], tf.shape(inputs)[1]
        _, outputs = scan(
            lambda _, state, seen: step(seen, state)[::-1],
            self.lstm.first_state(rows),
            inputs,
            count=tf.reduce_max(tf.where(encoded["targets"] > 0, tf.range(length) + 1, 0)),
            length=length,
            outputs=tf.zeros([length, rows, self.lstm.units], self.dtype),
        )
        return tf.transpose(self.logits(outputs), [1, 0, 2])

    def losses_of(self, encoded: Tensors) -> tf.Tensor:
        """Nats an answer."""
        chosen = tf.one_hot(encoded["targets"] - 1, self._size - 1, dtype=self.dtype)
        log_probs = tf.nn.log_softmax(self.forced_logits(encoded)[..., 1:])
        return -tf.reduce_sum(chosen * log_probs, axis=[1, 2])

    def infer(self, encoded: Tensors) -> Tensors:
        step, to_logits = self.lstm.bind(), bind_dense(self.logits)
        embeddings, start = tf.convert_to_tensor(self.embeddings), encoded["start"]
        tokens = tf.transpose(encoded["tokens"])

        def body(index: tf.Tensor, carry: Any, given: tf.Tensor) -> Any:
            state, written = carry
            token = tf.where(index <= start, given, written)
            output, state = step(self._embed(token, embeddings), state)
            written = _likeliest(to_logits(output))
            return (state, written), written

        _, written = scan(
            body,
            (self.lstm.first_state(tf.size(start)), tf.zeros_like(start)),
            tokens,
            count=tf.reduce_max(start) + self.max_answer + 1,
            length=tf.shape(tokens)[0],
            outputs=tf.zeros_like(tokens),
        )
        places = start[:, None] + tf.range(self.max_answer)
        return {"tokens": _window(tf.transpose(written), places)}

    def decode(self, batch: Tensors, inferred: Tensors) -> dict[str, tf.Tensor]:
        tokens = inferred["tokens"]
        ended = tf.cumsum(tf.cast(tokens == _MARK, tf.int32), axis=1) > 0
        characters = tf.gather(["", "", *self.alphabet], tf.where(ended, 0, tokens))
        return {"answer": tf.strings.reduce_join(characters, axis=1)}

    def judge(self, batch: Tensors) -> Judged:
        """Answers are written freely. Characters, with the last mark, are teacher-forced."""
        encoded = self.checked(batch, True)
        targets = encoded["targets"].numpy()
        guesses = _likeliest(self._run(self.forced_logits, encoded)).numpy()[:, : targets.shape[1]]
        solved = (self._outputs(batch)["answer"] == batch["answer"]).numpy()
        scored = targets > 0
        return Judged(solved, np.sum(scored & (guesses != targets), axis=1), scored.sum(axis=1))

    def _request(self) -> dict[str, np.ndarray]:
        return {"prompt": texts(self.alphabet[:1])}


def _likeliest(logits: tf.Tensor) -> tf.Tensor:
    return 1 + tf.argmax(logits[..., 1:], axis=-1, output_type=tf.int32)


def _window(tokens: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """Each row's tokens at its own `places`, with padding where those lie outside it."""
    inside = (places >= 0) & (places < tf.shape(tokens)[1])
    return tf.where(inside, tf.gather(tokens, tf.where(inside, places, 0), batch_dims=1), 0)
