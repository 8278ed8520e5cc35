"""Mixed precision and loss scaling leave an update as it is."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import npl_tf


def updated(optimizer):
    keras.utils.set_random_seed(0)
    model = npl_tf.CharacterLSTM("ab", max_answer=2, units=2, num_layers=1)
    before = model.get_weights()[-1]
    model.compile(optimizer)
    model.train_on_batch({"prompt": tf.constant(["a"]), "answer": tf.constant(["b"])})
    return model.get_weights()[-1] - before


@pytest.fixture(scope="module")
def usual():
    return updated(keras.optimizers.SGD(1.0))


def test_under_mixed_float16(usual):
    keras.config.set_dtype_policy("mixed_float16")
    try:
        np.testing.assert_array_equal(updated(keras.optimizers.SGD(1.0)), usual)
    finally:
        keras.config.set_dtype_policy("float32")
    assert np.abs(usual).max() > 0.1


def test_with_an_optimizer_that_scales_the_loss(usual):
    scaling = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(1.0))
    np.testing.assert_allclose(updated(scaling), usual, rtol=1e-6)
