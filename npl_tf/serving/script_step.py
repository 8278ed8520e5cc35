"""The script's step. A state's bytes are its frames' values as JSON, one a line."""

from typing import Any

import tensorflow as tf

from npl_tf.backend.loops import repeat
from npl_tf.backend.tensors import choose_rows
from npl_tf.decoding.machine import Machine
from npl_tf.decoding.values import ABSENT, as_tensor
from npl_tf.layers.stack_cell import Stack
from npl_tf.scripts.script import Script
from npl_tf.serving.literals import Interned
from npl_tf.serving.observations import FieldInput
from npl_tf.serving.step import (
    MAX_SERVED_DEPTH,
    SPARE_ACTIONS,
    StepAnswers,
    StepRequests,
    StepSignature,
    frames_of,
    stack_of,
)
from npl_tf.traces.spec import Spec, constants
from npl_tf.traces.trace import OP


class ScriptStep(StepSignature):
    def __init__(self, script: Script, spec: Spec) -> None:
        self._machine = Machine(script, spec)
        identity = repr((spec, script)).encode()
        super().__init__(spec, identity, self._machine.fields_read, script.free_fields())

    def _advance(self, requests: StepRequests) -> StepAnswers:
        machine, starts = self._machine, requests.programs >= 0
        read = {name: one for name, one in requests.fields.items() if name in machine.fields_read}
        free = {name: one.literals for name, one in read.items() if one.free}
        literals, depth, sized = self._split_state(requests.contents)
        interned = Interned(machine.values, [literals, *free.values()])
        frames, *free_values = interned.values
        seen = {name: self._values(one) for name, one in read.items() if not one.free}
        seen |= zip(free, free_values, strict=True)

        nodes = frames[..., 0]
        usable = sized & tf.reduce_all((nodes >= 0) & (nodes < len(machine.nodes)), axis=1)
        frames = choose_rows(usable, frames, tf.zeros_like(frames))
        first = machine.first_frames([program.name for program in self.spec.programs])
        first = tf.gather(first, tf.maximum(requests.programs, 0))
        stack = stack_of(frames, depth, starts, first)
        stack, waiting, node, args, doubt = self._run(seen, stack, requests.readable & usable)

        frames = frames_of(stack)
        kept = tf.range(tf.shape(frames)[1])[:, None] < stack.depth[:, None, None]
        lines = tf.where(kept, interned.literals(frames) + "\n", "")
        slots = range(machine.num_slots)
        given = tf.gather([[slot < len(one.args) for slot in slots] for one in machine.nodes], node)
        commas = ["," * bool(slot) for slot in slots]
        return StepAnswers(
            ~usable,
            stack,
            waiting,
            tf.gather([one.name for one in machine.nodes], node),
            tf.strings.reduce_join(tf.where(given, commas + interned.literals(args), ""), axis=1),
            tf.strings.reduce_join(lines, axis=[2, 1]),  # the first axis named counts fastest
            tf.gather(machine.doubts, doubt),
        )

    def _split_state(self, contents: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The literals `[batch, level, frame]`, the depths, and which rows have whole frames."""
        size = self._machine.frame_size
        lines = tf.strings.split(contents, "\n", maxsplit=size * (MAX_SERVED_DEPTH + 1))
        counts = tf.maximum(tf.cast(lines.row_lengths(), tf.int32) - 1, 0)  # the last is empty
        sized = (counts % size == 0) & (counts <= size * MAX_SERVED_DEPTH)
        counts = tf.where(sized, counts, 0)
        width = tf.maximum(tf.reduce_max(counts), size)
        literals = lines.to_tensor(shape=tf.stack([tf.size(counts), width]))
        literals = tf.where(tf.range(width) < counts[:, None], literals, "0")
        return tf.reshape(literals, [-1, width // size, size]), counts // size, sized

    def _values(self, sent: FieldInput) -> tf.Tensor:
        if not sent.field.categories:
            return tf.where(sent.absent, as_tensor(ABSENT), sent.numbers())
        codes = self._machine.values.codes([None, *constants(sent.field.categories)])
        return tf.gather(codes, sent.indices + 1)

    def _run(self, seen: dict[str, tf.Tensor], stack: Stack, active: tf.Tensor) -> Any:
        """The stacks, which runs still wait, the operations' nodes and arguments, and doubts."""
        machine, limits = self._machine, stack.depth + SPARE_ACTIONS
        is_operation = [node.kind == OP for node in machine.nodes]

        def body(loop: Any) -> Any:
            turn, active, stack, waiting, node, args, doubt = loop
            move = machine.choose(seen.__getitem__, stack, active)
            stack, acts = machine.take(move, stack), tf.gather(is_operation, move.node)
            waiting &= ~acts
            return (
                turn + 1,
                active & waiting & stack.can_step() & (turn + 1 < limits),
                stack,
                waiting,
                tf.where(acts, move.node, node),
                choose_rows(acts, move.args, args),
                tf.where(doubt > 0, doubt, move.doubt),
            )

        zeros = tf.zeros_like(stack.depth)
        args = tf.zeros([tf.size(zeros), machine.num_slots], tf.float64)
        start = 0, active & stack.can_step(), stack, active, zeros, args, zeros
        return repeat(lambda loop: tf.reduce_any(loop[1]), body, start)[2:]
