"""Importing this package registers npl_tf's datasets with TensorFlow Datasets."""

from tfds_builders import npl_addition, npl_expression, npl_nanocraft

__all__ = ["npl_addition", "npl_expression", "npl_nanocraft"]
