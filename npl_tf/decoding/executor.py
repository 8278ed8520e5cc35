"""Acts in worlds that live outside the graph: an observation in, the next operation out."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.decoding.greedy import Status, run_greedy
from npl_tf.errors import InputError
from npl_tf.layers.stack_cell import Stack, new_stack
from npl_tf.model import NPL
from npl_tf.tasks.task import World
from npl_tf.traces.codec import Codec
from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.trace import OP, PUSH, Action, Observation, call

_STEPS_PER_CALL = 16
_FIRST_DEPTH = 8


class Executor:
    """Runs a model in one world or many, and keeps their call stacks.

    Attributes:
        calls: For each world, the calls that are open, the top-level program first.
        status: For each world, None while it runs, and then how it ended.

    Args:
        model: A trained model.
        num_worlds: How many worlds `step_all` takes.
        program: The top-level program, if it is not the Spec's first.
        max_depth: The most frames on a stack. The lattice's limits play no part.
        sample_repeats: Whether to sample the operation, rather than take the likeliest, when a
            run meets an observation that it has met before. A greedy copy of a noisy
            demonstrator walks in circles, so this is the default if `model.noisy`.
        seed: Fixes those samples.
    """

    def __init__(
        self,
        model: NPL,
        num_worlds: int = 1,
        *,
        program: str | None = None,
        max_depth: int = MAX_DEPTH,
        sample_repeats: bool | None = None,
        seed: int = 0,
    ) -> None:
        if num_worlds < 1 or max_depth < 1:
            raise InputError(f"need a world and a frame at least, got {num_worlds}, {max_depth}")
        self._codec = Codec(model.spec)
        self._sample_repeats = model.noisy if sample_repeats is None else sample_repeats
        self._rng = np.random.default_rng(seed)
        self._seen: list[set[int]] = [set() for _ in range(num_worlds)]
        self._model, self._max_depth = model, max_depth
        self._program = call(program or model.spec.programs[0].name)
        self._programs = tf.fill([num_worlds], self._codec.encode_program(self._program.name))
        self.calls: list[list[Action]] = [[] for _ in range(num_worlds)]
        self.status: list[Status | None] = [None] * num_worlds
        self._fresh = new_stack(
            model.controller.bind(), self._programs, min(_FIRST_DEPTH, max_depth)
        )
        self._no_noise = tf.zeros([num_worlds, model.controller.choices.size])
        self._stack: Stack
        self._use(self._fresh)
        self.reset()

    def reset(self, worlds: Iterable[int] | None = None) -> None:
        """Starts the given worlds, or all, on a new run."""
        chosen = np.zeros(len(self.calls), bool)
        chosen[slice(None) if worlds is None else list(worlds)] = True
        for world in np.flatnonzero(chosen):
            self.calls[world], self.status[world] = [self._program], None
            self._seen[world].clear()
        self._stack = self._stack._replace(
            top=tf.where(chosen[:, None], self._fresh.top, self._stack.top),
            depth=tf.where(chosen, self._fresh.depth, self._stack.depth),
        )

    def step(self, observation: Observation) -> Action | None:
        """The next operation in the one world, or None when its run has ended."""
        return self.step_all([observation])[0]

    def step_all(self, observations: Sequence[Observation | None]) -> list[Action | None]:
        """The next operation in each world. One that has ended, or is given None, gets None."""
        if len(observations) != len(self.calls):
            raise InputError(f"expected {len(self.calls)} observations, got {len(observations)}")
        waiting = np.array(
            [o is not None and s is None for o, s in zip(observations, self.status, strict=True)]
        )
        seen = [o if o and waits else {} for o, waits in zip(observations, waiting, strict=True)]
        encoded = self._codec.encode_observations(seen)
        rows, noise = tf.constant(encoded), self._noise(encoded, waiting)
        operations: list[Action | None] = [None] * len(observations)
        # Enough to unwind the deepest stack and build it again; more is a loop that never acts.
        for _ in range(2 * MAX_DEPTH // _STEPS_PER_CALL + 8):
            if not waiting.any():
                break
            actions, *stack = self._function(rows, tf.constant(waiting), noise, *self._stack)
            self._stack = Stack(*stack)
            actions = actions.numpy()
            for world in np.flatnonzero(waiting).tolist():
                operations[world] = self._follow(world, actions[world])
                waiting[world] = operations[world] is None and self.status[world] is None
            self._make_room()
        for world in np.flatnonzero(waiting).tolist():
            self.status[world] = Status.OUT_OF_STEPS
        return operations

    def _noise(self, rows: np.ndarray, waiting: np.ndarray) -> tf.Tensor:
        """Gumbel noise, which makes the likeliest operation a sample, for worlds that repeat."""
        if not self._sample_repeats:
            return self._no_noise
        noise = np.zeros(self._no_noise.shape, np.float32)
        columns = self._model.controller.choices.operation_columns
        for world in np.flatnonzero(waiting).tolist():
            key = hash(rows[world].tobytes())
            if key in self._seen[world]:
                noise[world, columns] = self._rng.gumbel(size=columns.stop - columns.start)
            self._seen[world].add(key)
        return tf.constant(noise)

    def _follow(self, world: int, actions: np.ndarray) -> Action | None:
        """Mirrors a world's calls and returns, and gives its operation if it has reached one."""
        calls = self.calls[world]
        for action in self._codec.decode_actions(actions):
            if action.kind == OP:
                return action
            if action.kind == PUSH:
                calls.append(action)
            else:
                calls.pop()
        if not 0 < len(calls) <= self._max_depth:
            self.status[world] = Status.STACK_OVERFLOW if calls else Status.DONE
        return None

    def _make_room(self) -> None:
        room = self._stack.max_depth
        if room < self._max_depth and max(map(len, self.calls)) > room:
            extra = min(4 * room, self._max_depth) - room
            callers = tf.pad(self._stack.callers, [[0, 0], [0, extra], [0, 0]])
            self._use(self._stack._replace(callers=callers))

    def _use(self, stack: Stack) -> None:
        model = self._model

        def advance(
            rows: tf.Tensor, waiting: tf.Tensor, noise: tf.Tensor, *stack: tf.Tensor
        ) -> Any:
            limits = tf.fill(waiting.shape, _STEPS_PER_CALL)
            actions, _, after = run_greedy(
                model,
                UntilOperation(),
                (rows, waiting),
                Stack(*stack),
                limits,
                _STEPS_PER_CALL,
                noise,
            )
            return actions, *after

        count = len(self.calls)
        self._stack = stack
        self._function = model.compiled_function(("executor",), advance).get_concrete_function(
            tf.TensorSpec([count, model.spec.observation_size]),
            tf.TensorSpec([count], tf.bool),
            self._no_noise,
            *stack,
        )


class UntilOperation(World):
    """Shows one observation, and stops the run after its first operation."""

    def observe(self, state: Any) -> tf.Tensor:
        return state[0]

    def apply(self, state: Any, operation: tf.Tensor, args: tf.Tensor) -> Any:
        return state[0], state[1] & (operation < 0)

    def exhausted(self, state: Any) -> tf.Tensor:
        return ~state[1]
