"""The four curricula of Learning to Execute, for any data that has levels of difficulty."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from npl_tf.errors import InputError
from npl_tf.training.driver import epoch_dataset

Level = tuple[int, ...]  # such as (length, nesting)

CURRICULA = ("baseline", "naive", "mix", "combined")

_MIXED_SHARE = {"baseline": 0.0, "naive": 0.0, "mix": 1.0, "combined": 0.2}
_RISING = ("naive", "combined")
_LEAST_GAIN = 0.01


class Curriculum(keras.callbacks.Callback):
    """Chooses each example's level. Pass it to `fit` as a callback, so that it can move on.

    | baseline | always the target |
    | naive    | the current `level`, which rises when it is learned or stalls |
    | mix      | any level up to the target |
    | combined | mix for a fifth of the examples, and naive for the rest |

    A level's first number rises first; past its target it starts again, and the next one rises.

    Args:
        kind: One of those four.
        target: The level that matters in the end.
        measure: From the model and a level to its validation accuracy there. Naive and combined
            need it.
        first: The easiest level. By default it is all ones.
        threshold: The accuracy at which a level is learned.
        patience: The epochs without a gain of 0.01 after which it has stalled.
    """

    def __init__(
        self,
        kind: str,
        target: Sequence[int],
        measure: Callable[[Any, Level], float] | None = None,
        *,
        first: Sequence[int] | None = None,
        threshold: float = 0.95,
        patience: int = 2,
    ) -> None:
        super().__init__()
        if kind not in CURRICULA:
            raise InputError(f"the curriculum must be one of {CURRICULA}, got {kind!r}")
        if measure is None and kind in _RISING:
            raise InputError(f"the {kind} curriculum needs a `measure`, to know when to move on")
        self.kind, self.measure, self.threshold, self.patience = kind, measure, threshold, patience
        self.target, self.first = tuple(target), tuple(first or [1] * len(target))
        if len(self.first) != len(self.target) or np.any(np.greater(self.first, self.target)):
            raise InputError(f"no level leads from {self.first} up to {self.target}")
        self.restart()

    def restart(self) -> None:
        self._enter(self.first if self.kind in _RISING else self.target)

    def _enter(self, level: Level) -> None:
        self.level, self._best, self._waited = level, -np.inf, 0

    def draw(self, rng: np.random.Generator, count: int) -> list[Level]:
        """The levels of `count` examples."""
        mixed = rng.random((count, 1)) < _MIXED_SHARE[self.kind]
        levels = np.full((count, len(self.level)), self.level, int)
        if mixed.any() and self.level:
            anywhere = rng.integers(self.first, self.target, levels.shape, endpoint=True)
            levels = np.where(mixed, anywhere, levels)
        return list(map(tuple, levels.tolist()))

    def dataset(
        self,
        make_batch: Callable[[np.random.Generator, list[Level]], Any],
        signature: Any,
        *,
        batch_size: int,
        steps: int,
        seed: int = 0,
    ) -> Any:
        """An epoch of `steps` batches for `fit`. `make_batch` gets a level for each example."""
        rng = np.random.default_rng(seed)

        def batches() -> Iterator[Any]:
            for _ in range(steps):
                yield make_batch(rng, self.draw(rng, batch_size))

        return epoch_dataset(batches, signature, steps)

    def observe(self, accuracy: float) -> None:
        """Takes one epoch's accuracy at the current level."""
        if accuracy > self._best + _LEAST_GAIN:
            self._best, self._waited = accuracy, 0
        else:
            self._waited += 1
        if self.level != self.target and (
            accuracy > self.threshold or self._waited >= self.patience
        ):
            axis = next(i for i, top in enumerate(self.target) if self.level[i] < top)
            self._enter((*self.first[:axis], self.level[axis] + 1, *self.level[axis + 1 :]))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.measure and self.level != self.target:
            logs["level_accuracy"] = self.measure(self.model, self.level)
            self.observe(logs["level_accuracy"])
