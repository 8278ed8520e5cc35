"""Identifies a run's data and settings, so that it resumes only from its own checkpoint."""

import collections
import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from npl_tf.traces.examples import Example
from npl_tf.traces.spec import Spec

# The attributes that a fingerprint covers. With others, no stored one would match.
_HASHED = {"Spec": "fields operations programs", "Symbol": "name slots"}
_HASHED["Field"] = "name categories low high shape"


def fingerprint_of(spec: Spec, settings: tuple[Any, ...], examples: Iterable[Example]) -> str:
    digest = hashlib.sha256(repr((_hashed(spec), *settings)).encode())
    for example in examples:
        for key in ("observations", "actions", "program", "annotated"):
            digest.update(np.asarray(example[key]).tobytes())
    return digest.hexdigest()


def _hashed(value: Any) -> Any:
    """A Spec, or a part of one, as named tuples of its `_HASHED` attributes."""
    kind = type(value).__name__
    if kind in _HASHED:
        parts = {name: _hashed(getattr(value, name)) for name in _HASHED[kind].split()}
        return collections.namedtuple(kind, parts)(**parts)
    return tuple(map(_hashed, value)) if isinstance(value, tuple) else value
