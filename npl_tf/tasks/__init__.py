"""Tasks: problems with a world, an expert and a sampler."""

from npl_tf.tasks.addition import Addition
from npl_tf.tasks.checker import check_task
from npl_tf.tasks.demonstrations import demonstrate, make_splits
from npl_tf.tasks.expression import Expression
from npl_tf.tasks.nanocraft import NanoCraft
from npl_tf.tasks.task import Requests, Task, World
from npl_tf.traces.spec import Spec

BUILT_IN: dict[str, Task] = {
    task.name: task for task in (Addition(), Expression(), NanoCraft(), NanoCraft(partial=True))
}


def built_in_task(spec: Spec) -> Task | None:
    """The built-in task in which a model of this Spec can act, if there is one."""
    return next(filter(None, (task.matching(spec) for task in BUILT_IN.values())), None)


__all__ = [
    "BUILT_IN",
    "Addition",
    "Expression",
    "NanoCraft",
    "Requests",
    "Task",
    "World",
    "built_in_task",
    "check_task",
    "demonstrate",
    "make_splits",
]
