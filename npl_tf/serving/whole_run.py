"""The signatures that solve a built-in task's problems, with the world in the graph."""

import functools

import tensorflow as tf

from npl_tf.decoding.greedy import run_greedy
from npl_tf.layers.stack_cell import new_stack
from npl_tf.model.npl import NPL
from npl_tf.serving.requests import Requests, requests_of
from npl_tf.serving.signature import OK, ActionTexts, Signature, Tensors, run_faults, status_of
from npl_tf.tasks import Task
from npl_tf.traces.trace import PAD


def whole_run_signatures(model: NPL, task: Task) -> dict[str, Signature]:
    requests = requests_of(task)
    return {
        name: Signature(functools.partial(_solve, model, requests, with_actions), requests.example)
        for name, with_actions in (("serving_default", False), ("trace", True))
    }


def _solve(model: NPL, requests: Requests, with_actions: bool, inputs: Tensors) -> Tensors:
    state, step_limits, faults = requests.read(inputs)
    step_limits = tf.where(status_of(faults) == OK, step_limits, 0)
    stack = new_stack(model.controller.bind(), tf.zeros_like(step_limits), requests.max_depth)
    max_steps = tf.maximum(tf.reduce_max(step_limits), 1)
    actions, state, stack = run_greedy(model, requests.task, state, stack, step_limits, max_steps)
    status = status_of({**faults, **run_faults(stack, stack.depth > 0)})
    outputs = {
        name: tf.where(tf.reshape(status == OK, [-1] + [1] * (answer.shape.rank - 1)), answer, "")
        for name, answer in requests.answer(state).items()
    }
    taken = tf.ragged.boolean_mask(actions, actions[..., 0] != PAD)
    outputs |= {"status": status, "steps": tf.cast(taken.row_lengths(), tf.int32)}
    if with_actions:
        steps = ActionTexts(model.spec).steps(taken.values)
        joined = tf.strings.unsorted_segment_join(steps, taken.value_rowids(), taken.nrows(), ",")
        outputs["actions"] = tf.strings.join(["[", joined, "]"])
    return outputs
