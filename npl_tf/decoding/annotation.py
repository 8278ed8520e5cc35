"""Evaluates and annotates a user's traces, as a stream of any length."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from npl_tf.decoding.lazy import Model, with_weights
from npl_tf.decoding.scripted import Replayer
from npl_tf.decoding.trees import Tree, TreeFinder
from npl_tf.errors import InputError
from npl_tf.scripts.replay import Replay
from npl_tf.traces.authorship import is_model_labelled, signed, without_parse_keys
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example
from npl_tf.traces.outcomes import Outcome, Scores, Status, compare
from npl_tf.traces.records import to_step
from npl_tf.traces.spans import SpanCounts, spans_of
from npl_tf.traces.trace import OP, PUSH, Trace

_Replays = Iterator[tuple[Trace, Replay | InputError]]

_STEPS_PER_CHUNK = 2**18


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The scores of a replay, and of parsing the annotated traces without their calls.

    Attributes:
        divergences: Where the first few failures part from their traces.
        unreadable: For each trace that uses something the model does not know, what that is.
        unsure: For each trace in which the script took a step that training left open, why.
        spans: How the parsed calls agree with the annotated ones.
    """

    scores: Scores
    divergences: list[str]
    unreadable: list[str]
    unsure: list[str]
    spans: SpanCounts


def evaluate_traces(
    model: Model, traces: Iterable[Trace], *, max_divergences: int = 5, engine: str | None = None
) -> Evaluation:
    """Replays each trace, and parses the annotated ones. What it cannot read counts as failed."""
    model.warn_if_unreliable()
    outcomes: list[Outcome] = []
    divergences: list[str] = []
    unreadable: list[str] = []
    unsure: list[str] = []
    script, spans = model.script_for(engine), SpanCounts()
    traces = _counting_spans(model, traces, engine, spans)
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
    return Evaluation(Scores.of(outcomes), divergences, unreadable, unsure, spans)


def _counting_spans(
    model: Model, traces: Iterable[Trace], engine: str | None, counts: SpanCounts
) -> Iterator[Trace]:
    find_trees = TreeFinder(model, engine)
    for chunk in _chunks(model, traces):
        annotated = [trace for trace in chunk if trace.annotated]
        for trace, tree in zip(annotated, find_trees(annotated), strict=True):
            parsed = [] if isinstance(tree, InputError) else spans_of(tree.actions)
            counts.add(parsed, spans_of(trace.actions))
        yield from chunk


def _by_script(replayer: Replayer, traces: Iterable[Trace]) -> _Replays:
    for trace in traces:
        try:
            yield trace, replayer.replay(trace)
        except InputError as error:
            yield trace, error


def _by_network(model: Model, traces: Iterable[Trace]) -> _Replays:
    from npl_tf.decoding.replay import replay  # a script needs no TensorFlow

    codec, model = Codec(model.spec), with_weights(model)
    for chunk in _chunks(model, traces):
        known = [_with_known_calls(model, trace) for trace in chunk]
        results = _process(model, known, lambda e: list(zip(e, replay(model, e), strict=True)))
        for trace, shown, result in zip(chunk, known, results, strict=True):
            if isinstance(result, InputError):
                yield trace, result
                continue
            example, run = result
            outcome = compare(run, _expected(example, shown), shown.annotated)
            outcome = outcome if shown is trace else outcome._replace(tree=False)
            done = trace.actions
            if not outcome.right:
                done = codec.decode_actions(run.actions, trace.observations)
            yield trace, Replay(done, run.status, None, outcome)


def _with_known_calls(model: Model, trace: Trace) -> Trace:
    """Flat if it calls an unknown program: its tree is wrong, but its operations may be right."""
    called = {action.name for action in trace.actions if action.kind == PUSH}
    return trace if called <= {program.name for program in model.spec.programs} else trace.flat()


def _expected(example: Example, trace: Trace) -> np.ndarray:
    """The example's actions, in which no run can match a number that only stands in for another."""
    expected = example["actions"].copy()
    if example["trace"] is not trace:
        pairs = zip(example["trace"].actions, trace.actions, strict=True)
        expected[[one is not other for one, other in pairs], 2:] = -1
    return expected


def annotate(
    model: Model, traces: Iterable[Trace], *, reparse: bool = False, engine: str | None = None
) -> Iterator[Trace]:
    """Yields each trace with its best call tree, and with `extras` that say how sure that is.

    A trace that the script explains gets the script's tree. The stack parser, if the model has
    one, or else the network parses the others. A person's tree and marks always stay, and so does
    a model's tree unless `reparse` is set. A cut-off trace stays flat, since an annotated one must
    return, and gets its tree as `open_tree`. A call's argument that the model cannot name is None.

    The extras are `confidence` for the whole tree, `call_confidence` for each call in turn, and
    `expected_errors`. `unknown` lists the names and values that were new to the model. A trace
    whose observations have the wrong form comes back with an `error`.
    """
    model.warn_if_unreliable(acting=engine == "network")
    find_trees = TreeFinder(model, engine)
    for chunk in _chunks(model, traces):
        wanted = [not trace.annotated or (reparse and is_model_labelled(trace)) for trace in chunk]
        trees = iter(find_trees(list(itertools.compress(chunk, wanted))))
        for trace, is_wanted in zip(chunk, wanted, strict=True):
            if is_wanted:
                yield _with_tree(trace, next(trees))
            else:
                yield dataclasses.replace(trace, extras={"confidence": 1.0, **trace.extras})


def _with_tree(trace: Trace, tree: Tree | InputError) -> Trace:
    if isinstance(tree, InputError):
        kept = trace if trace.annotated else without_parse_keys(trace)
        return dataclasses.replace(kept, extras={**kept.extras, "error": str(tree)})
    extras = without_parse_keys(trace).extras
    extras["confidence"] = tree.confidence
    extras["call_confidence"] = [round(chance, 4) for chance in tree.call_confidence]
    extras["expected_errors"] = round(tree.expected_errors, 6)
    if tree.unknown:
        extras["unknown"] = list(tree.unknown)
    if trace.finished:
        trace = dataclasses.replace(trace, actions=tree.actions, annotated=True, extras=extras)
        return signed(trace)
    extras["open_tree"] = list(map(to_step, tree.actions))
    return dataclasses.replace(trace, extras=extras)


def _process[T](
    model: Model, traces: list[Trace], function: Callable[[list[Example]], Sequence[T]]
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


def _chunks(model: Model, traces: Iterable[Trace]) -> Iterator[list[Trace]]:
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
