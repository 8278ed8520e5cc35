"""How a training run ended."""

import dataclasses
import enum
from collections.abc import Mapping
from typing import Any

from npl_tf.traces.assessment import Assessment
from npl_tf.traces.outcomes import Scores
from npl_tf.training.stages import APPROXIMATE, MEMORY_LEARNED


class Verdict(enum.StrEnum):
    LEARNED = "learned"  # every training trace replays exactly
    APPROXIMATE = "approximate"  # not even after a restart, but most operations are right
    NOT_LEARNED = "not learned"


@dataclasses.dataclass(frozen=True)
class Report:
    """How the weights that training kept do on replaying each split."""

    verdict: Verdict
    train: Scores
    validation: Scores | None
    steps: int

    @classmethod
    def of(
        cls, train: Scores, validation: Scores | None, steps: int, may_be_noisy: bool
    ) -> "Report":
        verdict = Verdict.NOT_LEARNED
        if train.exact == 1 and train.tree in (1, None):
            verdict = Verdict.LEARNED
        elif (
            may_be_noisy and min(train.operations, (validation or train).operations) >= APPROXIMATE
        ):
            verdict = Verdict.APPROXIMATE
        return cls(verdict, train, validation, steps)

    @property
    def warning(self) -> str | None:
        """What a user must know before relying on the model."""
        if self.verdict == Verdict.NOT_LEARNED:
            return f"the model did not learn its training data ({self.train})"
        if self.verdict == Verdict.APPROXIMATE:
            return (
                f"the model only approximates its training data ({self.train}); the "
                "demonstrations are noisy, or depend on something that their observations lack"
            )
        if self.validation and self.validation.exact < 1:
            return f"the model fails on some validation traces ({self.validation}); add more traces"
        return None

    def assessment(self, data: Mapping[str, Any]) -> Assessment:
        """What the model stores of this, and of its `data`."""
        scores = {split: dataclasses.asdict(self)[split] for split in ("train", "validation")}
        verdict, warning = str(self.verdict), self.warning
        return Assessment(
            verdict=verdict, warning=warning, scores=scores, steps=self.steps, data=data
        )

    def __str__(self) -> str:
        lines = [f"{self.verdict} after {self.steps:,} steps", f"training: {self.train}"]
        return "\n".join(lines + [f"validation: {self.validation}"] * bool(self.validation))


def memory_assessment(
    scores: Mapping[str, float], steps: int, task: Mapping[str, Any] | None, held_out: bool = True
) -> Assessment:
    """Of a memory model, whose `scores` are on its training examples unless `held_out`."""
    split, learned = "validation" if held_out else "train", scores["solved"] >= MEMORY_LEARNED
    solves = f"it solves only {scores['solved']:.1%} of {split} examples"
    return Assessment(
        verdict=str(Verdict.LEARNED if learned else Verdict.NOT_LEARNED),
        warning=None if learned else f"the model did not learn its task: {solves}",
        scores={split: scores},
        steps=steps,
        data={"task": task},
    )
