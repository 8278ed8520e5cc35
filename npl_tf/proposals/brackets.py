"""Finds operations that pair up like brackets, such as going down a tree and up again.

What lies between such a pair may be a recursive call. The stack then remembers what no observation
shows: which way the run came.
"""

import collections
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from npl_tf.traces.trace import Action, Mark, Trace, call

_MOST_TOKENS = 12
_LEAST_CLOSED = 0.2  # the share of opening brackets that are closed; a search stops at its goal
_MOST_PASSED = 4  # values that a call is given

# How an operation may be known as a bracket, from itself and the name of the next one.
_TOKENS: Sequence[Callable[[Action, str], Hashable]] = (
    lambda action, _: action.name,
    lambda action, _: action[1:],
    lambda action, following: (action.name, following),
)


class Brackets(NamedTuple):
    token: Callable[[Action, str], Hashable]
    opening: tuple[Hashable, ...]
    closing: tuple[Hashable, ...]

    def pairs(self, trace: Trace) -> list[tuple[int, int]]:
        """The operations that open and close each pair. The trace's end closes the rest."""
        tokens, opened, pairs = _tokens(self.token, trace), [], []
        for position, token in enumerate(tokens):
            if token in self.opening:
                opened.append(position)
            elif token in self.closing and opened:
                pairs.append((opened.pop(), position))
        return pairs + [(position, len(tokens)) for position in reversed(opened)]


def find_brackets(traces: Sequence[Trace]) -> list[Brackets]:
    """Those that nest in every trace, and more deeply in some. The likeliest come first."""
    found: dict[bytes, Brackets] = {}
    for token in _TOKENS:
        sequences = [_tokens(token, trace) for trace in traces]
        tokens = [one for sequence in sequences for one in sequence]
        common = [one for one, _ in collections.Counter(tokens).most_common(_MOST_TOKENS)]
        lengths = np.array(list(map(len, sequences)))
        firsts = np.repeat(np.cumsum(lengths) - lengths, lengths)
        counts = {}  # of each set of tokens, so far in its trace
        for size in (1, 2):
            for some in itertools.combinations(common, size):
                totals = np.cumsum([0, *(one in some for one in tokens)])
                counts[some] = totals[1:] - totals[firsts]
        for opening, closing in itertools.permutations(counts, 2):
            depths = counts[opening] - counts[closing]
            if set(opening).isdisjoint(closing) and depths.min() >= 0 and depths.max() >= 2:
                found.setdefault(depths.tobytes(), Brackets(token, opening, closing))
    scored = [(_score(brackets, traces), brackets) for brackets in found.values()]
    return [brackets for score, brackets in sorted(scored, key=lambda one: -one[0]) if score > 0]


def _tokens(token: Callable[[Action, str], Hashable], trace: Trace) -> list[Hashable]:
    operations = trace.operations
    following = [*(action.name for action in operations[1:]), ""]
    return list(map(token, operations, following, strict=False))


def _score(brackets: Brackets, traces: Sequence[Trace]) -> float:
    """True brackets are closed, undo what they did, and have arguments that answer each other."""
    alike, total = [], 0
    answers: dict[Action, collections.Counter[Action]] = collections.defaultdict(
        collections.Counter
    )
    for trace in traces:
        operations = trace.operations
        for start, end in brackets.pairs(trace):
            total += 1
            if end < len(operations):
                before, after = trace.observations[start], trace.observations[end + 1]
                alike.append(
                    sum(after.get(k) == v for k, v in before.items()) / max(len(before), 1)
                )
                answers[operations[start]][operations[end]] += 1
    if len(alike) < max(_LEAST_CLOSED * total, 1):
        return 0.0
    answered = sum(max(counts.values()) for counts in answers.values()) / len(alike)
    return len(alike) / total / 2 + float(np.mean(alike)) + answered


def calls_between(brackets: Brackets, trace: Trace, name: str, anchor: float | None) -> list[Mark]:
    """A call between each pair.

    Args:
        anchor: If set, each call is given the values that its operations use, in the order in which
            they come up from so far into its own operations: 0 is the first, and 1 the last.
    """
    operations, stretches = trace.operations, list[Mark]()
    inner: list[tuple[int, int]] = []  # the calls so far that no other encloses
    for opener, end in brackets.pairs(trace):
        start, nested = opener + 1, set[int]()
        while inner and inner[-1][0] >= start:
            covered = range(*inner.pop())
            nested.update(covered if anchor is not None else ())
        inner.append((start, end))
        args: list[Any] = []
        if anchor is not None:
            own = [i for i in range(start, end) if i not in nested and operations[i].args]
            first = round(anchor * (len(own) - 1))
            args = list(_values(operations, [*own[first:], *own[:first], *sorted(nested)]))
        stretches.append(Mark(call(name, *args), start, end))
    return stretches[::-1]


def _values(operations: Sequence[Action], positions: Sequence[int]) -> Iterator[Any]:
    values = dict.fromkeys(value for position in positions for value in operations[position].args)
    return itertools.islice(values, _MOST_PASSED + 1)


def has_arguments(trees: Sequence[Sequence[Mark]]) -> bool:
    """Whether every call was given the same few number of values."""
    counts = {len(stretch.call.args) for stretches in trees for stretch in stretches}
    return len(counts) == 1 and 0 < counts.pop() <= _MOST_PASSED
