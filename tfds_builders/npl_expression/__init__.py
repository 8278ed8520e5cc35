"""The npl_expression dataset."""

from tfds_builders.npl_expression.npl_expression_dataset_builder import Builder

__all__ = ["Builder"]
