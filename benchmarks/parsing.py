"""Scores the parser and a CRF on a folder of logs. Needs the `benchmark` extra.

    python benchmarks/parsing.py FOLDER [--parts train annotations least-sure] [--seeds N]

Each folder within FOLDER is a set with three trace files: `train.*`, in which some traces are
annotated, `full.*`, with the same traces all annotated, and `test.*`. The part `train` goes
through `npl train`. The others fit the stack parser alone. One JSON line is printed a measurement.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import crf_peer
import numpy as np
from timing import NPL, measure

import npl_tf
from npl_tf.cli.environment import configure_tensorflow
from npl_tf.traces.spans import Span, SpanCounts, doubt, spans_of
from npl_tf.traces.trace import Trace

Figures = Iterator[dict[str, Any]]


def read(folder: Path, name: str) -> list[Trace]:
    return list(npl_tf.read_traces(next(folder.glob(f"{name}.*"))))


def span_f1(parsed: Iterable[Sequence[Span]], test: Sequence[Trace]) -> float | None:
    counts = SpanCounts()
    for spans, trace in zip(parsed, test, strict=True):
        counts.add(spans, spans_of(trace.actions))
    return counts.f1


def score(model: Any, test: Sequence[Trace]) -> float | None:
    parsed = npl_tf.annotate(model, [trace.flat() for trace in test])
    return span_f1((spans_of(trace.actions) for trace in parsed), test)


def parser_alone(traces: Sequence[Trace]) -> Any:
    """A model whose network is untrained."""
    from npl_tf.training.parser_fit import fit_parser  # TensorFlow is configured by now

    spec, train, validation = npl_tf.prepare(traces)
    model = npl_tf.NPL(spec, npl_tf.Limits.of(train).capped())
    fit = fit_parser(spec, [*train, *validation])
    model.parser = fit.parser if fit else None
    return model


def train(folder: Path, options: argparse.Namespace) -> Figures:
    test = read(folder, "test")
    yield {"crf": span_f1(crf_peer.parse(read(folder, "train"), test), test)}
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        with tempfile.TemporaryDirectory() as run:
            source, before = next(folder.glob("train.*")), sum(os.times()[2:4])
            done = measure(*NPL, "train", source, "--out", run, "--seed", seed)
            cpu_seconds, model = sum(os.times()[2:4]) - before, npl_tf.load(run)
        found, flat = score(model, test), [trace.flat() for trace in test]
        start, sure = time.process_time(), []
        parses = list(npl_tf.annotate(model, flat))
        speed = sum(len(trace.operations) for trace in test) / (time.process_time() - start)
        for parsed, trace in zip(parses, test, strict=True):
            right, chances = spans_of(trace.actions), parsed.extras.get("call_confidence", ())
            calls = zip(spans_of(parsed.actions), chances, strict=False)
            sure += [span in right for span, chance in calls if chance >= 0.9]
        yield {
            "seed": seed,
            "span_f1": found,
            "expected": model.assessment.parsing,
            "sure_calls": len(sure),
            "sure_calls_right": sum(sure),
            "verdict": model.assessment.verdict,
            "steps": model.assessment.steps,
            "seconds": done.seconds,
            "cpu_seconds": cpu_seconds,
            "operations_a_cpu_second": round(speed),
        }


def annotations(folder: Path, _: argparse.Namespace) -> Figures:
    """With the annotated traces alone, and with all traces annotated."""
    test, few = read(folder, "test"), [trace for trace in read(folder, "train") if trace.annotated]
    yield {"without_flat_traces": score(parser_alone(few), test)}
    full = read(folder, "full")
    crf = span_f1(crf_peer.parse(full, test), test)
    yield {"full": score(parser_alone(full), test), "crf": crf}


def least_sure(folder: Path, options: argparse.Namespace) -> Figures:
    """Doubles the annotated operations, with the traces that the command names or random ones."""
    traces, full, test = (read(folder, name) for name in ("train", "full", "test"))
    flat = np.flatnonzero([not trace.annotated for trace in traces])
    sizes = np.array([len(trace.operations) for trace in traces])
    parses = npl_tf.annotate(model := parser_alone(traces), [traces[index] for index in flat])
    doubts = np.array(list(map(doubt, parses)))
    orders = {"least sure": flat[np.argsort(-doubts, kind="stable")]}
    for seed in range(options.seeds):
        orders[f"random {seed}"] = np.random.default_rng(seed).permutation(flat)
    yield {"chosen": "none", "span_f1": score(model, test)}
    for name, order in orders.items():
        middles = np.cumsum(sizes[order]) - sizes[order] / 2
        chosen = order[middles <= sizes.sum() - sizes[flat].sum()]
        more = [full[index] if index in chosen else one for index, one in enumerate(traces)]
        found = score(parser_alone(more), test)
        yield {"chosen": name, "operations": int(sizes[chosen].sum()), "span_f1": found}


PARTS = {"train": train, "annotations": annotations, "least-sure": least_sure}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", metavar="NAME", help="only these")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, default=5, metavar="N")
    parser.add_argument("--first-seed", type=int, default=0, metavar="N")
    options = parser.parse_args()
    configure_tensorflow()
    names = options.sets or sorted(path.parent.name for path in options.folder.glob("*/train.*"))
    for part in options.parts:
        for name in names:
            for figures in PARTS[part](options.folder / name, options):
                print(json.dumps({"set": name, **figures}), flush=True)


if __name__ == "__main__":
    main()
