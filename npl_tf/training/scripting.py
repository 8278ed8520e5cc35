"""The search for a script, as a part of a training run."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from npl_tf.decoding.scripted import trace_of, with_tree
from npl_tf.scripts.induction import Induction, induce
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP

logger = logging.getLogger("npl_tf")


class ScriptSearch:
    """Looks for a script that explains the training and the validation examples.

    Args:
        found: The result of a search on these very examples, if one has been made.

    Attributes:
        found: The best result so far. Its indices count the training examples first.
    """

    def __init__(
        self,
        spec: Spec,
        train: Sequence[Example],
        validation: Sequence[Example],
        found: Induction | None = None,
    ) -> None:
        self._spec, self._codec, self._train = spec, Codec(spec), train
        self._traces = [trace_of(example, self._codec) for example in (*train, *validation)]
        self.found = self._told(found or induce(self._traces, spec))

    def retry(self, parses: Mapping[int, np.ndarray]) -> None:
        """Tries again with the network's trees of some training examples, the surest first."""
        if not self.found.open_to_parses:
            return
        trees = {}
        for index, actions in parses.items():
            trace = self._traces[index]
            operations = iter(trace.operations)
            tree = self._codec.decode_actions(actions, trace.observations)
            trees[index] = [next(operations) if one.kind == OP else one for one in tree]
        if (found := induce(self._traces, self._spec, parses=trees)).script:
            self.found = self._told(found)

    def trees(self, indices: Sequence[int]) -> dict[int, np.ndarray]:
        """The script's trees of some training examples, as far as the network can learn them."""
        examples = (
            with_tree(self._train[i], self._traces[i], self.found.trees[i], self._codec)
            for i in indices
        )
        return {i: one["actions"] for i, one in zip(indices, examples, strict=True) if one}

    def names(self, indices: Sequence[int]) -> list[str]:
        return [self._traces[index].name for index in indices]

    def _told(self, found: Induction) -> Induction:
        if found.script:
            logger.info("a script explains all %s traces", f"{len(self._traces):,}")
        else:
            logger.info("no script%s: %s", " yet" * found.open_to_parses, found.reason)
        return found
