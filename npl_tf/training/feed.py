"""What the model is fed in each phase."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.model.batches import split_batch
from npl_tf.model.npl import NPL
from npl_tf.traces.examples import Example, make_batch
from npl_tf.traces.spec import Spec
from npl_tf.training.driver import Draw
from npl_tf.training.pools import CallPool, FlatPool, empty_part
from npl_tf.training.stages import Stage


class Feed:
    """Batches of the training examples and of the trees that they were given. It never changes.

    Args:
        trees: The actions, calls included, of the examples to harden on, by their indices. If
            there are none, the annotated examples stand in.
    """

    def __init__(
        self, spec: Spec, train: Sequence[Example], trees: Mapping[int, np.ndarray]
    ) -> None:
        self._spec, self._train = spec, train
        self._flat = [example for example in train if not example["annotated"]]
        self.annotated = [example for example in train if example["annotated"]]
        given = [{**train[i], "actions": tree, "annotated": True} for i, tree in trees.items()]
        self.trees = given or self.annotated

    @functools.cached_property
    def _annotated_calls(self) -> CallPool:
        return CallPool(self._spec, self.annotated)

    @functools.cached_property
    def _calls(self) -> CallPool:
        return CallPool(self._spec, self.trees)

    def batches(self, stage: Stage, model: NPL | None, entropy: list[int], count: int) -> Draw:
        """`count` split batches. A prioritised stage goes by `model`'s losses as they are now."""
        pool = self._calls if stage.parsed else self._annotated_calls
        priorities: np.ndarray | float = 1.0
        if stage.prioritised and model is not None:  # half evenly, and half by loss
            losses = pool.losses(model.compiled_function(("sweep",), model.action_losses))
            priorities = 1 + losses / max(losses.mean(), 1e-9)

        def draw() -> Iterator[Any]:
            rng, flat = np.random.default_rng(entropy), [empty_part(self._spec, "flat")] * count
            if stage.flat and self._flat:
                flat = list(FlatPool(self._spec, self._flat).draw(rng, count))
            for parts in zip(flat, pool.draw(rng, count, priorities), strict=True):
                yield {
                    name: {**part, "noise": np.full_like(part["weight"], stage.state_noise)}
                    for name, part in zip(("flat", "calls"), parts, strict=True)
                }

        return draw

    def single_traces(self, stage: Stage, entropy: list[int], count: int) -> Draw:
        """`count` split batches of one whole trace each, as in the paper."""
        examples = self._train if stage.flat or stage.parsed else self.annotated

        def draw() -> Iterator[Any]:
            for index in np.random.default_rng(entropy).integers(len(examples), size=count):
                batch = make_batch([examples[index]], 1, len(examples[index]["actions"]) + 1)
                yield split_batch(tf.nest.map_structure(tf.constant, batch))

        return draw
