"""A user's questions, from a file in the bAbI format, as a task."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from npl_tf.memory.curriculum import Level
from npl_tf.memory.models.base import MemoryModel
from npl_tf.memory.models.memory_network import QUESTION_SPEC, MemoryNetwork
from npl_tf.memory.models.words import answers_of, vocabulary_of
from npl_tf.memory.tasks.babi import Question, read_questions
from npl_tf.memory.tasks.task import MemoryTask
from npl_tf.memory.tasks.world import QA_TRAINING
from npl_tf.traces.examples import Example

_HELD_OUT = 10  # one story in so many
_MOST_HELD_OUT = 100


class QuestionFile(MemoryTask):
    """Validation takes every tenth story, up to 100. With fewer, it takes the training stories."""

    name = "qa"
    TRAINING = QA_TRAINING

    def __init__(self, path: str | Path) -> None:
        self._questions = read_questions(path)
        self._stories = list({id(q.story): q.story for q in self._questions}.values())
        held = set(map(id, self._stories[_HELD_OUT - 1 :: _HELD_OUT][:_MOST_HELD_OUT]))
        self._train = [q for q in self._questions if id(q.story) not in held]
        self._validation = [q for q in self._questions if id(q.story) in held] or self._train
        self.holds_out = self._validation is not self._train
        self.hops = max(len(question.supports) for question in self._questions)
        # So that each training question comes up about 30 times at least.
        steps = max(QA_TRAINING.steps, 30 * len(self._train) // QA_TRAINING.batch_size)
        self.TRAINING = dataclasses.replace(QA_TRAINING, steps=steps)  # type: ignore[misc]

    def examples(
        self, rng: np.random.Generator, levels: Sequence[Level], split: str
    ) -> Iterator[Example]:
        questions = self._of(split)
        return (questions[i].example() for i in rng.integers(len(questions), size=len(levels)))

    def split(
        self, split: str, count: int, level: Level | None = None, seed: int = 0
    ) -> Iterator[Example]:
        return map(Question.example, self._of(split)[:count])

    def _of(self, split: str) -> list[Question]:
        return self._train if split == "train" else self._validation

    @property
    def example_spec(self) -> dict[str, Any]:
        return QUESTION_SPEC

    def new_model(self, **options: Any) -> MemoryModel:
        sentences = [sentence for story in self._stories for sentence in story]
        vocabulary = vocabulary_of([*sentences, *(question.text for question in self._questions)])
        answers = answers_of(question.answer for question in self._questions)
        return MemoryNetwork(vocabulary, answers, **{"hops": self.hops, **options})

    def __repr__(self) -> str:
        content = self._stories, [question[2:] for question in self._questions]
        return f"QuestionFile({hashlib.sha256(repr(content).lower().encode()).hexdigest()})"
