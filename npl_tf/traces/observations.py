"""Checks observations against a Spec: for the network as arrays, and for a script as they are."""

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from types import NoneType
from typing import Any

import numpy as np

from npl_tf.errors import InputError
from npl_tf.traces.cells import (
    LARGEST,
    NUMBERS,
    cells_of,
    dotted,
    is_ever_absent,
    key_text,
    plain,
    to_quantities,
)
from npl_tf.traces.spec import OTHER, Field, Spec, copies, value_key
from npl_tf.traces.trace import Observation


def with_known_fields(observations: Sequence[Any], names: Set[str]) -> Sequence[Observation]:
    """Requires dictionaries of the named fields. Keys become text, as the `Recorder` makes them."""
    for kind in set(map(type, observations)) - {dict}:
        if not issubclass(kind, Mapping):
            hint = "; of Gymnasium's (obs, info), pass only the first" * (kind is tuple)
            raise InputError(
                f"an observation must be a dictionary with the fields {sorted(names)!r:.200}, "
                f"got a value of type {kind.__name__}{hint}"
            )
    if others := set().union(*observations) - names:
        observations = list(map(dotted, observations))
        others = set().union(*observations) - names
    if any(not isinstance(key, str) for key in others):
        renamed = [{key_text(key): value for key, value in o.items()} for o in observations]
        return with_known_fields(renamed, names)
    for name in sorted(others):
        if any(seen.get(name) is not None for seen in observations):
            raise InputError(f"unknown field {name!r}")
    return observations


def encode_field(field: Field, observations: Sequence[Observation]) -> np.ndarray:
    """The field's cells in all observations, as float64 with NaN for the absent ones."""
    cells, types = cells_of(field.name, field.shape, observations)
    if field.required and is_ever_absent(cells, field.size):
        raise InputError(f"missing field {field.name!r}, which was never absent in training")
    if not field.categories:
        values = to_quantities(field.name, cells, types)
        if not field.origin:
            return values
        # In Python's numbers, since even float64 rounds a time in nanoseconds.
        return np.array(
            [math.nan if cell is None else cell - field.origin for cell in cells], float
        )
    if field.open:
        return _encode_open(field, cells, observations)
    index = field.category_index
    try:
        return np.array([math.nan if cell is None else index[value_key(cell)] for cell in cells])
    except KeyError as error:
        raise InputError(
            f"unknown category {error.args[0][1]!r:.60} in field {field.name!r}"
        ) from None


def _encode_open(field: Field, cells: list[Any], observations: Sequence[Observation]) -> np.ndarray:
    """The entry for each cell: another field that it equals, else its value, else `OTHER`."""
    to_quantities(field.name, [cell for cell in cells if type(cell) is float], NUMBERS)
    index, keys = field.category_index, list(map(value_key, cells))
    other = index[value_key(OTHER)]
    entries = np.array([index.get(key, other) for key in keys], float)
    for entry, name in reversed(copies(field.categories)):
        sources = map(value_key, cells_of(name, (), observations)[0])
        entries[[key == source for key, source in zip(keys, sources, strict=True)]] = entry
    entries[[cell is None for cell in cells]] = math.nan
    return entries


def observation_checker(
    spec: Spec, any_value: Collection[str] = ()
) -> Callable[[Any], Observation]:
    """A function that checks one observation as the `Codec` does, and returns it in plain Python.

    A dictionary of plain scalars is only looked over, and comes back as the same object.

    Args:
        spec: Says what an observation holds.
        any_value: The fields in which no category is unknown.
    """
    fields = {
        field.name: dataclasses.replace(field, open=True) if field.name in any_value else field
        for field in spec.fields
    }
    tests = {name: _quick_tests(field) for name, field in fields.items()}
    required = {name for name, field in fields.items() if field.required}

    def check(seen: Any) -> Observation:
        if type(seen) is not dict or not required <= seen.keys() <= tests.keys():
            (named,) = with_known_fields([seen], fields.keys())
            seen = {name: named.get(name) for name in fields if name in named or name in required}
        checked = seen
        for name, value in seen.items():
            test = tests[name].get(type(value))
            if test is None or not test(value):
                checked = {**checked, name: (value := plain(value))}
                test = tests[name].get(type(value))
                if test is None or not test(value):
                    encode_field(fields[name], [checked])
        return checked

    return check


def _quick_tests(field: Field) -> dict[type, Callable[[Any], bool]]:
    """By a value's type, a test that passes good scalars. `encode_field` judges all the rest."""
    tests: dict[type, Callable[[Any], bool]] = {} if field.required else {NoneType: _anything}
    if field.shape:
        return tests
    if field.categories and not field.open:
        for kind in set(map(type, field.categories)):
            tests[kind] = {value for value in field.categories if type(value) is kind}.__contains__
        return tests
    tests |= dict.fromkeys(NUMBERS, lambda value: -LARGEST < value < LARGEST)
    return tests | dict.fromkeys((str, bool) if field.categories else (), _anything)


def _anything(_: Any) -> bool:
    return True
