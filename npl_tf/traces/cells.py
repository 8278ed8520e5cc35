"""Reads one field of many observations at once, and finds the step at fault when that fails."""

import itertools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from types import NoneType
from typing import Any

import numpy as np

from npl_tf.errors import InputError
from npl_tf.traces.trace import OP, Observation, Trace

NUMBERS = {int, float}
LARGEST = 3.4e38  # in float32

_SCALARS = {str, bool, NoneType, *NUMBERS}


def plain(value: Any) -> Any:
    """NumPy values and tuples as JSON gives them back: Python's own values, lists and text keys."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return list(value if _SCALARS.issuperset(map(type, value)) else map(plain, value))
    if not isinstance(value, Mapping):
        return value
    members = {key_text(key): plain(member) for key, member in value.items()}
    if len(members) < len(value):
        raise InputError(f"two of the keys {list(value)!r:.60} are the same as text")
    return members


def key_text(key: Any) -> str:
    key = plain(key)
    if not isinstance(key, str | int | float | None):
        raise InputError(f"a key must be text or a number, got {key!r:.60}")
    return key if isinstance(key, str) else json.dumps(key)


def dotted(seen: Observation) -> Observation:
    """Gives the parts of nested objects fields of their own.

    >>> dotted({"pos": {"x": 3, "y": 0}, "door": "shut"})
    {'pos.x': 3, 'pos.y': 0, 'door': 'shut'}
    """
    if dict not in map(type, seen.values()):
        return seen
    fields, pending = {}, [(key_text(key), value) for key, value in reversed(list(seen.items()))]
    while pending:
        name, value = pending.pop()
        if type(value) is dict:
            pending += [(f"{name}.{key_text(k)}", part) for k, part in reversed(value.items())]
        elif name in fields:
            raise InputError(f"field {name!r:.60} is given twice, once inside an object")
        else:
            fields[name] = value
    return fields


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
    if others := types - _SCALARS:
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
    if np.count_nonzero(np.abs(values) < LARGEST) + cells.count(None) < len(cells):
        raise InputError(f"field {name!r} is NaN, infinite or beyond ±3.4e38; write null if absent")
    return values


def is_ever_absent(cells: list[Any], size: int) -> bool:
    """Whether some observation has none of a field's `size` cells."""
    if None not in cells:
        return False
    return any(cells[i : i + size].count(None) == size for i in range(0, len(cells), size))


def over_observations[T](trace: Trace, read: Callable[[Sequence[Observation]], T]) -> T:
    """`read` of a trace's recorded observations. An error names the first step that causes it."""
    observations = trace.recorded_observations
    try:
        return read(observations)
    except InputError as error:
        steps = [1] + [i + 2 for i, action in enumerate(trace.actions) if action.kind == OP]
        for step, seen in zip(steps, observations, strict=False):
            try:
                read([seen])
            except InputError as first:
                raise InputError(f"{trace.name}, step {step}: {first}") from None
        raise InputError(f"{trace.name}: {error}") from None
