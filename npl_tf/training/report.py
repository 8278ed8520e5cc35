"""How a training run ended."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import Any

from npl_tf.scripts.induction import Induction
from npl_tf.traces.assessment import Assessment
from npl_tf.traces.outcomes import Scores
from npl_tf.traces.spans import SpanCounts
from npl_tf.training.stages import APPROXIMATE, GOOD_PARSING, MEMORY_LEARNED


class Verdict(enum.StrEnum):
    LEARNED = "learned"  # a script explains every trace, or the network is exact on held-out ones
    UNCONFIRMED = "unconfirmed"  # the network is exact on its training traces alone
    APPROXIMATE = "approximate"  # no exact fit was found, but most operations are right
    PARSES_ONLY = "parses only"  # it cannot act, but finds calls better than a blind guess
    NOT_LEARNED = "not learned"


@dataclasses.dataclass(frozen=True)
class Parsing:
    """How well the model finds the calls of annotated traces that were held out.

    Attributes:
        by: "stacks" for the stack parser, "network" for the beam search, or "proposal" if no
            trace was annotated.
        span_f1: None if no trace with a call could be held out.
        margin: Two standard errors.
        baseline: The span F1 of a guess that does not read the operations.
        calls: How many were held out.
        flat_helped: Whether the parser uses the flat traces, which it does only if they help.
    """

    by: str
    span_f1: float | None
    margin: float
    baseline: float
    calls: int
    flat_helped: bool

    @classmethod
    def of(cls, by: str, counts: SpanCounts, baseline: SpanCounts, flat_helped: bool) -> Parsing:
        calls = sum(annotated for _, _, annotated in counts.traces)
        span_f1 = counts.f1 if calls else None
        return cls(by, span_f1, counts.margin, baseline.f1 or 0.0, calls, flat_helped)

    @property
    def failed(self) -> bool:
        """Whether it is neither good, nor a standard error better than the baseline."""
        if self.span_f1 is None or self.span_f1 >= GOOD_PARSING:
            return False
        return self.span_f1 - self.margin / 2 <= self.baseline

    @property
    def warning(self) -> str | None:
        if self == PROPOSAL:
            return "the model's calls are proposals: no trace was annotated"
        if self.span_f1 is None:
            return "the model's parses may be wrong: too little was annotated to hold any out"
        if self.failed:
            return f"the model parses no better than a blind guess ({self})"
        return None

    def __str__(self) -> str:
        if self == PROPOSAL:
            return "the calls are proposals, so there can be no estimate of their span F1"
        if self.span_f1 is None:
            return "there can be no estimate of its span F1; annotate more traces"
        return (
            f"expect a span F1 of {self.span_f1:.3f} +/- {self.margin:.3f}, going by "
            f"{self.calls:,} held-out calls; a blind guess gets {self.baseline:.3f}"
        )


PROPOSAL = Parsing("proposal", None, 0.0, 0.0, 0, False)


@dataclasses.dataclass(frozen=True)
class Report:
    """How the model that training kept does on replaying each split.

    Attributes:
        network: If a script acts, the network's own report.
        no_script: Why the search for a script found none.
        conflict: Whether that is because two traces act differently on the same observations.
        to_annotate: The names of the traces whose calls would help most.
        parsing: If it was judged apart from acting.
    """

    verdict: Verdict
    train: Scores
    validation: Scores | None
    steps: int
    network: Report | None = None
    no_script: str | None = None
    conflict: bool = False
    to_annotate: Sequence[str] = ()
    parsing: Parsing | None = None

    @classmethod
    def of(cls, train: Scores, validation: Scores | None, steps: int, may_be_noisy: bool) -> Report:
        """Of a network."""
        verdict = Verdict.NOT_LEARNED
        if train.perfect:
            verdict = Verdict.LEARNED if validation and validation.perfect else Verdict.UNCONFIRMED
        elif (
            may_be_noisy and min(train.operations, (validation or train).operations) >= APPROXIMATE
        ):
            verdict = Verdict.APPROXIMATE
        return cls(verdict, train, validation, steps)

    def given(self, found: Induction, to_annotate: Sequence[str]) -> Report:
        """This report on the network, joined with the result of the search for a script."""
        if not found.script:
            return dataclasses.replace(
                self, no_script=found.reason, conflict=found.conflict, to_annotate=to_annotate
            )
        train, validation = (
            scores and Scores(scores.count, 1.0, None if scores.tree is None else 1.0, 1.0)
            for scores in (self.train, self.validation)
        )
        assert train is not None
        return Report(Verdict.LEARNED, train, validation, self.steps, self, to_annotate=to_annotate)

    def with_parsing(self, parsing: Parsing | None) -> Report:
        only = self.verdict == Verdict.NOT_LEARNED and parsing and not parsing.failed
        verdict = Verdict.PARSES_ONLY if only else self.verdict
        return dataclasses.replace(self, verdict=verdict, parsing=parsing)

    def of_proposal(self, has_calls: bool) -> Report:
        """This report, for a run that had no annotated trace."""
        report = dataclasses.replace(self, train=dataclasses.replace(self.train, tree=None))
        if self.verdict == Verdict.LEARNED and not self.network:
            # A network without calls can imitate recursion, but only as deep as it has seen.
            report = dataclasses.replace(report, verdict=Verdict.UNCONFIRMED)
        verdict = report.with_parsing(PROPOSAL if has_calls else None).verdict
        return dataclasses.replace(report, verdict=verdict, parsing=PROPOSAL)

    @property
    def warning(self) -> str | None:
        """What a user must know before relying on the model to act."""
        if self.verdict == Verdict.PARSES_ONLY:
            return f"the model can parse, but did not learn to act ({self.train})"
        if self.verdict == Verdict.NOT_LEARNED:
            return f"the model did not learn its training data ({self.train})"
        if self.verdict == Verdict.APPROXIMATE:
            return f"the model only approximates its training data ({self.train})" + (
                "; the demonstrations are noisy, or depend on what their observations lack"
                * self.conflict
            )
        if self.validation and not self.validation.perfect:
            return f"the model fails on some validation traces ({self.validation}); add more traces"
        if self.validation and self.no_script:
            return (
                "no script explains the traces, so the network acts; it is right on held-out "
                "traces, but may be wrong on larger inputs without a sign"
            )
        return None

    @property
    def advice(self) -> list[str]:
        """The cause of what is amiss, where the data shows it, and what to do next."""
        names = "; ".join(self.to_annotate)
        lines = [f"no script: {self.no_script}"] * bool(self.no_script)
        if self.parsing == PROPOSAL:
            return [*lines, "`npl outline` shows the calls; correct those that `npl suggest` names"]
        if self.network:
            confirm = "no annotated trace shows some of the script's branches; to confirm their "
            confirm += f"calls, annotate {names}"
            return [confirm] * bool(names)
        if self.verdict == Verdict.PARSES_ONLY:
            lines.append("`npl parse --least-sure N` names the traces to annotate next")
        elif self.conflict:
            lines.append("no training can mend that: record what decides, or drop the wrong trace")
        elif names:
            lines.append(f"annotate next: {names}")
        elif self.no_script:
            lines.append("check those annotations, and that the observations hold all that decides")
        return lines

    def assessment(self, data: Mapping[str, Any]) -> Assessment:
        """What the model stores of this, and of its `data`."""
        scores = {split: dataclasses.asdict(self)[split] for split in ("train", "validation")}
        parsing = None
        if self.parsing:
            parsing = {**dataclasses.asdict(self.parsing), "warning": self.parsing.warning}
        return Assessment(
            verdict=str(self.verdict),
            warning=self.warning,
            scores=scores,
            steps=self.steps,
            data=data,
            no_script=self.no_script,
            network=self.network.assessment({}).get_config() if self.network else None,
            parsing=parsing,
        )

    def __str__(self) -> str:
        lines = [f"{self.verdict} after {self.steps:,} steps", f"training: {self.train}"]
        lines += [f"validation: {self.validation}"] * bool(self.validation)
        lines += [f"parsing: {self.parsing}"] * bool(self.parsing)
        if network := self.network:
            lines.append(f"a script acts; the network alone: {network.validation or network.train}")
        return "\n".join(lines + self.advice)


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
