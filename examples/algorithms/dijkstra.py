"""Dijkstra's shortest paths from vertex 0. runner.py gives the commands.

A cursor passes over the vertices to choose the nearest one that is not yet settled. A second one
passes over that vertex's edges. The agent sees distances and weights as numbers, and computes the
new distances itself. A vertex that has not been reached has no distance.
"""

import math
import random
from typing import Any

from runner import Agent, Algorithm, command


class Roads:
    def __init__(self, size: int, rng: random.Random) -> None:
        self.edges = [
            [(b, rng.randint(1, 20)) for b in rng.sample(range(size), min(3, size)) if b != a]
            for a in range(size)
        ]
        self.distances = {0: 0}
        self.settled: set[int] = set()
        self.cursor = 0
        self.chosen = -1  # none
        self.waiting: list[tuple[int, int]] = []  # the chosen vertex's remaining edges

    def observe(self) -> dict[str, Any]:
        target, weight = self.waiting[0] if self.waiting else (-1, None)
        state = "settled" if self.cursor in self.settled else "open"
        return {
            "vertex": state if self.cursor < len(self.edges) else None,
            "distance": self.distances.get(self.cursor),
            "best": self.distances.get(self.chosen),
            "weight": weight,
            "target": self.distances.get(target),
        }

    def perform(self, name: str, *args: Any) -> None:
        match name, *args:
            case ("REWIND",):
                self.cursor, self.chosen = 0, -1
            case ("NEXT_VERTEX",):
                self.cursor += 1
            case ("CHOOSE",):
                self.chosen = self.cursor
            case ("SETTLE",):
                self.settled.add(self.chosen)
                self.waiting = list(self.edges[self.chosen])
            case "SET_DISTANCE", int(distance):
                self.distances[self.waiting[0][0]] = distance
            case ("NEXT_EDGE",):
                del self.waiting[0]
            case _:
                raise ValueError(f"cannot {name}{args}")

    def solved(self) -> bool:
        """Compares with the Bellman-Ford algorithm."""
        shortest = {0: 0}
        for _ in self.edges:
            for a in list(shortest):
                for b, weight in self.edges[a]:
                    if shortest[a] + weight < shortest.get(b, math.inf):
                        shortest[b] = shortest[a] + weight
        return self.distances == shortest


def dijkstra(agent: Agent) -> None:
    agent.call(find_nearest)
    while agent.sees("best") is not None:
        agent.call(visit)
        agent.call(find_nearest)


def find_nearest(agent: Agent) -> None:
    agent.do("REWIND")
    while agent.sees("vertex") is not None:
        distance, best = agent.sees("distance"), agent.sees("best")
        reached = agent.sees("vertex") == "open" and distance is not None
        if reached and (best is None or distance < best):
            agent.do("CHOOSE")
        agent.do("NEXT_VERTEX")


def visit(agent: Agent) -> None:
    agent.do("SETTLE")
    while agent.sees("weight") is not None:
        agent.call(relax)


def relax(agent: Agent) -> None:
    distance = agent.sees("best") + agent.sees("weight")
    if agent.sees("target") is None or distance < agent.sees("target"):
        agent.do("SET_DISTANCE", distance)
    agent.do("NEXT_EDGE")


ALGORITHM = Algorithm(Roads, dijkstra, training_sizes=range(2, 7), test_size=100)

if __name__ == "__main__":
    command(ALGORITHM)
