"""`scan` against the same steps written out, and the training noise."""

import numpy as np
import pytest
import tensorflow as tf

from npl_tf.backend.loops import keep, scan
from npl_tf.backend.tensors import hashed_noise

LENGTH = 5


def step(kernel, index, state, seen):
    values, gate = seen
    state = tf.tanh(keep(state @ kernel) + values) * tf.cast(gate + index, tf.float64)
    return state, state * state


def scanned(kernel, state, values, gates, count):
    options = {"count": count, "length": LENGTH, "outputs": tf.zeros_like(values)}
    return scan(lambda *own: step(kernel, *own), state, (values, gates), **options)


def written_out(kernel, state, values, gates, count):
    outputs = tf.unstack(tf.zeros_like(values))
    for index in range(count):
        state, outputs[index] = step(kernel, index, state, (values[index], gates[index]))
    return state, tf.stack(outputs)


def with_gradients(loop, *tensors):
    with tf.GradientTape() as tape:
        tape.watch(tensors[:3])
        state, outputs = loop(*tensors)
        loss = tf.reduce_sum(tf.sin(state)) + tf.reduce_sum(tf.cos(outputs))
    return state, outputs, *tape.gradient(loss, tensors[:3], unconnected_gradients="zero")


@pytest.mark.parametrize("jit_compile", [True, False])
def test_values_and_gradients_for_every_count(jit_compile):
    rng = np.random.default_rng(0)
    tensors = [tf.constant(rng.normal(size=shape)) for shape in ((3, 3), (2, 3), (LENGTH, 2, 3))]
    tensors.append(tf.range(LENGTH) % 2 + 1)
    function = tf.function(with_gradients, jit_compile=jit_compile, autograph=False)
    for count in range(1, LENGTH + 1):
        expected = with_gradients(written_out, *tensors, count)
        found = function(scanned, *tensors, tf.constant(count))
        for one, other in zip(found, expected, strict=True):
            np.testing.assert_allclose(one, other, rtol=1e-10, atol=1e-12)


def test_the_count_is_no_constant_of_the_program():
    """XLA would compile again for each batch."""
    tensors = [tf.ones(shape, tf.float64) for shape in ((3, 3), (2, 3), (LENGTH, 2, 3))]
    function = tf.function(with_gradients, jit_compile=True, autograph=False)
    texts = {
        function.experimental_get_compiler_ir(scanned, *tensors, tf.range(LENGTH), tf.constant(n))()
        for n in (2, 3)
    }
    assert len(texts) == 1


def test_noise_is_uniform_and_unrelated_between_places_and_steps():
    first, second = (hashed_noise([100_000], tf.constant([7, n]), "float32") for n in (0, 1))
    counts, _ = np.histogram(first, bins=10, range=(-(3**0.5), 3**0.5))
    np.testing.assert_allclose(counts, 10_000, rtol=0.04)
    for other in (second, np.roll(first, 1), np.roll(first, 128), np.roll(second, 1)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.015
