"""Acts in worlds that live outside the graph: an observation in, the next operation out."""

import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.backend.private import direct_call
from npl_tf.backend.tensors import resize
from npl_tf.decoding.greedy import UntilOperation, run_greedy
from npl_tf.decoding.repeats import new_memory, repeat_noise
from npl_tf.errors import InputError
from npl_tf.layers.stack_cell import Stack, new_stack
from npl_tf.model.npl import NPL
from npl_tf.traces.cells import plain
from npl_tf.traces.codec import Codec, resolve
from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.outcomes import Status
from npl_tf.traces.trace import OP, POP, PUSH, Action, Observation, call

logger = logging.getLogger("npl_tf")

_STEPS_PER_CALL = 16
_FIRST_DEPTH = 8
_REMEMBERED_ACTIONS = 4096


class Executor:
    """Runs a model in one world or many, and keeps their call stacks.

    Attributes:
        calls: For each world, the calls that are open, the top-level program first.
        status: For each world, None while it runs, and then how it ended.
        errors: For each world, why its last observation was refused, or None.

    Args:
        model: A trained model.
        num_worlds: How many worlds `step_all` takes.
        program: The top-level program, if it is not the Spec's first.
        max_depth: The most frames on a stack. The lattice's limits play no part.
        sample_repeats: Whether to sample the operation, rather than take the likeliest, when a
            run meets an observation that it has met lately. A greedy copy of a noisy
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
        model.warn_if_unreliable()
        self._codec = Codec(model.spec)
        self._sample_repeats = model.noisy if sample_repeats is None else sample_repeats
        self._rng = np.random.default_rng(seed)
        # What `repeat_noise` remembers of each world: one tensor if sampling, otherwise none.
        self._memory = [new_memory(tf.zeros([num_worlds], tf.int32))] * self._sample_repeats
        self._model, self._max_depth = model, max_depth
        self._program = call(program or model.spec.programs[0].name)
        self._programs = tf.fill([num_worlds], self._codec.encode_program(self._program.name))
        self.calls: list[list[Action]] = [[] for _ in range(num_worlds)]
        self.status: list[Status | None] = [None] * num_worlds
        self.errors: list[str | None] = [None] * num_worlds
        self._fresh = new_stack(model.controller.bind(), self._programs, 1)
        self._stack = list(self._fresh)
        self._decode = functools.lru_cache(_REMEMBERED_ACTIONS)(self._codec.decode_action)
        # For each world: whether it waits for an operation, then its observation.
        self._request_shape = num_worlds, 1 + model.spec.observation_size
        self._make_room(min(_FIRST_DEPTH, max_depth))
        self.reset()

    def reset(self, worlds: Iterable[int] | None = None) -> None:
        """Starts the given worlds, or all, on a new run."""
        chosen = np.zeros(len(self.calls), bool)
        chosen[slice(None) if worlds is None else list(worlds)] = True
        for world in np.flatnonzero(chosen):
            self.calls[world], self.status[world] = [self._program], None
            self.errors[world] = None
        if self._sample_repeats:
            seeds = tf.constant(self._rng.integers(2**31, size=len(chosen), dtype=np.int32))
            self._memory = [tf.where(chosen[:, None], new_memory(seeds), *self._memory)]
        top, callers, depth = self._stack
        top = tf.where(chosen[:, None], self._fresh.top, top)
        self._stack = [top, callers, tf.where(chosen, self._fresh.depth, depth)]

    def step(self, observation: Observation) -> Action | None:
        """The next operation in the one world, or None when its run has ended.

        A bad observation raises `InputError`, and leaves the run as it was.
        """
        waiting, rows, errors = self._read([observation])
        if errors:
            raise errors[0]
        return self._advance([observation], waiting, rows)[0]

    def step_all(self, observations: Sequence[Observation | None]) -> list[Action | None]:
        """The next operation in each world. One that has ended, or is given None, gets None.

        So does a world with a bad observation: `errors` says why, and its run stays as it was.
        """
        waiting, rows, errors = self._read(observations)
        for world, error in errors.items():
            logger.warning("world %d did not act: %s", world, error)
        return self._advance(observations, waiting, rows)

    def _read(
        self, observations: Sequence[Any]
    ) -> tuple[list[int], np.ndarray, dict[int, InputError]]:
        """The worlds that are to act, their encoded observations, and the others' errors."""
        if isinstance(observations, Mapping) or not hasattr(observations, "__len__"):
            kind = type(observations).__name__
            raise InputError(f"expected a list with one observation a world, got a {kind}")
        if len(observations) != len(self.calls):
            raise InputError(f"expected {len(self.calls)} observations, got {len(observations)}")
        waiting = [
            world
            for world, seen in enumerate(observations)
            if seen is not None and self.status[world] is None
        ]
        encode = self._codec.encode_observations
        errors: dict[int, InputError] = {}
        for world in waiting:
            self.errors[world] = None
        try:
            return waiting, encode([observations[world] for world in waiting]), errors
        except InputError:
            for world in waiting:
                try:
                    encode([observations[world]])
                except InputError as error:
                    errors[world], self.errors[world] = error, str(error)
        waiting = [world for world in waiting if world not in errors]
        return waiting, encode([observations[world] for world in waiting]), errors

    def _advance(
        self, observations: Sequence[Any], waiting: list[int], rows: np.ndarray
    ) -> list[Action | None]:
        """Runs each waiting world up to its next operation."""
        request = np.zeros(self._request_shape, np.float32)
        if waiting:
            chosen = waiting if len(waiting) < len(request) else slice(None)
            request[chosen, 0], request[chosen, 1:] = 1, rows
        memory = self._memory
        operations: list[Action | None] = [None] * len(observations)
        # Enough to unwind the deepest stack and build it again; more is a loop that never acts.
        for turn in range(2 * MAX_DEPTH // _STEPS_PER_CALL + 8):
            if not waiting:
                break
            taken, *after = self._call(tf.constant(request), *self._stack, *memory)
            self._stack = after[:3]
            if not turn:  # later turns go on with the same observation, which is no repeat
                self._memory = after[3:]
            actions, before, waiting = np.asarray(taken).tolist(), waiting, []
            for world in before:
                operations[world] = self._follow(world, actions[world], observations[world])
                if operations[world] is None and self.status[world] is None:
                    waiting.append(world)
                else:
                    request[world, 0] = 0
            if self._room < self._max_depth and max(map(len, self.calls)) > self._room:
                self._make_room(min(4 * self._room, self._max_depth))
        for world in waiting:
            self.status[world] = Status.OUT_OF_STEPS
        return operations

    def _follow(self, world: int, actions: list[list[int]], seen: Observation) -> Action | None:
        """Applies a world's actions to `calls`, and gives its operation if it has reached one."""
        calls = self.calls[world]
        for row in actions:
            if row[0] == POP:
                calls.pop()
            elif row[0] in (OP, PUSH):
                action: Action | None = self._decode(*row)
                if action and action.args and self._codec.spec.has_open_slots:
                    action = resolve(action, plain(seen))
                if action is None:
                    self.status[world] = Status.UNKNOWN_ARGUMENT
                if action is None or action.kind == OP:
                    return action
                calls.append(action)
        if not 0 < len(calls) <= self._max_depth:
            self.status[world] = Status.STACK_OVERFLOW if calls else Status.DONE
        return None

    def _make_room(self, depth: int) -> None:
        model, (top, callers, depths) = self._model, self._stack

        def advance(request: tf.Tensor, *state: tf.Tensor) -> Any:
            waiting, rows = request[:, 0] > 0, request[:, 1:]
            noise, memory = None, state[3:]
            if memory:
                noise, updated = repeat_noise(model.controller.choices, rows, memory[0], waiting)
                memory = (updated,)
            actions, _, after = run_greedy(
                model,
                UntilOperation(),
                (rows, waiting),
                Stack(*state[:3]),
                tf.fill(request.shape[:1], _STEPS_PER_CALL),
                # As a tensor, so that a GPU too stops at the operation, mostly a few steps away.
                tf.constant(_STEPS_PER_CALL),
                noise,
            )
            return actions, *after, *memory

        self._room = depth
        self._stack = [top, resize(callers, 1, depth + 2), depths]
        function = model.compiled_function(("executor",), advance).get_concrete_function(
            tf.TensorSpec(self._request_shape), *self._stack, *self._memory
        )
        self._call = direct_call(function)
