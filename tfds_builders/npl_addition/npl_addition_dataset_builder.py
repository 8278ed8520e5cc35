"""The npl_addition dataset."""

import tensorflow_datasets as tfds

from npl_tf.tasks import Addition
from tfds_builders.task_builder import TaskBuilder, TaskConfig


class Builder(TaskBuilder):
    """Demonstrations of long addition: a few show their calls, and the rest are flat."""

    TASK = Addition()
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = (
        TaskConfig(traces=160, annotated=10),  # the paper's NPL-16-1
        TaskConfig(traces=160, annotated=1),
        TaskConfig(traces=10, annotated=10),  # NPI-1
        TaskConfig(traces=160, annotated=160),  # NPI-16
        TaskConfig(traces=160, annotated=0),  # S2S-Easy-16
        TaskConfig(traces=320, annotated=0),  # S2S-Easy-32
    )
