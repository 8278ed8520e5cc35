"""The stack-based NPI: a controller and an exact call stack."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from npl_tf.backend.tensors import choose_rows, set_entries
from npl_tf.layers.controller import BoundController, Controller
from npl_tf.traces.trace import PUSH

_DEPTH_CHANGES = (0, 0, 1, -1)  # by kind of action


class Stack(NamedTuple):
    """The call stacks of a batch of runs. A frame is a program's embedding, then its state."""

    top: tf.Tensor  # [batch, frame]
    callers: tf.Tensor  # [batch, max_depth + 2, frame], by depth; the first and last are spare
    depth: tf.Tensor  # int32 [batch]: frames in use. 0 has ended; above max_depth has overflowed.

    @property
    def max_depth(self) -> Any:
        return (self.callers.shape[1] or tf.shape(self.callers)[1]) - 2

    def can_step(self) -> tf.Tensor:
        return (self.depth > 0) & (self.depth <= self.max_depth)


def new_stack(controller: BoundController, programs: tf.Tensor, max_depth: int) -> Stack:
    """Stacks that hold one new frame each, of `programs` `[batch]`."""
    top = _new_frame(controller, controller.embed_program(programs))
    callers = tf.zeros([tf.shape(top)[0], max_depth + 2, top.shape[1]], top.dtype)
    return Stack(top, callers, tf.ones_like(programs))


def step_stack(
    controller: BoundController,
    projected: tf.Tensor,
    stack: Stack,
    active: tf.Tensor | None = None,
    choose: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> tuple[tf.Tensor, tf.Tensor, Stack]:
    """Takes one action a run, in time that does not depend on the stack's depth.

    Runs that are not `active` stay as they are, and get a PAD. By default, those are active that
    `can_step`; no other may be.

    Returns:
        The actions `[batch, action]`, greedy unless `choose` picks them from the logits;
        the logits; and the new stacks.
    """
    embedding, state = tf.split(stack.top, [-1, controller.state_size], axis=1)
    state = controller.advance(projected, embedding, state)
    logits = controller.logits(state)
    actions = (choose or controller.choices.greedy)(logits)
    active = stack.can_step() if active is None else active
    actions = choose_rows(active, actions, tf.zeros_like(actions))  # PAD
    kinds = actions[:, 0]
    depth = stack.depth + tf.gather(_DEPTH_CHANGES, kinds)
    rows = tf.range(tf.size(depth))

    # Every step stores the top frame above its callers. After a PUSH it is then one of them.
    top = choose_rows(active, tf.concat([embedding, state], axis=1), stack.top)
    callers = set_entries(stack.callers, tf.stack([rows, stack.depth], 1), top)
    callee = _new_frame(controller, controller.embed_call(actions))
    top = choose_rows(kinds == PUSH, callee, tf.gather_nd(callers, tf.stack([rows, depth], 1)))
    return actions, logits, Stack(top, callers, depth)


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
        taken, logits, stack = step_stack(
            controller, controller.project(encoded), Stack(*stack), choose=choose
        )
        if actions is None:
            return taken, stack
        return controller.choices.select(controller.choices.log_softmax(logits), taken), stack

    def get_config(self) -> dict[str, Any]:
        controller = keras.saving.serialize_keras_object(self.controller)
        return {**super().get_config(), "controller": controller, "max_depth": self.max_depth}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> StackCell:
        controller = keras.saving.deserialize_keras_object(config["controller"])
        return cls(**{**config, "controller": controller})
