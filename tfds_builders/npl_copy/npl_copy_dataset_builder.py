"""The npl_copy dataset."""

import tensorflow_datasets as tfds

from npl_tf.memory import Copy
from tfds_builders.memory_builder import MemoryBuilder, MemoryConfig


class Builder(MemoryBuilder):
    """Sequences of random bit vectors to copy (Graves et al., 2014)."""

    PAPER = "1410.5401"
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = (MemoryConfig(Copy()),)
