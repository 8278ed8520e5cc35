"""Finds the repeated sequences of operations that compress a log which no script explains.

As in byte-pair encoding, two neighbouring symbols become a new one, again and again, while that
makes the log and its dictionary shorter. The symbols that are left become calls.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from npl_tf.proposals.names import new_name
from npl_tf.scripts.search.rules import listing_bits
from npl_tf.traces.trace import Mark, Trace, call

_MOST_MERGES = 200
_MOST_PROGRAMS = 32
_GAP = 0  # the symbol between two traces


def find_segments(traces: Sequence[Trace], taken: set[str]) -> list[list[Mark]]:
    """Each trace's calls. `taken` holds the names that no program may get."""
    names = sorted({action.name for trace in traces for action in trace.operations})
    numbers = {name: number for number, name in enumerate(names, 1)}
    spellings: list[tuple[str, ...]] = [(), *((name,) for name in names)]
    text = np.array([n for t in traces for n in (*(numbers[a.name] for a in t.operations), _GAP)])
    for _ in range(_MOST_MERGES):
        if not (pair := _best_pair(text, len(spellings))):
            break
        places = np.flatnonzero((text[:-1] == pair[0]) & (text[1:] == pair[1]))
        # In a run of one symbol, every other place starts a pair.
        starts = np.maximum.accumulate(np.where(np.diff(places, prepend=-2) > 1, places, 0))
        places = places[(places - starts) % 2 == 0]
        text[places] = len(spellings)
        text = np.delete(text, places + 1)
        spellings.append(spellings[pair[0]] + spellings[pair[1]])

    counts, lengths = np.bincount(text, minlength=len(spellings)), list(map(len, spellings))
    saved = (counts - 1) * (np.array(lengths) - 1) * (counts > 1)
    best = [symbol for symbol in np.argsort(-saved)[:_MOST_PROGRAMS].tolist() if saved[symbol] > 0]
    calls = {symbol: call(new_name(spellings[symbol], taken)) for symbol in best}
    trees = []
    for symbols in np.split(text, np.flatnonzero(text == _GAP) + 1)[:-1]:
        ends = list(itertools.accumulate(lengths[symbol] for symbol in symbols))
        found = zip(symbols.tolist(), ends, strict=True)
        trees.append([Mark(calls[s], end - lengths[s], end) for s, end in found if s in calls])
    return trees


def _best_pair(text: np.ndarray, size: int) -> tuple[int, int] | None:
    """The two symbols whose merging saves the most bits, if any does."""
    inside = (text[:-1] != _GAP) & (text[1:] != _GAP)
    keys, found = np.unique((text[:-1] * size + text[1:])[inside], return_counts=True)
    if not len(keys):
        return None
    firsts, seconds = np.divmod(keys, size)
    counts = np.bincount(text, minlength=size)
    found = np.where(firsts == seconds, np.minimum(found, counts[firsts] // 2), found)
    after = np.tile(np.r_[counts, 0][:, None], min(len(keys), 256))
    tried = np.argsort(-found, kind="stable")[: after.shape[1]]
    for symbols, change in ((firsts[tried], -1), (seconds[tried], -1), (size, 1)):
        after[symbols, np.arange(len(tried))] += change * found[tried]
    bits = listing_bits(after) + 3 * math.log2(size)
    best = tried[np.argmin(bits)]
    return (firsts[best], seconds[best]) if bits.min() < listing_bits(counts) else None
