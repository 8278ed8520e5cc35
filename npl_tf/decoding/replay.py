"""Runs a model on recorded observations, to compare what it does with what was recorded."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from npl_tf.backend.hardware import widened
from npl_tf.decoding.greedy import decode
from npl_tf.model.npl import NPL
from npl_tf.tasks.task import World
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example, bucket, group_by_length, make_batch
from npl_tf.traces.outcomes import Run
from npl_tf.traces.trace import OP

# A flat trace does not say how many calls and returns its run may take. It is allowed this many
# steps an operation, or twice what the model's annotated traces took if that is more.
_STEPS_PER_OPERATION = 16

_State = tuple[tf.Tensor, tf.Tensor, tf.Tensor]  # observations, position, number of operations


class _Recording(World):
    """Shows the next recorded observation after any operation, right or wrong."""

    def observe(self, state: _State) -> tf.Tensor:
        observations, position, length = state
        return tf.gather(observations, tf.minimum(position, length), batch_dims=1)

    def apply(self, state: _State, operation: tf.Tensor, args: tf.Tensor) -> _State:
        observations, position, length = state
        return observations, position + tf.cast(operation >= 0, tf.int32), length

    def exhausted(self, state: _State) -> tf.Tensor:
        return state[1] > state[2]


_RECORDING = _Recording()


def replay(model: NPL, examples: Sequence[Example]) -> list[Run]:
    """The model's greedy run on each example, up to one operation more than was recorded."""
    counts = np.array([np.sum(example["actions"][:, 0] == OP) for example in examples], np.int32)
    pace = bucket(math.ceil(2 * model.limits.steps_per_operation), _STEPS_PER_OPERATION)
    burst = model.style.transitions  # a short trace may make many calls at once
    steps = np.maximum(pace * (counts + 1), [max(len(e["actions"]), 4 * burst) for e in examples])
    runs: dict[int, Run] = {}
    lengths = -(-steps // pace)
    budget = widened(min(2**21 // pace, model.spec.fewer_if_wide(2**20)))
    for group, rows, length in group_by_length(lengths, budget=budget, max_rows=widened(64)):
        batch = make_batch(
            [{**examples[i], "actions": examples[i]["actions"][:0]} for i in group], rows, length
        )
        padding = (0, rows - len(group))
        statuses, actions, _ = decode(
            model,
            _RECORDING,
            (batch["observations"], np.zeros(rows, np.int32), np.pad(counts[group], padding)),
            batch["program"],
            np.pad(np.maximum(steps[group], 1024), padding).astype(np.int32),
            max_steps=pace * length,
        )
        for index, status, run in zip(group, statuses, actions, strict=False):
            runs[index] = Run(status, run, None)
    codec = Codec(model.spec)
    return [codec.settle(runs[index], example) for index, example in enumerate(examples)]
