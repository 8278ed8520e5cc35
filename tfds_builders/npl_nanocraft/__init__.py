"""The npl_nanocraft dataset."""

from tfds_builders.npl_nanocraft.npl_nanocraft_dataset_builder import Builder

__all__ = ["Builder"]
