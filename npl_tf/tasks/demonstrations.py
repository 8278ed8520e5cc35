"""Makes examples by replaying an expert's operations through its task's world."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.errors import InputError
from npl_tf.tasks.task import BuiltInTask, Problem, State, Task
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example, flatten, group_by_length, make_example, pad_stack
from npl_tf.traces.trace import OP

MAX_TRACES = 1_000_000


def demonstrate(task: Task, problems: Sequence[Problem]) -> list[Example]:
    """The expert's annotated example for each problem. Fails if it gets a wrong answer."""
    codec = Codec(task.spec)
    runs = [codec.encode_actions(task.expert(problem)) for problem in problems]
    operations = [run[run[:, 0] == OP] for run in runs]
    examples: dict[int, Example] = {}
    lengths = [len(steps) for steps in operations]
    for group, _, _ in group_by_length(lengths, budget=2**20, max_rows=4096):
        steps = pad_stack([operations[i] for i in group], len(group), lengths[group[-1]] + 1)
        seen, state = _replay_function(task)(task.reset([problems[i] for i in group]), steps)
        answers = task.answers(tf.nest.map_structure(np.asarray, state))
        for index, rows, answer in zip(group, seen.numpy(), answers, strict=True):
            problem = problems[index]
            if answer != task.solution(problem):
                raise InputError(
                    f"the expert of {task.name} answers {answer!r} to {problem}, "
                    f"but the solution is {task.solution(problem)!r}"
                )
            observations = rows[: lengths[index] + 1].copy()
            examples[index] = make_example(observations, runs[index], 0, True, str(problem))
    return [examples[index] for index in range(len(problems))]


def make_splits(
    task: BuiltInTask, *, seed: int = 0, traces: int | None = None, annotated: int | None = None
) -> dict[str, list[Example]]:
    """A task's standard splits: train is mixed, validation is flat and test is annotated."""
    traces = task.default_traces if traces is None else traces
    annotated = min(task.default_annotated, traces) if annotated is None else annotated
    if not 1 <= annotated <= traces <= MAX_TRACES:
        raise InputError(
            f"need 1 <= annotated <= traces <= {MAX_TRACES:,}, got {annotated} and {traces}"
        )
    problems = task.draw(seed, traces)
    splits = {name: demonstrate(task, members) for name, members in problems.items()}
    shown = set(task.annotation_order(problems["train"], annotated))
    splits["train"] = [e if i in shown else flatten(e) for i, e in enumerate(splits["train"])]
    splits["validation"] = [flatten(example) for example in splits["validation"]]
    return splits


@functools.lru_cache(maxsize=8)
def _replay_function(task: Task) -> Any:
    # Not under XLA, which would hide an index out of range.
    @tf.function(reduce_retracing=True, autograph=False)
    def replay(state: State, steps: tf.Tensor) -> tuple[tf.Tensor, State]:
        """From operations `[batch, step, action]` to what is seen before each, and the end."""

        def body(index: tf.Tensor, state: State, seen: tf.TensorArray) -> Any:
            seen = seen.write(index, task.observe(state))
            return index + 1, task.perform(state, steps[:, index]), seen

        length = tf.shape(steps)[1]
        start = (0, state, tf.TensorArray(tf.float32, length))
        _, state, seen = tf.while_loop(lambda index, *_: index < length, body, start)
        return tf.transpose(seen.stack(), [1, 0, 2]), state

    return replay
