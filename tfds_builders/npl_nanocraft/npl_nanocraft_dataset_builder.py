"""The npl_nanocraft dataset."""

import tensorflow_datasets as tfds

from npl_tf.tasks import NanoCraft
from tfds_builders.task_builder import TaskBuilder, TaskConfig


class Builder(TaskBuilder):
    """Demonstrations of building on a grid, which the agent sees whole or one cell at a time."""

    TASK = NanoCraft()
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = tuple(
        TaskConfig(traces=traces, annotated=annotated, task=NanoCraft(partial=partial))
        for partial in (False, True)
        for traces in (64, 128, 256)
        for annotated in (16, 4, 64)
    )
