"""How we train: batching, phases and restarts, as a dataset and callbacks for `model.fit`."""

from npl_tf.training.presets import DEFAULT, PAPER, Preset
from npl_tf.training.recipe import Recipe
from npl_tf.training.report import Report, Verdict

__all__ = ["DEFAULT", "PAPER", "Preset", "Recipe", "Report", "Verdict"]
