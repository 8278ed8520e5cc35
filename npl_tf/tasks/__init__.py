"""Tasks: problems with a world, an expert and a sampler."""

from npl_tf.tasks.addition import Addition
from npl_tf.tasks.checker import check_task
from npl_tf.tasks.demonstrations import demonstrate, make_splits
from npl_tf.tasks.expression import Expression
from npl_tf.tasks.task import Task, World

BUILT_IN: dict[str, Task] = {task.name: task for task in (Addition(), Expression())}

__all__ = [
    "BUILT_IN",
    "Addition",
    "Expression",
    "Task",
    "World",
    "check_task",
    "demonstrate",
    "make_splits",
]
