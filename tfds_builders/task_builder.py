"""The TFDS builder that every task's dataset shares."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from npl_tf.tasks import Task, make_splits
from tfds_builders.local_builder import LocalBuilder, LocalInfo, config_name

CITATION = """@inproceedings{li2017neural,
  title={Neural Program Lattices},
  author={Li, Chengtao and Tarlow, Daniel and Gaunt, Alexander L. and Brockschmidt, Marc and
          Kushman, Nate},
  booktitle={International Conference on Learning Representations},
  year={2017}
}"""


class TaskConfig(tfds.core.BuilderConfig):
    """One draw of a task's splits.

    `task` is for a dataset whose task has settings, such as `NanoCraft(partial=True)`.
    """

    def __init__(self, *, traces: int, annotated: int, seed: int = 0, task: Any = None) -> None:
        settings = dataclasses.asdict(task) if task else {}
        settings |= {"traces": traces, "annotated": annotated, "seed": seed}
        super().__init__(
            name=config_name(settings),
            description=f"{traces} training traces, of which {annotated} show their calls.",
        )
        self.traces, self.annotated, self.seed, self.task = traces, annotated, seed, task


class TaskBuilder(LocalBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Subclasses give `TASK`, `VERSION` and `BUILDER_CONFIGS`, and a docstring to describe it."""

    TASK: Task

    @property
    def task(self) -> Task:
        return self.builder_config.task or self.TASK

    def _info(self) -> tfds.core.DatasetInfo:
        spec = self.task.spec
        features = {
            "observations": tfds.features.Tensor(
                shape=(None, spec.observation_size), dtype=np.float32
            ),
            "actions": tfds.features.Tensor(shape=(None, spec.action_size), dtype=np.int32),
            "program": np.int32,
            "annotated": np.bool_,
            "id": tfds.features.Text(),
        }
        return LocalInfo(
            builder=self,
            description=type(self).__doc__,
            features=tfds.features.FeaturesDict(features),
            homepage="https://openreview.net/forum?id=HJjiFK5gx",  # the paper
            citation=CITATION,
            metadata=tfds.core.MetadataDict(spec=spec.get_config()),
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        config = self.builder_config
        splits = make_splits(
            self.task, seed=config.seed, traces=config.traces, annotated=config.annotated
        )
        return {name: self._generate_examples(examples) for name, examples in splits.items()}
