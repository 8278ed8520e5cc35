"""What a person's marks tell the stack parser."""

from collections.abc import Sequence

import numpy as np

from npl_tf.prior.positions import Positions
from npl_tf.prior.stacks import RETURN, StackGraph
from npl_tf.traces.examples import Example, marks_of
from npl_tf.traces.spans import Span
from npl_tf.traces.spec import Spec

_CERTAIN = 30.0  # nats


def marked_spans(spec: Spec, example: Example) -> list[Span]:
    """Those of programs that the Spec has."""
    programs = {program.name: index for index, program in enumerate(spec.programs)}
    marks = (mark for mark in marks_of(example) if mark.call.name in programs)
    return [(programs[call.name], start, end) for call, start, end in marks]


def favour_marks(
    scores: np.ndarray, graph: StackGraph, positions: Positions, marks: Sequence[Sequence[Span]]
) -> None:
    """Changes `[position, event]` so that each trace's marked calls open, go on and return.

    A recursive program is left alone, since an event does not say which of its calls it is of.
    """
    recursive = {stack[-1] for stack in graph.stacks if stack and stack[-1] in stack[:-1]}
    running, _, action = graph.events.T
    for first, spans in zip(positions.firsts.tolist(), marks, strict=True):
        for program, start, end in (span for span in spans if span[0] not in recursive):
            returns = (running == program) & (action == RETURN)
            scores[first + start, action == program] += _CERTAIN
            scores[first + start + 1 : first + end, returns] -= _CERTAIN
            scores[first + end, returns] += _CERTAIN
