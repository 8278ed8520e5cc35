"""Writes the SavedModel: its signatures, warm-up requests and description."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import npl_tf
from npl_tf.backend.private import keep_loops_whole, on_one_thread
from npl_tf.backend.strings import texts
from npl_tf.model.compiled import CompiledModel
from npl_tf.serving.signature import Served, Signature, to_json
from npl_tf.traces.assessment import warning_of

FORMAT_VERSION = 2

# BatchingParameters. A batch takes as long as its longest row, and the limits on a row's size
# assume this many rows. Time in the queue counts towards a request's time-out, so it is short.
_BATCHING = """max_batch_size { value: 64 }
batch_timeout_micros { value: 1000 }
max_enqueued_batches { value: 8 }
"""


def write_saved_model(model: CompiledModel, served: Served, path: Path) -> None:
    offered, facts, one_thread = served
    warning = warning_of(model.assessment)
    description = to_json(
        {
            "format_version": FORMAT_VERSION,
            "npl_tf": npl_tf.__version__,
            "assessment": model.assessment and model.assessment.get_config(),
            "warning": warning,
            **facts,
        }
    )
    describe = Signature(
        lambda inputs: {"json": tf.fill(tf.shape(inputs["any"]), description)}, {"any": texts("")}
    )
    signatures = {**offered, "describe": describe}
    distinct = {id(signature): signature for signature in signatures.values()}
    traced = {key: _trace(one, warning or "", one_thread) for key, one in distinct.items()}
    root = tf.Module()
    root.weights = [weight.value for weight in model.weights]
    tf.saved_model.save(root, str(path), {name: traced[id(s)] for name, s in signatures.items()})
    saved = SavedModel.FromString((file := path / "saved_model.pb").read_bytes())
    _restore_names(saved, signatures)
    if one_thread:
        keep_loops_whole(saved.meta_graphs[0].graph_def)
    file.write_bytes(saved.SerializeToString())
    # Padding would hide a client's mis-shaped input, so only sequences get it.
    padded = any(signature.sequences for signature in signatures.values())
    padding = f"pad_variable_length_inputs: {to_json(padded)}\n"
    (path / "batching_params.pbtxt").write_text(_BATCHING + padding)
    (extra := path / "assets.extra").mkdir()
    (extra / "spec.json").write_text(description)
    with tf.io.TFRecordWriter(str(extra / "tf_serving_warmup_requests")) as writer:
        for name, signature in signatures.items():
            writer.write(_warm_up(name, signature).SerializeToString())


def _keywords(signature: Signature) -> dict[str, str]:
    """TensorFlow's Python needs an identifier for each input, where the server takes any text."""
    names = list(signature.example)
    plain = all(name.isascii() and name.isidentifier() and name[0].islower() for name in names)
    plain &= all(name == name.lower() for name in names)
    return {name if plain else f"input_{index}": name for index, name in enumerate(names)}


def _trace(signature: Signature, warning: str, one_thread: bool) -> Any:
    """The signature's graph, with the model's warning as one more output of every row."""
    keywords = _keywords(signature)
    specs = []
    for keyword, name in keywords.items():
        example = tf.constant(signature.example[name])
        free = 2 if name in signature.sequences else 1
        specs.append(tf.TensorSpec([*[None] * free, *example.shape[free:]], example.dtype, keyword))

    @tf.function(autograph=False)
    def serve(*tensors: tf.Tensor) -> Mapping[str, tf.Tensor]:
        # A session feeds any shape, and a 3×2 grid would pass for a 2×3 one.
        checked = [tf.ensure_shape(tensor, tensor.shape) for tensor in tensors]
        inputs, function = dict(zip(keywords.values(), checked, strict=True)), signature.function
        outputs = on_one_thread(function, inputs) if one_thread else function(inputs)
        return {**outputs, "warning": tf.fill(tf.shape(tensors[0])[:1], warning)}

    return serve.get_concrete_function(*specs)


def _restore_names(saved: SavedModel, signatures: Mapping[str, Signature]) -> None:
    for name, signature in signatures.items():
        inputs = saved.meta_graphs[0].signature_def[name].inputs
        before = {keyword: inputs[keyword].SerializeToString() for keyword in inputs}
        inputs.clear()
        for keyword, original in _keywords(signature).items():
            inputs[original].ParseFromString(before[keyword])


def _warm_up(name: str, signature: Signature) -> PredictionLog:
    log = PredictionLog()
    request = log.predict_log.request
    request.model_spec.signature_name = name
    for key, value in signature.example.items():
        request.inputs[key].CopyFrom(tf.make_tensor_proto(value))
    return log
