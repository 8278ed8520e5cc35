"""The part of an annotator's style that depends on the arguments of calls.

Say that in every annotated trace, MOVE_MANY(down) performs MOVE(down) and MOVE_MANY(right) performs
MOVE(right). Those are two habits. They let the parser tell a call's argument from its operations.

Take one choice in a program: the next action's name, or one argument of an action. It yields habits
if the running call and its previous action always determine it, it is not the same everywhere, and
several traces agree on it.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npl_tf.traces.examples import Example
from npl_tf.traces.trace import OP, PAD, POP, PUSH

ANY = -1  # as a previous action: the habit holds after any
NAME = -1  # as a slot: the habit is about which action comes, not about an argument

_CONFIRMATIONS = 2
_MOST_HABITS = 1024

Row = tuple[int, ...]


class Habit(NamedTuple):
    """In this `frame`, after `previous`, comes this action, or that `value` in its `slot`."""

    frame: Row  # the call that is running; at the top level its kind is PAD
    previous: Row  # a call, an operation without its arguments, PAD at the start, or ANY
    kind: int
    name: int
    slot: int
    value: int


def steps_of(example: Example) -> Iterator[tuple[Row, Row, Row]]:
    """Each action of an annotated example, after its frame and the previous action there."""
    blank = (PAD,) * example["actions"].shape[1]
    stack = [[(PAD, int(example["program"]), *blank[2:]), blank]]
    for action in map(tuple, example["actions"].tolist()):
        yield stack[-1][0], stack[-1][1], action
        stack[-1][1] = (*action[:2], *blank[2:]) if action[0] == OP else action
        if action[0] == PUSH:
            stack.append([action, blank])
        elif action[0] == POP:
            stack.pop()


def habits_of(examples: Sequence[Example]) -> list[Habit]:
    # For each choice, the habits that it might have, with the number of traces that show each.
    choices: dict[tuple, collections.Counter[Habit]] = collections.defaultdict(collections.Counter)
    for example in examples:
        shown: set[tuple[tuple, Habit]] = set()
        for frame, previous, (kind, name, *args) in set(steps_of(example)):
            shown.add(((frame[1], previous[:2]), Habit(frame, previous, kind, name, NAME, 0)))
            for slot, value in enumerate(args):
                for before in (previous, (ANY,) * len(previous)):
                    habit = Habit(frame, before, kind, name, slot, value)
                    shown.add(((frame[1], before[0] == ANY, kind, name, slot), habit))
        for choice, habit in shown:
            choices[choice][habit] += 1
    habits: collections.Counter[Habit] = collections.Counter()
    for counts in choices.values():
        settled = len({habit[:2] for habit in counts}) == len(counts)
        varies = len({habit[2:] for habit in counts}) > 1
        if settled and varies and counts.total() - len(counts) >= _CONFIRMATIONS:
            habits += counts
    return sorted(habits, key=lambda habit: (-habits[habit], habit))[:_MOST_HABITS]
