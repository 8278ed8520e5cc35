"""The npl_recall dataset."""

import tensorflow_datasets as tfds

from npl_tf.memory import Recall
from tfds_builders.memory_builder import MemoryBuilder, MemoryConfig


class Builder(MemoryBuilder):
    """Lists of items, and one of them whose successor is asked for (Graves et al., 2014)."""

    PAPER = "1410.5401"
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = (MemoryConfig(Recall()),)
