"""Cuts call trees into each program's calls, and labels their actions."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from npl_tf.traces.trace import OP, POP, PUSH, Action, Observation, Trace, call

# What the nodes of one graph must share to be merged: a kind, a name and, for each argument, None
# or its text. With text, MOVE("left") and MOVE("right") count as different actions.
Label = tuple[int, str, tuple[Any, ...]]
RETURN_LABEL: Label = (POP, "", ())
Keywords = Mapping[tuple[int, str, int], set[str]]  # by an action's kind, name and slot

_MOST_KEYWORDS = 12


class Call(NamedTuple):
    """One call's own actions, each with what was observed before it."""

    args: tuple[Any, ...]
    actions: list[Action]
    observations: list[Observation]


def calls_of(trees: Iterable[tuple[Trace, Sequence[Action]]]) -> dict[str, list[Call]]:
    """Each program's calls, from traces and their trees."""
    calls = collections.defaultdict(list)
    for trace, actions in trees:
        stack: list[Call] = []
        position = 0
        for action in (call(trace.program), *actions):
            if stack:
                stack[-1].actions.append(action)
                stack[-1].observations.append(trace.observations[position])
            if action.kind == PUSH:
                stack.append(Call(action.args, [], []))
                calls[action.name].append(stack[-1])
            elif action.kind == OP:
                position += 1
            else:
                stack.pop()
    return calls


def find_keywords(calls: Sequence[Call]) -> Keywords:
    """The words that an action's slot takes, if they are few and not copied from anywhere."""
    words: dict[tuple[int, str, int], set[Any]] = collections.defaultdict(set)
    keywords: dict[tuple[int, str, int], set[str]] = collections.defaultdict(set)
    for args, actions, observations in calls:
        for (kind, name, values), seen in zip(actions, observations, strict=True):
            for slot, value in enumerate(values):
                words[kind, name, slot].add(value)
                if isinstance(value, str) and value not in args and value not in seen.values():
                    keywords[kind, name, slot].add(value)
    return {
        key: some
        for key, some in keywords.items()
        if len(some) <= _MOST_KEYWORDS and len(words[key]) > 1
    }


def label_of(action: Action, keywords: Keywords) -> Label:
    kind, name, args = action
    words = (
        v if v in keywords.get((kind, name, slot), ()) else None for slot, v in enumerate(args)
    )
    return kind, name, tuple(words)
