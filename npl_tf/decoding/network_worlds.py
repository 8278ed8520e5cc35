"""The network's runs in worlds that live outside the graph."""

import functools
from collections.abc import Sequence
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
from npl_tf.scripts.worlds import Worlds
from npl_tf.traces.cells import plain
from npl_tf.traces.codec import Codec, resolve
from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.outcomes import Status
from npl_tf.traces.trace import OP, POP, PUSH, Action, Observation, call

_STEPS_PER_CALL = 16
_FIRST_DEPTH = 8
_REMEMBERED_ACTIONS = 4096


class NetworkWorlds(Worlds):
    def __init__(
        self,
        model: NPL,
        num_worlds: int,
        program: str,
        max_depth: int,
        sample_repeats: bool,
        seed: int,
    ) -> None:
        super().__init__(num_worlds)
        self._codec, self._sample_repeats = Codec(model.spec), sample_repeats
        self._rng = np.random.default_rng(seed)
        # What `repeat_noise` remembers of each world: one tensor if sampling, otherwise none.
        self._memory = [new_memory(tf.zeros([num_worlds], tf.int32))] * self._sample_repeats
        self._model, self._max_depth = model, max_depth
        self._program = call(program)
        self._programs = tf.fill([num_worlds], self._codec.encode_program(self._program.name))
        self._fresh = new_stack(model.controller.bind(), self._programs, 1)
        self._stack = list(self._fresh)
        self._decode = functools.lru_cache(_REMEMBERED_ACTIONS)(self._codec.decode_action)
        # For each world: whether it waits for an operation, then its observation.
        self._request_shape = num_worlds, 1 + model.spec.observation_size
        self._make_room(min(_FIRST_DEPTH, max_depth))

    def restart(self, worlds: Sequence[int]) -> None:
        chosen = np.zeros(len(self.calls), bool)
        chosen[list(worlds)] = True
        for world in worlds:
            self.calls[world] = [self._program]
        if self._sample_repeats:
            seeds = tf.constant(self._rng.integers(2**31, size=len(chosen), dtype=np.int32))
            self._memory = [tf.where(chosen[:, None], new_memory(seeds), *self._memory)]
        top, callers, depth = self._stack
        top = tf.where(chosen[:, None], self._fresh.top, top)
        self._stack = [top, callers, tf.where(chosen, self._fresh.depth, depth)]

    def advance(
        self, observations: Sequence[Any], waiting: list[int]
    ) -> tuple[list[Action | None], dict[int, InputError]]:
        encode = self._codec.encode_observations
        errors: dict[int, InputError] = {}
        try:
            rows = encode([observations[world] for world in waiting])
        except InputError:
            for world in waiting:
                try:
                    encode([observations[world]])
                except InputError as error:
                    errors[world] = error
            waiting = [world for world in waiting if world not in errors]
            rows = encode([observations[world] for world in waiting])
        return self._operations(observations, waiting, rows), errors

    def _operations(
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
