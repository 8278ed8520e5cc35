"""Traces as arrays: the form that datasets hold and models read.

An example is a dictionary:

    observations  float32 [operations + 1, observation_size]. A quantity is its value less its
                  field's origin, a category its index, and an absent value NaN.
    actions       int32 [steps, action_size]: kind, index of the name, index of each argument.
    program       int32 []: index of the top-level program.
    annotated     bool []: whether `actions` shows the calls.
    id            string []: names the trace in messages.
    trace         only from `prepare`: the `Trace` itself, with the open values that arrays lack.

A batch adds a first axis and pads with zeros, as `Dataset.padded_batch` does.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from npl_tf.traces.trace import OP, PAD, POP, PUSH, Mark

Example = dict[str, Any]


def make_example(
    observations: np.ndarray, actions: np.ndarray, program: int, annotated: bool, name: str
) -> Example:
    return {
        "observations": observations,
        "actions": actions,
        "program": np.int32(program),
        "annotated": np.bool_(annotated),
        "id": name,
    }


def name_of(example: Example) -> str:
    name = example["id"]
    return name.decode() if isinstance(name, bytes) else str(name)


def is_finished(example: Example) -> bool:
    """False for a trace that was cut off before its last return."""
    return bool(depth_changes(example["actions"]).sum() < 0)


def marks_of(example: Example) -> list[Mark]:
    return example["trace"].marks if "trace" in example else []


def has_calls(example: Example) -> bool:
    """Whether it is annotated, in full or in part."""
    return bool(example["annotated"] or marks_of(example))


def flat_actions(actions: np.ndarray) -> np.ndarray:
    """The operations of a run, and the return that ends it if there is one."""
    keep = actions[:, 0] == OP
    if len(actions) and depth_changes(actions).sum() < 0:
        keep[-1] = True
    return actions[keep]


def flatten(example: Example) -> Example:
    """The same example without its calls."""
    if not example["annotated"]:
        return example
    flat = {**example, "actions": flat_actions(example["actions"]), "annotated": np.False_}
    return {**flat, "trace": example["trace"].flat()} if "trace" in example else flat


def depth_changes(actions: np.ndarray) -> np.ndarray:
    return (actions[:, 0] == PUSH).astype(np.int32) - (actions[:, 0] == POP)


def unpad(actions: np.ndarray) -> np.ndarray:
    return actions[actions[:, 0] != PAD]


def bucket(size: int, smallest: int = 1, factor: int = 2) -> int:
    """Rounds a size up to `smallest` times a power of `factor`. XLA compiles once a shape."""
    while smallest < size:
        smallest *= factor
    return smallest


def pad_stack(arrays: Sequence[np.ndarray], rows: int, length: int) -> np.ndarray:
    """Stacks `[length_i, ...]` arrays into `[rows, length, ...]`, padded with zeros."""
    padded = np.zeros((rows, length, *arrays[0].shape[1:]), arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=False):
        row[: len(array)] = array
    return padded


def make_batch(examples: Sequence[Example], rows: int, length: int) -> dict[str, np.ndarray]:
    """Pads examples to `rows` traces of `length` steps. Spare rows are empty traces."""
    batch = {
        key: pad_stack([example[key] for example in examples], rows, length)
        for key in ("observations", "actions")
    }
    for key in ("program", "annotated"):
        column = np.array([example[key] for example in examples])
        batch[key] = np.pad(column, (0, rows - len(examples)))
    return batch


def group_by_length(
    lengths: Sequence[int] | np.ndarray, *, budget: int, max_rows: int
) -> Iterator[tuple[np.ndarray, int, int]]:
    """Groups items of similar length into batches of few distinct shapes.

    Yields:
        The items' indices, and the rows and length to pad them to. Rows times length stays
        within `budget`, unless one item alone is longer.
    """
    sizes = np.asarray(lengths)
    order = np.argsort(sizes, kind="stable")
    start = 0
    while start < len(order):
        length = bucket(sizes[order[start]], 128, 4)
        end = int(np.searchsorted(sizes[order], length, side="right"))
        rows = min(max(budget // length, 1), max_rows, bucket(end - start, 1, 4))
        for first in range(start, end, rows):
            yield order[first : min(first + rows, end)], rows, length
        start = end


def within_budget(sizes: np.ndarray, budget: int) -> np.ndarray:
    """Marks the items that are taken, in order, until their sizes have spent the budget."""
    return np.cumsum(sizes) - sizes < budget


def random_sample(
    examples: Sequence[Example], budget: int, rng: np.random.Generator
) -> list[Example]:
    """Examples in a random order, until they have about `budget` operations."""
    order = rng.permutation(len(examples))
    sizes = np.array([len(examples[index]["observations"]) for index in order])
    return [examples[index] for index in order[within_budget(sizes, budget)]]


def repeated_share(examples: Sequence[Example]) -> float:
    """The share of observations that have come up before in their own trace."""
    rows = [example["observations"] for example in examples]
    return 1 - sum(len({row.tobytes() for row in own}) for own in rows) / sum(map(len, rows))


def as_examples(dataset: Any) -> list[Example]:
    """Takes an unbatched `tf.data.Dataset`, or any iterable of examples."""
    if hasattr(dataset, "as_numpy_iterator"):
        dataset = dataset.as_numpy_iterator()
    examples = list(dataset)
    for example in examples:
        if not isinstance(example, Mapping) or np.ndim(example.get("actions", ())) != 2:
            raise ValueError("expected unbatched examples, such as those of a TFDS split")
    return examples
