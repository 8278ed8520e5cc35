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
# After full stops and the like, with any closing quotes or brackets, but not within "3.5".
_SENTENCE_END = re.compile(r"""(?:[!?…\u3002\uff01\uff1f]|(?<!\d)\.|\.(?!\d))+["'”\u2019»)\]」]*""")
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
    questions = [item for item in _items_in(_lines(path)) if isinstance(item, Question)]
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
        story, *others = itertools.islice((s for s in _items_in(lines) if isinstance(s, list)), 2)
        if others:
            raise InputError(f"{path} has more than one story: its lines count from 1 again")
        return story
    story = []
    for source, sentence in _sentences(list(lines)):
        _tell(story, sentence, source)
    return story


def _sentences(lines: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Splits plain text, in which a sentence may wrap, or may end with its line and no stop."""
    has_stops = any(_SENTENCE_END.search(text) for _, text in lines)
    unfinished, where, follows_stop = "", "", False
    for source, text in lines:
        if unfinished:
            # "Mary went to" goes on in "the office". Before "John", the line may have ended.
            if not _is_capitalised(text) and (follows_stop or _is_capitalised(unfinished)):
                text = f"{unfinished} {text}"
            elif has_stops:
                raise InputError(
                    f"{where}: {unfinished[-40:]!r} may end here or go on in the next line; "
                    "end it with a full stop, or join the lines"
                )
            else:
                yield where, unfinished
        start = 0
        for end in _SENTENCE_END.finditer(text):
            yield source, text[start : end.end()].strip()
            start = end.end()
        follows_stop = start > 0 or (follows_stop and bool(unfinished))
        unfinished, where = text[start:].strip(), source
        if unfinished:
            _check_words(unfinished, source)
    if unfinished:
        yield where, unfinished


def _is_capitalised(text: str) -> bool:
    word = _WORD.search(text)
    return word is not None and word[0][0].isupper()


def _lines(path: str | Path) -> Iterator[tuple[str, str]]:
    for source, text in read_lines(Path(path), _MAX_LINE_BYTES):
        if "\r" in text or "\0" in text:
            raise InputError(f"{source}: save the file as UTF-8, with lines that end in LF or CRLF")
        yield source, text


def _items_in(lines: Iterable[tuple[str, str]]) -> Iterator[Question | list[str]]:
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
