"""A model carries its verdict and its script, and says at every door when it is unreliable."""

import json
import zipfile
from pathlib import Path

import keras
import pytest
import tensorflow as tf

import npl_tf
from npl_tf.scripts.script import END, Node, Program, Script
from npl_tf.traces.assessment import Assessment, warning_of
from npl_tf.traces.trace import PAD

DATA = Path(__file__).parents[1] / "data"
SCORES = {"train": {"exact": 1.0}, "validation": {"exact": 1.0}}
FAILED = Assessment(verdict="not learned", steps=30, data={"data_seed": 3, "set": ["grid=8"]})


def small_model():
    return npl_tf.CharacterLSTM("ab", max_answer=2, units=2, num_layers=1)


def test_only_a_validated_model_has_no_warning():
    assert warning_of(Assessment(verdict="learned", scores=SCORES)) is None
    assert warning_of(Assessment(verdict="learned", scores=SCORES, warning="weak")) == "weak"
    assert "no validation" in warning_of(Assessment(verdict="learned"))
    assert "did not learn" in warning_of(FAILED)
    assert "never assessed" in warning_of(None)


def test_an_old_model_opens_and_then_stores_its_assessment_and_script(tmp_path):
    model = keras.saving.load_model(DATA / "format1/model.keras", compile=False)
    assert (model.assessment, model.script_for(None)) == (None, None)
    with pytest.raises(npl_tf.InputError, match="no script"):
        model.script_for("script")
    script = Script({"main": Program(0, (), (Node(PAD, "", (), ("const", END)),))}, 7)
    model.assessment, model.script = FAILED, script
    model.save(tmp_path / "model.keras")
    again = npl_tf.load(tmp_path / "model.keras")
    assert (again.assessment, again.script_for(None)) == (FAILED, script)
    assert again.script_for("network") is None
    with zipfile.ZipFile(tmp_path / "model.keras") as archive:
        assert Script.of(json.loads(archive.read("config.json"))["config"]["script"]) == script


def test_a_failed_model_warns_once_and_is_published_only_by_force(tmp_path, caplog):
    model = small_model()
    model.assessment = FAILED
    for _ in range(2):
        model({"prompt": tf.constant(["a"])})
    assert [r.message for r in caplog.records if r.name == "npl_tf"] == [warning_of(FAILED)]
    for door in (model.export, lambda path: npl_tf.publish(model, path)):
        with pytest.raises(npl_tf.InputError, match="force"):
            door(tmp_path / "refused")
    assert not (tmp_path / "refused").exists()
    path = npl_tf.publish(model, tmp_path, force=True)
    described = json.loads((path / "assets.extra/spec.json").read_text())
    assert Assessment(**described["assessment"]) == FAILED
    served = tf.saved_model.load(str(path)).signatures["serving_default"]
    assert served(prompt=tf.constant(["a"]))["warning"].numpy() == [warning_of(FAILED).encode()]


def test_a_forced_train_function_has_the_optimizers_new_settings():
    model, batch = small_model(), {"prompt": tf.constant(["a"]), "answer": tf.constant(["b"])}
    model.compile(keras.optimizers.SGD(1e-9))
    model.train_on_batch(batch)
    before, model.optimizer.weight_decay = model.embeddings.numpy(), 5e8
    model.make_train_function(force=True)
    model.train_on_batch(batch)
    assert model.embeddings.numpy() == pytest.approx(before / 2, rel=1e-4)


def test_more_training_discards_the_assessment():
    model = small_model()
    model.assessment = Assessment(verdict="learned", scores=SCORES)
    model.compile("sgd")
    assert model.assessment
    model.train_on_batch({"prompt": tf.constant(["a"]), "answer": tf.constant(["b"])})
    assert model.assessment is None
