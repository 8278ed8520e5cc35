"""Evaluates and annotates a user's traces, as a stream of any length."""

import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from npl_tf.decoding.parsing import parse
from npl_tf.decoding.replay import replay
from npl_tf.errors import InputError
from npl_tf.model.npl import NPL
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example
from npl_tf.traces.outcomes import Outcome, Run, Scores, Status, compare
from npl_tf.traces.records import PARSE_KEYS, to_step
from npl_tf.traces.trace import OP, Trace

T = TypeVar("T")

_STEPS_PER_CHUNK = 2**18


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The scores of a replay.

    Attributes:
        divergences: Where the first few failures part from their traces.
        unreadable: For each trace that uses something the model does not know, what that is.
    """

    scores: Scores
    divergences: list[str]
    unreadable: list[str]


def evaluate_traces(model: NPL, traces: Iterable[Trace], *, max_divergences: int = 5) -> Evaluation:
    """Replays each trace. One that the model cannot read counts as failed."""
    codec = Codec(model.spec)
    outcomes: list[Outcome] = []
    divergences: list[str] = []
    unreadable: list[str] = []
    for trace, result in _process(
        model, traces, lambda e: list(zip(e, replay(model, e), strict=True))
    ):
        if isinstance(result, InputError):
            unreadable.append(str(result))
            tree = False if trace.annotated else None
            outcomes.append(Outcome(False, tree, 0, len(trace.operations)))
            continue
        example, run = result
        expected = example["actions"].copy()
        if example["trace"] is not trace:  # no run may match a number that only stands in
            stand_ins = map(operator.is_not, example["trace"].actions, trace.actions)
            expected[list(stand_ins), 2:] = -1
        outcomes.append(compare(run, expected, trace.annotated))
        if not outcomes[-1].right and len(divergences) < max_divergences:
            divergences.append(_divergence(codec, trace, run, outcomes[-1]))
    return Evaluation(Scores.of(outcomes), divergences, unreadable)


def annotate(model: NPL, traces: Iterable[Trace], *, reparse: bool = False) -> Iterator[Trace]:
    """Yields each trace with its most likely call tree, and a `confidence` in its `extras`.

    An annotated trace keeps its tree unless `reparse` is set. A cut-off trace stays flat, since
    an annotated one must return, and gets its tree as `open_tree`. A trace that the model cannot
    read comes back with an `error`. A call's argument that the model cannot name is None.
    """
    codec = Codec(model.spec)

    def parse_flat(examples: Sequence[Example]) -> list:
        wanted = [reparse or not example["annotated"] for example in examples]
        parses = iter(parse(model, [e for e, want in zip(examples, wanted, strict=True) if want]))
        return [next(parses) if want else None for want in wanted]

    for trace, found in _process(model, traces, parse_flat):
        extras = {key: value for key, value in trace.extras.items() if key not in PARSE_KEYS}
        if found is None:
            extras["confidence"] = trace.extras.get("confidence", 1.0)
        elif isinstance(found, InputError):
            extras["error"] = str(found)
        else:
            extras["confidence"] = found.confidence
            tree = codec.decode_actions(found.example["actions"], trace.observations)
            operations = iter(trace.operations)
            actions = [next(operations) if action.kind == OP else action for action in tree]
            if trace.finished:
                trace = dataclasses.replace(trace, actions=actions, annotated=True)
            else:
                extras["open_tree"] = list(map(to_step, actions))
        yield dataclasses.replace(trace, extras=extras)


def _process(
    model: NPL, traces: Iterable[Trace], function: Callable[[list[Example]], Sequence[T]]
) -> Iterator[tuple[Trace, T | InputError]]:
    """Pairs each trace with `function`'s result for it, or with why it cannot be encoded."""
    model.warn_if_unreliable()
    codec = Codec(model.spec)
    for chunk in _chunks(traces, model.spec.fewer_if_wide(_STEPS_PER_CHUNK)):
        examples, errors = [], {}
        for index, trace in enumerate(chunk):
            try:
                readable = codec.approximate(trace)
                examples.append({**codec.encode(readable), "trace": readable})
            except InputError as error:
                errors[index] = error
        results = iter(function(examples))
        for index, trace in enumerate(chunk):
            yield trace, errors[index] if index in errors else next(results)


def _chunks(traces: Iterable[Trace], num_steps: int) -> Iterator[list[Trace]]:
    chunk, size = [], 0
    for trace in traces:
        chunk.append(trace)
        size += len(trace.actions)
        if size >= num_steps:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _divergence(codec: Codec, trace: Trace, run: Run, outcome: Outcome) -> str:
    """Names the first wrong operation or, if those are right, the first wrong call or return."""
    wanted = list(enumerate(trace.actions, 1))
    done = codec.decode_actions(run.actions, trace.observations)
    if not outcome.exact:
        wanted = [(step, a) for step, a in wanted if a.kind == OP or step == len(trace.actions)]
        done = [a for a in done if a.kind == OP] + done[-1:] * (run.status == Status.DONE)
    for index, (step, action) in enumerate(wanted):
        instead = done[index] if index < len(done) else f"nothing ({run.status})"
        if repr(instead) != repr(action):
            return f"{trace.name}, step {step}: expected {action}, the model did {instead}"
    raise AssertionError("a failed run matched its trace")
