"""The linear lattice: the likelihood of a flat trace, in time linear in its length.

A node (i, s, l) stands for the runs that have done i operations, have made s calls and returns
since the last one, and are at depth l. The controller there sees observation i. All mass starts
at (0, 0, 0). OP leads to (i+1, 0, l); PUSH and POP lead to (i, s+1, l±1) while s < S and the depth
stays within 0..L-1. The likelihood of I operations is the sum over s of y(I, s, 0)·p(POP), and
that of a cut-off trace the sum over l of y(I, 0, l).

The returns-then-calls form has, in place of s, one node a depth for the runs that have only
returned since the last operation, and one for those that have then called: 2L-1 in all.
"""

from typing import Any

import tensorflow as tf

from npl_tf.backend.loops import scan
from npl_tf.losses import arcs
from npl_tf.losses.arcs import Node, StepFunction
from npl_tf.traces.limits import Limits


def linear_lattice_loss(
    step_function: StepFunction,
    inputs: Any,
    embedding: tf.Tensor,
    num_operations: tf.Tensor,
    finished: tf.Tensor,
    *,
    state_size: int,
    limits: Limits,
) -> tf.Tensor:
    """The negative log-likelihood of each flat trace, `[batch]`.

    Args:
        step_function: The controller.
        inputs: A nest of `[observation, batch, ...]`, longer than any trace's operations.
        embedding: `[batch, embedding]`, of the top-level programs.
        num_operations: int32 `[batch]`.
        finished: bool `[batch]`, false for a trace that was cut off.
        state_size: The width of the controller's state.
        limits: The runs to sum over.
    """
    cross = _any_order if limits.empty_calls and limits.depth > 1 else _returns_then_calls

    def body(index: tf.Tensor, carry: tuple[list[Node], tf.Tensor], seen: Any) -> Any:
        nodes, log_likelihood = carry
        following, log_exit = cross(step_function, seen, nodes, limits)
        # Each operation's masses are scaled to sum to 1, so long traces keep their precision.
        log_total, _ = arcs.log_sum([node.log_mass for node in following])
        following = [node._replace(log_mass=node.log_mass - log_total) for node in following]
        log_exit = tf.where(finished & (index == num_operations), log_exit, 0.0)
        log_likelihood += tf.where(index < num_operations, log_total, log_exit)
        return (following, log_likelihood), ()

    zeros = tf.zeros_like(embedding[:, 0])
    (_, log_likelihood), _ = scan(
        body,
        (arcs.first_nodes(zeros, embedding, state_size, limits.depth), zeros),
        inputs,
        count=tf.reduce_max(num_operations) + 1,
        length=tf.shape(tf.nest.flatten(inputs)[0])[0],
    )
    return arcs.to_loss(log_likelihood)


def _any_order(
    step_function: StepFunction, inputs: Any, nodes: list[Node], limits: Limits
) -> tuple[list[Node], tf.Tensor]:
    """From the nodes (i, 0, l) to the nodes (i+1, 0, l), and the log mass that exits at i."""
    layers = [arcs.expand(step_function, inputs, nodes)]
    levels = range(limits.depth)
    for _ in range(limits.transitions):
        nodes = [arcs.merge(arcs.calls_and_returns(layers[-1], level)) for level in levels]
        layers.append(arcs.expand(step_function, inputs, nodes))
    following = [arcs.merge([layer[level].op for layer in layers]) for level in levels]
    return following, arcs.log_sum([layer[0].log_exit for layer in layers])[0]


def _returns_then_calls(
    step_function: StepFunction, inputs: Any, nodes: list[Node], limits: Limits
) -> tuple[list[Node], tf.Tensor]:
    """As `_any_order`, for runs in which no return follows a call directly."""
    returning: list[arcs.Arcs] = []
    for node in reversed(nodes):
        returns = [deeper.pop for deeper in returning[:1] if deeper.pop]
        returning[:0] = arcs.expand(step_function, inputs, [arcs.merge([node, *returns])])
    following, callers = [returning[0].op], returning[:1]
    for level in range(1, limits.depth):
        entered = arcs.merge([caller.push for caller in callers])
        callers = [returning[level], *arcs.expand(step_function, inputs, [entered])]
        following.append(arcs.merge([caller.op for caller in callers]))
    return following, returning[0].log_exit
