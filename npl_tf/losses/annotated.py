"""The loss of annotated traces: the sum of their actions' log-probabilities.

Every call starts from a zero state, so calls are independent sequences and need no stack. They
lie end to end in rows, and the state is cleared after each return or padding.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from npl_tf.backend.loops import scan
from npl_tf.traces.trace import OP, PAD, POP, PUSH


def by_call(actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Reorders runs, `[batch, step, action]`, so that each call's own actions lie together.

    Returns:
        The actions; for each, the index of its observation, `[batch, step]`; and the PUSH that
        began its call, `[batch, step, action]`, which is padding for the top level.
    """

    def count_before(actions: tf.Tensor, kind: int) -> tf.Tensor:
        return tf.cumsum(tf.cast(actions[..., 0] == kind, tf.int32), axis=1, exclusive=True)

    def take(tensor: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
        return tf.gather(tensor, indices, batch_dims=1)

    depths = count_before(actions, PUSH) - count_before(actions, POP)
    order = tf.argsort(tf.where(actions[..., 0] == PAD, tf.shape(actions)[1], depths), stable=True)
    ordered = take(actions, order)
    # Sorted by depth, the calls are in breadth-first order: the k-th PUSH begins call k+1.
    pushes = take(ordered, tf.argsort(tf.cast(ordered[..., 0] != PUSH, tf.int32), stable=True))
    callers = take(tf.pad(pushes, [[0, 0], [1, 0], [0, 0]]), count_before(ordered, POP))
    return ordered, take(count_before(actions, OP), order), callers


def annotated_loss(
    advance: Callable[[Any, tf.Tensor], tf.Tensor],
    log_prob: Callable[[tf.Tensor], tf.Tensor],
    inputs: Any,
    kinds: tf.Tensor,
    *,
    state_size: int,
    noise: tf.Tensor | None = None,
) -> tf.Tensor:
    """The negative log-probability of each action, `[step, batch]`; zero for padding.

    Args:
        advance: From one step of `inputs` and `[batch, state]` to the next state.
        log_prob: From all states, `[step, batch, state]`, to their actions' log-probabilities.
        inputs: A nest of float `[step, batch, ...]`, in the order of `by_call`.
        kinds: int32 `[step, batch]`, the actions' kinds.
        state_size: The width of the controller's state.
        noise: `[step, batch, state]`, added to a state that a call carries on.
    """
    dtype = tf.nest.flatten(inputs)[0].dtype
    length, batch = tf.shape(kinds)[0], tf.shape(kinds)[1]
    goes_on = tf.cast((kinds == OP) | (kinds == PUSH), dtype)[..., None]

    def body(index: tf.Tensor, state: tf.Tensor, seen: Any) -> tuple[tf.Tensor, tf.Tensor]:
        own, goes_on, *noise = seen
        state = advance(own, state)
        return tf.add_n([state, *noise]) * goes_on, state

    _, states = scan(
        body,
        tf.zeros([batch, state_size], dtype),
        (inputs, goes_on) if noise is None else (inputs, goes_on, noise),
        count=tf.reduce_max(tf.where(kinds != PAD, tf.range(length)[:, None] + 1, 0)),
        length=length,
        outputs=tf.zeros([length, batch, state_size], dtype),
    )
    return tf.where(kinds == PAD, tf.zeros([], dtype), -log_prob(states))
