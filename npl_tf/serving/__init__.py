"""SavedModels that a stock TF Serving runs: no XLA, no Python, and a status for each row."""

from npl_tf.serving.publishing import export, publish

__all__ = ["export", "publish"]
