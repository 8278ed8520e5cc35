"""Evaluates and annotates a user's traces, as a stream of any length."""

import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from npl_tf.decoding.parsing import parse_by_network
from npl_tf.decoding.replay import replay
from npl_tf.decoding.scripted import Replayer
from npl_tf.errors import InputError
from npl_tf.model.npl import NPL
from npl_tf.scripts.replay import Replay
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example
from npl_tf.traces.outcomes import Outcome, Scores, Status, compare
from npl_tf.traces.records import PARSE_KEYS, to_step
from npl_tf.traces.trace import OP, Action, Trace

T = TypeVar("T")
_Replays = Iterator[tuple[Trace, Replay | InputError]]

_STEPS_PER_CHUNK = 2**18


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The scores of a replay.

    Attributes:
        divergences: Where the first few failures part from their traces.
        unreadable: For each trace that uses something the model does not know, what that is.
        unsure: For each trace in which the script took a step that training left open, why.
    """

    scores: Scores
    divergences: list[str]
    unreadable: list[str]
    unsure: list[str]


def evaluate_traces(
    model: NPL, traces: Iterable[Trace], *, max_divergences: int = 5, engine: str | None = None
) -> Evaluation:
    """Replays each trace. One that the model cannot read counts as failed."""
    model.warn_if_unreliable()
    outcomes: list[Outcome] = []
    divergences: list[str] = []
    unreadable: list[str] = []
    unsure: list[str] = []
    script = model.script_for(engine)
    replays = (
        _by_script(Replayer(script, model.spec), traces) if script else _by_network(model, traces)
    )
    for trace, run in replays:
        if isinstance(run, InputError):
            unreadable.append(str(run))
            tree = False if trace.annotated else None
            outcomes.append(Outcome(False, tree, 0, len(trace.operations)))
            continue
        outcomes.append(run.outcome)
        if run.doubt:
            unsure.append(f"{trace.name}: {run.doubt}")
        if not run.outcome.right and len(divergences) < max_divergences:
            divergences.append(_divergence(trace, run))
    return Evaluation(Scores.of(outcomes), divergences, unreadable, unsure)


def _by_script(replayer: Replayer, traces: Iterable[Trace]) -> _Replays:
    for trace in traces:
        try:
            yield trace, replayer.replay(trace)
        except InputError as error:
            yield trace, error


def _by_network(model: NPL, traces: Iterable[Trace]) -> _Replays:
    codec = Codec(model.spec)
    for chunk in _chunks(model, traces):
        results = _process(model, chunk, lambda e: list(zip(e, replay(model, e), strict=True)))
        for trace, result in zip(chunk, results, strict=True):
            if isinstance(result, InputError):
                yield trace, result
                continue
            example, run = result
            expected = example["actions"].copy()
            if example["trace"] is not trace:  # no run may match a number that only stands in
                stand_ins = map(operator.is_not, example["trace"].actions, trace.actions)
                expected[list(stand_ins), 2:] = -1
            outcome = compare(run, expected, trace.annotated)
            done = (
                trace.actions
                if outcome.right
                else codec.decode_actions(run.actions, trace.observations)
            )
            yield trace, Replay(done, run.status, None, outcome)


def annotate(
    model: NPL, traces: Iterable[Trace], *, reparse: bool = False, engine: str | None = None
) -> Iterator[Trace]:
    """Yields each trace with its most likely call tree, and a `confidence` in its `extras`.

    A trace that the script explains gets the script's tree, and the network parses the others.
    An annotated trace keeps its tree unless `reparse` is set. A cut-off trace stays flat, since
    an annotated one must return, and gets its tree as `open_tree`. A trace that the model cannot
    read comes back with an `error`. A call's argument that the model cannot name is None.
    """
    model.warn_if_unreliable()
    script = model.script_for(engine)
    replayer = Replayer(script, model.spec) if script else None
    for chunk in _chunks(model, traces):
        trees = [replayer.parse(trace) if replayer else None for trace in chunk]
        others = [trace for trace, tree in zip(chunk, trees, strict=True) if tree is None]
        parses = _parse_by_network(model, others, reparse)
        for trace, tree in zip(chunk, trees, strict=True):
            found = next(parses) if tree is None else (tree, 1.0)
            extras = {key: value for key, value in trace.extras.items() if key not in PARSE_KEYS}
            if isinstance(found, InputError):
                extras["error"] = str(found)
            elif found is None or (trace.annotated and not reparse):
                extras["confidence"] = trace.extras.get("confidence", 1.0)
            elif trace.finished:
                extras["confidence"] = found[1]
                trace = dataclasses.replace(trace, actions=found[0], annotated=True)
            else:
                extras |= {"confidence": found[1], "open_tree": list(map(to_step, found[0]))}
            yield dataclasses.replace(trace, extras=extras)


def _parse_by_network(
    model: NPL, traces: list[Trace], reparse: bool
) -> Iterator[tuple[list[Action], float] | InputError | None]:
    """Each trace's tree and confidence, or None if it keeps its own."""
    codec = Codec(model.spec)

    def parse_flat(examples: Sequence[Example]) -> list:
        wanted = [reparse or not example["annotated"] for example in examples]
        chosen = [example for example, want in zip(examples, wanted, strict=True) if want]
        parses = iter(parse_by_network(model, chosen))
        return [next(parses) if want else None for want in wanted]

    for trace, found in zip(traces, _process(model, traces, parse_flat), strict=True):
        if found is None or isinstance(found, InputError):
            yield found
            continue
        tree = codec.decode_actions(found.example["actions"], trace.observations)
        operations = iter(trace.operations)
        yield [next(operations) if one.kind == OP else one for one in tree], found.confidence


def _process(
    model: NPL, traces: list[Trace], function: Callable[[list[Example]], Sequence[T]]
) -> list[T | InputError]:
    """For each trace, `function`'s result, or why it cannot be encoded."""
    codec, examples, errors = Codec(model.spec), [], {}
    for index, trace in enumerate(traces):
        try:
            readable = codec.approximate(trace)
            examples.append({**codec.encode(readable), "trace": readable})
        except InputError as error:
            errors[index] = error
    results = iter(function(examples))
    return [errors[index] if index in errors else next(results) for index in range(len(traces))]


def _chunks(model: NPL, traces: Iterable[Trace]) -> Iterator[list[Trace]]:
    num_steps = model.spec.fewer_if_wide(_STEPS_PER_CHUNK)
    chunk, size = [], 0
    for trace in traces:
        chunk.append(trace)
        size += len(trace.actions)
        if size >= num_steps:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _divergence(trace: Trace, run: Replay) -> str:
    """Names the first wrong operation or, if those are right, the first wrong call or return."""
    wanted, done = list(enumerate(trace.actions, 1)), run.actions
    if not run.outcome.exact:
        wanted = [(step, a) for step, a in wanted if a.kind == OP or step == len(trace.actions)]
        done = [a for a in done if a.kind == OP] + done[-1:] * (run.status == Status.DONE)
    for index, (step, action) in enumerate(wanted):
        instead = done[index] if index < len(done) else f"nothing ({run.status})"
        if repr(instead) != repr(action):
            return f"{trace.name}, step {step}: expected {action}, the model did {instead}"
    raise AssertionError("a failed run matched its trace")
