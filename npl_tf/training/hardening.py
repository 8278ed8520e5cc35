"""The call trees that a network hardens on: a script's, or else its own parses."""

from collections.abc import Sequence

import numpy as np

from npl_tf.decoding.parsing import parse_by_network
from npl_tf.decoding.scripted import keeping_marks
from npl_tf.model.npl import NPL
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example, has_calls, within_budget
from npl_tf.training.stages import PARSED_OPERATIONS


def choose_traces(
    train: Sequence[Example], failing: Sequence[int], round_index: int, rng: np.random.Generator
) -> list[int]:
    """The indices of as many training traces as a round can use.

    The annotated, the flat and the `failing` traces each have a budget of their own.
    """
    order = rng.permutation(len(train))
    sizes = np.array([len(train[index]["observations"]) for index in order])
    annotated = np.array([has_calls(train[index]) for index in order])
    taken, budget = np.zeros(len(order), bool), PARSED_OPERATIONS * 2**round_index
    for group in (annotated, ~annotated, np.isin(order, failing)):
        taken |= group & within_budget(sizes * group, budget)
    return sorted(order[taken].tolist())


def parse_flat(
    model: NPL, train: Sequence[Example], chosen: Sequence[int], style_penalty: float
) -> dict[int, np.ndarray]:
    """The network's trees of the flat traces among those, by their indices, the surest first."""
    flat, codec = [index for index in chosen if not train[index]["annotated"]], Codec(model.spec)
    found = parse_by_network(model, [train[index] for index in flat], style_penalty)
    ranked = sorted(zip(flat, found, strict=True), key=lambda pair: -pair[1].confidence)
    return {index: keeping_marks(parse.example, codec)["actions"] for index, parse in ranked}
