import numpy as np
import tensorflow as tf

from npl_tf import Field, Spec, Symbol
from npl_tf.decoding.repeats import new_memory, repeat_noise
from npl_tf.layers.choices import Choices


def test_a_repeat_samples_from_the_softmax_with_and_without_xla():
    choices = Choices(Spec([Field("x", shape=[2])], [Symbol("A"), Symbol("B")], [Symbol("MAIN")]))
    runs = 4000

    def noises(memory):
        found = []
        for seen, active in (
            ([1, np.nan], True),
            ([np.nan, 1], False),
            ([np.nan, 1], True),
            ([1, np.nan], True),
        ):
            rows = tf.constant([seen] * runs, tf.float32)
            noise, memory = repeat_noise(choices, rows, memory, tf.fill([runs], active))
            found.append(noise)
        return tf.stack(found)

    plain = noises(new_memory(tf.range(runs))).numpy()
    compiled = tf.function(noises, jit_compile=True, autograph=False)(new_memory(tf.range(runs)))
    np.testing.assert_allclose(compiled, plain, atol=1e-4)
    assert not plain[:3].any()
    assert np.flatnonzero(plain[3].any(axis=0)).tolist() == [3, 4]
    chosen = np.argmax(plain[3][:, choices.operation_columns] + np.log([0.8, 0.2]), axis=1)
    assert abs(chosen.mean() - 0.2) < 0.02
