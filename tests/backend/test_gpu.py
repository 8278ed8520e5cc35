"""The programs that a GPU would get, compiled and run on the CPU."""

import collections
import json
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import npl_tf
from npl_tf import NPL, Limits
from npl_tf.backend import hardware
from npl_tf.decoding.greedy import run_groups
from npl_tf.model.batches import split_batch, split_batch_spec
from npl_tf.tasks import demonstrate
from npl_tf.traces.examples import flatten, make_batch

TASK = npl_tf.Addition()
PROBLEMS = [TASK.parse(words) for words in (["958", "47"], ["1", "2"], ["9" * 12, "1"])]
EXPERTS = demonstrate(TASK, PROBLEMS)
ROOT = Path(__file__).parents[2]


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(hardware, "on_gpu", lambda: True)


def optimised(program, *arguments):
    return program.experimental_get_compiler_ir(*arguments)("optimized_hlo")


@pytest.fixture
def programs(gpu, monkeypatch):
    """Gathers each program that runs, as a function that gives its text."""
    compiled_function, texts = NPL.compiled_function, {}

    def recording(self, key, function, **options):
        def run(*arguments):
            texts[key[0]] = lambda: optimised(program, *arguments)
            return program(*arguments)

        program = compiled_function(self, key, function, **options)
        return run

    monkeypatch.setattr(NPL, "compiled_function", recording)
    return texts


def loops_in(text):
    """Whether each loop's count is known. Checks that nothing calls or copies to the host."""
    assert not re.findall(r" (send|recv|infeed|outfeed|conditional)\(", text)
    assert set(re.findall('custom_call_target="(.*?)"', text)) <= {"TopK"}
    lines = [line for line in text.splitlines() if " while(" in line]
    return collections.Counter("known_trip_count" in line for line in lines)


@pytest.mark.parametrize("lattice", ["linear", "paper"])
def test_the_losses_loops_never_ask_the_host(lattice, gpu):
    limits = Limits(depth=2, steps_per_operation=2)
    model = NPL(TASK.spec, limits, lattice=lattice, controller={"units": 4})
    batch = make_batch([EXPERTS[1], flatten(EXPERTS[1])], 2, 16)
    parts = split_batch(tf.nest.map_structure(tf.constant, batch))
    for name in ["flat"] + ["calls"] * (lattice == "linear"):
        assert loops_in(optimised(model.part_program(name), parts[name])) == {True: 2}


def test_the_update_is_one_xla_program(programs):
    model = NPL(TASK.spec, Limits(), controller={"units": 4})
    model.compile(npl_tf.DEFAULT.optimizer())
    gradients = [tf.ones(weight.shape) for weight in model.trainable_weights]
    assert model.learn([(tf.ones([3]), gradients)], tf.constant(2.0)) == {"loss": 1.5}
    assert not loops_in(programs["update"]())


def test_nothing_outside_those_programs_touches_a_variable_or_decides_on_the_device():
    model = NPL(TASK.spec, Limits(), controller={"units": 4})
    model.compile(keras.optimizers.Adam())
    step = tf.function(model.train_step, autograph=False)
    graph = step.get_concrete_function(split_batch_spec(TASK.spec)).graph.as_graph_def()
    functions = {function.signature.name: function for function in graph.library.function}
    nodes, compiled = list(graph.node), 0
    for node in nodes:
        for called in (value.func.name for value in node.attr.values() if value.func.name):
            if "_XlaMustCompile" in node.attr:
                compiled += 1
            else:
                nodes += functions[called].node_def
    assert compiled == 3
    on_device = {node.op for node in nodes if "CPU" not in node.device}
    calls = {"If", "StatelessIf", "PartitionedCall", "StatefulPartitionedCall"}
    constants = {"Const", "Shape", "Fill", "ZerosLike", "Cast"}
    assert on_device <= {"Placeholder", "Identity", "NoOp", *calls, *constants}


def test_decoders_ask_the_host_only_between_blocks_of_steps(programs):
    model = npl_tf.load(ROOT / "tests/data/format1")
    runs = npl_tf.solve(model, TASK, PROBLEMS)
    parses = npl_tf.parse(model, EXPERTS)
    for run, found, expert in zip(runs, parses, EXPERTS, strict=True):
        np.testing.assert_array_equal(run.actions, expert["actions"])
        np.testing.assert_array_equal(found.example["actions"], expert["actions"])
    for name, count in (("greedy", 1), ("parse", 2)):
        text = programs[name]()
        assert loops_in(text)[False] == count
        assert text.count('"known_trip_count":{"n":"64"}') == count


def test_a_gpu_decodes_in_larger_batches(monkeypatch):
    assert {rows for _, rows, _ in run_groups([100] * 4096)} == {128}
    monkeypatch.setattr(hardware, "on_gpu", lambda: True)
    assert {rows for _, rows, _ in run_groups([100] * 4096)} == {2048}


def test_jax_replays_the_lattice_with_tensorflows_loss_and_gradients(tmp_path):
    script = [sys.executable, ROOT / "benchmarks/replay.py"]
    sizes = "--lattices linear --digits 1 --batches 2 --units 4 --layers 1"
    subprocess.run([*script, "write", tmp_path, *sizes.split()], check=True)
    done = subprocess.run([*script, "run", tmp_path], check=True, stdout=subprocess.PIPE)
    exact, _ = map(json.loads, done.stdout.splitlines())
    assert exact["error"] < 1e-5


def test_a_gpu_normalises_without_a_matrix_product(monkeypatch):
    choices = npl_tf.Controller(TASK.spec).choices
    logits = tf.constant(np.random.default_rng(0).normal(0, 5, (4, choices.size)), tf.float32)

    def with_gradient(logits):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            log_probs = choices.log_softmax(logits)
        return log_probs, tape.gradient(log_probs, logits)

    on_cpu = with_gradient(logits)
    monkeypatch.setattr(hardware, "on_gpu", lambda: True)
    program = tf.function(with_gradient, jit_compile=True, autograph=False)
    assert " dot(" not in program.experimental_get_compiler_ir(logits)("hlo")
    np.testing.assert_allclose(program(logits), on_cpu, atol=1e-5)


def test_several_steps_an_execution_take_their_batches_from_the_host(gpu, monkeypatch):
    """Keras's own loop carries each batch in an `Optional`, which a GPU would have to hold."""
    model = npl_tf.CharacterLSTM("ab", max_answer=2, units=2, num_layers=1)
    model.compile("sgd", steps_per_execution=2)
    monkeypatch.delattr(tf.experimental.Optional, "empty")
    batches = tf.data.Dataset.from_tensors({"prompt": ["a"], "answer": ["b"]}).repeat(3)
    history = model.fit(batches, epochs=2, validation_data=batches, shuffle=False, verbose=0)
    assert int(model.optimizer.iterations) == 6
    assert history.history["val_loss"][1] < history.history["val_loss"][0]
