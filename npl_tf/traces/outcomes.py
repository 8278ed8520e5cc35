"""How a run ended, and how it compares with a demonstration."""

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from npl_tf.traces.examples import depth_changes
from npl_tf.traces.trace import OP


class Status(enum.IntEnum):
    """Why a run ended."""

    DONE = 0
    OUT_OF_STEPS = 1
    STACK_OVERFLOW = 2
    UNKNOWN_ARGUMENT = 3  # the next action needs a value that the model cannot produce

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class Run(NamedTuple):
    """How one problem went. `answer` is None unless the run is done."""

    status: Status
    actions: np.ndarray  # int32 [step, action]
    answer: Any
    doubt: str | None = None  # why training left a step of this run open


class Outcome(NamedTuple):
    """How one run compares with its demonstration."""

    exact: bool  # the same operations, and stopping at the same point
    tree: bool | None  # the same calls too; None for a flat demonstration
    agreeing: int  # operations that are the demonstration's, position by position
    operations: int  # in the demonstration

    @property
    def right(self) -> bool:
        return self.exact and self.tree is not False


@dataclasses.dataclass(frozen=True)
class Scores:
    """Shares of `count` traces. `tree` is over the annotated ones, and None if there is none."""

    count: int
    exact: float
    tree: float | None
    operations: float

    @property
    def perfect(self) -> bool:
        return self.exact == 1 and self.tree in (1, None)

    def __str__(self) -> str:
        shares = {
            "exact": self.exact,
            "with the right tree": self.tree,
            "of operations right": self.operations,
        }
        # Rounded down, so that 100% means all.
        parts = [
            f"{int(share * 1000) / 10:g}% {name}"
            for name, share in shares.items()
            if share is not None
        ]
        return f"{self.count:,} traces: {', '.join(parts)}"

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Scores:
        if not outcomes:
            raise ValueError("there are no traces to score")
        trees = [outcome.tree for outcome in outcomes if outcome.tree is not None]
        exact = sum(outcome.exact for outcome in outcomes) / len(outcomes)
        total = sum(outcome.operations for outcome in outcomes)
        return cls(
            count=len(outcomes),
            exact=exact,
            tree=sum(trees) / len(trees) if trees else None,
            operations=sum(outcome.agreeing for outcome in outcomes) / total if total else exact,
        )


def compare(run: Run, expected: np.ndarray, annotated: bool) -> Outcome:
    """Compares a run with the `expected` actions. A cut-off trace says nothing of what follows."""
    wanted, done = expected[expected[:, 0] == OP], run.actions[run.actions[:, 0] == OP]
    shared = min(len(wanted), len(done))
    agreeing = int(np.all(wanted[:shared] == done[:shared], axis=1).sum())
    finished = bool(depth_changes(expected).sum() < 0)
    taken = run.actions if finished else run.actions[: len(expected)]
    stopped = run.status == Status.DONE and len(done) == len(wanted)
    return Outcome(
        exact=bool(agreeing == len(wanted) and (stopped or not finished)),
        tree=np.array_equal(taken, expected) if annotated else None,
        agreeing=agreeing,
        operations=len(wanted),
    )
