"""Learns hierarchical programs from demonstrations, with Neural Program Lattices.

`__init__.pyi` lists the public names. They load on first use, so that the command's help, trace
files and scripts need no TensorFlow.
"""

import importlib
from typing import Any

import lazy_loader
import wrapt

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_KERAS_CLASSES = (
    *("NPL", "Controller", "GridEncoder", "ObservationEncoder", "StackCell"),
    *("BitLSTM", "CharacterLSTM", "MemoryNetwork", "NTMCell", "NeuralTuringMachine"),
)


class _Placeholder:
    """Holds a class's place in Keras's registry until the class itself is imported."""

    def __init__(self, name: str) -> None:
        self._name = name

    def from_config(self, config: dict[str, Any]) -> Any:
        return __getattr__(self._name).from_config(config)


@wrapt.when_imported("keras")
def _register(keras: Any) -> None:
    """Makes `import npl_tf` enough for `keras.saving.load_model`, in either order of imports."""
    for name in _KERAS_CLASSES:
        keras.saving.get_custom_objects().setdefault(f"npl_tf>{name}", _Placeholder(name))


@wrapt.when_imported("npl_tf.model.compiled")
def _connect_export(compiled: Any) -> None:
    """Lets `model.export` reach serving, which builds on the models and loads on first use."""
    compiled.CompiledModel.exporter = lambda *arguments, **options: importlib.import_module(
        "npl_tf.serving"
    ).export(*arguments, **options)
