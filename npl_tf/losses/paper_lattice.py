"""The lattice of Li et al. (2017), dense as published: quadratic in a trace's length.

A node (t, l, i) stands for the runs that after t steps are at depth l with i operations done. The
controller there sees observation i. All mass starts at (0, 0, 0). OP leads to (t+1, l, i+1); PUSH
and POP lead to (t+1, l±1, i) while the depth stays within 0..L-1. The likelihood of I operations
is the sum over t < T of y(t, 0, I)·p(POP). That of a cut-off trace is the mass that reaches i = I.

This corrects two slips in the paper's appendix A.4: the merge divides by the destination's mass,
and a PUSH keeps the state of the node at i, not at i-1.
"""

from typing import Any

import tensorflow as tf

from npl_tf.backend.loops import Body, scan
from npl_tf.losses import arcs
from npl_tf.losses.arcs import LOG_ZERO, Node, StepFunction


def paper_lattice_loss(
    step_function: StepFunction,
    inputs: Any,
    embedding: tf.Tensor,
    num_operations: tf.Tensor,
    finished: tf.Tensor,
    *,
    state_size: int,
    depth: int,
    num_steps: tf.Tensor,
    max_steps: int | tf.Tensor,
) -> tf.Tensor:
    """The negative log-likelihood of each flat trace, `[batch]`.

    The first arguments are those of `linear_lattice_loss`.

    Args:
        depth: L.
        num_steps: int32 `[batch]`, each trace's T. One too small for a trace makes its loss
            infinite, and so does one above `max_steps`.
        max_steps: The loop's bound: a constant, or computed from shapes alone.
    """
    length, batch = tf.shape(tf.nest.flatten(inputs)[0])[0], tf.shape(embedding)[0]
    # A row is one (i, trace), so the next i is `batch` rows on.
    inputs = tf.nest.map_structure(lambda t: tf.reshape(t, [length * batch, *t.shape[2:]]), inputs)
    remaining = tf.reshape(num_operations - tf.range(length)[:, None], [-1])
    zeros = tf.zeros_like(embedding[:, 0])
    first = tf.pad(zeros, [[0, (length - 1) * batch]], constant_values=LOG_ZERO)

    def over_rows(log_masses: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
        """Each trace's largest kept mass."""
        kept = tf.reshape(tf.where(keep, log_masses, LOG_ZERO), [length, batch])
        return tf.ensure_shape(tf.reduce_max(kept, axis=0), zeros.shape)

    def shift(tensor: tf.Tensor, fill: float = 0.0) -> tf.Tensor:
        padding = [[batch, 0]] + [[0, 0]] * (tensor.shape.rank - 1)
        shifted = tf.pad(tensor[:-batch], padding, constant_values=fill)
        return tf.ensure_shape(shifted, tensor.shape)

    def after_operation(node: Node) -> Node:
        log_mass = shift(tf.where(remaining > 0, node.log_mass, LOG_ZERO), LOG_ZERO)
        return Node(log_mass, *tf.nest.map_structure(shift, node[1:]))

    def body(time: tf.Tensor, carry: tuple[list[Node], tf.Tensor, tf.Tensor], _: Any) -> Any:
        nodes, log_scale, log_likelihood = carry
        leaving = arcs.expand(step_function, inputs, nodes)
        log_reach, _ = arcs.log_sum([one.op.log_mass for one in leaving])
        log_end = tf.where(
            finished,
            over_rows(leaving[0].log_exit, remaining == 0),
            over_rows(log_reach, remaining == 1),
        )
        log_end = tf.where(time < num_steps, log_end + log_scale, LOG_ZERO)
        nodes = [
            arcs.merge([after_operation(one.op), *arcs.calls_and_returns(leaving, level)])
            for level, one in enumerate(leaving)
        ]
        # Appendix A.3: rescale at each step, and keep the scale apart.
        largest = over_rows(arcs.log_scale([node.log_mass for node in nodes]), remaining >= 0)
        largest = tf.where(largest > LOG_ZERO / 2, largest, 0.0)
        scales = tf.ensure_shape(tf.tile(largest, [length]), nodes[0].log_mass.shape)
        nodes = [node._replace(log_mass=node.log_mass - scales) for node in nodes]
        return (nodes, log_scale + largest, arcs.log_sum([log_likelihood, log_end])[0]), ()

    nodes = arcs.first_nodes(first, tf.tile(embedding, [length, 1]), state_size, depth)
    return loss_over_steps(body, nodes, ~finished & (num_operations == 0), num_steps, max_steps)


def loss_over_steps(
    body: Body, first: Any, empty: tf.Tensor, num_steps: tf.Tensor, max_steps: int | tf.Tensor
) -> tf.Tensor:
    """Runs a loop over t, whose carry is its nodes, their log scale and the log-likelihood.

    `empty`, bool `[batch]`, marks the traces that were cut off before their first operation.
    """
    zeros = tf.zeros_like(empty, tf.nest.flatten(first)[0].dtype)
    (*_, log_likelihood), _ = scan(
        body, (first, zeros, zeros + LOG_ZERO), (), count=tf.reduce_max(num_steps), length=max_steps
    )
    log_likelihood = tf.where(num_steps <= max_steps, log_likelihood, LOG_ZERO)
    return arcs.to_loss(tf.where(empty, zeros, log_likelihood))
