"""The npl_sort dataset."""

import tensorflow_datasets as tfds

from npl_tf.memory import Sort
from tfds_builders.memory_builder import MemoryBuilder, MemoryConfig


class Builder(MemoryBuilder):
    """Random bit vectors to sort by their priorities (Graves et al., 2014)."""

    PAPER = "1410.5401"
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = (MemoryConfig(Sort()), MemoryConfig(Sort(**Sort.PAPER)))
