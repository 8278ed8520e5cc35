"""What training found out about a model. It is stored in the model and in its exports."""

import dataclasses
import json
import logging
from collections.abc import Mapping
from typing import Any

from npl_tf.errors import InputError

NOT_LEARNED, PARSES_ONLY = "not learned", "parses only"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Assessment:
    """A verdict and its evidence, all of it plain JSON.

    Attributes:
        verdict: "learned", "unconfirmed", "approximate", "parses only" or "not learned".
        warning: What a user must know before relying on the model, if anything.
        scores: For each split that was scored, "train" or "validation", its scores by name.
        steps: How long it trained.
        data: The settings that chose its data, such as `data_seed`.
        no_script: Why training found no script, if it looked for one.
        network: If a script acts, the config of the network's own assessment.
        parsing: If parsing was judged apart from acting, its held-out scores and own `warning`.
    """

    verdict: str
    warning: str | None = None
    scores: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    steps: int = 0
    data: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    no_script: str | None = None
    network: Mapping[str, Any] | None = None
    parsing: Mapping[str, Any] | None = None

    def get_config(self) -> dict[str, Any]:
        """The keyword arguments that make it again."""
        return json.loads(json.dumps(dataclasses.asdict(self)))


def warning_of(assessment: Assessment | None, *, acting: bool = True) -> str | None:
    """Why a model with this assessment should not be relied on to act, or else to parse."""
    if assessment is None:
        return "the model was never assessed, so it may be wrong; train it with a recipe"
    if assessment.parsing and not acting:
        return assessment.parsing["warning"]
    if assessment.warning:
        return assessment.warning
    if assessment.verdict == NOT_LEARNED:
        return "the model did not learn its training data"
    if not assessment.scores.get("validation"):
        return "the model had no validation data, so it may be wrong on anything new"
    return None


class Assessed:
    """Gives each warning of its `assessment` once."""

    assessment: Assessment | None = None
    _warned = frozenset[str]()

    def warn_if_unreliable(self, *, acting: bool = True) -> None:
        """Logs why it should not be relied on, if there is a reason and it has not said so yet."""
        self._warn(warning_of(self.assessment, acting=acting))

    def _warn(self, warning: str | None) -> None:
        if warning and warning not in self._warned:
            self._warned |= {warning}
            logging.getLogger("npl_tf").warning("%s", warning)


def require_learned(assessment: Assessment | None) -> None:
    """Refuses to publish a model that is known to have failed."""
    if assessment and assessment.verdict in (NOT_LEARNED, PARSES_ONLY):
        lesson = "to act" if assessment.verdict == PARSES_ONLY else "its training data"
        raise InputError(
            f"the model did not learn {lesson}; to publish it all the same, add --force, "
            "or force=True in Python"
        )
