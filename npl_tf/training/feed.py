"""What the model is fed in each phase."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.decoding.parsing import parse
from npl_tf.model.batches import split_batch
from npl_tf.model.npl import NPL
from npl_tf.traces.examples import Example, make_batch, within_budget
from npl_tf.traces.spec import Spec
from npl_tf.training.pools import CallPool, FlatPool, empty_part
from npl_tf.training.presets import Phase
from npl_tf.training.progress import Progress

# The first round hardens on about this many operations, and each later one on twice as many.
_PARSED_OPERATIONS = 2**16
# More noise keeps the state from memorising odd parses, or a noisy demonstrator's whims. While
# settling, it must still be able to count.
_NOISE_FACTORS = {Phase.SETTLE: 2.0, Phase.SMOOTH: 4.0}


class Feed:
    """The training examples, the trees that they have been given, and batches of both."""

    def __init__(self, spec: Spec, train: Sequence[Example], progress: Progress) -> None:
        self._spec, self._train, self._progress = spec, train, progress
        self.annotated = [example for example in train if example["annotated"]]
        self._flat = [example for example in train if not example["annotated"]]
        self._annotated_calls = CallPool(spec, self.annotated)
        self._calls = CallPool(spec, self.trees()) if progress.trees else self._annotated_calls
        self._priorities: np.ndarray | float = 1.0

    def trees(self) -> list[Example]:
        """The annotated and parsed examples that hardening learns from."""
        trees = zip(self._progress.chosen, self._progress.trees, strict=True)
        chosen = [{**self._train[i], "actions": tree, "annotated": True} for i, tree in trees]
        return chosen or self.annotated

    def choose_trees(
        self, model: NPL, rng: np.random.Generator, round_index: int, penalty: float
    ) -> None:
        """Takes as many traces as a round can use, and parses the flat ones among them.

        The annotated, the flat and the failing traces each have a share of their own.
        """
        order = rng.permutation(len(self._train))
        sizes = np.array([len(self._train[index]["observations"]) for index in order])
        annotated = np.array([self._train[index]["annotated"] for index in order])
        taken = np.zeros(len(order), bool)
        for group in (annotated, ~annotated, np.isin(order, self._progress.failing)):
            taken |= group & within_budget(sizes * group, _PARSED_OPERATIONS * 2**round_index)
        self._progress.chosen = sorted(order[taken].tolist())
        examples = [self._train[index] for index in self._progress.chosen]
        flat = [example for example in examples if not example["annotated"]]
        parses = iter(parse(model, flat, penalty=penalty))
        self._progress.trees = [
            (example if example["annotated"] else next(parses).example)["actions"]
            for example in examples
        ]
        self._calls = CallPool(self._spec, self.trees())

    def prioritise(self, model: NPL) -> None:
        """Lets half of hardening's draws go by each call's loss, and half by its rarity."""
        losses = self._calls.losses(model.compiled_function(("sweep",), model.action_losses))
        self._priorities = self._calls.rarities + losses / max(losses.mean(), 1e-9)

    def batches(self, phase: Phase, rng: np.random.Generator, count: int) -> Iterator[Any]:
        """`count` split batches."""
        flat = [empty_part(self._spec, "flat")] * count
        if phase == Phase.LATTICE and self._flat:
            flat = list(FlatPool(self._flat).draw(rng, count))
        noise = _NOISE_FACTORS.get(phase, 1.0)
        if phase in (Phase.SETTLE, Phase.HARDEN, Phase.SMOOTH):
            calls = self._calls.draw(rng, count, self._priorities if phase == Phase.HARDEN else 1.0)
        else:
            calls = self._annotated_calls.draw(rng, count)
        for parts in zip(flat, calls, strict=True):
            yield {
                name: {**part, "noise": np.full_like(part["weight"], noise)}
                for name, part in zip(("flat", "calls"), parts, strict=True)
            }

    def single_traces(self, phase: Phase, rng: np.random.Generator, count: int) -> Iterator[Any]:
        """`count` split batches of one whole trace each, as in the paper."""
        examples = self.annotated if phase == Phase.WARM_UP else self._train
        for index in rng.integers(len(examples), size=count):
            batch = make_batch([examples[index]], 1, len(examples[index]["actions"]) + 1)
            yield split_batch(tf.nest.map_structure(tf.constant, batch))
