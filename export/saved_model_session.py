"""A SavedModel in TensorFlow's C++ loader, with XLA off: what TF Serving runs a request in.

It needs the `tensorflow` wheel on Linux, and nothing of npl_tf. Switching XLA off cannot be
undone, so give it a process of its own.
"""

import ctypes
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef

_POINTER = ctypes.c_void_p


class _Buffer(ctypes.Structure):
    _fields_ = (("data", _POINTER), ("length", ctypes.c_size_t), ("deallocator", _POINTER))


class _Output(ctypes.Structure):
    _fields_ = (("operation", _POINTER), ("index", ctypes.c_int))


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(Path(tf.__file__).with_name("libtensorflow_cc.so.2")))
    library._ZN10tensorflow21DisableXlaCompilationEv()  # tensorflow::DisableXlaCompilation
    return library


def _call(name: str, *arguments: Any, result: Any = _POINTER) -> Any:
    function = _library()[name]
    function.restype = result
    value = function(*arguments)
    return _POINTER(value) if result is _POINTER else value


def _checked(name: str, *arguments: Any) -> Any:
    """Calls a function whose last argument is a status."""
    status = _call("TF_NewStatus")
    try:
        value = _call(name, *arguments, status)
        if _call("TF_GetCode", status, result=ctypes.c_int):
            raise RuntimeError(_call("TF_Message", status, result=ctypes.c_char_p).decode())
        return value
    finally:
        _call("TF_DeleteStatus", status)


def _take(buffer: Any) -> bytes:
    contents = ctypes.cast(buffer, ctypes.POINTER(_Buffer)).contents
    data = ctypes.string_at(contents.data, contents.length)
    _call("TF_DeleteBuffer", buffer)
    return data


def _to_tensor(proto: TensorProto) -> Any:
    data = proto.SerializeToString()
    buffer = _call("TF_NewBufferFromString", data, ctypes.c_size_t(len(data)))
    tensor = _call("TF_AllocateTensor", tf.float32.as_datatype_enum, None, 0, ctypes.c_size_t(4))
    _checked("TF_TensorFromProto", buffer, tensor)
    _call("TF_DeleteBuffer", buffer)
    return tensor


def _to_array(tensor: Any) -> np.ndarray:
    dtype = tf.as_dtype(_call("TF_TensorType", tensor, result=ctypes.c_int))
    rank = _call("TF_NumDims", tensor, result=ctypes.c_int)
    shape = [_call("TF_Dim", tensor, axis, result=ctypes.c_int64) for axis in range(rank)]
    start = _call("TF_TensorData", tensor).value or 0
    size = _call("TF_TensorByteSize", tensor, result=ctypes.c_size_t)
    if dtype != tf.string:
        return np.frombuffer(ctypes.string_at(start, size), dtype.as_numpy_dtype).reshape(shape)
    stride = size // max(int(np.prod(shape)), 1)
    strings = [
        ctypes.string_at(
            _call("TF_StringGetDataPointer", _POINTER(address)),
            _call("TF_StringGetSize", _POINTER(address), result=ctypes.c_size_t),
        ).decode(errors="backslashreplace")
        for address in range(start, start + size, stride or 1)
    ]
    return np.array(strings, object).reshape(shape)


class Session:
    """One loaded model, which many threads may call.

    Attributes:
        signatures: Each signature's SignatureDef, which is what the server's metadata shows.
        graph: The MetaGraphDef.
    """

    def __init__(self, path: str | Path) -> None:
        self._graph, buffer = _call("TF_NewGraph"), _call("TF_NewBuffer")
        options, tags = _call("TF_NewSessionOptions"), (ctypes.c_char_p * 1)(b"serve")
        self._session = _checked(
            "TF_LoadSessionFromSavedModel",
            *(options, None, bytes(Path(path)), tags, len(tags), self._graph, buffer),
        )
        self.graph = MetaGraphDef.FromString(_take(buffer))
        self.signatures = {
            name: signature
            for name, signature in self.graph.signature_def.items()
            if name != "__saved_model_init_op"
        }

    def predict(self, signature: str, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Runs one batch. Each input is a TensorProto, an array or a nested list."""
        known = self.signatures[signature]
        if set(inputs) != set(known.inputs):
            raise ValueError(f"{signature} takes {sorted(known.inputs)}, got {sorted(inputs)}")
        fed = [
            _to_tensor(tf.make_tensor_proto(inputs[name], info.dtype))
            for name, info in known.inputs.items()
        ]
        fetched = (_POINTER * len(known.outputs))()
        try:
            _checked(
                "TF_SessionRun",
                *(self._session, None),
                *(self._ends(known.inputs), (_POINTER * len(fed))(*fed), len(fed)),
                *(self._ends(known.outputs), fetched, len(fetched)),
                *(None, 0, None),
            )
            return dict(zip(known.outputs, (_to_array(_POINTER(t)) for t in fetched), strict=True))
        finally:
            for tensor in (*fed, *map(_POINTER, fetched)):
                _call("TF_DeleteTensor", tensor)

    def _ends(self, tensors: Mapping[str, Any]) -> Any:
        names = [info.name.rsplit(":", 1) for info in tensors.values()]
        ends = [
            _Output(_call("TF_GraphOperationByName", self._graph, name.encode()), int(index))
            for name, index in names
        ]
        return (_Output * len(ends))(*ends)
