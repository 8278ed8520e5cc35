"""Operations that worlds and decoders share. They are fast without XLA too, as in TF Serving."""

import tensorflow as tf


def set_entries(tensor: tf.Tensor, indices: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """`tf.tensor_scatter_nd_update` for distinct indices and finite entries, without a copy."""
    if tf.__internal__.get_enclosing_xla_context():
        return tf.tensor_scatter_nd_update(tensor, indices, values)
    # TensorFlow's own CPU kernel copies the whole tensor every time. This one reuses it.
    for change in (-tf.gather_nd(tensor, indices), values):
        tensor = tf.raw_ops.ScatterNdNonAliasingAdd(input=tensor, indices=indices, updates=change)
    return tensor


def choose_rows(condition: tf.Tensor, ones: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """`tf.where` with a bool `[rows]`, which is several times as fast as one that broadcasts."""
    return tf.raw_ops.Select(condition=condition, x=ones, y=others)


def to_characters(strings: tf.Tensor, width: int | tf.Tensor) -> tf.Tensor:
    """int32 `[..., width]`: each string's bytes, cut or padded with zeros."""
    return tf.cast(tf.io.decode_raw(strings, tf.uint8, fixed_length=width), tf.int32)
