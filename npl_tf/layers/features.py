"""Reads the numbers that the encoder sees from an observation's cells, many fields at once."""

from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.traces.examples import as_examples
from npl_tf.traces.spec import Field, Spec

# A quantity this many half-ranges from its centre already saturates the network. Clipping there
# keeps a wild value from overflowing.
_FARTHEST = 1e4
_MOST_MARKERS = 16

_RULE = np.dtype(
    [
        ("column", np.int32),  # of the cell in an observation
        ("centre", float),
        ("scale", float),
        ("is_quantity", bool),  # the feature is the scaled cell, or else whether that is `value`
        ("value", float),
        ("if_absent", float),
    ]
)


class Features:
    """An array of features, each with its rule."""

    def __init__(self, rules: np.ndarray) -> None:
        self._rules, self.shape, self.size = rules, rules.shape, rules.size

    def read(self, observations: tf.Tensor) -> tf.Tensor:
        """`[rows, observation_size]` to `[rows, *shape]`."""
        rules = {key: np.ascontiguousarray(self._rules[key]) for key in _RULE.fields or ()}
        cells = tf.gather(observations, rules["column"], axis=1)
        scaled = (cells - rules["centre"]) / rules["scale"]
        # A flag for absence has a `value` of NaN, which no cell equals, so it is 0 until the end.
        features = tf.zeros([], cells.dtype)
        if np.isfinite(rules["value"]).any():
            features = tf.cast(tf.round(scaled) == rules["value"], cells.dtype)
        if rules["is_quantity"].any():
            clipped = tf.clip_by_value(scaled, -_FARTHEST, _FARTHEST)
            features = tf.where(rules["is_quantity"], clipped, features)
        return tf.where(tf.math.is_nan(cells), tf.cast(rules["if_absent"], cells.dtype), features)


def features_of(spec: Spec, one_hot: bool) -> list[Features]:
    """The features of all scalars and vectors, then those of each size of grid.

    A grid's are `[height, width, channel]`.
    """
    groups: dict[tuple[int, ...], list[np.ndarray]] = {(): [np.zeros(0, _RULE)]}
    for field, columns in spec.columns:
        rules = np.tile(_rules(field, one_hot), (field.size, 1))
        rules["column"] = np.arange(columns.start, columns.stop)[:, None]
        grid = tuple(field.shape[:2]) if len(field.shape) > 1 else ()
        groups.setdefault(grid, []).append(rules.reshape(*grid, -1))
    return [Features(np.concatenate(group, axis=-1)) for group in groups.values()]


def find_markers(examples: Any, spec: Spec, one_hot: bool = False) -> list[list[int]]:
    """For each size of grid, its markers: channels such as an agent's position.

    A marker is set in one cell of most observations, and never in several cells.
    """
    markers = []
    for planes in features_of(spec, one_hot)[1:]:
        rows = np.concatenate([example["observations"] for example in as_examples(examples)])
        batches = np.array_split(rows, -(-len(rows) * planes.size // 2**22))
        counts = np.concatenate(
            [np.sum(planes.read(b) > 0, axis=(1, 2)) for b in batches if len(b)]
        )
        is_marker = (counts.max(axis=0) == 1) & (counts.mean(axis=0) >= 0.5)
        markers.append(np.flatnonzero(is_marker)[:_MOST_MARKERS].tolist())
    return markers


def _rules(field: Field, one_hot: bool) -> np.ndarray:
    """The rules for one cell's features. The last feature says whether the cell is absent."""
    low, high = field.low - field.origin, field.high - field.origin
    if field.categories or one_hot:
        count = len(field.categories) or round(high - low) + 1
        first = 0 if field.categories else low
        rules = [(0, first, 1.0, False, float(value), 0.0) for value in range(count)]
    else:
        centre, half = high / 2 + low / 2, high / 2 - low / 2 or 1.0
        # An absent quantity reads as 0 would, but no further than 2 from the scaled centre.
        rules = [(0, centre, half, True, np.nan, min(max(-centre / half, -2.0), 2.0))]
    return np.array([*rules, (0, 0.0, 1.0, False, np.nan, 1.0)], _RULE)
