"""Scores a model against an expert's runs or against recorded traces."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from npl_tf.decoding.greedy import Run, Status, run_groups, solve
from npl_tf.decoding.replay import replay
from npl_tf.model import NPL
from npl_tf.tasks.task import Problem, Task
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example, as_examples
from npl_tf.traces.trace import OP, POP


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
    def of(cls, outcomes: Sequence[Outcome]) -> "Scores":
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
    finished = len(expected) > 0 and expected[-1, 0] == POP
    stopped = run.status == Status.DONE and len(done) == len(wanted)
    return Outcome(
        exact=bool(agreeing == len(wanted) and (stopped or not finished)),
        tree=np.array_equal(run.actions, expected) if annotated else None,
        agreeing=agreeing,
        operations=len(wanted),
    )


def replay_outcomes(model: NPL, examples: Sequence[Example]) -> list[Outcome]:
    """Runs the model on each example's recorded observations."""
    runs = zip(replay(model, examples), examples, strict=True)
    return [compare(run, example["actions"], bool(example["annotated"])) for run, example in runs]


def evaluate_examples(model: NPL, examples: Any) -> Scores:
    """Replays unbatched examples, from a dataset or a list."""
    return Scores.of(replay_outcomes(model, as_examples(examples)))


def evaluate_task(model: NPL, task: Task, problems: Sequence[Problem]) -> dict[str, float]:
    """The shares `solved` (right answer), `exact` (the expert's operations) and `tree` (calls)."""
    codec, totals = Codec(task.spec), np.zeros(3)
    for indices, _, _ in run_groups([task.max_steps(problem) for problem in problems]):
        group = [problems[index] for index in indices]
        for problem, run in zip(group, solve(model, task, group), strict=True):
            outcome = compare(run, codec.encode_actions(task.expert(problem)), annotated=True)
            solved = run.status == Status.DONE and run.answer == task.solution(problem)
            totals += [solved, outcome.exact, bool(outcome.tree)]
    return dict(zip(("solved", "exact", "tree"), (totals / len(problems)).tolist(), strict=True))
