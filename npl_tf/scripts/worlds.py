"""Several runs side by side, as an executor keeps them."""

import abc
import logging
from collections.abc import Sequence
from typing import Any

from npl_tf.errors import InputError
from npl_tf.scripts.interpreter import Interpreter, ScriptRun
from npl_tf.scripts.script import Script
from npl_tf.traces.observations import observation_checker
from npl_tf.traces.outcomes import Status
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import Action

logger = logging.getLogger("npl_tf")


class Worlds(abc.ABC):
    """One engine's runs. The `Executor` describes the attributes, and shares these very lists."""

    def __init__(self, num_worlds: int) -> None:
        self.calls: list[list[Action]] = [[] for _ in range(num_worlds)]
        self.status: list[Status | None] = [None] * num_worlds
        self.doubts: list[str | None] = [None] * num_worlds

    @abc.abstractmethod
    def restart(self, worlds: Sequence[int]) -> None:
        """Gives these worlds new stacks."""

    @abc.abstractmethod
    def advance(
        self, observations: Sequence[Any], waiting: list[int]
    ) -> tuple[list[Action | None], dict[int, InputError]]:
        """Runs the waiting worlds up to their next operations, but for those that have errors."""


class ScriptWorlds(Worlds):
    def __init__(
        self, script: Script, spec: Spec, num_worlds: int, program: str, max_depth: int
    ) -> None:
        super().__init__(num_worlds)
        self._interpreter, self._program, self._max_depth = Interpreter(script), program, max_depth
        self._check = observation_checker(spec, script.free_fields())
        self._runs: list[Any] = [None] * num_worlds

    def restart(self, worlds: Sequence[int]) -> None:
        for world in worlds:
            run = ScriptRun(self._interpreter, self._program, max_depth=self._max_depth)
            self._runs[world], self.calls[world] = run, run.calls

    def advance(
        self, observations: Sequence[Any], waiting: list[int]
    ) -> tuple[list[Action | None], dict[int, InputError]]:
        operations: list[Action | None] = [None] * len(observations)
        errors = {}
        for world in waiting:
            try:
                seen = self._check(observations[world])
            except InputError as error:
                errors[world] = error
                continue
            run = self._runs[world]
            operations[world], self.status[world] = run.step(seen), run.status
            if run.doubt and not self.doubts[world]:
                self.doubts[world] = run.doubt
                logger.warning("world %d may be lost: %s", world, run.doubt)
        return operations, errors
