"""What a memory model's task provides: examples at each level, a model, and how long to train."""

import abc
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from npl_tf.errors import InputError
from npl_tf.memory.curriculum import Level
from npl_tf.memory.models.base import MemoryModel
from npl_tf.tasks.sampling import draw_distinct
from npl_tf.traces.examples import Example

SPLITS = ("train", "validation", "test")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Training:
    """A budget, and how to spend it.

    Attributes:
        steps: Of one round. The learning rate falls to zero over their second half.
        rounds: The most. Another starts from new weights while under 99% of validation is solved.
        model: Keyword arguments for the task's `new_model`.
    """

    steps: int
    batch_size: int = 32
    learning_rate: float = 3e-3
    gradient_norm: float = 1.0
    curriculum: str = "mix"
    rounds: int = 1
    model: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 < self.learning_rate < 1e38 or min(self.steps, self.batch_size, self.rounds) < 1:
            raise InputError("the learning rate, steps, batch size and rounds must be above 0")


class MemoryTask(abc.ABC):
    """Subclasses are frozen dataclasses, whose fields are their settings.

    Attributes:
        RANGES: The settings that make up a level, each with its least and its greatest value.
        TRAINING: The default budget.
        PAPER: The settings that differ in the model's paper, and `PAPER_MODEL` its model's sizes.
        holds_out: False if its validation examples are its training examples.
    """

    name: ClassVar[str]
    RANGES: ClassVar[Mapping[str, tuple[int, int]]] = {}
    TRAINING: ClassVar[Training]
    PAPER: ClassVar[Mapping[str, Any]] = {}
    PAPER_MODEL: ClassVar[Mapping[str, Any]] = {}
    holds_out = True

    def __post_init__(self) -> None:
        self.level()

    @abc.abstractmethod
    def examples(
        self, rng: np.random.Generator, levels: Sequence[Level], split: str
    ) -> Iterator[Example]:
        """A random example at each of `levels`."""

    @abc.abstractmethod
    def new_model(self, **options: Any) -> MemoryModel: ...

    @property
    @abc.abstractmethod
    def example_spec(self) -> dict[str, Any]:
        """Of a batch."""

    @property
    def first_level(self) -> Level:
        return tuple(least for least, _ in self.RANGES.values())

    def get_config(self) -> dict[str, Any] | None:
        """Its name and settings. None for a file's questions, of which no more can be drawn."""
        is_generated = dataclasses.is_dataclass(self)
        return {"name": self.name, **dataclasses.asdict(self)} if is_generated else None  # type: ignore

    def level(self, **changes: int) -> Level:
        """The level that training aims at, or one that differs from it."""
        if unknown := sorted(changes.keys() - self.RANGES.keys()):
            raise InputError(f"the task {self.name} has no {unknown[0]}")
        values = {name: changes.get(name, getattr(self, name)) for name in self.RANGES}
        for name, (least, most) in self.RANGES.items():
            if not least <= values[name] <= most:
                raise InputError(f"{name} must be {least} to {most:,}, got {values[name]:,}")
        return tuple(values.values())

    def split(
        self, split: str, count: int, level: Level | None = None, seed: int = 0
    ) -> Iterator[Example]:
        """`count` distinct examples at one level, or all that it has."""
        level = self.level() if level is None else level
        rng, taken = np.random.default_rng([seed, SPLITS.index(split), *level]), set[int]()
        drawn: Example = {}

        def draw() -> int:
            nonlocal drawn
            drawn = next(self.examples(rng, [level], split))
            return hash(tuple(np.asarray(value).tobytes() for value in drawn.values()))

        while len(taken) < count and draw_distinct(draw, 1, taken):
            yield drawn
