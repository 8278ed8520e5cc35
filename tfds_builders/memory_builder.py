"""The TFDS builder that the memory models' datasets share."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from npl_tf.memory import Curriculum
from tfds_builders.local_builder import LocalBuilder, LocalInfo, config_name


class MemoryConfig(tfds.core.BuilderConfig):
    """Training examples at any level up to the task's own, and `held_out` ones at that level."""

    def __init__(
        self, task: Any, *, examples: int = 10_000, held_out: int = 1000, seed: int = 0
    ) -> None:
        settings = {task.name.replace("-", "_"): "", **dataclasses.asdict(task)}
        super().__init__(
            name=config_name({**settings, "examples": examples, "held": held_out, "seed": seed}),
            description=f"{examples:,} training examples of {task}.",
        )
        self.task, self.examples, self.held_out, self.seed = task, examples, held_out, seed


class MemoryBuilder(LocalBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Subclasses give `PAPER`, `VERSION` and `BUILDER_CONFIGS`, and a docstring to describe it."""

    PAPER: str  # the arXiv number of the paper that defines the task

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            key: tfds.features.Text()
            if spec.dtype == tf.string
            else tfds.features.Tensor(shape=tuple(spec.shape[1:]), dtype=spec.dtype.as_numpy_dtype)
            for key, spec in self.builder_config.task.example_spec.items()
        }
        return LocalInfo(
            builder=self,
            description=type(self).__doc__,
            features=tfds.features.FeaturesDict(features),
            homepage=f"https://arxiv.org/abs/{self.PAPER}",
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        config = self.builder_config
        task, rng = config.task, np.random.default_rng(config.seed)
        kind = "baseline" if task.TRAINING.curriculum == "baseline" else "mix"
        levels = Curriculum(kind, task.level(), first=task.first_level).draw(rng, config.examples)
        splits = {"train": task.examples(rng, levels, "train")}
        splits |= {
            name: task.split(name, config.held_out, seed=config.seed)
            for name in ("validation", "test")
        }
        return {name: self._generate_examples(examples) for name, examples in splits.items()}
