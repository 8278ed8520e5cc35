"""The npl_expression dataset."""

import tensorflow_datasets as tfds

from npl_tf.tasks import Expression
from tfds_builders.task_builder import TaskBuilder, TaskConfig


class Builder(TaskBuilder):
    """Demonstrations of printing an expression tree by recursion, of which one shows its calls."""

    TASK = Expression()
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = (TaskConfig(traces=126, annotated=1), TaskConfig(traces=126, annotated=126))
