"""How a training run ended."""

import dataclasses
import enum

from npl_tf.traces.outcomes import Scores

# The share of unseen operations that a model of noisy demonstrations must get right.
_APPROXIMATE = 0.8


class Verdict(enum.StrEnum):
    LEARNED = "learned"  # every training trace replays exactly
    APPROXIMATE = "approximate"  # more rounds could not make them, but most operations are right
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
            may_be_noisy and min(train.operations, (validation or train).operations) >= _APPROXIMATE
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

    def __str__(self) -> str:
        lines = [f"{self.verdict} after {self.steps:,} steps", f"training: {self.train}"]
        return "\n".join(lines + [f"validation: {self.validation}"] * bool(self.validation))
