"""The annotator's style: which action follows which, within each program, by name alone."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from npl_tf.traces.examples import as_examples
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP, POP, PUSH

# (program, name of its previous action, name of this action). Names count the edge of a call,
# that is its start or its return, as 0; then the operations; then the programs.
Style = tuple[tuple[int, ...], ...]
EDGE = 0


def num_names(spec: Spec) -> int:
    return first_program_name(spec) + len(spec.programs)


def first_program_name(spec: Spec) -> int:
    return 1 + len(spec.operations)


def style_of(examples: Any, spec: Spec) -> Style:
    """The triples that the annotated examples show."""
    triples = set()
    first_name = {OP: 1, PUSH: first_program_name(spec)}
    for example in as_examples(examples):
        if not example["annotated"]:
            continue
        stack = [[int(example["program"]), EDGE]]
        for kind, index in example["actions"][:, :2].tolist():
            name = EDGE if kind == POP else first_name[kind] + index
            triples.add((*stack[-1], name))
            stack[-1][1] = name
            if kind == PUSH:
                stack.append([index, EDGE])
            elif kind == POP:
                stack.pop()
    return tuple(sorted(triples))


def penalty_tables(
    style: Iterable[Iterable[int]], spec: Spec, nats: float
) -> tuple[np.ndarray, np.ndarray]:
    """`contexts[program, previous]` is a row of `penalties[context, name]`; zeros if no style."""
    contexts = np.zeros((len(spec.programs), num_names(spec)), np.int32)
    rows = [np.full(num_names(spec), nats if style else 0.0, np.float32)]
    for program, previous, name in style:
        if not contexts[program, previous]:
            contexts[program, previous] = len(rows)
            rows.append(rows[0].copy())
        rows[contexts[program, previous]][name] = 0.0
    return contexts, np.stack(rows)
