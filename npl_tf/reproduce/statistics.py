"""What several seeds' accuracies amount to, by the paper's measures and by plain ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

SUCCESS = 0.95  # the accuracy from which a seed counts as a success
SUBSET, RESAMPLES = 25, 100  # appendix A.6.2


def summarise(accuracies: Sequence[float], validations: Sequence[float]) -> dict[str, Any]:
    """`selected` is the first seed that validates best. `bootstrap` needs `SUBSET` seeds."""
    test, validation = np.array(accuracies), np.array(validations)
    bootstrap = None
    if len(test) >= SUBSET:
        subsets = np.random.default_rng(0).integers(len(test), size=(RESAMPLES, SUBSET))
        chosen = test[subsets[np.arange(RESAMPLES), validation[subsets].argmax(axis=1)]]
        bootstrap = {"mean": float(chosen.mean()), "deviation": float(chosen.std())}
    return {
        "accuracies": list(accuracies),
        "validations": list(validations),
        "median": float(np.median(test)),
        "succeeded": float(np.mean(test >= SUCCESS)),
        "selected": float(test[validation.argmax()]),
        "bootstrap": bootstrap,
    }
