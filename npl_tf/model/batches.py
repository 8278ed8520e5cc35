"""The form in which the model's compiled losses take a batch.

A *split batch* has two parts, each with a `weight` a row, and a `noise` a row that scales the
controller's state noise. A part whose weights are all zero is skipped.

    flat   observations [row, observation, feature], actions [row, observation, action] and
           program [row], as in `traces.examples`.
    calls  Whole calls end to end: actions [row, step, action]; the observations that they see,
           [row, step, feature]; and frames [row, step, action], the PUSH that began each one's
           call. A top-level frame is a PAD whose name is the program.
"""

from collections.abc import Mapping

import tensorflow as tf

from npl_tf.backend.tensors import power_of_two, resize
from npl_tf.losses.annotated import by_call
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP, PAD, POP, PUSH

Part = dict[str, tf.Tensor]
SplitBatch = dict[str, Part]


def split_batch_spec(spec: Spec) -> dict[str, dict[str, tf.TensorSpec]]:
    common = {
        "observations": tf.TensorSpec([None, None, spec.observation_size], tf.float32),
        "actions": tf.TensorSpec([None, None, spec.action_size], tf.int32),
        "weight": tf.TensorSpec([None], tf.float32),
        "noise": tf.TensorSpec([None], tf.float32),
    }
    return {
        "flat": {**common, "program": tf.TensorSpec([None], tf.int32)},
        "calls": {**common, "frames": common["actions"]},
    }


def split_batch(batch: Mapping[str, tf.Tensor]) -> SplitBatch:
    """Splits padded examples. Both parts keep every row, and are padded to powers of two."""
    annotated, observations, program = batch["annotated"], batch["observations"], batch["program"]
    flat_actions = tf.where(annotated[:, None, None], PAD, batch["actions"])
    actions = tf.where(annotated[:, None, None], batch["actions"], PAD)
    flat_length = power_of_two(_longest(flat_actions[..., 0] == OP) + 1, 16)
    flat = {
        "observations": resize(observations, 1, flat_length),
        "actions": resize(flat_actions, 1, flat_length),
        "program": program,
        "weight": tf.cast(~annotated, tf.float32),
        "noise": tf.ones_like(program, tf.float32),
    }
    actions = resize(actions, 1, power_of_two(_longest(actions[..., 0] != PAD), 16))
    calls = {
        **to_calls(observations, actions, program),
        "weight": tf.cast(annotated, tf.float32),
        "noise": flat["noise"],
    }
    rows = power_of_two(tf.shape(program)[0], 1)
    return tf.nest.map_structure(lambda t: resize(t, 0, rows), {"flat": flat, "calls": calls})


def to_calls(observations: tf.Tensor, actions: tf.Tensor, program: tf.Tensor) -> Part:
    """Lays out padded annotated examples as rows of calls, without weights."""
    actions, seen, frames = by_call(actions)
    top_level = program[:, None, None] * tf.one_hot(1, actions.shape[2], dtype=tf.int32)
    return {
        "observations": tf.gather(observations, seen, batch_dims=1),
        "actions": actions,
        "frames": tf.where(frames[..., :1] == PAD, top_level, frames),
    }


def check_batch(batch: Mapping[str, tf.Tensor], spec: Spec, is_known: tf.Tensor) -> None:
    """Refuses examples that compiled code would misread in silence.

    Args:
        batch: Padded examples.
        spec: The model's.
        is_known: bool `[batch, step]`, whether each action is one of the Spec's.
    """
    kinds, annotated, program = batch["actions"][..., 0], batch["annotated"], batch["program"]
    depth = tf.cumsum(tf.cast(kinds == PUSH, tf.int32) - tf.cast(kinds == POP, tf.int32), axis=1)
    ended = tf.pad(depth < 0, [[0, 0], [1, 0]])
    num_seen = tf.reduce_sum(tf.cast(kinds == OP, tf.int32), axis=1) + tf.cast(
        ended[:, -1], tf.int32
    )
    counts = [len(field.categories) for field in spec.fields for _ in range(field.size)]
    cells, counts = batch["observations"], tf.constant(counts, batch["observations"].dtype)
    wrong = tf.math.is_inf(cells) | ((counts > 0) & ((cells < 0) | (cells >= counts)))
    faults = {
        "has an observation outside the model's Spec": tf.reduce_any(wrong, axis=[1, 2]),
        "has an action or program outside the model's Spec": ~tf.reduce_all(is_known, axis=1)
        | (program < 0)
        | (program >= len(spec.programs)),
        "goes on after its last return": tf.reduce_any(ended[:, :-1] & (kinds != PAD), axis=1),
        "is annotated but never returns": annotated & ~ended[:, -1],
        "is flat but has a call": ~annotated & tf.reduce_any(kinds == PUSH, axis=1),
        "has too few observations": num_seen > tf.shape(batch["observations"])[1],
    }
    names = batch["id"] if "id" in batch else tf.range(tf.shape(program)[0])
    for cause, rows in faults.items():
        tf.Assert(~tf.reduce_any(rows), [f"a trace {cause}:", tf.boolean_mask(names, rows)])


def _longest(mask: tf.Tensor) -> tf.Tensor:
    return tf.reduce_max(tf.reduce_sum(tf.cast(mask, tf.int32), axis=1))
