"""Traces as the stack parser reads them: one position for each operation, and one for the end.

Whatever can be said of a position, such as "the two operations before it are a and b", is hashed to
a 64-bit key. A key that training never saw has no weight, so unknown names need no special case.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from npl_tf.traces.examples import Example, is_finished
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP

MAX_CELLS = 48  # of an observation: single values first, then those of vectors and grids
_END, _OUTSIDE, _ABSENT, _BINS = -2, -3, -4, 16

# The scale of the feature for each run of operations, by its first offset and its length. Offset 0
# is the operation that follows the calls and returns. A smaller scale is a stronger prior.
_WINDOWS = {
    **{(first, 1): 0.5 ** max(first, -1 - first) for first in range(-3, 3)},
    **{(first, 2): 0.5 ** abs(first + 1) for first in range(-3, 2)},
    **{(first, 3): 0.5 if first in (-2, -1) else 0.25 for first in range(-3, 1)},
    **{(first, 4): 0.4 for first in range(-4, 1)},
}


def hashed(*parts: Any) -> np.ndarray:
    """One int64 key for each element of some whole numbers or arrays of them."""
    key = np.zeros(1, np.uint64)
    for part in parts:
        key = (key ^ np.asarray(part, np.int64).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        key = (key ^ (key >> np.uint64(29))) + np.uint64(1)
    return key.view(np.int64)


def find(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index of each wanted key among some sorted ones, or their number if it is not there."""
    index = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, 0)[index] == wanted, index, len(keys))


class Positions:
    """Some examples' positions, one after another.

    Attributes:
        sizes, firsts: `[trace]`: how many positions it has, and the first of them.
        traces: `[position]`: whose it is.
        names, operations: `[position]`: keys of the operation without and with its arguments.
        known: bool `[position]`: False at the end of a trace that was cut off.
    """

    def __init__(self, spec: Spec, examples: Sequence[Example]) -> None:
        self.sizes = np.array([len(example["observations"]) for example in examples])
        ends = np.cumsum(self.sizes)
        self.firsts, self.traces = ends - self.sizes, np.repeat(np.arange(len(ends)), self.sizes)
        actions = np.concatenate([example["actions"] for example in examples])
        rows = np.insert(actions[actions[:, 0] == OP, 1:], np.cumsum(self.sizes - 1), _END, axis=0)
        self.names, self.operations = hashed(rows[:, 0]), hashed(*rows.T)
        self.known = np.ones(len(rows), bool)
        self.known[ends - 1] = [is_finished(example) for example in examples]
        self._programs = np.array([example["program"] for example in examples])[self.traces]
        self._has_arguments = any(operation.slots for operation in spec.operations)
        cells = [
            (column, bool(field.categories))
            for field, columns in sorted(spec.columns, key=lambda pair: pair[0].size)
            for column in range(columns.start, columns.stop)
        ][:MAX_CELLS]
        columns, self._is_category = [cell[0] for cell in cells], [cell[1] for cell in cells]
        self._cells = np.concatenate([e["observations"][:, columns] for e in examples]).T

    def __len__(self) -> int:
        return len(self.traces)

    def shifted(self, values: np.ndarray, offset: int) -> np.ndarray:
        """For each position, the value so many positions later in the same trace."""
        inside = (self._done + offset >= 0) & (self._done + offset < self.sizes[self.traces])
        return np.where(inside, np.roll(values, -offset), _OUTSIDE)

    @functools.cached_property
    def _done(self) -> np.ndarray:
        return np.arange(len(self)) - self.firsts[self.traces]

    def quantiles(self) -> np.ndarray:
        """`[cell, edge]`: edges that divide each cell's values into bins of equal size."""
        shares = np.arange(1, _BINS) / _BINS
        present = (cell[~np.isnan(cell)] for cell in self._cells)
        edges = [np.quantile(cell if len(cell) else [0], shares) for cell in present]
        return np.reshape(edges, (-1, len(shares)))

    def binned(self, quantiles: np.ndarray) -> Iterator[np.ndarray]:
        """For each cell, `[position]`: its category, or the bin of its quantity."""
        for cell, is_category, edges in zip(self._cells, self._is_category, quantiles, strict=True):
            values = cell if is_category else np.searchsorted(edges, cell)
            yield np.where(np.isnan(cell), _ABSENT, values).astype(np.int64)

    def features(self, quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Keys `[position, feature]`, and each feature's scale."""
        near = {offset: self.shifted(self.operations, offset) for offset in range(-4, 4)}
        found = [(1.0, [self._programs])]
        for (first, length), scale in _WINDOWS.items():
            found.append((scale, [near[first + offset] for offset in range(length)]))
        if self._has_arguments:
            before, after = self.shifted(self.names, -1), self.shifted(self.names, 1)
            found += [(1.0, p) for p in ([before], [self.names], [after], [before, self.names])]
        for bins, is_category in zip(self.binned(quantiles), self._is_category, strict=True):
            coarse = bins if is_category else bins // 4
            found += [(0.5, [coarse]), (0.25, [coarse, self.operations])]
            found.append((0.25 if is_category else 0.5, [self.shifted(coarse, 1)]))
            if not is_category:
                found += [(0.5, [part]) for part in (bins // 8, (bins + 2) // 4, bins // 2)]
        keys = [hashed(index, *parts) for index, (_, parts) in enumerate(found)]
        return np.stack(keys, axis=1), np.array([scale for scale, _ in found], np.float32)
