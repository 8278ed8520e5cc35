"""A run's state as one string, so that runs of any depths share a batch, and JSON can carry it.

The text is the model's mark, the state's bytes in base64, and a checksum.
"""

import tensorflow as tf

from npl_tf.backend.strings import Faults

MALFORMED = "malformed state"

_CHECKSUM_LENGTH = 12


def seal(mark: str, contents: tf.Tensor) -> tf.Tensor:
    """From each run's bytes to its text, `[batch]`."""
    body = tf.io.encode_base64(contents)
    return tf.strings.join([f"{mark}.", body, _checksum(body)])


def unseal(mark: str, texts: tf.Tensor) -> tuple[tf.Tensor, Faults]:
    """The reverse. A row with a fault has no bytes."""
    start = len(mark) + 1
    length = tf.strings.length(texts) - start - _CHECKSUM_LENGTH
    sized = (length >= 0) & (length % 4 != 1)  # no bytes encode to such a length
    texts, length = tf.where(sized, texts, f"{mark}."), tf.where(sized, length, 0)
    body = tf.strings.substr(texts, tf.fill(tf.shape(length), start), length)
    ending = tf.strings.substr(texts, start + length, length * 0 + _CHECKSUM_LENGTH)
    intact = sized & (ending == _checksum(body)) & tf.strings.regex_full_match(body, r"[-\w]*")
    ours = tf.strings.substr(texts, 0, start) == f"{mark}."
    faults = {MALFORMED: ~intact, "the state is of another model": ~ours}
    return tf.io.decode_base64(tf.where(intact & ours, body, "")), faults


def to_bytes(words: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """The bytes of the first `counts` `[batch]` in each row of int32 `[batch, word]`."""
    # No operation undoes `decode_raw`, but a serialised tensor ends with its bytes.
    whole = tf.io.serialize_tensor(words)
    first = tf.strings.length(whole) - 4 * tf.size(words)
    rows = tf.range(tf.size(counts))
    return tf.strings.substr(whole, first + rows * 4 * tf.shape(words)[1], 4 * counts)


def _checksum(texts: tf.Tensor) -> tf.Tensor:
    number = tf.strings.to_hash_bucket_fast(texts, 10**_CHECKSUM_LENGTH)
    return tf.strings.as_string(number, width=_CHECKSUM_LENGTH, fill="0")
