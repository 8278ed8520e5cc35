"""How large a lattice must be to hold a set of call trees."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from npl_tf.errors import InputError
from npl_tf.traces.examples import as_examples, depth_changes, name_of
from npl_tf.traces.trace import OP, POP, PUSH

# The most frames on an exact stack, when running or parsing.
MAX_DEPTH = 10_000
# The most frames, and transitions, in a lattice. Its nodes are unrolled, so more compile slowly.
MAX_LATTICE = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """The call trees that a lattice sums over.

    Attributes:
        depth: L, the most frames on the stack, the top level included.
        transitions: S, the most calls and returns between two operations.
        empty_calls: Whether a call may perform no operation. If not, the linear lattice takes
            its cheaper returns-then-calls form, which `depth` alone bounds.
        steps_per_operation: The paper's lattice runs for this many steps an observation.
    """

    depth: int = 1
    transitions: int = 0
    empty_calls: bool = False
    steps_per_operation: float = 1.0

    def __post_init__(self) -> None:
        if self.depth < 1 or self.transitions < 0 or self.steps_per_operation < 1:
            raise InputError(
                f"limits need depth >= 1, transitions >= 0 and steps_per_operation >= 1, got {self}"
            )

    @classmethod
    def of_run(cls, actions: np.ndarray) -> Limits:
        """The smallest limits that hold one whole run, `[steps, action_size]`."""
        kinds = actions[:, 0]
        # The last return is the lattice's exit, not one of its arcs.
        stops = np.flatnonzero(np.r_[True, kinds[:-1] == OP, True])
        return cls(
            depth=int(np.cumsum(depth_changes(actions)).max(initial=0)) + 1,
            transitions=int(np.diff(stops).max()) - 1,
            empty_calls=bool(np.any((kinds[:-1] == PUSH) & (kinds[1:] == POP))),
            steps_per_operation=max(len(kinds) / (int(np.sum(kinds == OP)) + 1), 1.0),
        )

    @classmethod
    def of(
        cls, examples: Any, *, depth: int | None = None, transitions: int | None = None
    ) -> Limits:
        """The smallest limits that hold every annotated example of a dataset or list.

        `depth` and `transitions` set those limits instead. An example beyond them is an error.
        """
        given = {"depth": depth, "transitions": transitions}
        chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        needs = []
        for example in as_examples(examples):
            if example["annotated"]:
                needs.append(cls.of_run(example["actions"]))
                for name, limit in chosen.items():
                    if (need := getattr(needs[-1], name)) > limit:
                        raise InputError(
                            f"{name_of(example)} needs {name} {need}, but the {name} limit "
                            f"is {limit}; raise that limit or leave it out"
                        )
        return dataclasses.replace(cls.covering(needs), **chosen)

    @classmethod
    def covering(cls, limits: Iterable[Limits]) -> Limits:
        distinct = {cls(), *limits}
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: max(getattr(one, name) for one in distinct) for name in names})

    def capped(self) -> Limits:
        """The nearest limits that a lattice may have."""
        depth, transitions = min(self.depth, MAX_LATTICE), min(self.transitions, MAX_LATTICE)
        return dataclasses.replace(self, depth=depth, transitions=transitions)

    def holds(self, other: Limits) -> bool:
        """Whether the linear lattice of these limits has every tree that `other`'s has."""
        if other.depth > self.depth or (other.empty_calls and not self.empty_calls):
            return False
        return not self.empty_calls or other.transitions <= self.transitions

    def __str__(self) -> str:
        calls = "calls may be empty" if self.empty_calls else "no empty calls"
        return f"depth {self.depth}, transitions {self.transitions}, {calls}"
