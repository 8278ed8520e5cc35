"""The signatures that solve a task's problems, with the world in the graph."""

import functools
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from npl_tf.backend.strings import Tensors
from npl_tf.decoding.engines import engine_for
from npl_tf.decoding.greedy import run_engine
from npl_tf.model.npl import NPL
from npl_tf.scripts.script import Script
from npl_tf.serving.signature import (
    OK,
    ActionTexts,
    Signature,
    only_where,
    run_faults,
    status_of,
    with_doubts,
)
from npl_tf.tasks import Task
from npl_tf.tasks.fit import run_spec
from npl_tf.traces.trace import PAD


def whole_run_signatures(
    model: NPL, script: Script | None, task: Task, example: Mapping[str, np.ndarray]
) -> dict[str, Signature]:
    return {
        name: Signature(functools.partial(_solve, model, script, task, with_actions), example)
        for name, with_actions in (("serving_default", False), ("trace", True))
    }


def _solve(
    model: NPL, script: Script | None, task: Task, with_actions: bool, inputs: Tensors
) -> Tensors:
    state, step_limits, faults = task.read_requests(inputs)
    if faults:
        step_limits = tf.where(status_of(faults) == OK, step_limits, 0)
    engine = engine_for(model, run_spec(model.spec, task.spec), script)
    stack = engine.start(tf.zeros_like(step_limits), task.max_served_depth)
    max_steps = tf.maximum(tf.reduce_max(step_limits), 1)
    actions, state, stack, doubt = run_engine(engine, task, state, stack, step_limits, max_steps)
    status = status_of({**faults, **run_faults(stack, stack.depth > 0)})
    outputs = only_where(status == OK, task.write_answers(state))
    reasons = None if doubt is None else tf.gather(engine.doubts, doubt)
    taken = tf.ragged.boolean_mask(actions, actions[..., 0] != PAD)
    outputs["status"] = with_doubts(status, status == OK, reasons)
    outputs["steps"] = tf.cast(taken.row_lengths(), tf.int32)
    if with_actions:
        steps = ActionTexts(engine.spec).steps(taken.values)
        joined = tf.strings.unsorted_segment_join(steps, taken.value_rowids(), taken.nrows(), ",")
        outputs["actions"] = tf.strings.join(["[", joined, "]"])
    return outputs
