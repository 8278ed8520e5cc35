"""The Neural Turing Machine: its cell against the paper's equations, its tasks and its commands."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_error, npl
from hypothesis import given, settings
from hypothesis import strategies as st

import npl_tf
from npl_tf import InputError
from npl_tf.memory import Copy, NeuralTuringMachine, NTMCell, Recall, RepeatCopy, Sort
from npl_tf.memory.batches import stack
from npl_tf.memory.models.ntm_cell import NTMState

seeds = st.integers(0, 2**32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def normalised(x):
    return x / x.sum()


def by_the_paper(cell, inputs, memory, weightings, reads):
    """One step for one sequence, a head and a row at a time. `memory` is `[row, column]`."""
    hidden_kernel, hidden_bias, kernel, bias = cell.get_weights()
    hidden = np.tanh(np.concatenate([inputs, reads]) @ hidden_kernel + hidden_bias)
    heads, (rows, width), after = cell.heads, memory.shape, []
    emitted = (hidden @ kernel + bias).reshape(2 * heads, -1)
    for head, before in zip(emitted, weightings, strict=True):
        key, (strength, gate, *shifts, sharpness) = np.tanh(head[:width]), head[width:-width]
        cosines = [key @ row / np.sqrt((key @ key + 0.01) * (row @ row + 0.01)) for row in memory]
        strength = np.log1p(np.exp(strength)) + cell.steep * np.exp(strength / 2 - 3)
        content = normalised(np.exp(strength * np.array(cosines)))
        gated = sigmoid(gate) * content + (1 - sigmoid(gate)) * before
        shares = dict(zip((-1, 0, 1), normalised(np.exp(shifts)), strict=True))
        shifted = [sum(gated[(i - by) % rows] * shares[by] for by in shares) for i in range(rows)]
        after.append(normalised(np.array(shifted) ** (1 + np.log1p(np.exp(sharpness)))))
    reads = np.concatenate([weighting @ memory for weighting in after[:heads]])
    for weighting, head in zip(after[heads:], emitted[:heads], strict=True):
        memory = memory * (1 - np.outer(weighting, sigmoid(head[-width:])))
    for weighting, head in zip(after[heads:], emitted[heads:], strict=True):
        memory = memory + np.outer(weighting, np.tanh(head[-width:]))
    return np.concatenate([hidden, reads]), memory, np.array(after)


@settings(max_examples=20)
@given(seed=seeds, heads=st.integers(1, 3), rows=st.integers(1, 6), steep=st.booleans())
def test_a_step_follows_the_papers_equations(seed, heads, rows, steep):
    rng, sizes = np.random.default_rng(seed), {"heads": heads, "memory_rows": rows}
    cell = NTMCell(units=5, **sizes, memory_width=3, steep=steep, dtype="float64")
    cell.build((None, 4))
    cell.set_weights([rng.normal(size=weight.shape) for weight in cell.weights])
    inputs, memory, reads = (rng.normal(size=shape) for shape in (4, (rows, 3), 3 * heads))
    weightings = rng.dirichlet(np.ones(rows), 2 * heads)
    state = NTMState(*(tf.constant(x[None]) for x in (memory.T, weightings, reads)), [])
    output, after = cell.bind()(tf.constant(inputs[None]), state)
    found = output[0], after.memory.numpy()[0].T, after.weightings[0]
    for one, other in zip(
        found, by_the_paper(cell, inputs, memory, weightings, reads), strict=True
    ):
        np.testing.assert_allclose(one, other, atol=1e-8)


def test_the_cell_trains_and_saves_inside_a_keras_rnn_and_is_the_models_own(tmp_path):
    sizes = {"controller": "lstm", "units": 6, "heads": 2, "memory_rows": 8, "memory_width": 3}
    rnn = keras.layers.RNN(NTMCell(**sizes), return_sequences=True)
    stock = keras.Sequential([keras.Input((None, 9)), rnn, keras.layers.Dense(8, "sigmoid")])
    batch = stack(list(Copy(3).split("train", 4)), Copy().example_spec)
    stock.compile(keras.optimizers.Adam(0.02), "binary_crossentropy")
    losses = stock.fit(batch["inputs"], batch["targets"], epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    stock.save(tmp_path / "stock.keras")
    stock = keras.saving.load_model(tmp_path / "stock.keras", compile=False)
    model = NeuralTuringMachine(9, 8, **sizes)
    model.set_weights(stock.get_weights())
    np.testing.assert_allclose(model(batch)["probabilities"], stock(batch["inputs"]), atol=1e-5)


@pytest.mark.parametrize("scale", [0.0, 1e4])
def test_blank_memory_and_wild_weights_give_finite_gradients(scale):
    model = NeuralTuringMachine(9, 8, units=4, memory_rows=4, memory_width=3, steep=True)
    model.set_weights([scale * weight for weight in model.get_weights()])
    batch = tf.nest.map_structure(
        tf.constant, stack([*Copy(3).split("train", 2)], model.example_spec)
    )
    loss, gradients = model.with_gradients(lambda: model.losses_of(model.encode(batch, True)[0]))
    assert all(np.isfinite(tensor).all() for tensor in (loss, *gradients))


def test_training_takes_both_sizes_and_noise_and_nothing_else_does(tmp_path):
    task, sizes = RepeatCopy(2, 2), {"controller": "lstm", "units": 4, "memory_rows": 9}
    task.new_model(**sizes, spare_rows=3, both_sizes=True, state_noise=0.5).save(
        tmp_path / "m.keras"
    )
    model = npl_tf.load(tmp_path / "m.keras")
    batch = stack([*task.split("train", 2)], task.example_spec)
    encoded, _ = model.encode(tf.nest.map_structure(tf.constant, batch), True)
    assert all(model.training_losses(encoded) != model.training_losses(encoded))
    tight, model.training_rows = model.losses_of(encoded), None
    whole = model.losses_of(encoded)
    assert all(tight != whole)
    model.training_rows, model.state_noise = 5, 0.0
    np.testing.assert_allclose(model.training_losses(encoded), (tight + whole) / 2)


def test_the_default_machines_rows_follow_the_length():
    def rows(task, **changes):
        model = task.new_model(**{**task.TRAINING.model, **changes})
        return model.training_rows, model.core.memory_rows

    assert rows(Copy(7)) == (11, 128)
    assert rows(RepeatCopy(7, 2)) == (10, 32)
    assert rows(Sort(7)) == rows(Sort(7), steep=False) == (None, 14)
    assert rows(Sort(7), memory_rows=9) == (None, 9)


def posed(task, seed, *level):
    """The steps of input, and those of the answer."""
    (example,) = task.examples(np.random.default_rng(seed), [level], "train")
    asked = example["mask"] > 0
    assert not example["inputs"][asked].any()
    assert example["inputs"][~asked].any(axis=1).all()
    assert sorted(asked) == list(asked)
    return example["inputs"][~asked], example["targets"][asked]


@given(seed=seeds, length=st.integers(2, 6), repeats=st.integers(1, 5))
def test_each_answer_follows_from_its_inputs(seed, length, repeats):
    shown, answer = posed(Copy(), seed, length)
    assert shown[:, 8].tolist() == [0] * length + [1]
    np.testing.assert_array_equal(answer, shown[:-1, :8] > 0)

    shown, answer = posed(RepeatCopy(), seed, length, repeats)
    assert shown[-1, 9] == pytest.approx((repeats - 3) / np.std([1, 2, 3, 4, 5]))
    assert answer[:, 8].tolist() == [0] * (length * repeats) + [1]
    np.testing.assert_array_equal(answer[:-1, :8], np.tile(shown[:-1, :8] > 0, (repeats, 1)))

    shown, answer = posed(Recall(), seed, length)
    *items, query = (shown[start + 1 : start + 4, :6] > 0 for start in range(0, len(shown) - 1, 4))
    (place,) = [index for index, item in enumerate(items) if (item == query).all()]
    assert len(items) == length
    np.testing.assert_array_equal(answer, items[place + 1])

    shown, answer = posed(Sort(dropped=1), seed, length)
    ranked = sorted(shown[:-1].tolist(), key=lambda step: -step[9])[:-1]
    np.testing.assert_array_equal(answer, np.array(ranked)[:, :8] > 0)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ntm") / "run"
    words = "memory train copy --length 4 --memory-rows 12 --steps 600 --out"
    assert npl(*words.split(), folder).status == 0
    return folder


@pytest.mark.long
@pytest.mark.xdist_group("ntm")
class TestATrainedMachine:
    def test_copies_and_goes_on_to_longer_sequences_in_a_larger_memory(self, run):
        scores = npl("memory", "eval", run, "--json").json
        assert (scores["length"], scores["count"]) == (4, 1000)
        assert scores["solved"] > 0.95
        assert_error(npl("memory", "eval", run, "--length", 12), "12 rows", "--memory-rows")
        longer = npl("memory", "eval", run, "--length", 12, "--memory-rows", 64, "--json").json
        assert longer["accuracy"] > 0.7  # chance is 0.5

    def test_keeps_its_enlarged_memory_when_saved(self, run, tmp_path):
        model = npl_tf.load(run)
        batch = stack([*Copy(12).split("test", 1)], model.example_spec)
        with pytest.raises(InputError, match="set_memory_rows"):
            model(batch)
        with pytest.raises(tf.errors.InvalidArgumentError, match="set_memory_rows"):
            model.predict_on_batch(batch)
        model.set_memory_rows(13)
        model.save(tmp_path / "larger.keras")
        assert npl_tf.load(tmp_path / "larger.keras").core.memory_rows == 13
        model.assessment = None  # which names its task
        model.save(tmp_path / "unassessed.keras")
        assert_error(npl("memory", "eval", tmp_path / "unassessed.keras"), "--task")

    def test_draws_its_weightings(self, run, tmp_path):
        assert npl("memory", "show", run, "--out", tmp_path / "heads.svg").status == 0
        assert "write head 1" in (tmp_path / "heads.svg").read_text()

    def test_is_served_with_a_status_for_each_row(self, run, tmp_path, loader):
        assert npl("export", run, tmp_path).status == 0
        path = tmp_path / "1"
        assert loader.faults(path) == []
        (example,) = Copy(4).split("test", 1)
        padded = np.pad(example["inputs"], ((0, 7), (0, 0)), constant_values=1)  # as a server may
        rows = [
            {"inputs": padded.tolist(), "length": 9},
            {"inputs": np.ones_like(padded).tolist(), "length": 16},
            {"inputs": (padded * np.nan).tolist(), "length": 9},
            {"inputs": padded.tolist(), "length": 17},
        ]
        good, *bad = loader.predict(path, "serving_default", rows)
        assert good["status"] == "ok"
        np.testing.assert_array_equal(np.round(good["probabilities"])[5:9], example["targets"][5:])
        for row, cause in zip(bad, ("12 rows", "not finite", "length is not"), strict=True):
            assert cause in row["status"]
            assert not np.any(row["probabilities"])

    def test_is_refused_by_the_other_commands(self, run):
        assert_error(npl("run", run, 1, 2), "npl memory")
        assert_error(npl("memory", "eval", run, "questions.txt"), "task qa")
        assert_error(npl("memory", "eval", run, "--nesting", 2), "has no nesting")
        assert_error(npl("memory", "train", "copy", "--out", run), "exists already")


def test_single_batches_train_and_test():
    task = Copy(length=2)
    model, batch = task.new_model(units=8), stack(list(task.split("train", 4)), task.example_spec)
    model.compile(keras.optimizers.SGD(0.01))
    before = model.test_on_batch(batch)
    assert model.train_on_batch(batch) == pytest.approx(before, rel=1e-5)
    assert model.test_on_batch(batch) < before


def test_the_lstm_baseline_trains_and_says_how_little_it_solves(tmp_path):
    words = "memory train sort --model lstm --length 5 --units 8 --layers 1 --steps 10 --out"
    result = npl(*words.split(), tmp_path)
    assert result.out.startswith("not learned after 10 steps")
    assert "solves only 0.0%" in result.err
    assert isinstance(npl_tf.load(tmp_path), npl_tf.BitLSTM)
    assert_error(npl("export", tmp_path, tmp_path / "models"), "--force")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("copy --length 128", "--memory-rows"),
        ("copy --length 1000 --memory-rows 1024", "use smaller batches"),
        ("copy --model lstm --heads 2", "--heads does not apply"),
        ("qa --model lstm", "--model is for"),
        ("copy --data file.txt", "--data is for"),
        ("recall --length 1", "length must be 2 to"),
        ("copy --set width=3", "no setting 'width'"),
        ("copy --learning-rate nan", "must be above 0"),
    ],
)
def test_wrong_options_leave_no_model(words, cause, tmp_path):
    assert_error(npl("memory", "train", *words.split(), "--out", tmp_path), cause)
    assert not list(tmp_path.iterdir())
