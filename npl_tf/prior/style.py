"""The annotator's style: which action follows which, within each program."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from npl_tf.prior.habits import Habit, habits_of, steps_of
from npl_tf.traces.examples import as_examples
from npl_tf.traces.limits import Limits
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP, PUSH

# Actions' names are numbered in one series: this one, then the operations, then the programs.
EDGE = 0  # the start of a call, or its return


class Bigram(NamedTuple):
    """In this program, an action of the name `following` may come after one of `previous`."""

    program: int
    previous: int
    following: int


@dataclasses.dataclass(frozen=True)
class Style:
    """What annotated traces show about call trees. Parses pay a penalty for anything else.

    Attributes:
        transitions: The most calls and returns between two operations, or 0 if it is unknown.
    """

    bigrams: tuple[Bigram, ...] = ()
    habits: tuple[Habit, ...] = ()
    transitions: int = 0

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {
            "bigrams": [list(bigram) for bigram in self.bigrams],
            "habits": [habit._asdict() for habit in self.habits],
        }

    @classmethod
    def of(cls, style: Style | Mapping[str, Any] | Iterable[Sequence[int]]) -> Style:
        """Takes a Style, its `get_config`, or the rows of numbers in a model of format 1."""
        if isinstance(style, Style):
            return style
        if not isinstance(style, Mapping):
            style = _from_format_1(list(style))
        habits = [
            Habit(**{**habit, "frame": tuple(habit["frame"]), "previous": tuple(habit["previous"])})
            for habit in style["habits"]
        ]
        return cls(tuple(map(Bigram._make, style["bigrams"])), tuple(habits), style["transitions"])

    def penalty_tables(self, spec: Spec, nats: float) -> tuple[np.ndarray, np.ndarray]:
        """`contexts[program, previous]` is a row of `penalties[context, following]`."""
        contexts = np.zeros((len(spec.programs), num_names(spec)), np.int32)
        rows = [np.full(num_names(spec), nats if self.bigrams else 0.0, np.float32)]
        for program, previous, following in self.bigrams:
            if not contexts[program, previous]:
                contexts[program, previous] = len(rows)
                rows.append(rows[0].copy())
            rows[contexts[program, previous]][following] = 0.0
        return contexts, np.stack(rows)


def num_names(spec: Spec) -> int:
    return first_program_name(spec) + len(spec.programs)


def first_program_name(spec: Spec) -> int:
    return 1 + len(spec.operations)


def style_of(examples: Any, spec: Spec) -> Style:
    """Of the annotated ones among some examples. It has habits only if programs have arguments."""
    annotated = [example for example in as_examples(examples) if example["annotated"]]
    first_name = {OP: 1, PUSH: first_program_name(spec)}

    def name(action: Sequence[int]) -> int:
        return first_name[action[0]] + action[1] if action[0] in first_name else EDGE

    steps = {step for example in annotated for step in steps_of(example)}
    bigrams = {Bigram(frame[1], name(previous), name(action)) for frame, previous, action in steps}
    habits = habits_of(annotated) if any(program.slots for program in spec.programs) else []
    return Style(tuple(sorted(bigrams)), tuple(habits), Limits.of(annotated).transitions)


def _from_format_1(rows: list[Sequence[int]]) -> dict[str, Any]:
    """There a row of three is a bigram, and a longer one a habit's numbers, end to end."""
    habits = [
        Habit._make([*np.reshape(row[:-4], (2, -1)).tolist(), *row[-4:]])._asdict()
        for row in rows
        if len(row) > 3
    ]
    return {"bigrams": [row for row in rows if len(row) == 3], "habits": habits, "transitions": 0}
