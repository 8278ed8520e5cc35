"""Turns a user's traces into a Spec, training examples and validation examples."""

import marshal
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from npl_tf.traces.authorship import without_model_labels
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example
from npl_tf.traces.files import TraceFile
from npl_tf.traces.inference import infer_spec
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import Observation, Trace

_MAX_HELD_OUT = 256
_MAX_SHARED = 2**16


class Data(NamedTuple):
    """The first three arguments of a `Recipe`."""

    spec: Spec
    train: list[Example]
    validation: list[Example]


def prepare(
    traces: Iterable[Trace], *, kinds: Mapping[str, str] | None = None, seed: int = 0
) -> Data:
    """Infers the Spec and holds out an eighth of the flat traces, up to 256, for validation.

    Each example keeps its `Trace` under the key "trace". A tree that a model labelled is dropped,
    to be parsed again.
    """
    source = str(traces) if isinstance(traces, TraceFile) else ""
    traces = list(map(without_model_labels, _sharing_observations(traces) if source else traces))
    spec = infer_spec(traces, kinds=kinds, source=source)
    codec = Codec(spec)
    examples = [{**codec.encode(trace), "trace": trace} for trace in traces]
    flat = [index for index, trace in enumerate(traces) if not (trace.annotated or trace.marks)]
    count = min(len(flat) // 8, _MAX_HELD_OUT)
    held_out = set(np.random.default_rng(seed).permutation(flat)[:count].tolist())
    # A trace that alone shows some operation or category is needed for training.
    uses = {index: _vocabulary(spec, examples[index]) for index in sorted(held_out)}
    missing = set().union(*uses.values())
    for index, example in enumerate(examples):
        if missing and index not in held_out:
            missing -= _vocabulary(spec, example)
    for index, used in uses.items():
        if used & missing:
            held_out.remove(index)
            missing -= used
    train = [example for index, example in enumerate(examples) if index not in held_out]
    return Data(spec, train, [examples[index] for index in sorted(held_out)])


def _sharing_observations(traces: Iterable[Trace]) -> Iterator[Trace]:
    """Makes equal observations one object, so that a long file takes little memory."""
    shared: dict[bytes, Observation] = {}
    for trace in traces:
        if len(shared) > _MAX_SHARED:
            shared.clear()
        # These bytes are a quick key that tells `true` from 1, and can hold lists.
        observations: list[Any] = trace.observations
        trace.observations = [shared.setdefault(marshal.dumps(o, 2), o) for o in observations]
        yield trace


def _vocabulary(spec: Spec, example: Example) -> set[Any]:
    """The program, names, argument values and categories that an example uses."""
    used: set[Any] = {int(example["program"])}
    for kind, name, *args in np.unique(example["actions"], axis=0).tolist():
        used |= {(kind, name), *((kind, name, *slot) for slot in enumerate(args))}
    for field, columns in spec.columns:
        if field.categories:
            values = np.unique(example["observations"][:, columns])
            used |= {(field.name, value) for value in values[~np.isnan(values)].tolist()}
    return used
