"""Writes the SavedModel: its signatures, warm-up requests and description."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import npl_tf
from npl_tf.model import NPL
from npl_tf.serving.signature import Signature, texts, to_json
from npl_tf.serving.step import Step, category_texts, input_names
from npl_tf.serving.whole_run import whole_run_signatures
from npl_tf.tasks import built_in_task

FORMAT_VERSION = 1


def write_saved_model(model: NPL, path: Path) -> None:
    task, description = built_in_task(model.spec), to_json(_describe(model))
    step = Step(model).signature()
    signatures = {
        "serving_default": step,
        "step": step,
        "describe": Signature(
            lambda inputs: {"json": tf.fill(tf.shape(inputs["any"]), description)},
            {"any": texts("")},
        ),
        **(whole_run_signatures(model, task) if task else {}),
    }
    root = tf.Module()
    root.weights = [weight.value for weight in model.weights]
    tf.saved_model.save(root, str(path), {name: _trace(s) for name, s in signatures.items()})
    _restore_names(path / "saved_model.pb", signatures)
    (extra := path / "assets.extra").mkdir()
    (extra / "spec.json").write_text(description)
    with tf.io.TFRecordWriter(str(extra / "tf_serving_warmup_requests")) as writer:
        for name, signature in signatures.items():
            writer.write(_warm_up(name, signature).SerializeToString())


def _describe(model: NPL) -> dict[str, Any]:
    spec, names = model.spec.get_config(), input_names(model.spec)
    for field in spec["fields"]:
        field |= {"input": names[field["name"]], "texts": category_texts(field["categories"])}
    return {"format_version": FORMAT_VERSION, "npl_tf": npl_tf.__version__, **spec}


def _keywords(signature: Signature) -> dict[str, str]:
    """TensorFlow's Python needs an identifier for each input, where the server takes any text."""
    names = list(signature.example)
    plain = all(name.isascii() and name.isidentifier() and name[0].islower() for name in names)
    plain &= all(name == name.lower() for name in names)
    return {name if plain else f"input_{index}": name for index, name in enumerate(names)}


def _trace(signature: Signature) -> Any:
    keywords = _keywords(signature)
    specs = []
    for keyword, name in keywords.items():
        example = tf.constant(signature.example[name])
        specs.append(tf.TensorSpec([None, *example.shape[1:]], example.dtype, keyword))

    @tf.function(autograph=False)
    def serve(*tensors: tf.Tensor) -> Mapping[str, tf.Tensor]:
        return signature.function(dict(zip(keywords.values(), tensors, strict=True)))

    return serve.get_concrete_function(*specs)


def _restore_names(file: Path, signatures: Mapping[str, Signature]) -> None:
    saved = SavedModel.FromString(file.read_bytes())
    for name, signature in signatures.items():
        inputs = saved.meta_graphs[0].signature_def[name].inputs
        before = {keyword: inputs[keyword].SerializeToString() for keyword in inputs}
        inputs.clear()
        for keyword, original in _keywords(signature).items():
            inputs[original].ParseFromString(before[keyword])
    file.write_bytes(saved.SerializeToString())


def _warm_up(name: str, signature: Signature) -> PredictionLog:
    log = PredictionLog()
    request = log.predict_log.request
    request.model_spec.signature_name = name
    for key, value in signature.example.items():
        request.inputs[key].CopyFrom(tf.make_tensor_proto(value))
    return log
