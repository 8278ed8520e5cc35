"""Names the arguments of parsed calls, which leave no mark of their own in a flat trace."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from npl_tf.prior.positions import Positions, find, hashed
from npl_tf.traces.spans import Span
from npl_tf.traces.spec import Spec


@dataclasses.dataclass
class CallArguments:
    """Each argument is looked up by the one clue that predicts it best in the annotated calls.

    A clue is nothing, the call's first or last operation, its length, or a cell of what it sees.

    Attributes:
        clues: `[program, slot]`.
        keys, entries: `[rule]`: the commonest entry for a program, a slot and a clue's value.
    """

    clues: np.ndarray
    keys: np.ndarray
    entries: np.ndarray

    @classmethod
    def fit(
        cls, spec: Spec, calls: Sequence[Span], values: np.ndarray, arguments: np.ndarray
    ) -> CallArguments:
        """Takes the calls' `clue_values` `[clue, call]` and their `arguments` `[call, slot]`."""
        clues, rules = np.zeros((len(spec.programs), spec.num_slots), int), {}
        programs = np.array([call[0] for call in calls])
        for program in set(programs.tolist()):
            own = programs == program
            for slot in range(len(spec.programs[program].slots)):
                tables = [_table(row, arguments[own, slot]) for row in values[:, own]]
                # A value that only one call shows confirms nothing.
                hits = [sum(count - 1 for _, count in table.values()) for table in tables]
                clues[program, slot] = best = hits.index(max(hits))
                for clue in {0, best}:
                    for value, (entry, _) in tables[clue].items():
                        rules[hashed(program, slot, clue, value).item()] = entry
        keys = sorted(rules)
        return cls(clues, np.array(keys, np.int64), np.array([rules[key] for key in keys], int))

    def __call__(self, programs: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`[call, slot]`, with 0 in the slots that a program lacks."""
        clues, slots = self.clues[programs], np.arange(self.clues.shape[1])
        values = np.take_along_axis(values.T, clues, axis=1)
        exact = find(self.keys, hashed(programs[:, None], slots, clues, values))
        usual = find(self.keys, hashed(programs[:, None], slots, 0, 0))
        return np.append(self.entries, 0)[np.where(exact < len(self.keys), exact, usual)]


def clue_values(
    positions: Positions, quantiles: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    seen = [bins[starts] for bins in positions.binned(quantiles)]
    first, last = positions.operations[starts], positions.operations[ends - 1]
    return np.stack([np.zeros_like(first), first, last, ends - starts, *seen])


def _table(values: np.ndarray, entries: np.ndarray) -> dict[int, tuple[int, int]]:
    """For each value, its commonest entry and how often they come together."""
    pairs = collections.Counter(zip(values.tolist(), entries.tolist(), strict=True))
    return {value: (entry, count) for (value, entry), count in reversed(pairs.most_common())}
