"""What a user would pick in place of our parser: an untuned linear-chain CRF, from crfsuite."""

import json
import tempfile
from collections.abc import Sequence

import pycrfsuite

from npl_tf.traces.spans import Span, spans_of
from npl_tf.traces.trace import Trace


def features(trace: Trace) -> list[list[str]]:
    """Each operation's neighbours within two places, their pairs, and the observation."""
    words, rows = ["<", "<", *map(str, trace.operations), ">", ">"], []
    for position, seen in enumerate(trace.observations[:-1]):
        near = words[position : position + 5]
        row = ["bias", *(f"word{i} {word}" for i, word in enumerate(near))]
        row += [f"pair{i} {near[i]} {near[i + 1]}" for i in range(4)]
        row += [f"{key} {round(v) if type(v) is float else v}" for key, v in seen.items()]
        rows.append(row)
    return rows


def tags(trace: Trace) -> list[str]:
    """Each operation's open calls, with whether each begins there."""
    stacks: list[list[tuple[str, bool]]] = [[] for _ in trace.operations]
    for program, start, end in spans_of(trace.actions):
        for position in range(start, end):
            stacks[position].append((program, position == start))
    return list(map(json.dumps, stacks))


def spans_from(tagged: Sequence[str]) -> list[Span]:
    spans: list[Span] = []
    running: list[tuple[str, int]] = []
    for position, stack in enumerate(map(json.loads, [*tagged, "[]"])):
        kept = 0
        while kept < min(len(stack), len(running)) and stack[kept] == [running[kept][0], False]:
            kept += 1
        spans += [(program, start, position) for program, start in running[kept:]]
        running[kept:] = [(program, position) for program, _ in stack[kept:]]
    return spans


def parse(train: Sequence[Trace], test: Sequence[Trace]) -> list[list[Span]]:
    settings = {"c2": 0.3, "max_iterations": 100, "feature.possible_transitions": True}
    trainer, tagger = pycrfsuite.Trainer(params=settings, verbose=False), pycrfsuite.Tagger()
    for trace in train:
        if trace.annotated:
            trainer.append(features(trace), tags(trace))
    with tempfile.NamedTemporaryFile() as file:
        trainer.train(file.name)
        with tagger.open(file.name):
            return [spans_from(tagger.tag(features(trace))) for trace in test]
