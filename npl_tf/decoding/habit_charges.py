"""What the parser pays for each choice that goes against one of the annotator's habits."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from npl_tf.layers.choices import Choices
from npl_tf.prior.habits import ANY, NAME, Habit
from npl_tf.traces.trace import OP, POP


class HabitCharges:
    """A table of penalties, by the running call and its previous action.

    To index it, each action that a habit mentions gets a number from 1, and all others get 0.
    """

    def __init__(self, habits: Sequence[Habit], choices: Choices, nats: float) -> None:
        rows = sorted({row for habit in habits for row in habit[:2]})
        numbers = {row: number for number, row in enumerate(rows, 1)}
        self._rows = np.array(rows, np.int32).reshape(len(rows), 2 + choices.num_slots)
        self._contexts = np.zeros((len(rows) + 1, len(rows) + 1), np.int32)
        charges = [np.zeros(choices.size, np.float32)]
        # Habits that hold after any action come first. The others add to a copy of their row.
        owners = {}
        for habit in sorted(habits, key=lambda habit: habit.previous[0] != ANY):
            frame, previous = numbers[habit.frame], numbers[habit.previous]
            if (frame, previous) not in owners:
                owners[frame, previous] = len(charges)
                charges.append(charges[self._contexts[frame, previous]].copy())
                after = slice(None) if habit.previous[0] == ANY else previous
                self._contexts[frame, after] = len(charges) - 1
            charges[owners[frame, previous]][_against(habit, choices)] = nats
        self._charges = np.stack(charges)

    def number(self, actions: tf.Tensor) -> tf.Tensor:
        """`[..., action]` to `[...]`. An operation's arguments are ignored."""
        ignored = (actions[..., :1] == OP) & (np.arange(actions.shape[-1]) >= 2)
        same = tf.reduce_all(tf.where(ignored, 0, actions)[..., None, :] == self._rows, axis=-1)
        return tf.reduce_sum(tf.where(same, tf.range(len(self._rows)) + 1, 0), axis=-1)

    def charges(self, frames: tf.Tensor, previous: tf.Tensor) -> tf.Tensor:
        """`[..., choice]`, from numbers `[...]`."""
        contexts = tf.gather_nd(self._contexts, tf.stack([frames, previous], axis=-1))
        return tf.gather(self._charges, contexts)


def _against(habit: Habit, choices: Choices) -> np.ndarray:
    """The columns that a habit rules out."""
    if habit.slot == NAME:
        columns = np.r_[choices.operation_columns, POP - OP]
        columns = np.r_[columns, choices.call_start + np.arange(choices.num_programs)]
        return columns[columns != choices.name_column(habit.kind, habit.name)]
    return np.delete(choices.slot_columns(habit.kind, habit.name, habit.slot), habit.value)
