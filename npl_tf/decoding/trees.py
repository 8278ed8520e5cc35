"""Gives a user's traces their call trees: by the script, the stack parser or the network."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from npl_tf.decoding.lazy import Model, with_weights
from npl_tf.decoding.scripted import Replayer
from npl_tf.errors import InputError
from npl_tf.traces.codec import Codec, filled
from npl_tf.traces.examples import Example
from npl_tf.traces.marks import calls_of
from npl_tf.traces.spans import with_calls
from npl_tf.traces.trace import OP, PUSH, RETURN, Action, Trace
from npl_tf.traces.trees import with_marks
from npl_tf.traces.unknowns import UNKNOWN, TolerantCodec

if TYPE_CHECKING:
    from npl_tf.model.stack_parser import ParsedCalls


class Tree(NamedTuple):
    actions: list[Action]
    confidence: float  # that all of it is right
    call_confidence: list[float]
    expected_errors: float  # wrong calls and missed ones
    unknown: Sequence[str] = ()

    @classmethod
    def whole(cls, actions: list[Action], confidence: float) -> Tree:
        """Of a parser that rates only whole trees. Each call is at least as likely as its tree."""
        calls = sum(action.kind == PUSH for action in actions)
        return cls(actions, confidence, [confidence] * calls, 1 - confidence)

    def keeping_marks(self, trace: Trace) -> Tree:
        """With the calls that a person has marked in the trace, which are certain."""
        if not trace.marks:
            return self
        chances = dict(zip(calls_of(self.actions), self.call_confidence, strict=True))
        chances |= dict.fromkeys(trace.marks, 1.0)
        actions = with_marks(self.actions, trace, trace.marks)
        return self._replace(
            actions=actions, call_confidence=[chances[c] for c in calls_of(actions)]
        )


class TreeFinder:
    """Parses lists of traces. With the `engine` "network", only the network does."""

    def __init__(self, model: Model, engine: str | None = None) -> None:
        self._model, self._codec = model, Codec(model.spec)
        self._tolerant, script = TolerantCodec(model.spec), model.script_for(engine)
        self._replayer = Replayer(script, model.spec) if script else None
        self._uses_parser = engine != "network"
        self._calls: dict[tuple[int, ...], Action] = {}

    def __call__(self, traces: Sequence[Trace]) -> list[Tree | InputError]:
        """An annotated trace's own calls are ignored."""
        found: dict[int, Tree | InputError] = {}
        examples, unknown = {}, {}
        for index, trace in enumerate(traces):
            try:
                if self._replayer and (actions := self._replayer.parse(trace)):
                    found[index] = Tree.whole(actions, 1.0)
                else:
                    example, unknown[index] = self._tolerant.encode(trace)
                    examples[index] = {**example, "trace": trace}
            except InputError as error:
                found[index] = error
        others, encoded = [traces[index] for index in examples], list(examples.values())
        for index, tree in zip(examples, self._by_weights(others, encoded), strict=True):
            found[index] = tree.keeping_marks(traces[index])._replace(unknown=unknown[index])
        return [found[index] for index in range(len(traces))]

    def _by_weights(self, traces: list[Trace], examples: list[Example]) -> Iterator[Tree]:
        if traces and self._uses_parser and (parser := with_weights(self._model).parser):
            yield from map(
                self._from_calls, traces, parser(self._model.spec, examples), strict=True
            )
        elif traces:
            yield from self._by_network(traces, examples)

    def _from_calls(self, trace: Trace, calls: ParsedCalls) -> Tree:
        spans = []
        for (program, start, end), arguments in zip(calls.spans, calls.arguments, strict=True):
            if (row := (PUSH, program, *arguments)) not in self._calls:
                self._calls[row] = self._codec.decode_action(*row)
            call = self._calls[row]
            spans.append(
                (filled(call, trace.observations[start]) if call.args else call, start, end)
            )
        actions = with_calls(trace.operations, spans, RETURN, trace.finished)
        errors = len(spans) - sum(calls.chances) + calls.missed
        return Tree(actions, math.exp(calls.log_confidence), calls.chances, errors)

    def _by_network(self, traces: list[Trace], examples: list[Example]) -> Iterator[Tree]:
        """The network skips an unknown operation, which joins the call of the one before it."""
        from npl_tf.decoding.parsing import parse_by_network  # a script needs no TensorFlow

        kept = [example["actions"][:, 1] != UNKNOWN for example in examples]
        readable = [
            {
                **example,
                "actions": np.maximum(example["actions"][known], 0),
                "observations": np.delete(example["observations"], np.flatnonzero(~known), axis=0),
            }
            for example, known in zip(examples, kept, strict=True)
        ]
        parses = parse_by_network(with_weights(self._model), readable)
        for trace, known, found in zip(traces, kept, parses, strict=True):
            operations, firsts = trace.operations, np.flatnonzero(known).tolist()
            seen = [*(trace.observations[first] for first in firsts), trace.observations[-1]]
            bounds = itertools.pairwise([0, *firsts, len(operations)])
            runs = (operations[start:end] for start, end in bounds)
            actions = next(runs)
            for action in self._codec.decode_actions(found.example["actions"], seen):
                actions += next(runs) if action.kind == OP else [action]
            yield Tree.whole(actions, found.confidence)
