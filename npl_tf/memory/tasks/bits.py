"""The Neural Turing Machine's tasks. An input bit is -1 or 1, so that only "no input" is zeros."""

import abc
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from npl_tf.errors import InputError
from npl_tf.memory.curriculum import Level
from npl_tf.memory.models.base import MemoryModel
from npl_tf.memory.models.bits import BitLSTM, NeuralTuringMachine, bit_spec
from npl_tf.memory.tasks.task import MemoryTask, Training
from npl_tf.traces.examples import Example

_ITEM = 3  # vectors


class BitTask(MemoryTask):
    """Inputs have `WIDTH` channels of bits and then `MARKS` more. Outputs have `BITS`."""

    WIDTH: ClassVar[int] = 8
    MARKS: ClassVar[int] = 2
    BITS: ClassVar[int] = 8
    SPARE_ROWS: ClassVar[int | None] = None  # the default for `new_model`

    @abc.abstractmethod
    def _pose(self, rng: np.random.Generator, *level: int) -> tuple[np.ndarray, np.ndarray]:
        """The steps of input, and those of the answer."""

    def examples(
        self, rng: np.random.Generator, levels: Sequence[Level], split: str
    ) -> Iterator[Example]:
        for level in levels:
            given, answer = self._pose(rng, *level)
            inputs = np.zeros((len(given) + len(answer), given.shape[1]), np.float32)
            targets = np.zeros((len(inputs), self.BITS), np.float32)
            mask = np.zeros(len(inputs), np.float32)
            inputs[: len(given)], targets[len(given) :], mask[len(given) :] = given, answer, 1
            yield {"inputs": inputs, "targets": targets, "mask": mask}

    @property
    def example_spec(self) -> dict[str, Any]:
        return bit_spec(self.WIDTH + self.MARKS, self.BITS)

    def new_model(
        self,
        *,
        baseline: bool = False,
        spare_rows: int | None = None,
        rows_per_vector: int | None = None,
        **options: Any,
    ) -> MemoryModel:
        """An NTM, or its `baseline` LSTM, with the model's own `options`.

        Args:
            spare_rows: Sets `training_rows` to so many more than the task's length.
            rows_per_vector: Sets `memory_rows` to so many times that length.
        """
        widths, length = (self.WIDTH + self.MARKS, self.BITS), self.level()[0]
        if baseline:
            return BitLSTM(*widths, **options)
        if spare_rows := spare_rows or self.SPARE_ROWS:
            options.setdefault("training_rows", length + spare_rows)
        if rows_per_vector:
            options.setdefault("memory_rows", length * rows_per_vector)
        return NeuralTuringMachine(*widths, **options)

    def _vectors(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Random bits, and the inputs that show them and then a delimiter on the first mark."""
        bits = rng.random((count, self.WIDTH)) < 0.5
        given = np.zeros((count + 1, self.WIDTH + self.MARKS))
        given[:count, : self.WIDTH], given[count, self.WIDTH] = 2 * bits - 1, 1
        return bits, given


@dataclasses.dataclass(frozen=True)
class Copy(BitTask):
    """Vectors of 8 bits and a delimiter; the answer is the same vectors."""

    length: int = 20

    name = "copy"
    MARKS, SPARE_ROWS = 1, 4
    RANGES: ClassVar = {"length": (1, 10_000)}
    TRAINING = Training(steps=2000, rounds=3)
    PAPER_MODEL: ClassVar = {"controller": "lstm", "training_rows": None}

    def _pose(self, rng: np.random.Generator, *level: int) -> tuple[np.ndarray, np.ndarray]:
        return self._vectors(rng, *level)[::-1]


@dataclasses.dataclass(frozen=True)
class RepeatCopy(BitTask):
    """Vectors of 8 bits and a count; the answer is so many copies, and then an end marker."""

    length: int = 5
    repeats: int = 5

    name = "repeat-copy"
    BITS = 9
    RANGES: ClassVar = {"length": (1, 300), "repeats": (1, 300)}
    # With more units or room, the machine learns each length apart, and no loop that suits all.
    TRAINING = Training(
        steps=6000,
        batch_size=8,
        learning_rate=1e-2,
        rounds=3,
        model={
            "controller": "lstm",
            "units": 32,
            "heads": 2,
            "memory_rows": 32,
            "spare_rows": 3,
            "both_sizes": True,
            "state_noise": 0.2,
        },
    )
    PAPER: ClassVar = {"length": 10, "repeats": 10}
    PAPER_MODEL: ClassVar = {"controller": "lstm", "memory_rows": 128}

    def _pose(self, rng: np.random.Generator, *level: int) -> tuple[np.ndarray, np.ndarray]:
        length, repeats = level
        bits, given = self._vectors(rng, length)
        # Standardised by the counts of training, which are uniform from 1.
        given[-1, -1] = (repeats - (self.repeats + 1) / 2) / max(
            (self.repeats**2 - 1) / 12, 1
        ) ** 0.5
        answer = np.zeros((length * repeats + 1, self.BITS))
        answer[:-1, :-1], answer[-1, -1] = np.tile(bits, (repeats, 1)), 1
        return given, answer


@dataclasses.dataclass(frozen=True)
class Recall(BitTask):
    """Delimited items of three 6-bit vectors, then one of them; the answer is the next item."""

    length: int = 6

    name = "recall"
    WIDTH = BITS = 6
    RANGES: ClassVar = {"length": (2, 2_000)}
    TRAINING = Training(steps=2000, rounds=3, model={"heads": 2, "memory_rows": 32})
    PAPER_MODEL: ClassVar = {"units": 256, "heads": 4, "memory_rows": 128}

    def _pose(self, rng: np.random.Generator, *level: int) -> tuple[np.ndarray, np.ndarray]:
        (count,), size = level, _ITEM * self.WIDTH
        codes = rng.choice(2**size, count, replace=False)
        items = (codes[:, None] >> np.arange(size) & 1).reshape(count, _ITEM, self.WIDTH)
        asked = rng.integers(count - 1)
        given = np.zeros((count + 2, 1 + _ITEM, self.WIDTH + self.MARKS))
        given[: count + 1, 1:, : self.WIDTH] = 2 * items[[*range(count), asked]] - 1
        given[:count, 0, -2] = given[count:, 0, -1] = 1  # the query has a delimiter at each end
        return given.reshape(-1, given.shape[2])[:-_ITEM], items[asked + 1]


@dataclasses.dataclass(frozen=True)
class Sort(BitTask):
    """Vectors of 8 bits, each with a priority; the answer is the vectors, the highest first.

    The answer leaves out the `dropped` lowest, but has one vector at least.
    """

    length: int = 8
    dropped: int = 0

    name = "sort"
    RANGES: ClassVar = {"length": (1, 10_000)}
    TRAINING = Training(
        steps=20_000,
        learning_rate=6e-3,
        curriculum="combined",
        model={"controller": "lstm", "units": 64, "heads": 2, "steep": True, "rows_per_vector": 2},
    )
    PAPER: ClassVar = {"length": 20, "dropped": 4}
    PAPER_MODEL: ClassVar = {"controller": "lstm", "num_layers": 2, "heads": 5, "memory_rows": 128}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dropped < 0:
            raise InputError(f"dropped must be at least 0, got {self.dropped}")

    def _pose(self, rng: np.random.Generator, *level: int) -> tuple[np.ndarray, np.ndarray]:
        bits, given = self._vectors(rng, *level)
        given[:-1, -1] = rng.uniform(-1, 1, len(bits)).astype(np.float32)
        order = np.argsort(-given[:-1, -1], kind="stable")
        return given, bits[order[: max(len(bits) - self.dropped, 1)]]
