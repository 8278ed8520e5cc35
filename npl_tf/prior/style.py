"""The annotator's style: which action follows which, within each program."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from npl_tf.prior.habits import Habit, habits_of, steps_of
from npl_tf.traces.examples import as_examples
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP, PUSH

# (program, name of its previous action, name of this action). Names count the edge of a call,
# that is its start or its return, as 0; then the operations; then the programs. Any longer
# entry is the numbers of a `Habit`.
Style = tuple[tuple[int, ...], ...]
EDGE = 0


def num_names(spec: Spec) -> int:
    return first_program_name(spec) + len(spec.programs)


def first_program_name(spec: Spec) -> int:
    return 1 + len(spec.operations)


def style_of(examples: Any, spec: Spec) -> Style:
    """The triples that the annotated examples show and, if programs have arguments, the habits."""
    annotated = [example for example in as_examples(examples) if example["annotated"]]
    first_name = {OP: 1, PUSH: first_program_name(spec)}

    def name(action: Sequence[int]) -> int:
        return first_name[action[0]] + action[1] if action[0] in first_name else EDGE

    steps = {step for example in annotated for step in steps_of(example)}
    triples = sorted(
        {(frame[1], name(previous), name(action)) for frame, previous, action in steps}
    )
    habits = habits_of(annotated) if any(program.slots for program in spec.programs) else []
    return (*triples, *(habit.numbers() for habit in habits))


def habits_in(style: Iterable[Sequence[int]]) -> list[Habit]:
    return [Habit.of(numbers) for numbers in style if len(numbers) > 3]


def penalty_tables(
    style: Sequence[Sequence[int]], spec: Spec, nats: float
) -> tuple[np.ndarray, np.ndarray]:
    """`contexts[program, previous]` is a row of `penalties[context, name]`; zeros if no style."""
    contexts = np.zeros((len(spec.programs), num_names(spec)), np.int32)
    rows = [np.full(num_names(spec), nats if style else 0.0, np.float32)]
    for program, previous, name in (numbers for numbers in style if len(numbers) == 3):
        if not contexts[program, previous]:
            contexts[program, previous] = len(rows)
            rows.append(rows[0].copy())
        rows[contexts[program, previous]][name] = 0.0
    return contexts, np.stack(rows)
