"""Exact sums over all call trees whose stacks are in a `StackGraph`: the forward-backward method.

A tree's score is the sum of its arcs' scores. Traces are laid end to end in a few lanes, so one
shape serves all of them: each trace ends at the top level, where the next one starts. Sums are
float64 probabilities, scaled to 1 after each position.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.prior.stacks import IS_FIRST, OPERATION, RETURN, TOP, WAS_LATER, StackGraph
from npl_tf.traces.examples import bucket

_SHORTEST_LANE, _POSITIONS_PER_BLOCK = 512, 8192
LARGEST_SCORE = 20.0  # the most arcs that one position can have must not overflow float64


class Sums(NamedTuple):
    log_total: float  # over the traces, of the logarithm of the sum of exp(score) over their trees
    tallies: np.ndarray  # float32 [position, tally]: how many arcs of each tally are expected
    moves: np.ndarray  # float64 [move]: how often each is expected, in all


class StackLattice:
    """Compiles once for traces of up to 511 operations, and once for each 4 times that."""

    def __init__(self, graph: StackGraph) -> None:
        self.graph = graph
        self.width = max(len(graph.events), 4 * len(graph.stacks) + 1)
        program, _, action = graph.events.T
        self._may_end = (action == RETURN) | ((action == OPERATION) & (program == TOP))
        self._compiled = tf.function(self._forward_backward, jit_compile=True, autograph=False)

    def __call__(
        self,
        event_scores: np.ndarray,
        move_scores: np.ndarray,
        sizes: np.ndarray,
        arc_tallies: np.ndarray | None = None,
    ) -> Sums:
        """
        Args:
            event_scores: `[position, event]`, for the traces one after another.
            move_scores: `[move]`.
            sizes: `[trace]`: its operations, and one position for its end.
            arc_tallies: `[arc]`: under which number to count each, at most 4 times the number of
                stacks. By default, under its event.
        """
        graph = self.graph
        arc_tallies = graph.arc_events if arc_tallies is None else arc_tallies
        weights = np.exp(np.clip(event_scores, -2 * LARGEST_SCORE, LARGEST_SCORE), dtype="f4")
        weights[np.cumsum(sizes) - 1] *= self._may_end
        shared = np.exp(move_scores, dtype=float)[graph.arc_moves], arc_tallies.astype(np.int32)
        tallies = np.empty((len(weights), arc_tallies.max() + 1), np.float32)
        log_total, arcs = 0.0, np.zeros(len(graph.sources))
        for positions, steps, lanes, shape in _blocks(sizes):
            block = np.empty((*shape, len(graph.events)), np.float32)
            block[: steps.max() + 1] = self._may_end
            block[steps, lanes] = weights[positions]
            used = np.bincount(lanes, minlength=shape[1]).astype(np.int32)
            found = self._compiled(block, used, *shared)
            log_total += float(found[0])
            tallies[positions] = np.asarray(found[1])[steps, lanes, : tallies.shape[1]]
            arcs += found[2].numpy()
        return Sums(log_total, tallies, np.bincount(graph.arc_moves, arcs))

    def _forward_backward(
        self, weights: tf.Tensor, used: tf.Tensor, arc_weights: tf.Tensor, arc_tallies: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """`weights` is `[step, lane, event]`, and `used` `[lane]` counts each lane's steps."""
        graph, (length, lanes, _) = self.graph, weights.shape
        size, count = len(graph.stacks), tf.reduce_max(used)
        ends = tf.one_hot(tf.fill([lanes], WAS_LATER * size), 2 * size, axis=0, dtype=tf.float64)

        def weights_at(step: tf.Tensor) -> tf.Tensor:  # [arc, lane]
            events = tf.cast(tf.transpose(tf.gather(weights, step)), tf.float64)
            return tf.gather(events, graph.arc_events) * arc_weights[:, None]

        def spread(nodes: tf.Tensor, arcs: tf.Tensor, backwards: bool) -> tf.Tensor:  # [node, lane]
            sources, targets = (graph.sources, graph.targets)[:: -1 if backwards else 1]
            for layer in graph.layers[:: -1 if backwards else 1]:
                flow = tf.gather(nodes, sources[layer]) * arcs[layer]
                nodes = tf.tensor_scatter_nd_add(nodes, targets[layer, None], flow)
            return nodes

        def forward(step, state, log_total, stored):  # type: ignore[no-untyped-def]
            nodes = spread(tf.pad(state, [[0, 4 * size], [0, 0]]), weights_at(step), False)
            state = nodes[IS_FIRST * size :]
            total = tf.reduce_sum(state, axis=0)
            log_total += tf.where(step < used, tf.math.log(total), 0)
            return step + 1, state / total, log_total, stored.write(step, nodes / total)

        def backward(step, state, expected, tallies):  # type: ignore[no-untyped-def]
            arcs, before = weights_at(step), stored.read(step)
            state /= tf.reduce_sum(state * before[IS_FIRST * size :], axis=0)
            after = spread(tf.pad(state, [[4 * size, 0], [0, 0]]), arcs, True)
            shares = tf.gather(before, graph.sources) * arcs * tf.gather(after, graph.targets)
            tally = tf.math.unsorted_segment_sum(shares, arc_tallies, self.width)
            tallies = tallies.write(step, tf.transpose(tf.cast(tally, tf.float32)))
            return step - 1, after[: 2 * size], expected + tf.where(step < used, shares, 0), tallies

        stored = tf.TensorArray(tf.float64, length, element_shape=(6 * size, lanes))
        start = 0, ends, tf.zeros(lanes, tf.float64), stored
        _, _, log_total, stored = tf.while_loop(lambda step, *_: step < count, forward, start)
        tallies = tf.TensorArray(tf.float32, length, element_shape=(lanes, self.width))
        start = count - 1, ends, tf.zeros((len(graph.sources), lanes), tf.float64), tallies
        _, _, expected, tallies = tf.while_loop(lambda step, *_: step >= 0, backward, start)
        return tf.reduce_sum(log_total), tallies.stack(), tf.reduce_sum(expected, axis=1)


def _blocks(sizes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, tuple]]:
    """Packs traces into blocks. Yields positions, their steps and lanes, and the block's shape."""
    order, firsts = np.argsort(-sizes, kind="stable"), np.cumsum(sizes) - sizes
    while len(order):
        length = bucket(sizes[order[0]], _SHORTEST_LANE, 4)
        lanes = [(0, lane) for lane in range(max(_POSITIONS_PER_BLOCK // length, 1))]
        places = []
        for size in sizes[order[: length * len(lanes)]].tolist():
            if lanes[0][0] + size > length:
                break
            places.append(heapq.heapreplace(lanes, (lanes[0][0] + size, lanes[0][1])))
        taken, order = order[: len(places)], order[len(places) :]
        within = np.concatenate([np.arange(size) for size in sizes[taken]])
        first, step, lane = np.repeat([firsts[taken], *np.transpose(places)], sizes[taken], axis=1)
        yield first + within, step + within, lane, (length, len(lanes))
