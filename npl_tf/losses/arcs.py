"""What all lattices share: nodes, the three arcs that leave a node, and the merge.

A node stands for many runs at one depth. It holds their total probability and their mean stack.
Every tensor's first axis is `rows`: the same node of many traces, or of many places in them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

# The log of no probability. It is finite because a sum over -inf alone has NaN gradients.
LOG_ZERO = -1e30


class Decision(NamedTuple):
    """What the controller gives at a node: its new state, and how likely each action is."""

    state: tf.Tensor  # [rows, state]: the top frame's, updated
    log_op: tf.Tensor  # [rows]: of performing the trace's next operation, with its arguments
    log_push: tf.Tensor  # [rows]
    log_pop: tf.Tensor  # [rows]
    callee: tf.Tensor  # [rows, embedding]: the expected program and arguments of a PUSH


# (inputs, embedding, state) -> Decision. `inputs` is the caller's nest of tensors for one
# observation a row. A state of None is a new frame's: all zeros.
StepFunction = Callable[[Any, tf.Tensor, tf.Tensor | None], Decision]


class Node(NamedTuple):
    log_mass: tf.Tensor  # [rows]
    embedding: tf.Tensor  # [rows, embedding]: the top frame's program and arguments
    state: tf.Tensor | None  # [rows, state]: the top frame's
    callers: tuple[tf.Tensor, ...]  # each [rows, embedding + state], the outermost first


class Arcs(NamedTuple):
    """What leaves a node by each action. At depth 0, `pop` is None and `log_exit` ends the run."""

    op: Node
    push: Node
    pop: Node | None
    log_exit: tf.Tensor


def first_nodes(
    log_mass: tf.Tensor, embedding: tf.Tensor, state_size: int, depth: int
) -> list[Node]:
    """A node for each depth: the top-level program with `log_mass`, and nothing deeper."""
    state = tf.zeros([tf.shape(embedding)[0], state_size], embedding.dtype)
    frame = tf.concat([embedding, state], axis=1)
    nothing = tf.ones_like(log_mass) * LOG_ZERO
    return [
        Node(nothing if level else log_mass, embedding, state, (frame,) * level)
        for level in range(depth)
    ]


def leave(node: Node, step: Decision) -> Arcs:
    log_exit = node.log_mass + step.log_pop
    pop = None
    if node.callers:
        sizes = [node.embedding.shape[1], step.state.shape[1]]
        embedding, state = tf.split(node.callers[-1], sizes, axis=1)
        pop = Node(log_exit, embedding, state, node.callers[:-1])
    frame = tf.concat([node.embedding, step.state], axis=1)
    return Arcs(
        op=Node(node.log_mass + step.log_op, node.embedding, step.state, node.callers),
        push=Node(node.log_mass + step.log_push, step.callee, None, (*node.callers, frame)),
        pop=pop,
        log_exit=log_exit,
    )


def expand(step_function: StepFunction, inputs: Any, nodes: Sequence[Node]) -> list[Arcs]:
    """Runs the controller once, on all `nodes` together."""
    if len(nodes) == 1:
        return [leave(nodes[0], step_function(inputs, nodes[0].embedding, nodes[0].state))]
    step = step_function(
        tf.nest.map_structure(lambda tensor: tf.concat([tensor] * len(nodes), axis=0), inputs),
        tf.concat([node.embedding for node in nodes], axis=0),
        tf.concat(_states(nodes), axis=0),
    )
    parts = zip(*(tf.split(tensor, len(nodes)) for tensor in step), strict=True)
    return [leave(node, Decision(*part)) for node, part in zip(nodes, parts, strict=True)]


def calls_and_returns(arcs: Sequence[Arcs], level: int) -> list[Node]:
    """Of the arcs that leave each depth, the PUSH and the POP that reach `level`."""
    pushes = [arcs[level - 1].push] if level else []
    return pushes + [one.pop for one in arcs[level + 1 : level + 2] if one.pop]


def merge(arrivals: Sequence[Node]) -> Node:
    """Sums the masses and averages the stacks, weighted by mass."""
    if len(arrivals) == 1:
        return arrivals[0]
    log_mass, weights = log_sum([node.log_mass for node in arrivals])

    def mean(tensors: Sequence[tf.Tensor | None]) -> tf.Tensor | None:
        pairs = [(w[:, None], t) for w, t in zip(weights, tensors, strict=True) if t is not None]
        if len(pairs) < len(tensors):
            return tf.add_n([weight * tensor for weight, tensor in pairs]) if pairs else None
        # The weights sum to 1, so the mean can be written without the first, which saves its
        # gradient.
        first = pairs[0][1]
        return tf.add_n([first, *(weight * (tensor - first) for weight, tensor in pairs[1:])])

    return Node(
        log_mass,
        mean([node.embedding for node in arrivals]),
        mean([node.state for node in arrivals]),
        tuple(map(mean, zip(*(node.callers for node in arrivals), strict=True))),
    )


def log_sum(log_masses: Sequence[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """The log of the sum, and each term's share. The shares sum to 1 even if all are LOG_ZERO."""
    largest = log_scale(log_masses)
    masses = [tf.exp(log_mass - largest) for log_mass in log_masses]
    total = tf.add_n(masses)
    return largest + tf.math.log(total), [mass / total for mass in masses]


def log_scale(log_masses: Sequence[tf.Tensor]) -> tf.Tensor:
    """The largest log mass, as a constant to normalise by."""
    return tf.stop_gradient(tf.reduce_max(tf.stack(log_masses), axis=0))


def to_loss(log_likelihood: tf.Tensor) -> tf.Tensor:
    """Negates. A trace that no run explains has an infinite loss and a zero gradient."""
    return tf.where(log_likelihood > LOG_ZERO / 2, -log_likelihood, float("inf"))


def _states(nodes: Sequence[Node]) -> list[tf.Tensor]:
    # Depth 0 is never a new frame, so the first node has a state.
    return [tf.zeros_like(nodes[0].state) if n.state is None else n.state for n in nodes]
