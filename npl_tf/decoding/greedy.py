"""Greedy runs of a model in a world, batched and compiled as one loop."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.backend.hardware import widened
from npl_tf.backend.loops import repeat
from npl_tf.errors import InputError
from npl_tf.layers.stack_cell import Stack, new_stack, step_stack
from npl_tf.model.npl import NPL
from npl_tf.tasks.task import Problem, State, Task, World
from npl_tf.traces.examples import group_by_length, unpad
from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.outcomes import Run, Status

MAX_STEPS = 2**25


def run_greedy(
    model: NPL,
    world: World,
    state: State,
    stack: Stack,
    step_limits: tf.Tensor,
    max_steps: int | tf.Tensor,
    noise: tf.Tensor | None = None,
) -> tuple[tf.Tensor, State, Stack]:
    """The loop itself, for use inside a `tf.function`.

    Args:
        model: Chooses the actions.
        world: Performs them, starting from `state`.
        stack: The call stacks to start from.
        step_limits: int32 `[batch]`, each at most `max_steps`.
        max_steps: The length of the record of actions.
        noise: `[batch, choice]`, added to the logits before each choice.

    Returns:
        The actions `[batch, max_steps, action]`, and the worlds and stacks afterwards.
    """
    controller = model.controller.bind()

    def running(step: tf.Tensor, state: State, stack: Stack) -> tf.Tensor:
        active, exhausted = (step < step_limits) & stack.can_step(), world.exhausted(state)
        return active if exhausted is False else active & tf.logical_not(exhausted)

    def choose(logits: tf.Tensor) -> tf.Tensor:
        return controller.choices.greedy(logits if noise is None else logits + noise)

    def body(loop: tuple[tf.Tensor, tf.Tensor, State, Stack, tf.TensorArray]) -> Any:
        step, active, state, stack, record = loop
        projected = controller.project(model.encoder(world.observe(state)))
        actions, _, stack = step_stack(controller, projected, stack, active, choose)
        state, record = world.perform(state, actions), record.write(step, actions)
        return step + 1, running(step + 1, state, stack), state, stack, record

    shape = [step_limits.shape[0], model.spec.action_size]
    record = tf.TensorArray(tf.int32, max_steps, element_shape=shape)
    # Writing a row settles the batch's size, even if no run takes a step.
    record = record.write(0, tf.zeros([tf.size(step_limits), shape[1]], tf.int32))
    *_, state, stack, record = repeat(
        lambda loop: tf.reduce_any(loop[1]),
        body,
        (0, running(tf.constant(0), state, stack), state, stack, record),
        max_steps if isinstance(max_steps, int) else 0,
    )
    return tf.transpose(record.stack(), [1, 0, 2]), state, stack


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
    """Whole runs of `programs` under XLA, from and to NumPy."""

    def run(state: State, programs: tf.Tensor, limits: tf.Tensor, steps: int, depth: int) -> Any:
        stack = new_stack(model.controller.bind(), programs, depth)
        actions, state, stack = run_greedy(model, world, state, stack, limits, steps)
        return actions, state, stack.depth

    function = model.compiled_function(("greedy", world), run)
    inputs = tf.nest.map_structure(tf.constant, (state, programs, step_limits))
    # Most runs are shallow, so the deep stacks are made only if a run needs them.
    for limit in sorted({min(depth, max_depth) for depth in (256, 2048, max_depth)}):
        results = function(*inputs, max_steps, limit)
        actions, final, depths = tf.nest.map_structure(np.asarray, results)
        if depths.max() <= limit:
            break
    unfinished = np.where(depths > max_depth, Status.STACK_OVERFLOW, Status.OUT_OF_STEPS)
    statuses = [Status(code) for code in np.where(depths == 0, Status.DONE, unfinished)]
    return statuses, [unpad(run) for run in actions], final


def run_groups(step_limits: Sequence[int]) -> Iterator[tuple[np.ndarray, int, int]]:
    """The batches in which `solve` takes problems, as from `group_by_length`."""
    return group_by_length(step_limits, budget=widened(2**22), max_rows=widened(128))


def solve(
    model: NPL,
    task: Task,
    problems: Sequence[Problem],
    *,
    max_steps: int | None = None,
    max_depth: int = MAX_DEPTH,
) -> list[Run]:
    """Runs the model on each problem, within the task's own step limit unless one is given."""
    if model.spec != task.spec:
        raise InputError(f"the model was not trained on the task {task.name}: their Specs differ")
    limits = [task.max_steps(p) if max_steps is None else max_steps for p in problems]
    if not 1 <= max_depth <= MAX_DEPTH or not all(1 <= limit <= MAX_STEPS for limit in limits):
        raise InputError(f"a run may have 1 to {MAX_STEPS:,} steps and 1 to {MAX_DEPTH:,} frames")
    model.warn_if_unreliable()
    runs: dict[int, Run] = {}
    for group, rows, length in run_groups(limits):
        padded = np.resize(group, rows)
        statuses, actions, state = decode(
            model,
            task,
            task.reset([problems[index] for index in padded]),
            np.zeros(rows, np.int32),
            np.array([limits[index] for index in padded], np.int32),
            max_steps=length,
            max_depth=max_depth,
        )
        results = zip(group, statuses, actions, task.answers(state), strict=False)
        for index, status, run, answer in results:
            runs[index] = Run(status, run, answer if status == Status.DONE else None)
    return [runs[index] for index in range(len(problems))]
