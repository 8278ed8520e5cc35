"""Drawing problems that differ from each other."""

from collections.abc import Callable, Hashable

_PATIENCE = 1000


def draw_distinct[P: Hashable](sample: Callable[[], P], count: int, taken: set[P]) -> list[P]:
    """Draws `count` problems outside `taken`, and adds them to it.

    Returns fewer only when the problems have run out, as the 100 one-digit sums do.
    """
    problems: list[P] = []
    misses = 0
    while len(problems) < count and misses < _PATIENCE:
        problem = sample()
        if problem in taken:
            misses += 1
        else:
            misses = 0
            taken.add(problem)
            problems.append(problem)
    return problems
