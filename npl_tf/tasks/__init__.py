"""Tasks: problems with a world, an expert and a sampler."""

from npl_tf.tasks.addition import Addition
from npl_tf.tasks.demonstrations import demonstrate, make_splits
from npl_tf.tasks.expression import Expression
from npl_tf.tasks.task import BuiltInTask, Task, World

BUILT_IN: dict[str, BuiltInTask] = {task.name: task for task in (Addition(), Expression())}

__all__ = ["BUILT_IN", "Addition", "BuiltInTask", "Expression", "Task", "World", "demonstrate", "make_splits"]
