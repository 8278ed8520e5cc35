"""Where each choice sits in the controller's output, and how actions map onto it."""

import numpy as np
import tensorflow as tf

from npl_tf.backend import hardware
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP, PAD, POP, PUSH

# Within this range the exponential of a logit neither overflows nor vanishes in float32.
_LOGIT_LIMIT = 40.0


class Choices:
    """The `choice` axis: several softmaxes, side by side.

    In order: the kind of action; the operation; each slot of each operation; the program; each
    slot of each program. An action picks one column from its kind's softmax, its name's, and
    each of its own slots'. The columns from the programs on are the `call` columns.
    """

    def __init__(self, spec: Spec) -> None:
        self.num_slots = spec.num_slots
        self.num_program_slots = max(len(program.slots) for program in spec.programs)
        most_names = max(len(spec.operations), len(spec.programs))
        # Indexed by kind, and by kind, name and slot. A size of zero marks an unused softmax.
        self._name_start, self._name_size = np.zeros((2, POP + 1), np.int32)
        self._slot_start, self._slot_size = np.zeros(
            (2, POP + 1, most_names, spec.num_slots), np.int32
        )
        sizes = [3]
        for kind, symbols in ((OP, spec.operations), (PUSH, spec.programs)):
            self._name_start[kind], self._name_size[kind] = sum(sizes), len(symbols)
            sizes.append(len(symbols))
            for name, symbol in enumerate(symbols):
                for slot, values in enumerate(symbol.slots):
                    self._slot_start[kind, name, slot] = sum(sizes)
                    self._slot_size[kind, name, slot] = len(values)
                    sizes.append(len(values))
        self.size = sum(sizes)
        self.call_start = int(self._name_start[PUSH])
        self.operation_columns = slice(int(self._name_start[OP]), self.call_start)
        self.num_programs = len(spec.programs)
        self._membership = np.repeat(np.eye(len(sizes), dtype=np.float32), sizes, axis=0)
        values_per_program = self._slot_size[PUSH, : self.num_programs].sum(axis=-1)
        self._owners = np.repeat(np.eye(self.num_programs), values_per_program, axis=1)
        self._tabulate(sizes, most_names)

    def _tabulate(self, sizes: list[int], most_names: int) -> None:
        """Look-ups between actions and columns. Without XLA, each operation saved is time saved."""
        softmaxes = np.repeat(np.arange(len(sizes)), sizes)
        self._ranks = np.concatenate([np.arange(size, dtype=np.int32) for size in sizes])
        # A rank is a column's place within its softmax. Each softmax has a mask of its columns,
        # and a last mask serves unused slots: it allows only column 0, so they get the value 0.
        self._masks = np.vstack([self._membership.T > 0, np.arange(self.size) == 0])
        self._name_masks = np.vstack(
            [self._masks[softmaxes[self._name_start[[OP, PUSH]]]], np.arange(self.size) == POP - OP]
        )
        # For the column of each name: its kind and index, and its slots' masks. A return has
        # no name, so the column of its kind is used.
        self._heads = np.tile(np.array([POP, 0], np.int32), (self.size, 1))
        self._slot_masks = np.full((self.size, self.num_slots), len(sizes), np.int32)
        # By kind and name: what to add to each number of an action to get its column.
        offsets = np.full((POP + 1, most_names, 2 + self.num_slots), -self.size, np.int32)
        offsets[..., 0] = -OP
        for kind in (OP, PUSH):
            offsets[kind, :, 1] = self._name_start[kind]
            for name in range(self._name_size[kind]):
                column, used = self.name_column(kind, name), self._slot_size[kind, name] > 0
                starts = self._slot_start[kind, name, used]
                self._heads[column] = kind, name
                self._slot_masks[column, used] = softmaxes[starts]
                offsets[kind, name, 2:][used] = starts
        self._offsets = offsets.reshape(-1, 2 + self.num_slots)
        self._strides = np.array([most_names, 1] + [0] * self.num_slots, np.int32)

    def log_softmax(self, logits: tf.Tensor) -> tf.Tensor:
        """Normalises every softmax of `[rows, choice]` at once."""
        membership = tf.constant(self._membership, logits.dtype)
        logits = tf.maximum(tf.minimum(logits, _LOGIT_LIMIT), -_LOGIT_LIMIT)
        if hardware.on_gpu():  # whose matrix products keep 10 bits, too few for a small loss
            totals = tf.reduce_sum(tf.exp(logits)[:, :, None] * membership, axis=1)
            return logits - tf.reduce_sum(tf.math.log(totals)[:, None] * membership, axis=2)
        log_totals = tf.math.log(tf.exp(logits) @ membership)
        return logits - tf.matmul(log_totals, membership, transpose_b=True)

    def of_kind(self, log_probs: tf.Tensor, kind: int) -> tf.Tensor:
        return log_probs[..., kind - OP]

    def of_programs(self, log_probs: tf.Tensor) -> tf.Tensor:
        return log_probs[..., self.call_start : self.call_start + self.num_programs]

    def name_column(self, kind: int, name: int) -> int:
        return POP - OP if kind == POP else self._name_start[kind] + name

    def slot_columns(self, kind: int, name: int, slot: int) -> np.ndarray:
        return self._slot_start[kind, name, slot] + np.arange(self._slot_size[kind, name, slot])

    def slots(self, kinds: tf.Tensor, names: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The first column and the size of each slot of some actions, `[..., slot]`."""
        index = kinds * self._slot_start.shape[1] + names
        rows = self._slot_start.shape[0] * self._slot_start.shape[1]
        return (
            tf.gather(self._slot_start.reshape(rows, self.num_slots), index),
            tf.gather(self._slot_size.reshape(rows, self.num_slots), index),
        )

    def is_known(self, actions: tf.Tensor) -> tf.Tensor:
        """Whether each action is padding or one of the Spec's: `[..., action]` to `[...]`."""
        kinds = tf.clip_by_value(actions[..., 0], PAD, POP)
        num_names = tf.maximum(tf.gather(self._name_size, kinds), 1)
        names = tf.maximum(tf.minimum(actions[..., 1], num_names - 1), 0)
        args = tf.maximum(tf.minimum(actions[..., 2:], self.slots(kinds, names)[1] - 1), 0)
        nearest = tf.concat([kinds[..., None], names[..., None], args], axis=-1)
        return tf.reduce_all(actions == nearest, axis=-1)

    def columns(self, actions: tf.Tensor) -> tf.Tensor:
        """The column that each number of an action picks, or a negative one if it picks none."""
        return tf.gather(self._offsets, tf.reduce_sum(actions * self._strides, axis=-1)) + actions

    def multi_hot(self, actions: tf.Tensor, dtype: str) -> tf.Tensor:
        """`[..., action]` to `[..., choice]`: ones at an action's columns, none for padding."""
        # A scatter, since a one-hot row for each of many slots would take too much memory.
        columns = tf.reshape(self.columns(actions), [-1, 2 + self.num_slots])
        count = tf.shape(columns)[0]
        places = tf.range(count)[:, None] * self.size + tf.maximum(columns, 0)
        hot = tf.scatter_nd(places[..., None], tf.cast(columns >= 0, dtype), [count * self.size])
        hot = tf.reshape(hot, tf.concat([tf.shape(actions)[:-1], [self.size]], axis=0))
        return tf.ensure_shape(hot, [*actions.shape[:-1], self.size])

    def call_hot(self, actions: tf.Tensor, dtype: str) -> tf.Tensor:
        """The `call` columns of `multi_hot`."""
        columns = self.columns(actions)[..., 1 : 2 + self.num_program_slots] - self.call_start
        size = self.size - self.call_start
        return tf.add_n([tf.one_hot(c, size, dtype=dtype) for c in tf.unstack(columns, axis=-1)])

    def select(self, log_probs: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """The log-probability of each action, arguments included; zero for padding."""
        return tf.reduce_sum(log_probs * self.multi_hot(actions, log_probs.dtype), axis=-1)

    def expected_call(self, log_probs: tf.Tensor) -> tf.Tensor:
        """`[rows, choice]` to `[rows, call]`: each column's probability, given a PUSH."""
        programs = tf.exp(self.of_programs(log_probs))
        if not self._owners.size:
            return programs
        values = tf.exp(log_probs[:, self.call_start + self.num_programs :])
        owners = programs @ tf.constant(self._owners, log_probs.dtype)
        return tf.concat([programs, owners * values], axis=-1)

    def greedy(self, scores: tf.Tensor) -> tf.Tensor:
        """The likeliest kind, then name, then arguments, from logits or log-probabilities.

        `[rows, choice]` to `[rows, action]`.
        """

        def best(scores: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
            return tf.argmax(tf.where(allowed, scores, scores.dtype.min), -1, tf.int32)

        kind = tf.argmax(scores[:, :3], -1, tf.int32)
        name = best(scores, tf.gather(self._name_masks, kind))
        columns = best(scores[:, None], tf.gather(self._masks, tf.gather(self._slot_masks, name)))
        return tf.concat([tf.gather(self._heads, name), tf.gather(self._ranks, columns)], axis=1)

    def within(self, starts: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        """Marks the columns of one softmax each: `[...]` to `[..., choice]`."""
        offsets = tf.range(self.size) - starts[..., None]
        return (offsets >= 0) & (offsets < sizes[..., None])
