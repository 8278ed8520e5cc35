"""The stack lattice and the calls' chances, against a list of every tree."""

import collections
import math

import numpy as np
import pytest

from npl_tf.losses.stack_lattice import StackLattice
from npl_tf.prior.candidates import Candidates, arc_tallies, candidates, choose
from npl_tf.prior.positions import Positions
from npl_tf.prior.stacks import MAX_STACK_DEPTH, StackGraph, choose_stacks
from npl_tf.traces.codec import Codec
from npl_tf.traces.spec import Spec, Symbol
from npl_tf.traces.trace import RETURN, Trace, op

NESTED = [(), (1,), (1, 1), (1, 2), (2,)]
SHALLOW = [(), (1,), (2,)]


def all_trees(stacks, start, end, stack=()):
    if start == end:
        yield []
        return
    yield from all_trees(stacks, start + 1, end, stack)
    for inner in (one for one in stacks if one and one[:-1] == stack):
        for middle in range(start + 1, end + 1):
            for inside in all_trees(stacks, start, middle, inner):
                for rest in all_trees(stacks, middle, end, stack):
                    yield [(inner[-1], start, middle), *inside, *rest]


def weighted_trees(graph, events, moves, length):
    for tree in all_trees(graph.stacks, 0, length):
        where, taken = graph.path(tree, length).T
        score = events[where, graph.move_events[taken]].sum() + moves[taken].sum()
        yield tree, where, taken, math.exp(score)


def random_scores(graph, sizes):
    rng = np.random.default_rng(0)
    return rng.normal(size=(sum(sizes), len(graph.events))), rng.normal(size=len(graph.moves))


def test_sums_are_those_over_all_trees():
    graph, sizes = StackGraph(NESTED), np.array([4, 1, 2, 3] * 5)  # more traces than lanes
    events, moves = random_scores(graph, sizes)
    log_total, tallies, counts = 0, np.zeros_like(events), np.zeros_like(moves)
    for first, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True):
        trees = list(weighted_trees(graph, events[first:], moves, size - 1))
        total = sum(weight for *_, weight in trees)
        log_total += math.log(total)
        for _, where, taken, weight in trees:
            np.add.at(tallies, (first + where, graph.move_events[taken]), weight / total)
            np.add.at(counts, taken, weight / total)
    sums = StackLattice(graph)(events, moves, sizes)
    assert sums.log_total == pytest.approx(log_total, abs=1e-4)
    np.testing.assert_allclose(sums.tallies, tallies, atol=1e-5)
    np.testing.assert_allclose(sums.moves, counts, atol=1e-4)


def test_a_calls_chance_is_exact_if_it_calls_nothing():
    graph, sizes = StackGraph(SHALLOW), np.array([6])
    events, moves = random_scores(graph, sizes)
    trees, expected = list(weighted_trees(graph, events, moves, 5)), collections.Counter()
    total = sum(weight for *_, weight in trees)
    for tree, *_, weight in trees:
        expected.update(dict.fromkeys(tree, weight / total))
    spec = Spec([], [Symbol("a")], [Symbol("MAIN")])
    positions = Positions(spec, [Codec(spec).encode(Trace([op("a")] * 5 + [RETURN], [{}] * 6))])
    tallies = StackLattice(graph)(events, moves, sizes, arc_tallies(graph)).tallies
    found = candidates(graph, tallies, positions)
    likely = {span: chance for span, chance in expected.items() if chance > 0.01}
    assert dict(zip(found.spans, found.chances, strict=True)) == pytest.approx(likely, abs=1e-5)


def test_chosen_calls_form_a_tree():
    rows = [
        (2, 0, 4, 2, 0.9),
        (1, 0, 4, 1, 0.8),  # the same operations, and further out
        (1, 3, 6, 1, 0.45),  # crosses them
        (2, 1, 2, 2, 0.4),  # 2 calls nothing
        (2, 4, 6, 1, 0.35),
        (1, 6, 7, 1, 0.2),  # too unlikely
    ]
    calls = Candidates(*map(np.array, zip(*rows, strict=True)))
    assert choose(StackGraph(NESTED), calls, 0.3) == [1, 0, 4]


def test_recursion_may_go_deeper_than_the_trees_but_has_a_limit():
    stacks = choose_stacks([[(1, 0, 3), (1, 1, 3), (2, 2, 3)]] * 5)
    assert {(1, 2), (1, 1, 1), (1, 1, 1, 2)} < set(stacks)
    assert (2,) not in stacks
    deep = [(1, start, 100) for start in range(100)]
    graph = StackGraph(choose_stacks([deep]))
    assert max(map(len, graph.stacks)) == MAX_STACK_DEPTH
    assert len(graph.path(deep, 100)) == 101 + 2 * MAX_STACK_DEPTH
