"""The npl_addition dataset."""

from tfds_builders.npl_addition.npl_addition_dataset_builder import Builder

__all__ = ["Builder"]
