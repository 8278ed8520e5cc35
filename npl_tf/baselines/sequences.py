"""How the paper's sequence baselines see a problem. They never observe the world as they act."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from npl_tf.baselines.sequence_lstm import UNSCORED
from npl_tf.errors import InputError
from npl_tf.tasks import Addition, NanoCraft, Task
from npl_tf.tasks.addition import Sum
from npl_tf.tasks.task import Problem
from npl_tf.traces.examples import pad_stack
from npl_tf.traces.trace import OP

END = "X"


class TokenSequence(NamedTuple):
    inputs: Sequence[Sequence[Hashable]]  # [step, channel]
    outputs: Sequence[Hashable]  # of the last steps


def seq2seq(task: Task, problem: Problem) -> TokenSequence:
    """Reads the problem, then writes the sum, or else the operations, one token after another.

    >>> "".join(token for token, in seq2seq(Addition(), Sum("90", "160")).inputs)
    '90X160X250'
    """
    answer: Sequence[Hashable]
    if isinstance(task, Addition):
        question, answer = list(END.join(problem)), task.solution(problem)
    else:
        question = str(problem).split() if isinstance(task, NanoCraft) else list(str(problem))
        answer = [action for action in task.expert(problem) if action.kind == OP]
    return TokenSequence([[token] for token in (*question, END, *answer)], [*answer, END])


def s2s_easy(task: Task, problem: Sum) -> TokenSequence:
    """Appendix A.6.1: reads a column of both operands, from the right, and writes its digit.

    >>> s2s_easy(Addition(), Sum("90", "160"))
    TokenSequence(inputs=[('0', '0'), ('9', '6'), ('0', '1'), ('0', '0')], outputs='0520')
    """
    if not isinstance(task, Addition):
        raise InputError(f"S2S-Easy is for addition alone, not {task.name}")
    a, b, total = (n.zfill(problem.digits + 1)[::-1] for n in (*problem, task.solution(problem)))
    return TokenSequence(list(zip(a, b, strict=True)), total)


class Tokens:
    """Numbers the tokens of some training sequences. 0 is padding, and any other token."""

    def __init__(self, sequences: Iterable[TokenSequence]) -> None:
        self._numbers: dict[Hashable, int] = {}
        for inputs, outputs in sequences:
            for token in (*(token for step in inputs for token in step), *outputs):
                self._numbers.setdefault(token, len(self._numbers) + 1)

    def __len__(self) -> int:
        return len(self._numbers) + 1

    def encode(self, sequences: Sequence[TokenSequence]) -> tuple[np.ndarray, np.ndarray]:
        """A `SequenceLSTM`'s inputs and targets. No output matches an unknown target."""
        number = self._numbers.get
        rows = [
            np.array([[number(t, 0) for t in step] for step in s.inputs], np.int32)
            for s in sequences
        ]
        inputs = pad_stack(rows, len(rows), max(map(len, rows)))
        targets = np.full(inputs.shape[:2], UNSCORED, np.int32)
        for target, (steps, outputs) in zip(targets, sequences, strict=True):
            numbers = [number(token, len(self)) for token in outputs]
            target[len(steps) - len(outputs) : len(steps)] = numbers
        return inputs, targets
