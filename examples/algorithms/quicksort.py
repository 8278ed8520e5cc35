"""Recursive quicksort, after Cai, Shin and Song (2017). runner.py gives the commands.

The world has an array of digits, the pointers `pivot` and `j`, and a stack of the ranges that are
still to be sorted. `lo` and `hi` are the ends of the top range. The agent sees only comparisons.
"""

import random
from typing import Any

from runner import Agent, Algorithm, command


class Array:
    def __init__(self, size: int, rng: random.Random) -> None:
        self.items = [rng.randrange(10) for _ in range(size)]
        self.ranges = [(0, size - 1)]
        self.pointers: dict[str, int] = {}

    def observe(self) -> dict[str, Any]:
        lo, hi = self.ranges[-1] if self.ranges else (0, 0)
        j = self.pointers.get("j")
        return {
            "lo_below_hi": lo < hi,
            "j_at_hi": j == hi,
            "item_at_most_last": None if j is None else self.items[j] <= self.items[hi],
        }

    def perform(self, name: str, *args: Any) -> None:
        lo, hi = self.ranges[-1]
        match name, *args:
            case "SET", pointer, "lo":
                self.pointers[pointer] = lo
            case "RESET", pointer:
                del self.pointers[pointer]
            case "MOVE", pointer if self.pointers[pointer] < hi:
                self.pointers[pointer] += 1
            case "SWAP", first, second:
                a, b = ({**self.pointers, "hi": hi}[pointer] for pointer in (first, second))
                self.items[a], self.items[b] = self.items[b], self.items[a]
            case "PUSH", "upper" if "j" not in self.pointers:
                self.ranges.append((self.pointers["pivot"] + 1, hi))
            case "PUSH", "lower" if "j" not in self.pointers:  # of the range under the upper part
                self.ranges.append((self.ranges[-2][0], self.pointers["pivot"] - 1))
            case ("POP",) if "j" not in self.pointers:
                self.ranges.pop()
            case _:
                raise ValueError(f"cannot {name}{args}")

    def solved(self) -> bool:
        return self.items == sorted(self.items)


def quicksort(agent: Agent) -> None:
    if agent.sees("lo_below_hi"):
        agent.call(partition)
        agent.do("PUSH", "upper")
        agent.do("PUSH", "lower")
        agent.do("RESET", "pivot")
        agent.call(quicksort)
        agent.call(quicksort)
    agent.do("POP")


def partition(agent: Agent) -> None:
    """Puts the range's last item in its final place, and leaves `pivot` there."""
    agent.do("SET", "pivot", "lo")
    agent.do("SET", "j", "lo")
    agent.call(compswap_loop)
    agent.do("SWAP", "pivot", "hi")
    agent.do("RESET", "j")


def compswap_loop(agent: Agent) -> None:
    if not agent.sees("j_at_hi"):
        agent.call(compswap)
        agent.do("MOVE", "j")
        agent.call(compswap_loop)


def compswap(agent: Agent) -> None:
    if agent.sees("item_at_most_last"):
        agent.do("SWAP", "pivot", "j")
        agent.do("MOVE", "pivot")


ALGORITHM = Algorithm(Array, quicksort, training_sizes=range(1, 7), test_size=500)

if __name__ == "__main__":
    command(ALGORITHM)
