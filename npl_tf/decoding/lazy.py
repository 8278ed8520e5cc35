"""A model whose weights, and TensorFlow with them, are loaded only if they are needed."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from npl_tf.scripts.engines import TwoEngines
from npl_tf.scripts.script import Script
from npl_tf.traces.assessment import Assessment
from npl_tf.traces.spec import Spec

if TYPE_CHECKING:
    from npl_tf.model.npl import NPL


@dataclasses.dataclass
class LazyModel(TwoEngines):
    """Stands in for an `NPL` that has a script, in `annotate` and `evaluate_traces`."""

    spec: Spec
    script: Script
    load: Callable[[], NPL]
    assessment: Assessment | None

    @functools.cached_property
    def loaded(self) -> NPL:
        return self.load()


type Model = NPL | LazyModel


def with_weights(model: Model) -> NPL:
    return model.loaded if isinstance(model, LazyModel) else model
