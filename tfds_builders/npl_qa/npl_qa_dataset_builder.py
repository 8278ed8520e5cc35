"""The npl_qa dataset."""

import tensorflow_datasets as tfds

from npl_tf.memory import SimulatedWorld
from tfds_builders.memory_builder import MemoryBuilder, MemoryConfig


class Builder(MemoryBuilder):
    """Simulated stories, with questions and their supporting facts (Weston et al., 2014)."""

    PAPER = "1410.3916"
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = (MemoryConfig(SimulatedWorld()), MemoryConfig(SimulatedWorld(difficulty=1)))
