"""Learning to Execute: programs, curricula and the character LSTM, and the shared recipe."""

import collections
import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import fit, npl
from hypothesis import given
from hypothesis import strategies as st

import npl_tf
import tfds_builders  # noqa: F401
from npl_tf import InputError
from npl_tf.memory import (
    AddNumbers,
    Curriculum,
    Execute,
    Memorise,
    MemoryRecipe,
    Training,
    evaluate,
)
from npl_tf.memory.batches import stack
from npl_tf.memory.tasks.programs import ALPHABET
from tfds_builders.memory_builder import MemoryConfig

SMALL = {"units": 32, "num_layers": 1}


@given(seed=st.integers(0, 2**32), length=st.integers(1, 9), nesting=st.integers(1, 10))
def test_python_prints_each_programs_answer(seed, length, nesting):
    for task, level in ((Execute(), (length, nesting)), (AddNumbers(), (length,))):
        for example in task.examples(np.random.default_rng(seed), [level] * 5, "train"):
            printed = []
            exec(example["prompt"], {"print": printed.append})
            assert [example["answer"]] == list(map(str, printed))
            assert set(example["prompt"]) <= set(ALPHABET)
            assert len(example["answer"]) <= task.longest_answer(*level)


def test_programs_use_every_operation():
    text = "".join(example["prompt"] for example in Execute().split("train", 100))
    assert all(piece in text for piece in ("+=", "-=", " if ", "<", ">", "*", "\nprint(("))


@pytest.mark.parametrize("task", [Execute(1, 1), AddNumbers(1), Memorise(1)])
def test_splits_share_nothing_even_where_there_is_little(task):
    splits = [[e["prompt"] for e in task.split(n, 300)] for n in ("train", "validation", "test")]
    assert all(splits)
    assert max(collections.Counter(p for split in splits for p in split).values()) == 1


def test_one_digit_programs_are_held_out_less_but_none_that_longer_ones_train_on():
    def prompts(task, split):
        return {example["prompt"] for example in task.split(split, 500, (1, 1))}

    small, usual = Execute(1, 1), Execute(2, 1)
    assert prompts(small, "train") & prompts(usual, "test")
    assert not prompts(small, "test") & prompts(usual, "train")
    with pytest.raises(InputError, match="the split must be"):
        next(small.examples(np.random.default_rng(0), [(1, 1)], "dev"))


def test_memorising_may_reverse_and_double_its_prompt():
    (example,) = Memorise(6, reverse=True, double=True).split("train", 1)
    assert example["prompt"].split(";") == [example["answer"][::-1]] * 2


@pytest.mark.parametrize(
    ("kind", "first", "last"),
    [
        ("baseline", 0, 1),
        ("naive", 1, 0),
        ("mix", 1 / 6, 1 / 6),
        ("combined", 0.8 + 0.2 / 6, 0.2 / 6),
    ],
)
def test_each_curriculums_share_of_the_first_level_and_of_the_target(kind, first, last):
    levels = Curriculum(kind, (3, 2), max).draw(np.random.default_rng(0), 20_000)
    shares = [levels.count(level) / len(levels) for level in ((1, 1), (3, 2))]
    assert shares == pytest.approx([first, last], abs=0.01)


def test_a_level_rises_when_it_is_learned_or_stalls():
    curriculum, levels = Curriculum("naive", (2, 2), max), []
    for accuracy in (0.5, 0.96, 0.3, 0.5, 0.505, 0.4, 0.99, 0.99):
        curriculum.observe(accuracy)
        levels.append(curriculum.level)
    assert levels == [(1, 1), *[(2, 1)] * 4, (1, 2), (2, 2), (2, 2)]


def test_a_curriculum_steers_any_models_fit_from_the_very_next_batch():
    seen = []

    def make_batch(rng, levels):
        seen.extend(levels)
        return np.float32(levels), np.float32(levels)

    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    curriculum = Curriculum("naive", [3], lambda model, level: 1.0)
    signature = (tf.TensorSpec([None, 1]),) * 2
    dataset = curriculum.dataset(make_batch, signature, batch_size=1, steps=2)
    model.fit(dataset, epochs=4, callbacks=[curriculum], shuffle=False, verbose=0)
    assert seen == [(1,), (1,), (2,), (2,), (3,), (3,), (3,), (3,)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("execute") / "run"
    words = "memory train execute-memorise --length 3 --set reverse=true --units 64 --layers 1"
    words += " --curriculum baseline --steps 600 --batch-size 32 --learning-rate 0.01 --out"
    assert npl(*words.split(), folder).status == 0
    return folder


@pytest.mark.long
@pytest.mark.xdist_group("execute")
class TestATrainedLSTM:
    def test_free_running_and_teacher_forcing_agree_on_what_is_wholly_right(self, run):
        model, task = npl_tf.load(run), Memorise(3, reverse=True)
        assert npl("memory", "eval", run, "--json").json["solved"] > 0.5
        examples = [e for length in (2, 3, 4) for e in task.split("test", 40, (length,))]
        judged = model.judge(tf.nest.map_structure(tf.constant, stack(examples, task.example_spec)))
        assert 0 < judged.solved.sum() < len(examples)
        np.testing.assert_array_equal(judged.solved, judged.wrong == 0)
        assert judged.parts.tolist() == [len(example["answer"]) + 1 for example in examples]
        with pytest.raises(InputError, match="outside the alphabet"):
            evaluate(model, [{"prompt": "12é", "answer": "1"}])

    def test_is_served_with_a_status_for_each_row(self, run, tmp_path, loader):
        assert npl("export", run, tmp_path, "--force").status == 0
        path = tmp_path / "1"
        assert loader.faults(path) == []
        prompts = ["123", "907", "1\0", "1" * 4097]
        *good, odd, long = loader.predict(path, "serving_default", [{"prompt": p} for p in prompts])
        expected = npl_tf.load(run).predict_on_batch({"prompt": tf.constant(prompts[:2])})["answer"]
        assert [row["answer"].encode() for row in good] == list(expected)
        assert ("alphabet" in odd["status"], "4,096" in long["status"]) == (True, True)

    def test_runs_are_drawn_side_by_side(self, run, tmp_path):
        (tmp_path / "_$a$").symlink_to(run)
        assert (
            npl("memory", "show", run, tmp_path / "_$a$", "--out", tmp_path / "a.svg").status == 0
        )
        assert "_$a$" in (tmp_path / "a.svg").read_text()


def test_a_stopped_run_resumes_to_the_same_weights_through_levels_and_rounds(tmp_path):
    def stop(epoch, logs):
        if epoch == 12:
            raise KeyboardInterrupt

    def recipe(**options):
        return MemoryRecipe(AddNumbers(2), training, **options)

    training = Training(steps=20, batch_size=4, curriculum="combined", rounds=2, model=SMALL)
    whole = recipe()
    expected = fit(whole).get_weights()
    assert [entry["phase"] for entry in whole.progress.history[9:11]] == ["length 2", "length 1"]
    path = tmp_path / "checkpoint.npz"
    with pytest.raises(KeyboardInterrupt):
        fit(recipe(checkpoint=path), keras.callbacks.LambdaCallback(on_epoch_end=stop))
    with pytest.raises(InputError, match="other data or settings"):
        recipe(checkpoint=path, seed=1)
    resumed = recipe(checkpoint=path)
    for found, weights in zip(fit(resumed).get_weights(), expected, strict=True):
        np.testing.assert_array_equal(found, weights)
    assert resumed.progress.history == whole.progress.history


@pytest.mark.parametrize("name", ["copy", "repeat_copy", "recall", "sort", "qa", "execute"])
def test_each_dataset_batches_as_its_model_expects(name, tmp_path):
    task = tfds.builder_cls(f"npl_{name}").BUILDER_CONFIGS[0].task
    config = MemoryConfig(task, examples=6, held_out=2)
    splits = tfds.load(f"npl_{name}", data_dir=tmp_path, builder_kwargs={"config": config})
    assert [len(splits[split]) for split in ("train", "validation", "test")] == [6, 2, 2]
    model, (batch,) = task.new_model(), splits["train"].padded_batch(6)
    assert model.encode(batch, True)[1].numpy().tolist() == [b"ok"] * 6
    other = MemoryConfig(dataclasses.replace(task, length=3), examples=6, held_out=2)
    assert other.name != config.name
