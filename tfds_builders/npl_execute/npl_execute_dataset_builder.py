"""The npl_execute dataset."""

import tensorflow_datasets as tfds

from npl_tf.memory import AddNumbers, Execute, Memorise
from tfds_builders.memory_builder import MemoryBuilder, MemoryConfig


class Builder(MemoryBuilder):
    """Short programs and what they print, and two side tasks (Zaremba and Sutskever, 2014)."""

    PAPER = "1410.4615"
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = (
        MemoryConfig(Execute(length=2, nesting=2)),
        MemoryConfig(AddNumbers()),
        MemoryConfig(Memorise()),
    )
