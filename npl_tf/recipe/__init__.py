"""How we train: batching, phases and restarts, as a dataset and callbacks for `model.fit`."""

from npl_tf.recipe.presets import DEFAULT, PAPER, Preset
from npl_tf.recipe.recipe import Recipe, Report

__all__ = ["DEFAULT", "PAPER", "Preset", "Recipe", "Report"]
