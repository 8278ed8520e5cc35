"""The network's step. A state's bytes are its memory of repeats, if it samples, then its frames."""

import tensorflow as tf

from npl_tf.decoding.greedy import UntilOperation, run_greedy
from npl_tf.decoding.machine import STUCK
from npl_tf.decoding.repeats import MEMORY_SIZE, repeat_noise
from npl_tf.layers.stack_cell import new_stack
from npl_tf.model.npl import NPL
from npl_tf.serving.signature import ActionTexts
from npl_tf.serving.state_text import to_bytes
from npl_tf.serving.step import (
    MAX_SERVED_DEPTH,
    SPARE_ACTIONS,
    StepAnswers,
    StepRequests,
    StepSignature,
    frames_of,
    stack_of,
)
from npl_tf.traces.trace import OP

_LARGEST = 2.0**30  # keeps a made-up state from overflowing to NaN


class NetworkStep(StepSignature):
    def __init__(self, model: NPL) -> None:
        self._model, self._texts = model, ActionTexts(model.spec)
        self._memory_size = MEMORY_SIZE if model.noisy else 0
        self._frame_size = model.controller.embedding_size + model.controller.state_size
        identity = [repr((model.spec, self._memory_size)).encode()]
        identity += [weight.tobytes() for weight in model.get_weights()]
        super().__init__(model.spec, b"".join(identity), precise=self._texts.copied)

    def _advance(self, requests: StepRequests) -> StepAnswers:
        model, fields, starts = self._model, requests.fields, requests.programs >= 0
        memory, frames, depth, malformed = self._read_state(requests.contents)
        malformed &= ~starts
        first = new_stack(model.controller.bind(), tf.maximum(requests.programs, 0), 0).top
        stack, active = stack_of(frames, depth, starts, first), requests.readable & ~malformed
        columns = [field.columns(fields) for field in fields.values()]
        rows, noise = tf.concat([tf.zeros([tf.size(starts), 0]), *columns], axis=1), None
        if model.noisy:
            noise, memory = repeat_noise(model.controller.choices, rows, memory, active)
        limits = tf.where(active, stack.depth + SPARE_ACTIONS, 0)
        max_steps = tf.maximum(tf.reduce_max(limits), 1)
        actions, (_, waiting), stack = run_greedy(
            model, UntilOperation(), (rows, active), stack, limits, max_steps, noise
        )
        frames = tf.reshape(tf.bitcast(frames_of(stack), tf.int32), [tf.size(starts), -1])
        counts = self._memory_size + stack.depth * self._frame_size
        contents = to_bytes(tf.concat([memory, frames], axis=1), counts)
        copied = {name: fields[name].literals[:, 0] for name in self._texts.copied}
        if self.spec.has_open_slots:
            stuck = self._texts.lack_arguments(actions, copied)
            stack = stack._replace(depth=tf.where(stuck, STUCK, stack.depth))
        operation = tf.reduce_sum(tf.where(actions[..., :1] == OP, actions, 0), axis=1)
        spelled = self._texts.names(operation), self._texts.arguments(operation, copied)
        return StepAnswers(malformed, stack, waiting, *spelled, contents)

    def _read_state(self, contents: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The memory, the frames padded with zeros, their number, and which rows are malformed."""
        length = tf.strings.length(contents) - 4 * self._memory_size
        depth = length // (4 * self._frame_size)
        sized = (length % (4 * self._frame_size) == 0) & (depth >= 0) & (depth <= MAX_SERVED_DEPTH)
        most = tf.maximum(tf.reduce_max(tf.where(sized, depth, 0)), 1)
        size = self._memory_size + most * self._frame_size
        words = tf.io.decode_raw(contents, tf.int32, fixed_length=4 * size)
        memory, frames = tf.split(words, [self._memory_size, -1], axis=1)
        frames = tf.reshape(tf.bitcast(frames, tf.float32), [-1, most, self._frame_size])
        usable = sized & tf.reduce_all(tf.abs(frames) <= _LARGEST, axis=[1, 2])
        frames, depth = tf.where(usable[:, None, None], frames, 0.0), tf.where(usable, depth, 0)
        return memory, frames, depth, ~usable
