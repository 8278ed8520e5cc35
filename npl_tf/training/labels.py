"""Gives a run that has no annotated trace its call trees."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npl_tf.decoding.scripted import trace_of
from npl_tf.proposals import propose
from npl_tf.scripts.induction import Induction
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example, flatten
from npl_tf.traces.inference import infer_spec
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import Trace

logger = logging.getLogger("npl_tf")


class Proposed(NamedTuple):
    """A run's data, with programs that no person named.

    Attributes:
        spec: It has those programs.
        train, validation: For the network. It learns a script's calls, but not mere segments:
            where those begin depends on what follows, which no policy can see.
        trees: Every example with its proposed calls.
        induction: The search for a script.
    """

    spec: Spec
    train: list[Example]
    validation: list[Example]
    trees: list[Example]
    induction: Induction

    @classmethod
    def of(cls, spec: Spec, train: Sequence[Example], validation: Sequence[Example]) -> Proposed:
        logger.info("no training trace is annotated, so the calls will be proposals")
        examples, codec = [*train, *validation], Codec(spec)
        traces = [trace_of(example, codec).flat() for example in examples]
        proposal = propose(traces, spec)
        traces = [
            dataclasses.replace(trace, actions=tree, annotated=True)
            for trace, tree in zip(traces, proposal.trees, strict=True)
        ]
        codec = Codec(spec := _with_programs(spec, traces))
        trees = [
            {
                **example,
                "actions": codec.encode_actions(trace.actions, trace.observations),
                "program": np.int32(codec.encode_program(trace.program)),
                "annotated": True,
                "proposed": True,
                "trace": trace,
            }
            for example, trace in zip(examples, traces, strict=True)
        ]
        taught = trees[: len(train)]
        if not proposal.induction.script:
            taught = [{**flatten(example), "annotated": True} for example in taught]
        return cls(spec, taught, list(map(flatten, trees[len(train) :])), trees, proposal.induction)


def _with_programs(spec: Spec, traces: Sequence[Trace]) -> Spec:
    """The Spec with the traces' programs in place of its own. The first stays the first."""
    blind = [dataclasses.replace(t, observations=[{}] * len(t.observations)) for t in traces]
    first = spec.programs[0]
    others = [one for one in infer_spec(blind).programs if one.name != first.name]
    return dataclasses.replace(spec, programs=[first, *others])
