"""The signature that acts in any world: an observation and a state in, an operation out."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.decoding.executor import UntilOperation
from npl_tf.decoding.greedy import run_greedy
from npl_tf.layers.stack_cell import Stack, new_stack
from npl_tf.model.npl import NPL
from npl_tf.serving.signature import (
    OK,
    ActionTexts,
    Faults,
    Signature,
    Tensors,
    look_up,
    run_faults,
    status_of,
    texts,
)
from npl_tf.serving.state_text import StateText
from npl_tf.traces.outcomes import Status
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP

MAX_DEPTH = 1024
# Before its operation, a step may return from every open call and take this many actions more.
SPARE_ACTIONS = 128

_HASHES = 2**24  # float32 holds whole numbers up to here


def category_texts(categories: Sequence[Any]) -> list[str]:
    """Strings as they are and other values as JSON; all as JSON if two would then be alike."""
    plain = [value if isinstance(value, str) else json.dumps(value) for value in categories]
    if len({"", *plain}) > len(plain):
        return plain
    return [json.dumps(value, ensure_ascii=False) for value in categories]


def input_names(spec: Spec) -> dict[str, str]:
    """Each field's input. `state` is taken, and an input needs a name, so those gain a `_`."""
    names, taken = {}, {"", "state"} | {field.name for field in spec.fields}
    for field in spec.fields:
        name = field.name
        while name in taken and field.name in ("", "state"):
            name += "_"
        taken.add(name)
        names[field.name] = name
    return names


class Step:
    """A state's records are its frames, after one of recent observations if the model is noisy."""

    def __init__(self, model: NPL) -> None:
        self._model, self._inputs = model, input_names(model.spec)
        self._first_frame = int(model.noisy)
        digest = hashlib.sha256(repr((model.spec, model.noisy)).encode())
        for weight in model.get_weights():
            digest.update(weight.tobytes())
        frame_size = model.controller.embedding_size + model.controller.state_size
        self._text = StateText(digest.hexdigest()[:12], frame_size, self._first_frame + MAX_DEPTH)

    def signature(self) -> Signature:
        example = {"state": texts("")}
        for field in self._model.spec.fields:
            absent = ("", object) if field.categories else (np.nan, np.float32)
            example[self._inputs[field.name]] = np.full((1, *field.shape), *absent)
        return Signature(self._step, example)

    def _step(self, inputs: Tensors) -> Tensors:
        model, state = self._model, inputs["state"]
        stack, recent, faults = self._read_state(state)
        rows, wrong_fields = self._read_observations(inputs)
        faults = {**faults, **wrong_fields}
        readable = status_of(faults) == OK
        noise, recent = self._noise(rows, recent, state) if model.noisy else (None, recent)
        limits = tf.where(readable, stack.depth + SPARE_ACTIONS, 0)
        max_steps = tf.maximum(tf.reduce_max(limits), 1)
        actions, (_, waiting), stack = run_greedy(
            model, UntilOperation(), (rows, readable), stack, limits, max_steps, noise
        )
        faults = {**faults, str(Status.DONE): stack.depth == 0, **run_faults(stack, waiting)}
        status = status_of(faults)
        operation = tf.reduce_sum(tf.where(actions[..., :1] == OP, actions, 0), axis=1)
        spelled = ActionTexts(model.spec)
        arguments = tf.where(waiting | ~readable, "", spelled.arguments(operation))
        goes_on = (status == OK) | (status == str(Status.DONE))
        return {
            "operation": spelled.names(operation),
            "arguments": tf.strings.join(["[", arguments, "]"]),
            "status": status,
            "state": tf.where(goes_on, self._write_state(stack, recent), state),
        }

    def _read_observations(self, inputs: Tensors) -> tuple[tf.Tensor, Faults]:
        columns, faults = [tf.zeros([tf.size(inputs["state"]), 0])], {}
        for field in self._model.spec.fields:
            name = self._inputs[field.name]
            cells = tf.reshape(inputs[name], [-1, field.size])
            if field.categories:
                indices = look_up(cells, category_texts(field.categories))
                fault, wrong = "unknown category", (indices < 0) & (cells != "")
                cells = tf.where(indices < 0, np.nan, tf.cast(indices, tf.float32))
            else:
                fault, wrong = "infinite value", tf.math.is_inf(cells)
            faults[f"{fault} in {name}"] = tf.reduce_any(wrong, axis=1)
            columns.append(cells)
        return tf.concat(columns, axis=1), faults

    def _read_state(self, state: tf.Tensor) -> tuple[Stack, tf.Tensor, Faults]:
        """An empty state starts the first program, and a program's name starts that one."""
        model = self._model
        programs = look_up(state, [program.name for program in model.spec.programs])
        starts = (programs >= 0) | (state == "")
        records, counts, faults = self._text.decode(state)
        recent, frames = records[:, : self._first_frame], records[:, self._first_frame :]
        depth = tf.where(starts, 1, tf.maximum(counts - self._first_frame, 0))
        # Room for whatever any row may push, so that no row's limit depends on another.
        room = tf.minimum(2 * (tf.shape(frames)[1] + 1) + SPARE_ACTIONS, MAX_DEPTH)
        frames = tf.pad(frames, [[0, 0], [1, room + 1 - tf.shape(frames)[1]], [0, 0]])
        fresh = new_stack(model.controller.bind(), tf.maximum(programs, 0), 0).top
        top = tf.where(starts[:, None], fresh, tf.gather(frames, depth, batch_dims=1))
        faults = {cause: rows & ~starts for cause, rows in faults.items()}
        return Stack(top, frames, depth), recent, faults

    def _write_state(self, stack: Stack, recent: tf.Tensor) -> tf.Tensor:
        frames = stack.callers[:, 1 : 1 + tf.maximum(tf.reduce_max(stack.depth), 0)]
        levels = 1 + tf.range(tf.shape(frames)[1])
        frames = tf.where((levels == stack.depth[:, None])[..., None], stack.top[:, None], frames)
        records = tf.concat([recent, frames], axis=1)
        return self._text.encode(
            tf.RaggedTensor.from_tensor(records, stack.depth + self._first_frame)
        )

    def _noise(
        self, rows: tf.Tensor, recent: tf.Tensor, state: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """As the `Executor`, samples at a repeated observation; the state alone seeds it."""
        choices = self._model.controller.choices
        marks = tf.cast(tf.fingerprint(rows)[:, None, :3], tf.float32)
        mark = 1 + tf.reduce_sum(marks * [1, 256, 256**2], axis=-1, keepdims=True)
        repeated = tf.reduce_any(recent == mark, axis=2)
        columns = range(choices.size)[choices.operation_columns]
        seeds = tf.strings.as_string(tf.strings.to_hash_bucket_fast(state, 2**62))
        seeds = seeds[:, None] + [f" {column}" for column in columns]
        uniform = tf.cast(tf.strings.to_hash_bucket_fast(seeds, _HASHES - 1) + 1, tf.float32)
        gumbel = tf.where(repeated, -tf.math.log(-tf.math.log(uniform / _HASHES)), 0.0)
        noise = tf.pad(gumbel, [[0, 0], [columns.start, choices.size - columns.stop]])
        return noise, tf.concat([mark, recent[..., :-1]], axis=2)
