"""Reads one field of many observations at once, and finds the step at fault when that fails."""

import itertools
import math
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any, TypeVar

import numpy as np

from npl_tf.errors import InputError
from npl_tf.traces.trace import OP, Observation, Trace

NUMBERS = {int, float}

T = TypeVar("T")


def cells_of(
    name: str, shape: Sequence[int], observations: Sequence[Observation]
) -> tuple[list[Any], set[type]]:
    """A field's cells, row by row with None for the absent ones, and the types of the others."""
    cells: list[Any] = [seen.get(name) for seen in observations]
    for size in (*shape, None):
        types = set(map(type, cells)) - {NoneType}
        if any(hasattr(kind, "tolist") for kind in types):
            cells = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]
            types = set(map(type, cells)) - {NoneType}
        if size is None:
            break
        absent = [None] * size
        cells = [absent if cell is None else cell for cell in cells]
        if types - {list, tuple} or set(map(len, cells)) - {size}:
            raise InputError(f"field {name!r} changes shape: it must be {list(shape)}")
        cells = list(itertools.chain.from_iterable(cells))
    if types & {list, tuple}:
        raise InputError(f"field {name!r} changes shape: it must be {list(shape) or 'one value'}")
    if others := types - {str, bool, *NUMBERS}:
        raise InputError(
            f"field {name!r} holds a {others.pop().__name__}; use numbers, text, booleans or "
            "lists of them, and give each part of an object a field of its own"
        )
    return cells, types


def to_quantities(name: str, cells: list[Any], types: set[type]) -> np.ndarray:
    """float64, with NaN for the absent cells. Every other cell must be finite in float32."""
    if types - NUMBERS:
        found = next(cell for cell in cells if isinstance(cell, str | bool))
        raise InputError(f"field {name!r} changes kind: it is a quantity, but has {found!r:.60}")
    try:
        values = np.array(cells, np.float64)
    except OverflowError:
        values = np.array([math.inf])
    if np.count_nonzero(np.abs(values) < 3.4e38) + cells.count(None) < len(cells):
        raise InputError(f"field {name!r} is NaN, infinite or beyond ±3.4e38; write null if absent")
    return values


def over_observations(trace: Trace, read: Callable[[Sequence[Observation]], T]) -> T:
    """`read` of all of a trace's observations. An error names the first step that causes it."""
    try:
        return read(trace.observations)
    except InputError as error:
        steps = [1] + [i + 2 for i, action in enumerate(trace.actions) if action.kind == OP]
        for step, seen in zip(steps, trace.observations, strict=False):
            try:
                read([seen])
            except InputError as first:
                raise InputError(f"{trace.name}, step {step}: {first}") from None
        raise InputError(f"{trace.name}: {error}") from None
