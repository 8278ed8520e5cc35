"""Finds the parts of a flat script that could be programs: loop bodies and repeated blocks."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npl_tf.scripts.interpreter import Interpreter, ScriptRun
from npl_tf.scripts.script import END, Script
from npl_tf.traces.trace import Trace

_LEAST_REPEATED = 3  # actions in a block that stands in two places

Edge = tuple[int, int]


class Block(NamedTuple):
    """A call lasts while a run stays among these nodes, and takes none of these edges."""

    nodes: frozenset[int]
    cuts: frozenset[Edge]
    first: int
    last: int

    def stretches(self, path: Sequence[int]) -> Iterator[tuple[int, int]]:
        start = None
        for position, edge in enumerate(itertools.pairwise([0, *path, END])):
            if start is not None and (edge[1] not in self.nodes or edge in self.cuts):
                yield start, position
                start = None
            if start is None and edge[1] in self.nodes:
                start = position


def path_of(interpreter: Interpreter, trace: Trace) -> list[int]:
    """The node of each operation, under a script without calls that explains the trace."""
    run = ScriptRun(interpreter, trace.program)
    numbers = {id(node): index for index, node in enumerate(interpreter.nodes[trace.program])}
    observations = trace.observations[: len(trace.operations)]
    return [numbers[id(run.node)] for seen in observations if run.step(seen)]


def find_blocks(script: Script, program: str, paths: Sequence[Sequence[int]]) -> list[Block]:
    """Outer blocks come before those within them."""
    edges = {edge for path in paths for edge in itertools.pairwise([0, *path, END])}
    nodes = script.programs[program].nodes
    actions = [(node.name, node.args) for node in nodes]
    loops = list(_loop_bodies(set(range(1, len(nodes))), edges, edges))
    whole = {loop.nodes for loop in loops}
    return loops + [block for block in _repeated(actions, edges) if block.nodes not in whole]


def _loop_bodies(nodes: set[int], inner: set[Edge], edges: set[Edge]) -> Iterator[Block]:
    """`inner` holds the edges that are no way back of some outer loop."""
    reach = {node: _reachable(node, {e for e in inner if nodes.issuperset(e)}) for node in nodes}
    loops = {frozenset(other for other in reach[node] if node in reach[other]) for node in nodes}
    for loop in sorted((loop for loop in loops if len(loop) > 1), key=sorted):
        entries = {b for a, b in edges if a not in loop and b in loop}
        exits = {a for a, b in edges if a in loop and b not in loop}
        returning = {(a, b) for a, b in inner if a in loop and b in entries}
        cuts = {edge for edge in returning if edge[0] in exits} or returning
        yield Block(loop, frozenset(cuts), min(entries), min(cuts)[0])
        yield from _loop_bodies(set(loop), inner - cuts, edges)


def _reachable(start: int, edges: set[Edge]) -> set[int]:
    found = [b for a, b in edges if a == start]
    for node in found:  # it grows
        found += {b for a, b in edges if a == node} - set(found)
    return set(found)


def _repeated(actions: Sequence[object], edges: set[Edge]) -> Iterator[Block]:
    """Stretches without a branch that stand in several places, the longest first.

    The search may have merged those places already: several ways then lead in, and several out.
    """
    leaving, arriving = (collections.Counter(edge[side] for edge in edges) for side in (0, 1))
    follows = {a: b for a, b in edges if a > 0 and b != END and leaving[a] == arriving[b] == 1}
    places = collections.defaultdict(list)
    for chain in ([node] for node in sorted(follows)):
        while chain[-1] in follows and follows[chain[-1]] not in chain:
            chain.append(follows[chain[-1]])
            places[tuple(actions[node] for node in chain)].append(tuple(chain))
    used: set[int] = set()
    for key in sorted(places, key=len, reverse=True):
        nodes = [node for chain in places[key] for node in chain]
        is_free = len(set(nodes) - used) == len(nodes)
        is_shared = len(places[key]) > 1 or min(arriving[nodes[0]], leaving[nodes[-1]]) > 1
        if len(key) >= _LEAST_REPEATED and is_shared and is_free:
            used.update(nodes)
            cuts = {(a[-1], b[0]) for a, b in itertools.product(places[key], repeat=2)}
            yield Block(frozenset(nodes), frozenset(cuts), nodes[0], nodes[-1])
