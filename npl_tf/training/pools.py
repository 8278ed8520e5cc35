"""Draws batches of flat traces and of single calls, in few shapes and with little padding."""

import functools
import heapq
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from npl_tf.backend.hardware import widened
from npl_tf.model.batches import split_batch_spec, to_calls
from npl_tf.traces.examples import Example, bucket, depth_changes, group_by_length, make_batch
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import PAD, POP
from npl_tf.training.stages import (
    ACTIONS_PER_BATCH,
    LATTICE_PREFIX,
    MOST_SHRINKING,
    TRACES_PER_BATCH,
)

Arrays = dict[str, np.ndarray]

_ACTIONS_PER_SWEEP = 4096
_PADDING = -1  # the index of a step of zeros
_UNSEEN = 1  # as the name of a return: it ends a call in which its trace was cut off


def empty_part(spec: Spec, name: str) -> Arrays:
    return {
        key: np.zeros([size or 0 for size in tensor.shape], tensor.dtype.as_numpy_dtype)
        for key, tensor in split_batch_spec(spec)[name].items()
    }


def _batch_size(spec: Spec, usual: int) -> int:
    """Halved for each doubling of an observation beyond about a thousand cells of a grid."""
    room = max(spec.fewer_if_wide(2**7 * MOST_SHRINKING), 1)
    return usual * min(2 ** (room.bit_length() - 1), MOST_SHRINKING) // MOST_SHRINKING


class FlatPool:
    """Flat examples, drawn in batches of similar length and of one shape."""

    def __init__(self, spec: Spec, examples: Sequence[Example]) -> None:
        self._examples, self._rows = examples, _batch_size(spec, TRACES_PER_BATCH)
        self._lengths = np.array([len(example["observations"]) for example in examples])

    def draw(self, rng: np.random.Generator, count: int) -> Iterator[Arrays]:
        """`count` batches, with a loss that is the mean over their operations."""
        length = min(-(-self._lengths.max() // 32) * 32, LATTICE_PREFIX)
        drawn = rng.integers(len(self._examples), size=count * self._rows)
        batches = drawn[np.argsort(self._lengths[drawn], kind="stable")].reshape(count, -1)
        for indices in rng.permutation(batches):
            examples = [_prefix(self._examples[index], length) for index in indices]
            part = make_batch(examples, len(examples), length)
            del part["annotated"]
            weight = 1 / np.minimum(self._lengths[indices], length).sum()
            yield {**part, "weight": np.full(len(examples), weight, np.float32)}


def _prefix(example: Example, length: int) -> Example:
    if len(example["observations"]) <= length:
        return example
    observations, actions = example["observations"], example["actions"]
    return {**example, "observations": observations[:length], "actions": actions[: length - 1]}


class CallPool:
    """The calls of annotated examples, each a sequence of its own."""

    def __init__(self, spec: Spec, examples: Sequence[Example]) -> None:
        self._batch_size = _batch_size(spec, ACTIONS_PER_BATCH)
        self._sweep_size = widened(min(_ACTIONS_PER_SWEEP, spec.fewer_if_wide(2**17)))
        examples = [_close_calls(example) for example in examples]
        lengths = [len(example["actions"]) for example in examples]
        pieces = []
        for group, _, _ in group_by_length(
            lengths, budget=spec.fewer_if_wide(2**18), max_rows=2**18
        ):
            batch = make_batch([examples[i] for i in group], len(group), lengths[group[-1]])
            calls = to_calls(
                *(tf.constant(batch[k]) for k in ("observations", "actions", "program"))
            )
            real = calls["actions"].numpy()[..., 0] != PAD
            pieces.append({key: value.numpy()[real] for key, value in calls.items()})
        pieces.append({key: np.zeros_like(value[:1]) for key, value in pieces[0].items()})
        self._steps = {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
        actions = self._steps["actions"]
        ends = np.flatnonzero(actions[:, 0] == POP) + 1
        actions[(actions[:, 0] == POP) & (actions[:, 1] == _UNSEEN)] = PAD
        self._lengths = np.diff(ends, prepend=0)
        self._starts = ends - self._lengths
        distinct, inverse = np.unique(self._lengths, return_inverse=True)
        self._widths = np.array([_row_width(length) for length in distinct])[inverse]

    def __len__(self) -> int:
        return len(self._lengths)

    def draw(
        self, rng: np.random.Generator, count: int, priorities: np.ndarray | float = 1.0
    ) -> Iterator[Arrays]:
        """`count` batches, with a loss that is about the mean over their actions."""
        # A call of n batches' length is drawn n² times less often, so it adds little to the cost.
        chances = priorities / np.maximum(self._lengths / ACTIONS_PER_BATCH, 1) ** 2
        chances /= chances.sum()
        per_batch = int(np.ceil(self._batch_size / (chances @ self._lengths)))
        for calls in rng.choice(len(self), (count, per_batch), p=chances):
            longest = np.argmax(self._lengths[calls])
            calls[[0, longest]] = calls[[longest, 0]]
            width = self._widths[calls[0]]
            index = self._pack(calls, max(self._batch_size // width, 1), width)
            yield self._part(index, 1 / np.sum(index != _PADDING))

    def losses(self, action_losses: Callable[[Arrays], tf.Tensor]) -> np.ndarray:
        """Each call's loss, given a function from a part to its `[row, step]` losses."""
        losses = np.zeros(len(self._steps["actions"]))
        for index in self._sweep:
            losses[index] = action_losses(self._part(index, 1.0)).numpy()
        return np.add.reduceat(losses[:_PADDING], self._starts)

    @functools.cached_property
    def _sweep(self) -> list[np.ndarray]:
        """Batches that hold every call once."""
        batches = []
        widths = np.maximum(self._widths, min(self._widths.max(), 256))
        for width in np.unique(widths):
            calls = np.flatnonzero(widths == width)
            rows, used = [np.full(width, _PADDING)], 0
            for start, length in zip(self._starts[calls], self._lengths[calls], strict=True):
                if used + length > width:
                    rows.append(np.full(width, _PADDING))
                    used = 0
                rows[-1][used : used + length] = range(start, start + length)
                used += length
            size = max(self._sweep_size // width, 1)
            rows += [np.full(width, _PADDING)] * (-len(rows) % size)
            batches += list(np.reshape(rows, (-1, size, width)))
        return batches

    def _pack(self, calls: np.ndarray, rows: int, width: int) -> np.ndarray:
        """Indices of steps, `[rows, width]`. Each call goes to the emptiest row, if it fits."""
        packed: list[list[int]] = [[] for _ in range(rows)]
        filled = [(0, row) for row in range(rows)]
        starts, lengths = self._starts[calls].tolist(), self._lengths[calls].tolist()
        for start, length in zip(starts, lengths, strict=True):
            used, row = filled[0]
            if used + length <= width:
                packed[row] += range(start, start + length)
                heapq.heapreplace(filled, (used + length, row))
        return np.array([row + [_PADDING] * (width - len(row)) for row in packed])

    def _part(self, index: np.ndarray, weight: float) -> Arrays:
        part = {key: steps[index] for key, steps in self._steps.items()}
        return {**part, "weight": np.full(len(index), weight, np.float32)}


def _row_width(length: int) -> int:
    return bucket(length, 16, 4) if length <= 1024 else bucket(length, 1024)


def _close_calls(example: Example) -> Example:
    """Adds the returns that a cut-off trace lacks. They mark where calls end, and teach nothing."""
    actions = example["actions"]
    returns = np.zeros((1 + depth_changes(actions).sum(), actions.shape[1]), actions.dtype)
    returns[:, :2] = POP, _UNSEEN
    return {**example, "actions": np.concatenate([actions, returns])}
