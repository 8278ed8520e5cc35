"""Finds one program's graph: which of its steps are the same place in the program.

It starts with one node for each label. Nodes are then split and merged while the bits of all their
rules fall. So `DEC(); HANOI(..); MOVE(..); HANOI(..)` gets two nodes for HANOI, since one would
need tests to tell its two uses apart.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from npl_tf.scripts.search.rules import Rule, Rules

_NODE_BITS = 2.0
_MOST_NODES = 96
_MOST_UNMERGED = 16
_EFFORT = 1500  # for improving one graph
_PROMISING = 1.6  # a first graph is improved only if it is less than so many times the shortest
# Tests that take more bits than this, and so many for each step, do little but list the steps.
_FREE_BITS, _BITS_PER_STEP = 200.0, 1.5

Edges = list[dict[int, int]]  # for each node, from the next action's label to the next node


class Place(NamedTuple):
    """A node, with the sets of rows that arrive at it and that leave it."""

    label: int
    arriving: int
    leaving: int
    edges: dict[int, int]


class Graph(NamedTuple):
    rules: Rules
    places: list[Place]  # the first is the start, and has label 0 like a return
    bits: float

    def rules_of(self, place: Place) -> list[Rule]:
        """The rule for each of a node's arguments that is no keyword, and last that for `next`."""
        words = self.rules.table.labels[place.label][2]
        slots = [slot for slot, word in enumerate(words) if word is None]
        arguments = [self.rules.argument(place.arriving, slot) for slot in slots]
        return [*arguments, self.rules.next(place.leaving)]

    def bits_of(self, place: Place) -> float:
        keywords = sum(word is not None for word in self.rules.table.labels[place.label][2])
        return _NODE_BITS + 3 * keywords + sum(rule.bits for rule in self.rules_of(place))

    def branches(self, place: Place) -> bool:
        """Whether a node's rules are long enough that splitting it might pay."""
        return any(r.wrong or r.expression[0] == "if" or r.bits > 8 for r in self.rules_of(place))

    @property
    def memorises(self) -> bool:
        rules = (rule for place in self.places for rule in self.rules_of(place))
        bits = sum(rule.bits for rule in rules if rule.wrong or rule.expression[0] == "if")
        return bits > _FREE_BITS + _BITS_PER_STEP * len(self.rules.table.label)

    @property
    def wrong(self) -> int:
        return sum(rule.wrong for place in self.places for rule in self.rules_of(place))


def find_graph(labellings: Sequence[Rules]) -> Graph:
    """The shortest graph that it finds for any of some tables of the same steps."""
    starts: list[tuple[_Search, Graph]] = []
    limit = math.inf
    for rules in labellings:
        search, labels = _Search(rules), range(1, len(rules.table.labels))
        graph = search.measure([{label: label for label in labels}] * (1 + len(labels)), limit)
        starts.append((search, graph))
        limit = min(limit, _PROMISING * graph.bits)
    graphs = []
    for search, graph in (start for start in starts if start[1].bits < limit):
        graphs.append(graph if graph.memorises else _improved(search, graph))
        # Straight-line code that repeats an action may need several splits at once, so if calls
        # are short and alike, it also starts from the other end: with no two steps merged.
        tree, places = search.unmerged(), graphs[-1].places
        if len(places) < len(tree) <= _MOST_UNMERGED and any(map(graph.branches, places[1:])):
            graphs.append(_improved(search, search.measure(tree)))
    return _sharing(min(graphs, key=lambda graph: graph.bits))


def _sharing(graph: Graph) -> Graph:
    """Lets nodes that lead the same ways learn one rule from the steps of all of them.

    A `while` loop asks the same before its first turn and after each, and the first has far fewer
    steps to learn from. It may even have entered the loop in every trace.
    """
    places, fit = list(graph.places), graph.rules.next
    for own, other in itertools.permutations(range(len(places)), 2):
        a, b = places[own], places[other]
        rule, donor = fit(a.leaving), fit(b.leaving)
        if not a.edges or not a.edges.items() <= b.edges.items() or donor.expression[0] != "if":
            continue
        loop = _reachable(places, b.edges.values())
        enters = other in _reachable(places, a.edges.values()) and own not in loop
        if (enters or rule.expression[0] == "if") and a.leaving != b.leaving:
            joint = fit(a.leaving | b.leaving)
            if not joint.wrong and joint.bits < rule.bits + donor.bits - 1:
                places = [
                    place._replace(leaving=a.leaving | b.leaving, edges=b.edges)
                    if place.leaving in (a.leaving, b.leaving)
                    else place
                    for place in places
                ]
    return graph._replace(places=places)


def _reachable(places: Sequence[Place], starts: Iterable[int]) -> list[int]:
    found = list(starts)
    for node in found:  # it grows
        found += set(places[node].edges.values()) - set(found)
    return found


def _improved(search: _Search, graph: Graph) -> Graph:
    effort = graph.rules.effort
    floor, changes = effort.left - _EFFORT, _changes(graph)
    while effort.left > floor and (edges := next(changes, None)):
        if (other := search.measure(edges, graph.bits, graph.places)).bits < graph.bits - 1e-6:
            graph, changes = other, _changes(other)
    return graph


class _Search:
    """Calls that begin with the same labels take one path, so each beginning is walked once."""

    def __init__(self, rules: Rules) -> None:
        self._rules, table = rules, rules.table
        numbers: dict[tuple[int, int], int] = {}  # from a beginning and a label to a longer one
        self._arriving, self._leaving = [0], [0]
        beginning, last_call = 0, -1
        for row, (call, label) in enumerate(
            zip(table.call.tolist(), table.label.tolist(), strict=True)
        ):
            beginning, last_call = beginning if call == last_call else 0, call
            self._leaving[beginning] |= 1 << row
            if label:
                if (beginning := numbers.setdefault((beginning, label), len(numbers) + 1)) == len(
                    self._leaving
                ):
                    self._arriving.append(0)
                    self._leaving.append(0)
                self._arriving[beginning] |= 1 << row
        self._steps = list(numbers)

    def unmerged(self) -> Edges:
        edges: Edges = [{} for _ in self._leaving]
        for node, (before, label) in enumerate(self._steps, 1):
            edges[before][label] = node
        return edges

    def measure(self, edges: Edges, limit: float = math.inf, fitted: Sequence[Place] = ()) -> Graph:
        """The graph of the nodes and edges that some step uses.

        It stops counting bits at `limit`, and starts with the nodes that are `fitted` already.
        """
        self._rules.effort.spend(0.05 + len(self._steps) / 1000)
        numbers, nodes = {0: 0}, [0]
        places: list[list] = [[0, 0, self._leaving[0], {}]]
        for index, (before, label) in enumerate(self._steps, 1):
            source = nodes[before]
            nodes.append(node := edges[source][label])
            if (number := numbers.setdefault(node, len(numbers))) == len(places):
                places.append([label, 0, 0, {}])
            places[numbers[source]][3][label] = number
            places[number][1] |= self._arriving[index]
            places[number][2] |= self._leaving[index]
        graph = Graph(self._rules, [Place(*place) for place in places], 0.0)
        known = {place[:3] for place in fitted}
        bits = 2 * _NODE_BITS * len(places)  # the least that the nodes can cost
        for place in sorted(graph.places, key=lambda place: place[:3] not in known):
            bits += graph.bits_of(place) - 2 * _NODE_BITS
            if bits >= limit:
                break
        return graph._replace(bits=bits)


def _changes(graph: Graph) -> Iterator[Edges]:
    """Splits, of the dearest nodes first, and then merges."""
    places, edges = graph.places, [place.edges for place in graph.places]
    sources = [
        [s for s, own in enumerate(edges) if node in own.values()] for node in range(len(edges))
    ]
    branching = list(map(graph.branches, places))
    nodes = sorted(range(1, len(places)), key=lambda node: -graph.bits_of(places[node]))
    # Two paths that share a stretch need all of it copied before anything is gained.
    for length in (1, 2, 3, 4) if len(places) < _MOST_NODES else ():
        for last in filter(branching.__getitem__, nodes):
            for path in _paths_to(last, length, sources):
                for source in sources[path[0]] if len(sources[path[0]]) > 1 else ():
                    yield _split(edges, source, path, places)
        if length == 1:
            for one, other in itertools.combinations(nodes, 2):
                if places[one].label == places[other].label:
                    yield _merged(edges, one, other)


def _paths_to(last: int, length: int, sources: list[list[int]]) -> list[list[int]]:
    paths = [[last]]
    for _ in range(length - 1):
        paths = [[s, *path] for path in paths for s in sources[path[0]] if s and s not in path]
    return paths[:4]


def _split(edges: Edges, source: int, path: list[int], places: list[Place]) -> Edges:
    """What comes from `source` gets its own copy of a path."""
    copies = [dict(own) for own in [*edges, *(edges[node] for node in path)]]
    for copy, node in enumerate(path, len(edges)):
        copies[source][places[node].label], source = copy, copy
    return copies


def _merged(edges: Edges, one: int, other: int) -> Edges:
    """Joins two nodes, and so too those that follow them by the same label."""
    copies, leaders, pending = [dict(own) for own in edges], list(range(len(edges))), [(one, other)]
    while pending:
        kept, gone = sorted(leaders[node] for node in pending.pop())
        if kept != gone:
            leaders = [kept if leader == gone else leader for leader in leaders]
            pending += [
                (copies[kept].setdefault(label, node), node) for label, node in copies[gone].items()
            ]
    return [{label: leaders[node] for label, node in own.items()} for own in copies]
