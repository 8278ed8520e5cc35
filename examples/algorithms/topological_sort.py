"""Recursive topological sort, after Cai, Shin and Song (2017). runner.py gives the commands.

A depth-first search of a graph without cycles. A vertex is white until it is reached, grey while it
is explored, and then black. The world has a `start` pointer that passes over all vertices, an
active vertex, a stack of vertices, and for each vertex a pointer into its children.
"""

import random
from typing import Any

from runner import Agent, Algorithm, command


class Graph:
    def __init__(self, size: int, rng: random.Random) -> None:
        rank = rng.sample(range(size), size)
        self.children = [
            [b for b in range(size) if rank[a] < rank[b] and rng.random() < min(0.5, 6 / size)]
            for a in range(size)
        ]
        self.colours = dict.fromkeys(range(size), "white")
        self.passed = [0] * size  # how many of each vertex's children its pointer has passed
        self.start = self.active = 0
        self.stack: list[int] = []
        self.result: list[int] = []  # children before their parents

    def observe(self) -> dict[str, Any]:
        waiting = self.children[self.active][self.passed[self.active] :]
        return {
            "start": self.colours.get(self.start),
            "child": self.colours[waiting[0]] if waiting else None,
            "stack_empty": not self.stack,
        }

    def perform(self, name: str, *args: Any) -> None:
        match name, *args:
            case "ACTIVATE", "start" if self.start in self.colours:
                self.active = self.start
            case "ACTIVATE", "child":
                self.active = self.children[self.active][self.passed[self.active]]
            case "COLOUR", "grey" | "black" as colour:
                self.colours[self.active] = colour
            case "MOVE", "start":
                self.start += 1
            case "MOVE", "child":
                self.passed[self.active] += 1
            case ("PUSH",):
                self.stack.append(self.active)
            case ("POP",):
                self.active = self.stack.pop()
            case ("WRITE",):
                self.result.append(self.active)
            case _:
                raise ValueError(f"cannot {name}{args}")

    def solved(self) -> bool:
        place = {vertex: index for index, vertex in enumerate(self.result)}
        return sorted(self.result) == list(self.colours) and all(
            place[child] < place[parent] for parent in place for child in self.children[parent]
        )


def toposort(agent: Agent) -> None:
    if agent.sees("start") is not None:
        agent.do("ACTIVATE", "start")
        agent.do("COLOUR", "grey")
        agent.call(traverse)
        agent.do("MOVE", "start")
        agent.call(next_start)
        agent.call(toposort)


def traverse(agent: Agent) -> None:
    agent.call(check_child)
    agent.call(explore)


def check_child(agent: Agent) -> None:
    """Moves on to the active vertex's next white child, or past its last child."""
    if agent.sees("child") not in ("white", None):
        agent.do("MOVE", "child")
        agent.call(check_child)


def explore(agent: Agent) -> None:
    if agent.sees("child") is not None:
        agent.do("PUSH")
        agent.do("ACTIVATE", "child")
        agent.do("COLOUR", "grey")
    else:
        agent.do("COLOUR", "black")
        agent.do("WRITE")
        if agent.sees("stack_empty"):
            return
        agent.do("POP")
    agent.call(check_child)
    agent.call(explore)


def next_start(agent: Agent) -> None:
    if agent.sees("start") not in ("white", None):
        agent.do("MOVE", "start")
        agent.call(next_start)


ALGORITHM = Algorithm(Graph, toposort, training_sizes=range(2, 8), test_size=120)

if __name__ == "__main__":
    command(ALGORITHM)
