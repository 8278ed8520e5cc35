"""The tasks of Learning to Execute. A hash of each prompt puts it in one split for good."""

import abc
import dataclasses
import random
import string
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from npl_tf.errors import InputError
from npl_tf.memory.curriculum import Level
from npl_tf.memory.models.base import MemoryModel
from npl_tf.memory.models.character_lstm import TEXT_SPEC, CharacterLSTM
from npl_tf.memory.tasks.task import SPLITS, MemoryTask, Training
from npl_tf.traces.examples import Example

ALPHABET = f"{string.digits}{string.ascii_lowercase} \n()+-*=<>:;"

_VARIABLES = "abcdefghij"


class TextTask(MemoryTask):
    PAPER_MODEL: ClassVar = {"units": 400}

    @abc.abstractmethod
    def _pose(self, rng: random.Random, *level: int) -> tuple[str, str]:
        """A prompt and its answer."""

    @abc.abstractmethod
    def longest_answer(self, *level: int) -> int: ...

    def _key(self, prompt: str, answer: str) -> str:
        return prompt

    @property
    def _shares(self) -> int:
        """One prompt in so many is for validation, and one for the test. A multiple of 3."""
        return 3

    def _split_of(self, prompt: str, answer: str) -> str:
        share = zlib.crc32(self._key(prompt, answer).encode()) % self._shares
        return SPLITS[share] if share < len(SPLITS) else "train"

    def examples(
        self, rng: np.random.Generator, levels: Sequence[Level], split: str
    ) -> Iterator[Example]:
        if split not in SPLITS:
            raise InputError(f"the split must be one of {SPLITS}, got {split!r}")
        # NumPy's generator is several times as slow for one number at a time.
        scalars = random.Random(int(rng.integers(2**63)))
        for level in levels:
            while True:
                prompt, answer = self._pose(scalars, *level)
                if self._split_of(prompt, answer) == split:
                    break
            yield {"prompt": prompt, "answer": answer}

    @property
    def example_spec(self) -> dict[str, Any]:
        return TEXT_SPEC

    def new_model(self, **options: Any) -> MemoryModel:
        # With room for levels above the one that it trains for.
        longest = 2 * self.longest_answer(*self.level())
        return CharacterLSTM(ALPHABET, **{"max_answer": longest, **options})


@dataclasses.dataclass(frozen=True)
class Execute(TextTask):
    """Short Python programs; the answer is the number that each prints."""

    length: int = 1
    nesting: int = 1

    name = "execute"
    RANGES: ClassVar = {"length": (1, 50), "nesting": (1, len(_VARIABLES))}
    TRAINING = Training(steps=8000, batch_size=128, curriculum="combined")
    PAPER: ClassVar = {"length": 6, "nesting": 3}

    @property
    def _shares(self) -> int:
        # There are just ten programs like `print(7)`, and a third of them is too few to learn from.
        return 12 if self.length == 1 else 3

    def _pose(self, rng: random.Random, *level: int) -> tuple[str, str]:
        return random_program(rng, *level)

    def longest_answer(self, *level: int) -> int:
        length, nesting = level
        return len(str(-(10**length) * (4 * length + 1) ** nesting))


@dataclasses.dataclass(frozen=True)
class AddNumbers(TextTask):
    """Programs that print the sum of two numbers of the same length."""

    length: int = 3

    name = "execute-addition"
    RANGES: ClassVar = {"length": (1, 1000)}
    TRAINING = Training(steps=8000, rounds=2, batch_size=128, curriculum="combined")
    PAPER: ClassVar = {"length": 9}

    def _pose(self, rng: random.Random, *level: int) -> tuple[str, str]:
        a, b = (rng.randrange(10 ** (level[0] - 1), 10 ** level[0]) for _ in "ab")
        return f"print({a}+{b})", str(a + b)

    def longest_answer(self, *level: int) -> int:
        return level[0] + 1


@dataclasses.dataclass(frozen=True)
class Memorise(TextTask):
    """Digits, which the prompt may show in `reverse` and may `double`; the answer repeats them."""

    length: int = 10
    reverse: bool = False
    double: bool = False

    name = "execute-memorise"
    RANGES: ClassVar = {"length": (1, 1000)}
    TRAINING = Training(steps=3000, batch_size=128, curriculum="combined")
    PAPER: ClassVar = {"length": 35}

    def _pose(self, rng: random.Random, *level: int) -> tuple[str, str]:
        digits = "".join(rng.choices(string.digits, k=level[0]))
        return ";".join([digits[::-1] if self.reverse else digits] * (1 + self.double)), digits

    def _key(self, prompt: str, answer: str) -> str:
        return answer

    def longest_answer(self, *level: int) -> int:
        return level[0]


def random_program(rng: random.Random, length: int, nesting: int) -> tuple[str, str]:
    """A program of `nesting` operations, each on the result of the last; and what it prints."""
    lines: list[str] = []
    names = iter(rng.sample(_VARIABLES, nesting))

    def number() -> tuple[str, int]:
        value = rng.randint(1, 10**length)
        return str(value), value

    def operands(count: int) -> list[tuple[str, int]]:
        drawn = [number() for _ in range(count - 1)]
        drawn.insert(rng.randrange(count), (text, value))
        return drawn

    text, value = number()
    for _ in range(nesting):
        kind = rng.choice(("add", "multiply", "identity", "assign", "loop", "choose"))
        sign, factor = rng.choice((("+", 1), ("-", -1)))
        times = rng.randint(1, 4 * length)
        if kind == "multiply":
            text, value = f"({text}*{times})" if factor > 0 else f"({times}*{text})", value * times
        elif kind == "choose":
            (a, left), (b, right), (c, chosen), (d, other) = operands(4)
            text = f"({c} if {a}{'<' if factor > 0 else '>'}{b} else {d})"
            value = chosen if factor * left < factor * right else other
        elif kind != "identity":
            (a, left), (b, right) = operands(2)
            if kind != "add":
                lines.append(f"{(name := next(names))}={a}")
                a = name
            if kind == "loop":
                lines.append(f"for x in range({times}):{a}{sign}={b}")
                text, value = a, left + factor * times * right
            else:
                text, value = f"({a}{sign}{b})", left + factor * right
    return "\n".join([*lines, f"print({text})"]), str(value)
