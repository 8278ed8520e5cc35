"""Replays a model's script on users' traces, and on examples."""

import dataclasses

from npl_tf.errors import InputError
from npl_tf.scripts.interpreter import Interpreter
from npl_tf.scripts.replay import Replay, replay
from npl_tf.scripts.script import Script
from npl_tf.traces.cells import over_observations
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example
from npl_tf.traces.observations import observation_checker
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP, Action, Trace
from npl_tf.traces.trees import with_marks


class Replayer:
    def __init__(self, script: Script, spec: Spec) -> None:
        self._interpreter = Interpreter(script)
        self._check = observation_checker(spec, script.free_fields())
        self._operations = {one.name for one in spec.operations}
        self._programs = {one.name for one in spec.programs}

    def replay(self, trace: Trace, *, whole: bool = True) -> Replay:
        """Raises `InputError` for a field, operation or top-level program that the model lacks."""
        if trace.program not in self._programs:
            raise InputError(f"{trace.name}: unknown program {trace.program!r}")
        for action in dict.fromkeys(trace.actions):
            if action.kind == OP and action.name not in self._operations:
                where = f"{trace.name}, step {trace.step_of(action)}"
                raise InputError(f"{where}: unknown operation {action.name!r}")
        observations = over_observations(trace, lambda some: list(map(self._check, some)))
        checked = dataclasses.replace(trace, observations=observations)
        return replay(self._interpreter, checked, whole=whole)

    def parse(self, trace: Trace) -> list[Action] | None:
        """The script's tree with the trace's marks, if it performs the trace's operations."""
        try:
            run = self.replay(trace, whole=False)
        except InputError:
            return None
        return with_marks(run.actions, trace, trace.marks) if run.outcome.exact else None


def trace_of(example: Example, codec: Codec) -> Trace:
    """An example's own trace if it has kept it, since arrays do not hold open values."""
    if "trace" not in example:
        return codec.decode(example)
    return dataclasses.replace(example["trace"], annotated=bool(example["annotated"]))


def keeping_marks(parsed: Example, codec: Codec) -> Example:
    """A parsed example, with the calls that a person has marked in its trace."""
    if "trace" not in parsed or not (trace := parsed["trace"]).marks:
        return parsed
    tree = with_marks(
        codec.decode_actions(parsed["actions"], trace.observations), trace, trace.marks
    )
    return with_tree(parsed, trace, tree, codec) or parsed


def with_tree(example: Example, trace: Trace, tree: list[Action], codec: Codec) -> Example | None:
    """The example with that tree's actions, or None if the network has no words for them."""
    readable = codec.approximate(dataclasses.replace(trace, actions=tree))
    try:
        actions = codec.encode_actions(readable.actions, trace.observations)
    except InputError:
        return None
    return {**example, "actions": actions, "annotated": True}
