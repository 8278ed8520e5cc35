"""Scores a memory model on any number of examples."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import tensorflow as tf

from npl_tf.backend.hardware import widened
from npl_tf.errors import InputError
from npl_tf.memory.batches import size_of, stack
from npl_tf.memory.models.base import MemoryModel
from npl_tf.serving.signature import OK
from npl_tf.traces.examples import Example

_ROWS = 256
_STEPS = 2**18  # of a batch's padded inputs, or as many characters


def evaluate(
    model: MemoryModel,
    examples: Iterable[Example],
    unreadable: Callable[[Example, str], None] | None = None,
) -> dict[str, float]:
    """The `count`, the share `solved` whole, the `accuracy` of answers' parts, and wrong parts.

    An example that the model cannot read raises `InputError`, unless `unreadable` takes it and the
    cause. It then counts as not solved.
    """
    if hasattr(examples, "as_numpy_iterator"):
        examples = examples.as_numpy_iterator()
    count, totals = 0, np.zeros(3, np.int64)
    for chunk in _chunks(model, examples):
        count += len(chunk)
        batch = tf.nest.map_structure(tf.constant, stack(chunk, model.example_spec))
        if unreadable:
            causes = [cause.decode() for cause in model.encode(batch, False)[1].numpy()]
            for example, cause in zip(chunk, causes, strict=True):
                if cause != OK:
                    unreadable(example, cause)
            batch = {key: column[np.equal(causes, OK)] for key, column in batch.items()}
            if OK not in causes:
                continue
        totals += np.sum(model.judge(batch), axis=1)
    if not count:
        raise InputError("there is no example to score")
    solved, wrong, parts = totals.tolist()
    return {
        "count": count,
        "solved": solved / count,
        "accuracy": 1 - wrong / parts if parts else 0.0,
        f"wrong_{model.PARTS}": wrong / count,
    }


def _chunks(model: MemoryModel, examples: Iterable[Example]) -> Iterator[list[Example]]:
    chunk, longest, rows, steps = [], 0, widened(_ROWS), widened(_STEPS)
    for example in examples:
        if missing := model.example_spec.keys() - example.keys():
            raise InputError(f"an example lacks {sorted(missing)}; is it of the model's own task?")
        chunk.append(example)
        longest = max(longest, size_of(example, model.INPUTS))
        if len(chunk) == rows or len(chunk) * longest >= steps:
            yield chunk
            chunk, longest = [], 0
    if chunk:
        yield chunk
