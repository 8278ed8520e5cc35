"""Each private API that backend/private.py uses. A failure here means that a release moved it."""

import os
import re
import subprocess
import sys

import keras
import numpy as np
import tensorflow as tf
from helpers import ROOT

from npl_tf.backend import private, tensors


def test_tensorflow_says_whether_it_traces_for_xla():
    traced = [
        tf.function(private.in_xla, jit_compile=jit, autograph=False) for jit in (True, False)
    ]
    assert [bool(function()) for function in traced] == [True, False]


def test_tensorflow_says_whether_a_tape_records_and_can_pause_it():
    x = tf.Variable(3.0)
    assert not private.is_recording()
    with tf.GradientTape() as tape:
        assert private.is_recording()
        with private.without_recording():
            hidden = x * x
        total = hidden + x
    assert tape.gradient(total, x) == 1


def test_a_concrete_function_lists_its_captures_and_can_be_called_directly():
    weight = tf.Variable(2.0)
    function = tf.function(lambda x: (x * weight, x + 1), autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec([]))
    assert [tensor.dtype for tensor in private.captured_tensors(concrete)] == [tf.resource]
    call = private.direct_call(concrete)
    weight.assign(5.0)
    assert list(call(tf.constant(3.0))) == [15, 4]


def test_keras_neither_builds_nor_compiles_a_built_model():
    assert "_maybe_symbolic_build" in dir(keras.Model)

    class Model(private.BuiltModel):
        def call(self, inputs):
            raise AssertionError("Keras tried to build it")

        def train_step(self, data):
            return {"compiled": tf.constant(float(private.in_xla()))}

    model = Model()
    model.compile("sgd", jit_compile=False)
    assert model.fit(tf.data.Dataset.range(1), shuffle=False, verbose=0).history == {
        "compiled": [0]
    }
    assert keras.layers.Layer().supports_jit and not model.supports_jit


def test_no_other_module_uses_them():
    pattern = re.compile(r"tensorflow\.python|keras\.src|__internal__|inference_fn|captured_inputs")
    files = [file for file in (ROOT / "npl_tf").rglob("*.py") if pattern.search(file.read_text())]
    assert [file.name for file in files] == ["private.py"]


def test_another_backend_is_named_in_one_line():
    done = subprocess.run(
        [sys.executable, "-c", "import npl_tf; npl_tf.NPL"],
        env={**os.environ, "KERAS_BACKEND": "jax"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stderr.splitlines()[-1].endswith("needs KERAS_BACKEND=tensorflow, not jax")


def test_a_call_on_one_thread_stays_apart_and_loops_can_be_kept_whole():
    def count_to(limit):
        return tf.while_loop(lambda n: n < limit, lambda n: [n + 1], [0])[0]

    function = tf.function(lambda limit: private.on_one_thread(count_to, limit), autograph=False)
    assert function(tf.constant(3)) == 3
    graph = str(function.get_concrete_function(tf.constant(3)).graph.as_graph_def())
    assert all(word in graph for word in ("SINGLE_THREADED_EXECUTOR", "_noinline"))
    nested = tf.function(lambda limit: tf.function(count_to)(limit), autograph=False)
    graph = nested.get_concrete_function(tf.constant(3)).graph.as_graph_def()
    assert "switch_merge" in str(graph)
    private.keep_loops_whole(graph)
    assert "switch_merge" not in str(graph)


def test_xla_keeps_a_barrier_and_a_product_behind_one_has_the_right_gradients():
    rows, kernel = tf.random.stateless_normal([5, 3], [0, 0]), tf.ones([3, 2])

    def gradients(rows, kernel):
        with tf.GradientTape() as tape:
            tape.watch([rows, kernel])
            total = tf.tanh(tensors.product(rows, kernel))
        return tape.gradient(total, [rows, kernel])

    program = tf.function(gradients, jit_compile=True, autograph=False)
    assert "opt-barrier" in program.experimental_get_compiler_ir(rows, kernel)("hlo")
    for found, expected in zip(program(rows, kernel), gradients(rows, kernel), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)
