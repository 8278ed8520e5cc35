"""Baselines that are our own network and `Recipe(..., script=False)`, given other examples."""

from typing import Any

import numpy as np

from npl_tf.traces.examples import Example, as_examples, flatten, is_finished


def annotated_only(examples: Any) -> list[Example]:
    """NPI's examples (Reed and de Freitas, 2016): it cannot learn from flat ones."""
    return [example for example in as_examples(examples) if example["annotated"]]


def without_calls(examples: Any) -> list[Example]:
    """A flat LSTM's examples: each is one call, so a model of them never uses its stack."""
    return [
        {**flatten(example), "annotated": np.bool_(is_finished(example))}
        for example in as_examples(examples)
    ]
