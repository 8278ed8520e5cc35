"""The two kinds of line in an outline: a trace's heading, and an action.

    trace 0 annotated 0b7d51e83fa9c1d2
        GO_TO(door):
            FORWARD
        LOOK: nothing
        "say: hi"("to whom?", 2)

A call ends in a colon. Text that is not plain is spelled as in JSON.
"""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from npl_tf.errors import InputError
from npl_tf.traces.authorship import checksum, without_model_labels
from npl_tf.traces.trace import OP, PUSH, Action, Trace, Value, plain_number

FLAT, PARTIAL, ANNOTATED, MODEL = STATES = ("flat", "partial", "annotated", "model-labelled")
EMPTY = "nothing"

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_ARGUMENT = rf'{_QUOTED}|[^",()#\s][^",()#]*+'
_ACTION = re.compile(
    rf'(?P<name>{_QUOTED}|[^"():#]++)\s*+'
    rf"(?:\(\s*+(?P<args>(?:{_ARGUMENT})(?:\s*+,\s*+(?:{_ARGUMENT}))*+)?\s*+\))?\s*+"
    rf"(?P<colon>:\s*+(?P<empty>{EMPTY})?)?\s*+(?:#.*)?"
)
_HEADING = re.compile(r"trace\s+(\d{1,18})\s+([a-z-]+)(?:\s+([0-9a-f]{16}))?\s*(?:#.*)?")
_PLAIN = re.compile(r"\w[\w.+/@-]*+(?: [\w.+/@-]++)*+")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}


class Seal(NamedTuple):
    """Checksums in a heading, by which an edit is told from a file that has changed since."""

    identity: str  # of the trace's id
    labels: str  # of what a person had given
    shown: str  # of what the outline showed

    @classmethod
    def of(cls, trace: Trace, state: str, tree: Sequence[Action]) -> Seal:
        given = without_model_labels(trace)
        marks = [(spell(call), start, end) for call, start, end in given.marks]
        return cls(
            checksum(str(trace.extras.get("id")))[:4],
            checksum([given.annotated, marks, *map(spell, given.actions)])[:4],
            checksum([state, *map(spell, tree)]),
        )


class Heading(NamedTuple):
    number: int
    state: str
    seal: Seal | None

    def __str__(self) -> str:
        return f"trace {self.number} {self.state} {''.join(self.seal or ())}"


def read_heading(text: str) -> Heading:
    if not (match := _HEADING.fullmatch(text)):
        raise InputError("expected a heading such as `trace 0 flat`; indent an action's line")
    number, state, seal = match.groups()
    if state not in STATES:
        raise InputError(f"a heading says one of {', '.join(STATES)}, got {state!r:.40}")
    return Heading(int(number), state, Seal(seal[:4], seal[4:8], seal[8:]) if seal else None)


def spell(action: Action) -> str:
    """Equal actions, and no others, have one spelling."""
    args = f"({', '.join(map(spell_value, action.args))})" if action.args else ""
    return f"{spell_name(action.name)}{args}{':' * (action.kind == PUSH)}"


def spell_name(name: str) -> str:
    return name if _PLAIN.fullmatch(name) and _is_stable(name) else _quoted(name)


def spell_value(value: Value) -> str:
    if not isinstance(value, str):
        return json.dumps(plain_number(value))
    return _quoted(value) if value in _WORDS or _NUMBER.fullmatch(value) else spell_name(value)


def _quoted(text: str) -> str:
    # An editor may turn a run of spaces into a tab.
    return json.dumps(text, ensure_ascii=not _is_stable(text)).replace("  ", " \\u0020")


def _is_stable(text: str) -> bool:
    """Whether a terminal shows the text, and an editor that normalises Unicode leaves it alone."""
    return text.isprintable() and unicodedata.is_normalized("NFC", text)


def read_action(text: str) -> tuple[Action, bool]:
    """A line's action, and whether it is a call whose actions follow."""
    if not (match := _ACTION.fullmatch(text)):
        raise InputError(
            f"cannot read {text!r:.60}; write NAME or NAME(ARGUMENT, ...), with a colon after a "
            "call, and put text that has any of ( ) , : # in double quotes"
        )
    try:
        name = json.loads(match["name"]) if text[0] == '"' else match["name"].strip()
        args = tuple(map(_read_value, map(str.strip, re.findall(_ARGUMENT, match["args"] or ""))))
    except ValueError as error:
        raise InputError(f"cannot read {text!r:.60}: {error}") from None
    if not name:
        raise InputError("a name cannot be empty")
    is_call = match["colon"] is not None
    return Action(PUSH if is_call else OP, name, args), is_call and not match["empty"]


def _read_value(word: str) -> Value:
    if not word.startswith('"') and not _NUMBER.fullmatch(word):
        return _WORDS.get(word, word)
    if isinstance(value := json.loads(word), float) and not math.isfinite(value):
        raise ValueError("a number must be finite")
    return plain_number(value)
