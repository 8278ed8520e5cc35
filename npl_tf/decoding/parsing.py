"""Finds the most likely call tree of flat traces."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import tensorflow as tf

from npl_tf.backend.hardware import widened
from npl_tf.decoding.beam import search
from npl_tf.decoding.scripted import Replayer, keeping_marks, trace_of, with_tree
from npl_tf.model.npl import NPL
from npl_tf.model.stack_parser import ParsedCalls
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example, flatten, group_by_length, make_batch, unpad
from npl_tf.traces.limits import MAX_DEPTH

STYLE_PENALTY = 15.0


class Parse(NamedTuple):
    """A trace's best call tree.

    Attributes:
        example: The trace, annotated. If it was cut off, its last calls stay open.
        confidence: This tree's share of the probability of all trees that the search found.
            From the stack parser, an estimate that all its calls are right and none is missing.
        log_prob: The log-probability of the tree with its operations, less style penalties.
            From the stack parser, that of `confidence`.
    """

    example: Example
    confidence: float
    log_prob: float


def parse(
    model: NPL,
    examples: Sequence[Example],
    *,
    penalty: float = STYLE_PENALTY,
    engine: str | None = None,
) -> list[Parse]:
    """Parses each example's operations. The lattice's limits do not bind the trees.

    Args:
        model: A trained model.
        examples: Flat examples; an annotated one's calls are ignored.
        penalty: Nats that the network's search charges for each step outside `model.style`.
        engine: With "network", neither the script nor the stack parser is used.
    """
    model.warn_if_unreliable(acting=engine == "network")
    examples, parses, codec = list(map(flatten, examples)), {}, Codec(model.spec)
    if script := model.script_for(engine):
        replayer = Replayer(script, model.spec)
        for index, example in enumerate(examples):
            tree = replayer.parse(trace := trace_of(example, codec))
            if tree and (parsed := with_tree(example, trace, tree, codec)):
                parses[index] = Parse(parsed, 1.0, 0.0)
    others = [example for index, example in enumerate(examples) if index not in parses]
    found: Iterator[Parse]
    if model.parser and engine != "network":
        found = map(_as_parse, others, model.parser(model.spec, others), strict=True)
    else:
        found = iter(parse_by_network(model, others, penalty))
    found = (one._replace(example=keeping_marks(one.example, codec)) for one in found)
    return [parses.get(index) or next(found) for index in range(len(examples))]


def _as_parse(example: Example, calls: ParsedCalls) -> Parse:
    return Parse(calls.given_to(example), math.exp(calls.log_confidence), calls.log_confidence)


def parse_by_network(
    model: NPL, examples: Sequence[Example], penalty: float = STYLE_PENALTY
) -> list[Parse]:
    function = model.compiled_function(("parse",), functools.partial(search, model))
    examples = [flatten(example) for example in examples]
    budget = widened(model.spec.fewer_if_wide(2**16))
    parses: dict[int, Parse] = {}
    pending, max_depth, steps_per_operation = list(range(len(examples))), 32, 8
    # A trace that needs a deeper stack or more steps is parsed again with more of them.
    while pending:
        lengths = [len(examples[index]["actions"]) + 1 for index in pending]
        deeper = longer = False
        max_rows = widened(max(min(64, 8192 // max_depth), 1))
        for group, rows, length in group_by_length(lengths, budget=budget, max_rows=max_rows):
            indices = [pending[position] for position in group]
            batch = make_batch([examples[index] for index in indices], rows, length)
            tensors = (tf.constant(batch[key]) for key in ("observations", "actions", "program"))
            found = function(*tensors, penalty, steps_per_operation * length, max_depth)
            found = tf.nest.map_structure(lambda tensor: tensor.numpy(), found)
            for row, index in enumerate(indices):
                too_deep = found.too_deep[row] and max_depth < MAX_DEPTH
                deeper, longer = deeper or too_deep, longer or not found.complete[row]
                if found.complete[row] and not too_deep:
                    actions = unpad(found.actions[row][::-1])
                    parses[index] = Parse(
                        {**examples[index], "actions": actions, "annotated": True},
                        math.exp(found.log_confidence[row]),
                        float(found.log_prob[row]),
                    )
        pending = [index for index in pending if index not in parses]
        max_depth = min(max_depth * 16, MAX_DEPTH) if deeper else max_depth
        steps_per_operation *= 8 if longer else 1
    return [parses[index] for index in range(len(examples))]
