"""Makes examples by replaying an expert's operations through its task's world."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.errors import InputError
from npl_tf.tasks.task import Problem, State, Task
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import (
    Example,
    depth_changes,
    flatten,
    group_by_length,
    make_example,
    pad_stack,
)
from npl_tf.traces.trace import OP

SPLITS = ("train", "validation", "test")
MAX_TRACES = 1_000_000


def demonstrate(task: Task, problems: Sequence[Problem]) -> list[Example]:
    """The expert's annotated example for each problem. Fails if it gets a wrong answer."""
    codec = Codec(task.spec)
    runs = [codec.encode_actions(task.expert(problem)) for problem in problems]
    for problem, run in zip(problems, runs, strict=True):
        if np.flatnonzero(np.cumsum(depth_changes(run)) < 0)[:1].tolist() != [len(run) - 1]:
            raise InputError(
                f"the expert of {task.name} must return from each call, and last of all from the "
                f"top level, but does not for {problem}"
            )
    operations = [run[run[:, 0] == OP] for run in runs]
    examples: dict[int, Example] = {}
    lengths = [len(steps) for steps in operations]
    for group, _, length in group_by_length(lengths, budget=2**20, max_rows=4096):
        steps = pad_stack([operations[i] for i in group], len(group), lengths[group[-1]] + 1)
        # XLA hides an index out of range, so it is kept for long runs, which it does in place.
        replay = _replay_function(task, compiled=length > 2048)
        seen, state = replay(task.reset([problems[i] for i in group]), steps)
        if seen.shape[2:] != [task.spec.observation_size]:
            raise InputError(
                f"{task.name}: `observe` must give [batch, {task.spec.observation_size}]"
            )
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


def make_examples(task: Task, problems: Sequence[Problem], annotated: int | None) -> list[Example]:
    """The expert's examples, of which `annotated`, or else all, show their calls."""
    if annotated is not None and not 0 <= annotated <= len(problems):
        raise InputError(f"cannot annotate {annotated:,} of {len(problems):,} traces")
    examples = demonstrate(task, problems)
    if annotated is None:
        return examples
    shown = set(task.annotation_order(problems, annotated))
    return [example if i in shown else flatten(example) for i, example in enumerate(examples)]


def make_split(
    task: Task,
    split: str,
    *,
    seed: int = 0,
    traces: int | None = None,
    annotated: int | None = None,
) -> list[Example]:
    """One standard split. By default train is mixed, validation is flat and test is annotated."""
    problems = _draw(task, seed, traces)[split]
    usual = {"train": min(task.num_annotated, len(problems)), "validation": 0, "test": None}
    return make_examples(task, problems, usual[split] if annotated is None else annotated)


def make_splits(
    task: Task, *, seed: int = 0, traces: int | None = None, annotated: int | None = None
) -> dict[str, list[Example]]:
    """All three splits. `traces` and `annotated` count the training split's."""
    return {
        split: make_split(
            task, split, seed=seed, traces=traces, annotated=annotated if split == "train" else None
        )
        for split in SPLITS
    }


def unseen_problems(
    task: Task,
    size: int,
    count: int,
    *,
    seed: int = 0,
    data_seed: int = 0,
    traces: int | None = None,
) -> list[Problem]:
    """Up to `count` problems outside the train and validation splits of the given draw."""
    _check_count(count)
    splits = _draw(task, data_seed, traces)
    rng = np.random.default_rng([seed, size, *b"unseen"])
    problems = task.draw_size(rng, size, count, {*splits["train"], *splits["validation"]})
    if not problems:
        raise InputError(f"training saw every problem of {task.size_name} {size}; try a larger one")
    return problems


@functools.lru_cache(maxsize=1)
def _draw(task: Task, seed: int, traces: int | None) -> dict[str, list[Problem]]:
    traces = task.num_traces if traces is None else traces
    _check_count(traces)
    return task.draw(seed, traces)


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_TRACES:
        raise InputError(f"the number of traces must be 1 to {MAX_TRACES:,}, got {count:,}")


@functools.lru_cache(maxsize=8)
def _replay_function(task: Task, compiled: bool) -> Any:
    @tf.function(jit_compile=compiled, reduce_retracing=True, autograph=False)
    def replay(state: State, steps: tf.Tensor) -> tuple[tf.Tensor, State]:
        """From operations `[batch, step, action]` to what is seen before each, and the end."""

        def body(index: tf.Tensor, state: State, seen: tf.TensorArray) -> Any:
            seen = seen.write(index, task.observe(state))
            return index + 1, task.perform(state, steps[:, index]), seen

        length = tf.shape(steps)[1]
        start = (0, state, tf.TensorArray(tf.float32, length))
        _, state, seen = tf.while_loop(lambda index, *_: index < length, body, start)
        return tf.experimental.numpy.swapaxes(seen.stack(), 0, 1), state

    return replay
