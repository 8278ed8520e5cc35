"""Publishing, and the files in export/. The clients need `tensorflow_model_server` on the PATH."""

import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest
import tensorflow as tf
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    wrappers_pb2,
)
from helpers import FORMAT_1, assert_error, npl
from loader_process import KIT
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import npl_tf
from npl_tf.serving import publishing
from npl_tf.traces.assessment import Assessment

SERVER = shutil.which("tensorflow_model_server")


def script(name, *words):
    command = [sys.executable, KIT / name, *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_an_export_holds_its_spec_and_a_warm_up_for_each_signature(addition_export):
    extra = addition_export / "assets.extra"
    description = json.loads((extra / "spec.json").read_text())
    assert description["format_version"] == 2
    assert [field["name"] for field in description["fields"]] == ["a", "b", "carry", "out"]
    records = tf.data.TFRecordDataset(str(extra / "tf_serving_warmup_requests"))
    requests = [PredictionLog.FromString(record.numpy()).predict_log.request for record in records]
    names = sorted(request.model_spec.signature_name for request in requests)
    assert names == ["describe", "serving_default", "step", "trace"]
    assert script("check_export.py", addition_export).stdout.endswith(f"ok ({', '.join(names)})\n")


def test_the_check_finds_what_a_server_could_not_run(loader, tmp_path):
    total = tf.function(lambda x: {"total": tf.reduce_sum(x)}, jit_compile=True)
    tf.saved_model.save(
        tf.Module(), tmp_path, total.get_concrete_function(tf.TensorSpec([None] * 2))
    )
    faults = "\n".join(loader.faults(tmp_path))
    for cause in ("total is not the batch", "would pad x", "needs XLA", "no warm-up"):
        assert cause in faults
    with pytest.raises(RuntimeError, match=r"XLA compilation (is )?disabled"):
        loader.predict(tmp_path, "serving_default", [{"x": [1.0]}])


def test_versions_count_up_and_nothing_is_replaced(tmp_path, monkeypatch):
    def write(model, served, path):
        (path / "saved_model.pb").write_text("ours")

    monkeypatch.setattr(publishing, "write_saved_model", write)
    (tmp_path / "009").mkdir()
    (tmp_path / "notes").write_text("")
    assert [npl("export", FORMAT_1, tmp_path).out for _ in "ab"] == [
        f"{tmp_path}/{n}\n" for n in (10, 11)
    ]
    assert_error(npl("export", FORMAT_1, tmp_path / "10"), "is one version")
    with pytest.raises(npl_tf.InputError, match="exists already"):
        npl_tf.load(FORMAT_1).export(tmp_path / "10")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["009", "10", "11", "notes"]


def test_a_model_that_did_not_learn_is_not_published(tmp_path):
    model = npl_tf.load(FORMAT_1)
    model.assessment = Assessment(verdict="not learned")
    model.save(tmp_path / "model.keras")
    assert_error(npl("export", tmp_path, tmp_path / "models"), "did not learn", "--force")


def test_a_killed_export_leaves_no_version(tmp_path):
    code = f"""
import os, signal, npl_tf, npl_tf.serving.publishing as publishing
def write(model, served, path):
    (path / "saved_model.pb").touch()
    os.kill(os.getpid(), signal.SIGKILL)
publishing.write_saved_model = write
npl_tf.publish(npl_tf.BitLSTM(1, 1, units=1), {str(tmp_path)!r})
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -signal.SIGKILL
    (left,) = tmp_path.iterdir()
    assert left.name.startswith(".partial-")


def test_the_model_config_parses_and_the_dockerfile_uses_both_configs():
    (model,) = text_format.Parse(
        (KIT / "models.config").read_text(), ModelServerConfig()
    ).model_config_list.config
    assert (model.name, model.base_path) == ("addition", "/models/addition")
    dockerfile = (KIT / "Dockerfile").read_text().replace("\\\n", "")
    flags = json.loads(re.search("^ENTRYPOINT (.*)", dockerfile, re.MULTILINE)[1])
    files = {flag.split("=/config/")[1] for flag in flags if "=/config/" in flag}
    assert files == {path.name for path in KIT.glob("*.config")}


def batching_in(file):
    """tensorflow-serving-api lacks BatchingParameters, so these are the fields that we use."""
    names = ["max_batch_size", "batch_timeout_micros", "max_enqueued_batches", "num_batch_threads"]
    fields = [
        {"name": name, "number": number, "type_name": ".google.protobuf.Int64Value"}
        for number, name in enumerate(names, 1)
    ]
    fields.append({"name": "pad_variable_length_inputs", "number": 7, "type": "TYPE_BOOL"})
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(wrappers_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(
        descriptor_pb2.FileDescriptorProto(
            name="batching.proto",
            dependency=[wrappers_pb2.DESCRIPTOR.name],
            message_type=[{"name": "Batching", "field": fields}],
        )
    )
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Batching"))()
    return text_format.Parse(file.read_text(), message)


def test_only_a_model_of_sequences_has_its_batches_padded(tmp_path):
    assert batching_in(KIT / "batching.config").num_batch_threads.value == 2
    models = {
        True: npl_tf.BitLSTM(1, 1, units=1, num_layers=1),
        False: npl_tf.CharacterLSTM("a", units=1, num_layers=1),
    }
    for padded, model in models.items():
        batching = batching_in(npl_tf.publish(model, tmp_path) / "batching_params.pbtxt")
        assert (batching.max_batch_size.value, batching.pad_variable_length_inputs) == (64, padded)


def test_an_export_takes_keras_arguments_and_an_empty_folder(tmp_path, monkeypatch):
    def rename_as_windows(path, target):
        if target.exists():
            raise FileExistsError(target)
        return path.replace(target)

    monkeypatch.setattr(publishing, "write_saved_model", lambda *a: (a[-1] / "written").touch())
    monkeypatch.setattr(type(tmp_path), "rename", rename_as_windows)
    model = npl_tf.BitLSTM(1, 1, units=1)
    with pytest.raises(npl_tf.InputError, match="signatures of its own"):
        model.export(tmp_path, input_signature=[tf.TensorSpec([None])])
    model.export(tmp_path, verbose=False, input_signature=None)
    assert (tmp_path / "written").exists()


def test_a_full_disk_and_a_lone_surrogate_get_one_line_and_leave_nothing(tmp_path, monkeypatch):
    def fill(*_):
        with tf.io.gfile.GFile("/dev/full", "w") as file:
            file.write("x" * 100_000)

    spec = npl_tf.Spec([], [npl_tf.Symbol("A\ud800")], [npl_tf.Symbol("MAIN")])
    with pytest.raises(npl_tf.InputError, match=r"A.ud800' has a lone surrogate"):
        npl_tf.publish(npl_tf.NPL(spec, npl_tf.Limits()), tmp_path)
    monkeypatch.setattr(publishing, "write_saved_model", fill)
    assert_error(npl("export", FORMAT_1, tmp_path), "cannot write the export", "No space")
    assert not list(tmp_path.iterdir())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.skipif(not SERVER, reason="tensorflow_model_server is not on the PATH")
def test_both_clients_against_a_real_server(addition_export, tmp_path):
    config = (KIT / "models.config").read_text()
    (tmp_path / "config").write_text(
        config.replace("/models/addition", str(addition_export.parent))
    )
    ports = {"rest_client.py": free_port(), "grpc_client.py": free_port()}
    flags = {
        "rest_api_port": ports["rest_client.py"],
        "port": ports["grpc_client.py"],
        "model_config_file": tmp_path / "config",
        "enable_batching": "true",
        "enable_per_model_batching_parameters": "true",
        "batching_parameters_file": KIT / "batching.config",
    }
    rows = '{"a": "48", "b": "25"}', '{"a": "x", "b": "1"}'
    server = subprocess.Popen([SERVER, *(f"--{key}={value}" for key, value in flags.items())])
    try:
        for client, port in ports.items():
            words = client, "addition", *rows, "--server", f"127.0.0.1:{port}"
            deadline = time.monotonic() + 120
            while (done := script(*words)).returncode and time.monotonic() < deadline:
                time.sleep(1)
            assert list(map(json.loads, done.stdout.splitlines())) == [
                {"sum": "73", "status": "ok", "steps": 24, "warning": ""},
                {"sum": "", "status": "a is not a number", "steps": 0, "warning": ""},
            ]
    finally:
        server.kill()
        server.wait()
