"""Checks that a task keeps the contract that training and decoding rely on."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from npl_tf.errors import InputError
from npl_tf.tasks.demonstrations import demonstrate
from npl_tf.tasks.task import Problem, Task
from npl_tf.traces.examples import Example, pad_stack
from npl_tf.traces.trace import OP


def check_task(task: Task, *, seed: int = 0, count: int = 3) -> None:
    """Raises `InputError`, with the cause, unless the task passes on `count` problems a size.

    The sampler and the expert must be deterministic. The expert's runs must be balanced, in the
    Spec, within the step limit, and reach the solution. The world's observations must fit the
    Spec, and be the same alone, in a batch, under XLA and across steps without an operation.
    """
    sizes = [*task.train_sizes, *task.test_sizes[:2]]
    problems, again = (
        [task.sample(rng, size) for size in sizes for _ in range(count)]
        for rng in (np.random.default_rng(seed), np.random.default_rng(seed))
    )
    try:
        set(problems)
    except TypeError:
        raise InputError(f"{task.name}: problems must be hashable, such as tuples") from None
    _require(task, problems == again, "`sample` must use no randomness but its `rng`")
    same = all(task.expert(problem) == task.expert(problem) for problem in problems)
    _require(task, same, "`expert` must give the same actions for the same problem")
    examples = demonstrate(task, problems)
    for problem, example in zip(problems, examples, strict=True):
        enough = len(example["actions"]) <= task.max_steps(problem)
        _require(task, enough, f"the expert needs more than `max_steps` for {problem}")
        _check_observations(task, problem, example["observations"])
    for index in range(0, len(problems), count):
        (alone,) = demonstrate(task, [problems[index]])
        same = np.array_equal(
            alone["observations"], examples[index]["observations"], equal_nan=True
        )
        _require(task, same, f"what {problems[index]} sees depends on the rest of its batch")
    _check_compiled(task, problems, examples)


def _check_observations(task: Task, problem: Problem, observations: np.ndarray) -> None:
    for field, columns in task.spec.columns:
        cells = observations[:, columns]
        cells = cells[~np.isnan(cells)]
        fits = (
            np.isin(cells, range(len(field.categories))) if field.categories else np.isfinite(cells)
        )
        _require(
            task, fits.all(), f"field {field.name!r} has a value outside the Spec in {problem}"
        )


def _check_compiled(task: Task, problems: Sequence[Problem], examples: Sequence[Example]) -> None:
    """Steps through every action under XLA, calls and returns too, as the decoder does."""
    runs = [example["actions"] for example in examples]
    step = tf.function(
        lambda state, actions: (task.observe(state), task.perform(state, actions)),
        jit_compile=True,
        autograph=False,
    )
    state = tf.nest.map_structure(tf.constant, task.reset(problems))
    done = np.zeros(len(runs), int)
    for actions in pad_stack(runs, len(runs), max(map(len, runs))).transpose(1, 0, 2):
        try:
            seen, state = step(state, tf.constant(actions))
        except tf.errors.OpError as error:
            cause = error.message.splitlines()[0]
            raise InputError(f"{task.name}: the world must compile under XLA: {cause}") from error
        expected = [example["observations"][i] for example, i in zip(examples, done, strict=True)]
        same = np.allclose(seen, expected, equal_nan=True)
        _require(task, same, "the world differs under XLA, or changes when `operation` is -1")
        done += actions[:, 0] == OP
    answers = task.answers(tf.nest.map_structure(np.asarray, state))
    same = answers == [task.solution(problem) for problem in problems]
    _require(task, same, "the answers differ under XLA, or change when `operation` is -1")


def _require(task: Task, holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise InputError(f"{task.name}: {fault}")
