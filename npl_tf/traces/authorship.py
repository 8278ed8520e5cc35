"""Who labelled a trace's tree: a person, whose work is never replaced, or a model.

A model signs its tree with a checksum, as in "model 3fa9c1d2". So a tree that someone then corrects
in any editor counts as a person's, even if they leave the signature alone.
"""

import dataclasses
import json
import re
import zlib
from collections.abc import Iterable
from typing import Any

from npl_tf.errors import InputError
from npl_tf.traces.trace import OP, Action, Trace, plain_number

KEY, PERSON, MODEL = "labelled_by", "person", "model"
PARSE_KEYS = (
    KEY,
    "confidence",
    "call_confidence",
    "expected_errors",
    "open_tree",
    "unknown",
    "error",
)

_AUTHOR = re.compile(rf"{PERSON}|{MODEL}( [0-9a-f]{{8}})?")


def checksum(value: Any) -> str:
    return f"{zlib.crc32(json.dumps(value, default=str).encode()):08x}"


def signature(tree: Iterable[Action]) -> str:
    """It covers the calls and where they lie, but not how a log's operations are read."""
    steps = [a.kind == OP or (a.name, *map(plain_number, a.args)) for a in tree]
    return f"{MODEL} {checksum(steps)}"


def check_author(author: Any, where: str) -> None:
    if not isinstance(author, str) or not _AUTHOR.fullmatch(author):
        raise InputError(f'{where} must be "{PERSON}" or "{MODEL}", got {author!r:.60}')


def is_model_labelled(trace: Trace) -> bool:
    """npl_tf 0.1 signed nothing, but gave a confidence below 1 only to its own trees."""
    if not trace.annotated:
        return False
    if KEY not in trace.extras:
        return trace.extras.get("confidence", 1) < 1
    return trace.extras[KEY] == MODEL or trace.extras[KEY] == signature(trace.actions)


def is_person_labelled(trace: Trace) -> bool:
    return trace.annotated and not is_model_labelled(trace)


def signed(trace: Trace) -> Trace:
    """The annotated trace, with its tree recorded as a model's."""
    return dataclasses.replace(trace, extras={**trace.extras, KEY: signature(trace.actions)})


def without_parse_keys(trace: Trace) -> Trace:
    extras = {key: value for key, value in trace.extras.items() if key not in PARSE_KEYS}
    return dataclasses.replace(trace, extras=extras)


def without_model_labels(trace: Trace) -> Trace:
    """What a person gave: their tree, or else the flat trace with any marks."""
    return without_parse_keys(trace.flat()) if is_model_labelled(trace) else trace
