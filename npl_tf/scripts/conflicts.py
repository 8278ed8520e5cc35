"""Finds two traces that act differently on the same observations, which no program can explain."""

import collections
from collections.abc import Sequence

from npl_tf.traces.trace import RETURN, Observation, Trace


def find_conflict(traces: Sequence[Trace]) -> str | None:
    """Says where two traces first part, although all that they saw and did before is the same."""
    by_program = collections.defaultdict(list)
    for trace in traces:
        by_program[trace.program].append((trace, trace.operations + [RETURN] * trace.finished))
    groups, position = list(by_program.values()), 0
    while groups:
        alike = collections.defaultdict(list)
        for index, group in enumerate(groups):
            for trace, actions in group:
                if position < len(actions):
                    alike[index, _key(trace.observations[position])].append((trace, actions))
        groups = [group for group in alike.values() if len(group) > 1]
        for (first, actions), *others in groups:
            for other, own in others:
                if repr(own[position]) != repr(actions[position]):
                    return (
                        f"{first.name} and {other.name} act differently on the same observations: "
                        f"at operation {position + 1:,}, {actions[position]} and {own[position]}"
                    )
        position += 1
    return None


def _key(seen: Observation) -> str:
    return repr(sorted(item for item in seen.items() if item[1] is not None))
