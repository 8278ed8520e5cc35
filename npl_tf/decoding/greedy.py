"""Greedy runs of a model in a world, batched and compiled as one loop."""

import enum
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.layers.stack_cell import Stack, new_stack, step_stack
from npl_tf.model import NPL
from npl_tf.tasks.task import Problem, State, Task, World
from npl_tf.traces.examples import group_by_length, unpad
from npl_tf.traces.limits import MAX_DEPTH


class Status(enum.IntEnum):
    DONE = 0
    OUT_OF_STEPS = 1
    STACK_OVERFLOW = 2

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class Run(NamedTuple):
    """How one problem went. `answer` is None unless the run is done."""

    status: Status
    actions: np.ndarray  # int32 [step, action]
    answer: Any


def run_greedy(
    model: NPL,
    world: World,
    state: State,
    programs: tf.Tensor,
    step_limits: tf.Tensor,
    max_steps: int,
    max_depth: int,
) -> tuple[tf.Tensor, tf.Tensor, State]:
    """The loop itself, for use inside a `tf.function`.

    Args:
        model: Chooses the actions.
        world: Performs them, starting from `state`.
        programs: int32 `[batch]`, the top-level programs.
        step_limits: int32 `[batch]`, each at most `max_steps`.
        max_steps: The length of the record of actions.
        max_depth: The most frames on a stack.

    Returns:
        Each run's `Status` `[batch]`, its actions `[batch, max_steps, action]`, and the worlds.
    """
    controller = model.controller.bind()

    def running(step: tf.Tensor, stack: Stack, state: State) -> tf.Tensor:
        has_time = (step < step_limits) & tf.logical_not(world.exhausted(state))
        return has_time & (stack.depth > 0) & (stack.depth <= max_depth)

    def body(step: tf.Tensor, stack: Stack, state: State, record: tf.TensorArray) -> Any:
        projected = controller.project(model.encoder(world.observe(state)))
        actions, _, stack = step_stack(controller, projected, stack, running(step, stack, state))
        return step + 1, stack, world.perform(state, actions), record.write(step, actions)

    shape = [programs.shape[0], model.spec.action_size]
    _, stack, state, record = tf.while_loop(
        lambda step, stack, state, _: tf.reduce_any(running(step, stack, state)),
        body,
        (
            0,
            new_stack(controller, programs, max_depth),
            state,
            tf.TensorArray(tf.int32, max_steps, element_shape=shape),
        ),
        maximum_iterations=max_steps,
    )
    unfinished = tf.where(
        stack.depth > max_depth, int(Status.STACK_OVERFLOW), int(Status.OUT_OF_STEPS)
    )
    status = tf.where(stack.depth == 0, int(Status.DONE), unfinished)
    return status, tf.transpose(record.stack(), [1, 0, 2]), state


def decode(
    model: NPL,
    world: World,
    state: State,
    programs: np.ndarray,
    step_limits: np.ndarray,
    *,
    max_steps: int,
    max_depth: int = MAX_DEPTH,
) -> tuple[list[Status], list[np.ndarray], State]:
    """`run_greedy` under XLA, from and to NumPy. The stacks grow as the runs need them."""
    function = model.compiled_function(("greedy", world), functools.partial(run_greedy, model, world))
    state, programs, step_limits = tf.nest.map_structure(tf.constant, (state, programs, step_limits))
    for depth in sorted({min(256, max_depth), max_depth}):
        status, actions, final = function(state, programs, step_limits, max_steps, depth)
        statuses = [Status(code) for code in status.numpy()]
        if Status.STACK_OVERFLOW not in statuses:
            break
    return statuses, [unpad(run) for run in actions.numpy()], tf.nest.map_structure(np.asarray, final)


def solve(
    model: NPL,
    task: Task,
    problems: Sequence[Problem],
    *,
    max_steps: int | None = None,
    max_depth: int = MAX_DEPTH,
) -> list[Run]:
    """Runs the model on each problem, for the task's own step limit unless one is given."""
    limits = np.array([task.max_steps(p) if max_steps is None else max_steps for p in problems], np.int32)
    runs: dict[int, Run] = {}
    for group, rows, length in group_by_length(limits, budget=2**22, max_rows=128):
        padded = np.resize(group, rows)
        statuses, actions, state = decode(
            model,
            task,
            task.reset([problems[index] for index in padded]),
            np.zeros(rows, np.int32),
            limits[padded],
            max_steps=length,
            max_depth=max_depth,
        )
        for index, status, run, answer in zip(group, statuses, actions, task.answers(state), strict=False):
            runs[index] = Run(status, run, answer if status == Status.DONE else None)
    return [runs[index] for index in range(len(problems))]
