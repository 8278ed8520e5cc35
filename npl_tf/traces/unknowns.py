"""Encodes a flat trace that may use names and values which the model has never seen."""

import dataclasses

import numpy as np

from npl_tf.errors import InputError
from npl_tf.traces.cells import cells_of
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example, make_example
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import Trace

UNKNOWN = -1  # in an action's row


class TolerantCodec:
    """An unknown operation or argument becomes `UNKNOWN`, and an unknown category absent.

    An unknown top-level program counts as the first. Observations of the wrong form are errors.
    """

    def __init__(self, spec: Spec) -> None:
        self._codec = Codec(spec)
        self._closed = [(f, cells) for f, cells in spec.columns if f.categories and not f.open]
        fields = [dataclasses.replace(f, open=f.open or bool(f.categories)) for f in spec.fields]
        self._open = Codec(dataclasses.replace(spec, fields=fields))
        self._operations = {symbol.name: index for index, symbol in enumerate(spec.operations)}

    def encode(self, trace: Trace) -> tuple[Example, list[str]]:
        """The example, and a description of each distinct thing that was unknown."""
        trace = self._codec.approximate(trace.flat() if trace.annotated else trace)
        try:
            return self._codec.encode(trace), []
        except InputError:
            return self._encode_slowly(trace)

    def _encode_slowly(self, trace: Trace) -> tuple[Example, list[str]]:
        spec, unknown, rows = self._codec.spec, [], []
        for action, seen in zip(trace.actions, trace.observations, strict=False):
            try:
                rows.append(self._codec.encode_actions([action], [seen])[0])
            except InputError as error:
                unknown.append(str(error))
                name = self._operations.get(action.name, UNKNOWN)
                rows.append([action.kind, name, *[UNKNOWN] * spec.num_slots])
        try:
            program = self._codec.encode_program(trace.program)
        except InputError as error:
            unknown.append(str(error))
            program = 0
        observations = self._open.encode_trace_observations(trace)
        for field, columns in self._closed:
            new = observations[:, columns] == len(field.categories)
            observations[:, columns][new] = np.nan
            for position, cell in np.argwhere(new).tolist():
                value = cells_of(field.name, field.shape, [trace.observations[position]])[0][cell]
                unknown.append(f"unknown category {value!r:.60} in field {field.name!r}")
        actions = np.array(rows, np.int32).reshape(-1, spec.action_size)
        example = make_example(observations, actions, program, False, trace.name)
        return example, list(dict.fromkeys(unknown))
