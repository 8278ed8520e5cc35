"""Acts in worlds that live outside the graph: an observation in, the next operation out."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from npl_tf.decoding.network_worlds import NetworkWorlds
from npl_tf.errors import InputError
from npl_tf.model.npl import NPL
from npl_tf.scripts.worlds import ScriptWorlds, Worlds
from npl_tf.traces.codec import Codec
from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.trace import Action, Observation

logger = logging.getLogger("npl_tf")


class Executor:
    """Runs a model in one world or many, and keeps their call stacks.

    Attributes:
        calls: For each world, the calls that are open, the top-level program first.
        status: For each world, None while it runs, and then how it ended.
        errors: For each world, why its last observation was refused, or None.
        doubts: For each world, why training left a step of its run open, or None. The first such
            step of a run is also logged as a warning. Only a script has doubts.

    Args:
        model: A trained model.
        num_worlds: How many worlds `step_all` takes.
        program: The top-level program, if it is not the Spec's first.
        max_depth: The most frames on a stack. The lattice's limits play no part.
        engine: "script" or "network". By default the script acts, if the model has one.
        sample_repeats: Whether the network samples the operation, rather than take the likeliest,
            when a run meets an observation that it has met lately. A greedy copy of a noisy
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
        engine: str | None = None,
        sample_repeats: bool | None = None,
        seed: int = 0,
    ) -> None:
        if num_worlds < 1 or max_depth < 1:
            raise InputError(f"need a world and a frame at least, got {num_worlds}, {max_depth}")
        model.warn_if_unreliable()
        program = program or model.spec.programs[0].name
        Codec(model.spec).encode_program(program)
        self._worlds: Worlds
        if script := model.script_for(engine):
            self._worlds = ScriptWorlds(script, model.spec, num_worlds, program, max_depth)
        else:
            samples = model.noisy if sample_repeats is None else sample_repeats
            self._worlds = NetworkWorlds(model, num_worlds, program, max_depth, samples, seed)
        self.calls, self.status = self._worlds.calls, self._worlds.status
        self.doubts = self._worlds.doubts
        self.errors: list[str | None] = [None] * num_worlds
        self.reset()

    def reset(self, worlds: Iterable[int] | None = None) -> None:
        """Starts the given worlds, or all, on a new run."""
        chosen = list(range(len(self.calls)) if worlds is None else worlds)
        for world in chosen:
            self.status[world] = self.errors[world] = self.doubts[world] = None
        self._worlds.restart(chosen)

    def step(self, observation: Observation) -> Action | None:
        """The next operation in the one world, or None when its run has ended.

        A bad observation raises `InputError`, and leaves the run as it was.
        """
        operations, errors = self._advance([observation])
        if errors:
            raise errors[0]
        return operations[0]

    def step_all(self, observations: Sequence[Observation | None]) -> list[Action | None]:
        """The next operation in each world. One that has ended, or is given None, gets None.

        So does a world with a bad observation: `errors` says why, and its run stays as it was.
        """
        if isinstance(observations, Mapping) or not hasattr(observations, "__len__"):
            kind = type(observations).__name__
            raise InputError(f"expected a list with one observation a world, got a {kind}")
        operations, errors = self._advance(observations)
        for world, error in errors.items():
            logger.warning("world %d did not act: %s", world, error)
        return operations

    def _advance(
        self, observations: Sequence[Any]
    ) -> tuple[list[Action | None], dict[int, InputError]]:
        if len(observations) != len(self.calls):
            raise InputError(f"expected {len(self.calls)} observations, got {len(observations)}")
        waiting = [
            world
            for world, seen in enumerate(observations)
            if seen is not None and self.status[world] is None
        ]
        operations, errors = self._worlds.advance(observations, waiting)
        for world in waiting:
            self.errors[world] = str(errors[world]) if world in errors else None
        return operations, errors
