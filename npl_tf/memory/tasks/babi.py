"""Reads stories and questions in the bAbI text format. docs/memory.md gives it."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from npl_tf.errors import InputError
from npl_tf.files.lines import read_lines
from npl_tf.memory.models.memory_network import MAX_HOPS
from npl_tf.memory.models.words import MAX_SENTENCES, MAX_WORDS
from npl_tf.traces.examples import Example

_MAX_LINE_BYTES = 2**20
_NUMBERED = re.compile(r"([0-9]{1,9})\s+(.*)")
_WORD = re.compile(r"[^\W_]+")


class Question(NamedTuple):
    source: str  # the file and the line
    story: list[str]  # shared with its other questions
    told: int  # how many of its sentences come before this question
    text: str
    answer: str
    supports: tuple[int, ...]  # sentences, from 1

    def example(self) -> Example:
        return {
            "story": "\n".join(self.story[: self.told]),
            "question": self.text,
            "answer": self.answer,
            "supports": np.array(self.supports, np.int32),
            "source": self.source,
        }


def read_questions(path: str | Path) -> list[Question]:
    questions = [item for item in _parse(_lines(path)) if isinstance(item, Question)]
    if not questions:
        raise InputError(f"{path} has no question with a tab, its answer, a tab and its supports")
    return questions


def read_story(path: str | Path) -> list[str]:
    """The sentences of one story, as plain text or in numbered bAbI lines."""
    lines = _lines(path)
    if (first := next(lines, None)) is None:
        raise InputError(f"{path} is empty; it needs a story, one sentence a line")
    lines = itertools.chain([first], lines)
    if _NUMBERED.fullmatch(first[1]):
        story, *others = itertools.islice((s for s in _parse(lines) if isinstance(s, list)), 2)
        if others:
            raise InputError(f"{path} has more than one story: its lines count from 1 again")
        return story
    story = []
    for source, text in lines:
        for sentence in re.split(r"(?<=[.!?])\s+", text):
            _tell(story, sentence, source)
    return story


def _lines(path: str | Path) -> Iterator[tuple[str, str]]:
    for source, text in read_lines(Path(path), _MAX_LINE_BYTES):
        if "\r" in text or "\0" in text:
            raise InputError(f"{source}: save the file as UTF-8, with lines that end in LF or CRLF")
        yield source, text


def _parse(lines: Iterable[tuple[str, str]]) -> Iterator[Question | list[str]]:
    """Each question, and each story as it begins. A story's list goes on growing."""
    story: list[str] = []
    slots: dict[str, int] = {}  # from a statement's number to its place in the story
    expected = 1
    for source, line in lines:
        if not (match := _NUMBERED.fullmatch(line)):
            raise InputError(f"{source}: expected a number, a space and a sentence")
        number, fields = int(match[1]), [field.strip() for field in match[2].split("\t")]
        if number == 1:
            story, slots = [], {}
            yield story
        elif number != expected:
            raise InputError(f"{source}: it is numbered {number}, but should be {expected} or 1")
        expected = number + 1
        if len(fields) == 1 and "?" not in fields[0]:
            _tell(story, fields[0], source)
            slots[str(number)] = len(story)
            continue
        if len(fields) != 3 or not all(fields):
            raise InputError(
                f"{source}: a question needs a tab, its answer, a tab and its supporting lines"
            )
        text, answer, supports = fields[0], fields[1], fields[2].split()
        _check_words(text, source)
        if len(supports) > MAX_HOPS:
            raise InputError(f"{source}: over the limit of {MAX_HOPS} supporting facts")
        for support in supports:
            if support.lstrip("0") not in slots:
                raise InputError(
                    f"{source}: the supporting fact {support:.20} is not the number of an earlier "
                    "statement in this story"
                )
        places = tuple(slots[support.lstrip("0")] for support in supports)
        yield Question(source, story, len(story), text, answer, places)


def _tell(story: list[str], sentence: str, source: str) -> None:
    _check_words(sentence, source)
    if len(story) == MAX_SENTENCES:
        raise InputError(f"{source}: the story is over the limit of {MAX_SENTENCES:,} sentences")
    story.append(sentence)


def _check_words(sentence: str, source: str) -> None:
    if not 0 < (count := len(_WORD.findall(sentence))) <= MAX_WORDS:
        raise InputError(f"{source}: a sentence needs 1 to {MAX_WORDS} words, but has {count:,}")
