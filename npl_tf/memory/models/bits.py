"""Models from sequences of vectors to sequences of bits: the Neural Turing Machine, and an LSTM.

An example is a dictionary:

    inputs   float32 [step, channel]: zeros while the answer is due.
    targets  float32 [step, bit]: 0 or 1.
    mask     float32 [step]: 1 at the answer's steps, which alone are scored.

The output is `probabilities`, `[batch, step, bit]`.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from npl_tf.backend.loops import scan
from npl_tf.backend.strings import Faults, Tensors
from npl_tf.backend.tensors import hashed_noise
from npl_tf.errors import InputError
from npl_tf.layers.lstm import LSTMStack
from npl_tf.memory.models.base import Judged, MemoryModel
from npl_tf.memory.models.ntm_cell import NTMCell, NTMState
from npl_tf.serving.signature import status_of

MAX_MEMORY_ROWS = 2**14
MAX_TRAINING_CELLS = 2**30  # training stores each sequence's memory at each step


def bit_spec(channels: int, bits: int) -> dict[str, tf.TensorSpec]:
    return {
        "inputs": tf.TensorSpec([None, None, channels]),
        "targets": tf.TensorSpec([None, None, bits]),
        "mask": tf.TensorSpec([None, None]),
    }


def _nats(encoded: Tensors, logits: tf.Tensor) -> tf.Tensor:
    """The cross-entropy of each sequence's answer, `[batch]`."""
    nats = tf.nn.sigmoid_cross_entropy_with_logits(encoded["targets"], logits)
    return tf.reduce_sum(nats * encoded["mask"][..., None], axis=[1, 2])


class _BitModel(MemoryModel):
    INPUTS = ("inputs",)
    PARTS = "bits"
    _LEAST_SIZES: ClassVar = {"inputs": (16,), "targets": (16,), "mask": (16,)}

    def _build(self, channels: int, bits: int, core: Any, features: int) -> None:
        """`core` has a `first_state`, and binds to a step that emits so many `features`."""
        self.channels, self.bits, self.core, self._features = channels, bits, core, features
        self.logits = keras.layers.Dense(bits, dtype=self.dtype)
        self.core.build((None, channels))
        self.logits.build((None, features))
        self.built = True

    @property
    def example_spec(self) -> dict[str, tf.TensorSpec]:
        return bit_spec(self.channels, self.bits)

    def _faults(self, encoded: Tensors) -> Faults:
        return {}

    def _first_state(self, encoded: Tensors) -> Any:
        return self.core.first_state(tf.size(encoded["length"]))

    def encode(self, batch: Tensors, with_answers: bool) -> tuple[Tensors, tf.Tensor]:
        inputs, faults = tf.cast(batch["inputs"], self.dtype), {}
        rows, steps = tf.shape(inputs)[0], tf.shape(inputs)[1]
        length = tf.cast(batch.get("length", tf.fill([rows], steps)), tf.int32)
        faults["length is not within the steps of inputs"] = (length < 1) | (length > steps)
        inputs = tf.where((tf.range(steps) < length[:, None])[..., None], inputs, 0.0)
        faults["inputs are not finite"] = ~tf.reduce_all(tf.math.is_finite(inputs), axis=[1, 2])
        encoded = {"inputs": inputs, "length": length}
        if with_answers:
            encoded |= {key: tf.cast(batch[key], self.dtype) for key in ("targets", "mask")}
            scored = tf.where(encoded["mask"] != 0, tf.range(steps) + 1, 0)
            encoded["length"] = tf.reduce_max(scored, axis=1)
        return encoded, status_of(faults | dict(self._faults(encoded)))

    def _unroll(
        self,
        encoded: Tensors,
        shape: list[int],
        watch: Callable[[tf.Tensor, Any], tf.Tensor],
        first: Any = None,
        noise: Sequence[tf.Tensor] = (),
    ) -> tf.Tensor:
        """What `watch` makes of each step's output and state: `[batch, step, *shape]`.

        A `first` state replaces the usual one. `noise`, `[step, batch, ...]`, is for the core.
        """
        inputs, step = tf.transpose(encoded["inputs"], [1, 0, 2]), self.core.bind()
        length, rows = tf.shape(inputs)[0], tf.shape(inputs)[1]

        def body(_: tf.Tensor, state: Any, seen: list[tf.Tensor]) -> tuple[Any, tf.Tensor]:
            output, state = step(seen[0], state, *seen[1:])
            return state, watch(output, state)

        _, watched = scan(
            body,
            first or self._first_state(encoded),
            [inputs, *noise],
            count=tf.reduce_max(encoded["length"]),
            length=length,
            outputs=tf.zeros([length, rows, *shape], self.dtype),
        )
        return tf.experimental.numpy.swapaxes(watched, 0, 1)

    def _logits(
        self, encoded: Tensors, first: Any = None, noise: Sequence[tf.Tensor] = ()
    ) -> tf.Tensor:
        outputs = self._unroll(encoded, [self._features], lambda output, _: output, first, noise)
        return self.logits(outputs)

    def losses_of(self, encoded: Tensors) -> tf.Tensor:
        return _nats(encoded, self._logits(encoded))

    def infer(self, encoded: Tensors) -> Tensors:
        real = tf.range(tf.shape(encoded["inputs"])[1]) < encoded["length"][:, None]
        return {"probabilities": tf.where(real[..., None], tf.sigmoid(self._logits(encoded)), 0.0)}

    def decode(self, batch: Tensors, inferred: Tensors) -> dict[str, tf.Tensor]:
        return {"probabilities": inferred["probabilities"][:, : tf.shape(batch["inputs"])[1]]}

    def judge(self, batch: Tensors) -> Judged:
        differs = (self._outputs(batch)["probabilities"].numpy() > 0.5) != batch["targets"].numpy()
        scored = batch["mask"].numpy() != 0
        wrong = np.sum(differs & scored[..., None], axis=(1, 2))
        return Judged(wrong == 0, wrong, scored.sum(axis=1) * self.bits)

    def _request(self) -> dict[str, np.ndarray]:
        return {
            "inputs": np.zeros((1, 2, self.channels), np.float32),
            "length": np.array([2], np.int32),
        }


@keras.saving.register_keras_serializable(package="npl_tf")
class NeuralTuringMachine(_BitModel):
    """An `NTMCell` and a linear layer, over whole sequences.

    Args:
        channels, bits: The widths of an input and of an output.
        controller, units, num_layers, heads, memory_rows, memory_width, steep: As for `NTMCell`.
        training_rows: The memory's size for the loss, if it is smaller. A head's stray attention
            then falls on fewer rows, so training meets the errors that build up in longer runs.
        both_sizes: Whether each step trains in the whole memory too, so that the machine cannot
            come to rely on either size.
        state_noise: The standard deviation of uniform noise on an LSTM controller's state, in
            training. That state then holds a count steadily, and little else.
    """

    def __init__(
        self,
        channels: int,
        bits: int,
        *,
        controller: str = "feedforward",
        units: int = 100,
        num_layers: int = 1,
        heads: int = 1,
        memory_rows: int = 128,
        memory_width: int = 20,
        steep: bool = False,
        training_rows: int | None = None,
        both_sizes: bool = False,
        state_noise: float = 0.0,
        **kwargs: Any,
    ) -> None:
        sizes: dict[str, Any] = {"units": units, "num_layers": num_layers, "heads": heads}
        sizes |= {"controller": controller, "memory_width": memory_width, "steep": steep}
        options = {"channels": channels, "bits": bits, "training_rows": training_rows, **sizes}
        options |= {"both_sizes": both_sizes, "state_noise": float(state_noise)}
        super().__init__(options, **kwargs)
        self.training_rows, self.both_sizes = training_rows, both_sizes
        self.state_noise = state_noise
        if state_noise:
            self.seed_generator = keras.random.SeedGenerator()
        cell = NTMCell(**sizes, dtype=self.dtype)
        self._build(channels, bits, cell, cell.output_size)
        self.set_memory_rows(memory_rows)

    def set_memory_rows(self, rows: int) -> None:
        """Changes the memory's size, after training too."""
        if not 1 <= rows <= MAX_MEMORY_ROWS:
            raise InputError(f"the memory may have 1 to {MAX_MEMORY_ROWS:,} rows, got {rows:,}")
        self.core.memory_rows = self._options()["memory_rows"] = rows
        self._trace_again(everything=True)

    def training_losses(self, encoded: Tensors) -> tf.Tensor:
        batch, steps, _ = tf.unstack(tf.shape(encoded["inputs"]), 3)
        losses = []
        for rows in self._training_sizes():
            noise = []
            if self.state_noise and self.core.lstm:
                shape = tf.stack([steps, batch, 2 * self.core.num_layers, self.core.units])
                seed = self.seed_generator.next()
                noise = [self.state_noise * hashed_noise(shape, seed, self.dtype)]
            first = self.core.first_state(batch, rows)
            losses.append(_nats(encoded, self._logits(encoded, first, noise)))
        return tf.add_n(losses) / len(losses)

    def _training_sizes(self) -> list[int]:
        """The memory's rows in each run of a training step, the fewest first."""
        rows = self.core.memory_rows
        tight = min(self.training_rows or rows, rows)
        return sorted({tight, rows if self.both_sizes else tight})

    def _rows_for(self, encoded: Tensors) -> int:
        return self._training_sizes()[0] if "targets" in encoded else self.core.memory_rows

    def _first_state(self, encoded: Tensors) -> NTMState:
        return self.core.first_state(tf.size(encoded["length"]), self._rows_for(encoded))

    def _faults(self, encoded: Tensors) -> Faults:
        rows, remedy = self._rows_for(encoded), "--memory-rows N, or model.set_memory_rows(N)"
        if rows < self.core.memory_rows:
            remedy = "more training_rows"
        cause = f"a sequence has more steps of input than the memory's {rows:,} rows; use {remedy}"
        given = tf.reduce_any(encoded["inputs"] != 0, axis=2)
        faults = {cause: tf.math.count_nonzero(given, axis=1) > rows}
        if "targets" in encoded:
            cells = tf.size(given, tf.int64) * sum(self._training_sizes()) * self.core.memory_width
            cause = (
                f"batch size × steps × the memory's cells is over {MAX_TRAINING_CELLS:,}; "
                "use smaller batches, shorter sequences or fewer rows"
            )
            faults[cause] = tf.fill(tf.shape(given)[:1], cells > MAX_TRAINING_CELLS)
        return faults

    def weightings(self, batch: Tensors) -> tf.Tensor:
        """Where the heads are, `[batch, step, head, row]`: the read heads, then the write heads."""

        def watch(_: tf.Tensor, state: NTMState) -> tf.Tensor:
            return state.weightings

        def weightings(encoded: Tensors) -> tf.Tensor:
            return self._unroll(encoded, [2 * self.core.heads, self.core.memory_rows], watch)

        return self._run(weightings, self.checked(batch, False))[:, : batch["inputs"].shape[1]]


@keras.saving.register_keras_serializable(package="npl_tf")
class BitLSTM(_BitModel):
    """The baseline: LSTM layers and a linear one, with no other memory."""

    def __init__(
        self, channels: int, bits: int, *, units: int = 128, num_layers: int = 2, **kwargs: Any
    ) -> None:
        options = {"channels": channels, "bits": bits, "units": units, "num_layers": num_layers}
        super().__init__(options, **kwargs)
        self._build(channels, bits, LSTMStack(units, num_layers, dtype=self.dtype), units)
