"""Greedy runs of a model in a world, batched and compiled as one loop."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.backend.hardware import widened
from npl_tf.backend.loops import repeat
from npl_tf.decoding.engines import Engine, NetworkEngine, engine_for
from npl_tf.decoding.machine import STUCK
from npl_tf.errors import InputError
from npl_tf.layers.stack_cell import Stack
from npl_tf.model.npl import NPL
from npl_tf.scripts.script import Script
from npl_tf.tasks.fit import misfit, run_spec
from npl_tf.tasks.task import Problem, State, Task, World
from npl_tf.traces.examples import group_by_length, unpad
from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.outcomes import Run, Status
from npl_tf.traces.spec import Spec

MAX_STEPS = 2**25


class UntilOperation(World):
    """Shows one observation, and stops the run after its first operation.

    Its state is the observations, and whether each run still waits for that operation.
    """

    def observe(self, state: State) -> tf.Tensor:
        return state[0]

    def apply(self, state: State, operation: tf.Tensor, args: tf.Tensor) -> State:
        return state[0], state[1] & (operation < 0)

    def exhausted(self, state: State) -> tf.Tensor:
        return ~state[1]


def run_engine(
    engine: Engine,
    world: World,
    state: State,
    stack: Stack,
    step_limits: tf.Tensor,
    max_steps: int | tf.Tensor,
) -> tuple[tf.Tensor, State, Stack, tf.Tensor | None]:
    """The loop itself, for use inside a `tf.function`.

    Args:
        engine: Chooses the actions.
        world: Performs them, starting from `state`.
        stack: The call stacks to start from.
        step_limits: int32 `[batch]`, each at most `max_steps`.
        max_steps: The length of the record of actions.

    Returns:
        The actions `[batch, max_steps, action]`; the worlds and stacks afterwards; and each run's
        first doubt, as an index into the engine's `doubts`, if it has any.
    """

    def running(step: tf.Tensor, state: State, stack: Stack) -> tf.Tensor:
        active, exhausted = (step < step_limits) & stack.can_step(), world.exhausted(state)
        return active if exhausted is False else active & tf.logical_not(exhausted)

    def body(loop: Any) -> Any:
        step, active, state, stack, record, *doubts = loop
        actions, stack, doubt = engine.step(world.observe(state), stack, active)
        state, record = world.perform(state, actions), record.write(step, actions)
        doubts = [tf.where(first > 0, first, doubt) for first in doubts]
        return step + 1, running(step + 1, state, stack), state, stack, record, *doubts

    shape = [step_limits.shape[0], engine.spec.action_size]
    record = tf.TensorArray(tf.int32, max_steps, element_shape=shape)
    # The array learns the batch's size from its first write, and the loop may write nothing.
    record = record.write(0, tf.zeros([tf.size(step_limits), shape[1]], tf.int32))
    doubts = [tf.zeros_like(step_limits)] if len(engine.doubts) > 1 else []
    _, _, state, stack, record, *doubts = repeat(
        lambda loop: tf.reduce_any(loop[1]),
        body,
        (0, running(tf.constant(0), state, stack), state, stack, record, *doubts),
        max_steps if isinstance(max_steps, int) else 0,
    )
    return tf.transpose(record.stack(), [1, 0, 2]), state, stack, doubts[0] if doubts else None


def run_greedy(
    model: NPL,
    world: World,
    state: State,
    stack: Stack,
    step_limits: tf.Tensor,
    max_steps: int | tf.Tensor,
    noise: tf.Tensor | None = None,
) -> tuple[tf.Tensor, State, Stack]:
    """`run_engine` for the network. `noise`, `[batch, choice]`, is added to its logits."""
    return run_engine(NetworkEngine(model, noise), world, state, stack, step_limits, max_steps)[:3]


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
    """The network's whole runs of `programs` under XLA, from and to NumPy."""
    start = state, programs, step_limits
    return _decode(model, None, world, model.spec, start, max_steps, max_depth)[:3]


def _decode(
    model: NPL,
    script: Script | None,
    world: World,
    spec: Spec,
    start: tuple[State, np.ndarray, np.ndarray],
    max_steps: int,
    max_depth: int,
) -> tuple[list[Status], list[np.ndarray], State, list[str | None]]:
    """As `decode`, for either engine and a world of any `spec`. It also gives the doubts."""

    def run(state: State, programs: tf.Tensor, limits: tf.Tensor, steps: int, depth: int) -> Any:
        engine = engine_for(model, spec, script)
        stack = engine.start(programs, depth)
        actions, state, stack, doubt = run_engine(engine, world, state, stack, limits, steps)
        # XLA has no strings, so the reasons come out as the keys of a dictionary.
        doubts = {reason: doubt == index for index, reason in enumerate(engine.doubts) if index}
        return actions, state, stack.depth, doubts

    function = model.compiled_function(("greedy", world, repr(script)), run)
    inputs = tf.nest.map_structure(tf.constant, start)
    # Most runs are shallow, so the deep stacks are made only if a run needs them.
    for limit in sorted({min(depth, max_depth) for depth in (256, 2048, max_depth)}):
        results = function(*inputs, max_steps, limit)
        actions, final, depths, doubts = tf.nest.map_structure(np.asarray, results)
        if depths.max() <= limit:
            break
    codes = np.select(
        [depths == 0, depths == STUCK, depths > max_depth],
        [Status.DONE, Status.UNKNOWN_ARGUMENT, Status.STACK_OVERFLOW],
        Status.OUT_OF_STEPS,
    )
    reasons = {int(row): reason for reason, rows in doubts.items() for row in np.flatnonzero(rows)}
    first_doubts = [reasons.get(row) for row in range(len(codes))]
    return list(map(Status, codes)), list(map(unpad, actions)), final, first_doubts


def require_fit(model: NPL, task: Task) -> None:
    if lacking := misfit(model.spec, task.spec):
        raise InputError(
            f"the model was not trained on the task {task.name}, whose Spec lacks {lacking}"
        )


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
    engine: str | None = None,
) -> list[Run]:
    """Runs the model on each problem, within the task's own step limit unless one is given.

    The model's script acts if it has one, unless `engine` is "network". The runs' actions are in
    the task's Spec, with any programs that only the model has after its own.
    """
    require_fit(model, task)
    script = model.script_for(engine)
    limits = [task.max_steps(p) if max_steps is None else max_steps for p in problems]
    if not 1 <= max_depth <= MAX_DEPTH or not all(1 <= limit <= MAX_STEPS for limit in limits):
        raise InputError(f"a run may have 1 to {MAX_STEPS:,} steps and 1 to {MAX_DEPTH:,} frames")
    model.warn_if_unreliable()
    runs: dict[int, Run] = {}
    for group, rows, length in run_groups(limits):
        padded = np.resize(group, rows)
        start = (
            task.reset([problems[index] for index in padded]),
            np.zeros(rows, np.int32),
            np.array([limits[index] for index in padded], np.int32),
        )
        statuses, actions, state, doubts = _decode(
            model, script, task, run_spec(model.spec, task.spec), start, length, max_depth
        )
        results = zip(group, statuses, actions, task.answers(state), doubts, strict=False)
        for index, status, run, answer, doubt in results:
            runs[index] = Run(status, run, answer if status == Status.DONE else None, doubt)
    return [runs[index] for index in range(len(problems))]
