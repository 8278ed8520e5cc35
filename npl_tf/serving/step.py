"""The signature that acts in any world: an observation and a state in, an operation out."""

import abc
import hashlib
from collections.abc import Collection
from typing import NamedTuple

import tensorflow as tf

from npl_tf.backend.strings import Faults, Tensors, any_fault, look_up, texts
from npl_tf.layers.stack_cell import Stack
from npl_tf.serving.observations import FieldInput, example_of, input_names
from npl_tf.serving.signature import OK, Signature, run_faults, status_of, with_doubts
from npl_tf.serving.state_text import MALFORMED, seal, unseal
from npl_tf.traces.outcomes import Status
from npl_tf.traces.spec import Spec

MAX_SERVED_DEPTH = 1024
# Before its operation, a step may return from every open call and take this many actions more.
SPARE_ACTIONS = 128


class StepRequests(NamedTuple):
    fields: dict[str, FieldInput]
    programs: tf.Tensor  # int32 [batch]: the top-level program of a new run, and -1 for any other
    contents: tf.Tensor  # string [batch]: the bytes of its state
    readable: tf.Tensor  # bool [batch]: whether no fault is known so far


class StepAnswers(NamedTuple):
    """Each member but `stack` is `[batch]`."""

    malformed: tf.Tensor  # bool: whether the state's bytes made no sense
    stack: Stack  # afterwards
    waiting: tf.Tensor  # bool: whether it has reached no operation
    operation: tf.Tensor  # string
    arguments: tf.Tensor  # string: JSON values, with commas between
    contents: tf.Tensor  # string: the bytes of the next state
    doubt: tf.Tensor | None = None  # string: a reason, or empty


class StepSignature(abc.ABC):
    """What the network's step and the script's share: inputs, statuses and the state's seal.

    Args:
        spec: The model's.
        identity: Tells this model's states from those of any other.
        precise: The quantities that must not be rounded to float32.
        free: The fields that may hold a category that they do not list.
    """

    def __init__(
        self, spec: Spec, identity: bytes, precise: Collection[str], free: Collection[str] = ()
    ) -> None:
        self.spec, self._precise, self._free = spec, precise, free
        self._inputs = input_names(spec)
        self._mark = hashlib.sha256(identity).hexdigest()[:12]

    @abc.abstractmethod
    def _advance(self, requests: StepRequests) -> StepAnswers:
        """Takes each readable run to its next operation."""

    def signature(self) -> Signature:
        example = {self._inputs[f.name]: example_of(f, self._precise) for f in self.spec.fields}
        return Signature(self._step, {"state": texts(""), **example})

    def _step(self, inputs: Tensors) -> Tensors:
        # An empty state starts the first program, and a program's name starts that one.
        state = inputs["state"]
        programs = look_up(state, [program.name for program in self.spec.programs])
        programs = tf.where(state == "", tf.maximum(programs, 0), programs)
        contents, wrong_state = unseal(self._mark, state)
        faults = {cause: rows & (programs < 0) for cause, rows in wrong_state.items()}
        fields = {}
        for field in self.spec.fields:
            name = self._inputs[field.name]
            fields[field.name] = FieldInput(field, name, inputs[name], field.name in self._free)
            faults |= fields[field.name].faults
        readable = ~any_fault(faults)
        answers = self._advance(StepRequests(fields, programs, contents, readable))
        faults[MALFORMED] |= readable & answers.malformed
        ended: Faults = {str(Status.DONE): answers.stack.depth == 0}
        status = status_of({**faults, **ended, **run_faults(answers.stack, answers.waiting)})
        acts = status == OK
        goes_on = acts | (status == str(Status.DONE))
        return {
            "operation": tf.where(acts, answers.operation, ""),
            "arguments": tf.strings.join(["[", tf.where(acts, answers.arguments, ""), "]"]),
            "status": with_doubts(status, goes_on, answers.doubt),
            "state": tf.where(goes_on, seal(self._mark, answers.contents), state),
        }


def stack_of(frames: tf.Tensor, depth: tf.Tensor, starts: tf.Tensor, first: tf.Tensor) -> Stack:
    """From frames `[batch, level, frame]`. A run that `starts` has its `first` frame alone."""
    # Room for whatever any row may push, so that no row's limit depends on another.
    room = tf.minimum(2 * (tf.shape(frames)[1] + 1) + SPARE_ACTIONS, MAX_SERVED_DEPTH)
    frames = tf.pad(frames, [[0, 0], [1, room + 1 - tf.shape(frames)[1]], [0, 0]])
    top = tf.where(starts[:, None], first, tf.gather(frames, depth, batch_dims=1))
    return Stack(top, frames, tf.where(starts, 1, depth))


def frames_of(stack: Stack) -> tf.Tensor:
    """The reverse: `[batch, level, frame]`, with one level at least."""
    frames = stack.callers[:, 1 : 1 + tf.maximum(tf.reduce_max(stack.depth), 1)]
    levels = 1 + tf.range(tf.shape(frames)[1])
    return tf.where((levels == stack.depth[:, None])[..., None], stack.top[:, None], frames)
