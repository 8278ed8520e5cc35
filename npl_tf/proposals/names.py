"""Names for proposed programs."""

from collections.abc import Sequence


def new_name(operations: Sequence[str], taken: set[str]) -> str:
    """Names a program after its first and last operation, and adds the name to `taken`."""
    first, last = operations[0], operations[-1]
    stem = f"{first}_to_{last}" if first != last else f"{first}_block"
    name = next(
        n for n in (stem, *(f"{stem}_{i + 2}" for i in range(len(taken)))) if n not in taken
    )
    taken.add(name)
    return name
