"""The stack-based NPI: a controller and an exact call stack."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from npl_tf.layers.controller import BoundController, Controller
from npl_tf.traces.trace import PAD, POP, PUSH


class Stack(NamedTuple):
    """The call stacks of a batch of runs. A frame is a program's embedding, then its state."""

    top: tf.Tensor  # [batch, frame]
    callers: tf.Tensor  # [batch, max_depth + 1, frame], the outermost first
    depth: tf.Tensor  # int32 [batch]: frames in use. 0 has ended; above max_depth has overflowed.

    def can_step(self) -> tf.Tensor:
        return (self.depth > 0) & (self.depth < tf.shape(self.callers)[1])


def new_stack(controller: BoundController, programs: tf.Tensor, max_depth: int) -> Stack:
    """Stacks that hold one new frame each, of `programs` `[batch]`."""
    top = _new_frame(controller, controller.embed_program(programs))
    callers = tf.zeros([tf.shape(top)[0], max_depth + 1, top.shape[1]], top.dtype)
    return Stack(top, callers, tf.ones_like(programs))


def step_stack(
    controller: BoundController,
    projected: tf.Tensor,
    stack: Stack,
    active: tf.Tensor | bool = True,
    choose: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> tuple[tf.Tensor, tf.Tensor, Stack]:
    """Takes one action a run, in time that does not depend on the stack's depth.

    Runs that are not `active`, have ended or have overflowed stay as they are, and get a PAD.

    Returns:
        The actions `[batch, action]`, greedy unless `choose` picks them from `log_probs`;
        `log_probs`; and the new stacks.
    """
    embedding, state = (
        stack.top[:, : -controller.state_size],
        stack.top[:, -controller.state_size :],
    )
    state = controller.advance(projected, embedding, state)
    log_probs = controller.log_probs(state)
    actions = (choose or controller.choices.greedy)(log_probs)
    active &= stack.can_step()
    actions = tf.where(active[:, None], actions, PAD)
    kinds = actions[:, :1]

    def place(depth: tf.Tensor) -> tf.Tensor:
        level = tf.maximum(depth - 1, 0)
        return tf.stack([tf.range(tf.shape(depth)[0]), level], axis=1)

    # The top frame is always written to its own free place, which a PUSH thereby keeps.
    top = tf.where(kinds == PAD, stack.top, tf.concat([embedding, state], axis=1))
    callers = tf.tensor_scatter_nd_update(stack.callers, place(stack.depth), top)
    depth = (
        stack.depth + tf.cast(kinds == PUSH, tf.int32)[:, 0] - tf.cast(kinds == POP, tf.int32)[:, 0]
    )
    callee = _new_frame(controller, controller.embed_call(actions))
    top = tf.where(kinds == PUSH, callee, tf.gather_nd(callers, place(depth)))
    return actions, log_probs, Stack(top, callers, depth)


def _new_frame(controller: BoundController, embedding: tf.Tensor) -> tf.Tensor:
    return tf.pad(embedding, [[0, 0], [0, controller.state_size]])


@keras.saving.register_keras_serializable(package="npl_tf")
class StackCell(keras.layers.Layer):
    """One step of the interpreter: the controller reads the top frame, and its action is taken.

    Called on `encoded` `[batch, feature]` and a `Stack`, it returns the greedy actions, int32
    `[batch, action]`, and the new `Stack`. With `actions`, it takes those instead and returns
    their log-probabilities `[batch]`. Without a `Stack`, the Spec's first program starts.

    >>> from npl_tf.tasks import Addition
    >>> cell = StackCell(Controller(Addition().spec))
    >>> call_add1 = tf.constant([[PUSH, 1, 0, 0]])
    >>> log_prob, stack = cell(tf.zeros([1, 16]), actions=call_add1)
    >>> int(stack.depth[0])
    2

    Args:
        controller: The `Controller` that chooses.
        max_depth: The most frames on a stack.
    """

    def __init__(self, controller: Controller, *, max_depth: int = 64, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.controller = controller
        self.max_depth = max_depth

    def build(self, encoded_shape: Sequence[Any]) -> None:
        if not self.controller.built:
            self.controller.build(encoded_shape)

    def call(
        self,
        encoded: tf.Tensor,
        stack: Sequence[tf.Tensor] | None = None,
        actions: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, Stack]:
        controller = self.controller.bind()
        if stack is None:
            stack = new_stack(controller, tf.zeros(tf.shape(encoded)[:1], tf.int32), self.max_depth)
        choose = None if actions is None else lambda _: actions
        taken, log_probs, stack = step_stack(
            controller, controller.project(encoded), Stack(*stack), choose=choose
        )
        return taken if actions is None else controller.choices.select(log_probs, taken), stack

    def get_config(self) -> dict[str, Any]:
        controller = keras.saving.serialize_keras_object(self.controller)
        return {**super().get_config(), "controller": controller, "max_depth": self.max_depth}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "StackCell":
        controller = keras.saving.deserialize_keras_object(config["controller"])
        return cls(**{**config, "controller": controller})
