"""A run's state as one string, so that runs of any depths share a batch, and JSON can carry it.

The text is the model's mark, six characters for each 32-bit word, and a checksum. The words are
whole records of one size.
"""

import string

import numpy as np
import tensorflow as tf

from npl_tf.backend.tensors import to_characters
from npl_tf.serving.signature import Faults

_ALPHABET = np.frombuffer((string.ascii_letters + string.digits + "-_").encode(), np.uint8)
_SHIFTS = np.arange(0, 32, 6, dtype=np.int32)
_CHECKSUM_LENGTH = 12
_LARGEST = 2.0**30  # keeps a made-up state from overflowing to NaN


class StateText:
    """Encodes and decodes float32 records of `record_size`, up to `max_records` a row."""

    def __init__(self, mark: str, record_size: int, max_records: int) -> None:
        self._mark, self._record_size, self._max_records = f"{mark}.", record_size, max_records

    def encode(self, records: tf.RaggedTensor) -> tf.Tensor:
        """`[batch, (record), record_size]` to `[batch]`."""
        words = tf.bitcast(records.values, tf.int32)[..., None]
        digits = tf.bitwise.bitwise_and(tf.bitwise.right_shift(words, _SHIFTS), 63)
        codes = tf.RaggedTensor.from_row_splits(
            tf.reshape(tf.gather(_ALPHABET.astype(np.int32), digits), [-1]),
            records.row_splits * (self._record_size * len(_SHIFTS)),
            validate=False,
        )
        body = tf.strings.unicode_encode(codes, "UTF-8")
        return tf.strings.join([self._mark, body, _checksum(body)])

    def decode(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, Faults]:
        """The records, padded with zeros; their number in each row, 0 for a fault; the faults."""
        record_length = self._record_size * len(_SHIFTS)
        length = tf.strings.length(texts) - len(self._mark) - _CHECKSUM_LENGTH
        sized = (length % record_length == 0) & (length <= self._max_records * record_length)
        sized &= length >= 0
        texts = tf.where(sized, texts, self._mark)
        length = tf.where(sized, length, 0)
        body = tf.strings.substr(texts, tf.fill(tf.shape(length), len(self._mark)), length)
        ending = tf.strings.substr(texts, len(self._mark) + length, length * 0 + _CHECKSUM_LENGTH)
        intact = sized & (ending == _checksum(body))
        ours = tf.strings.substr(texts, 0, len(self._mark)) == self._mark

        counts = tf.where(intact & ours, length // record_length, 0)
        most = tf.maximum(tf.reduce_max(counts), 1)
        digits = np.zeros(256, np.int32)
        digits[_ALPHABET] = range(len(_ALPHABET))
        digits = tf.gather(digits, to_characters(body, most * record_length))
        digits = tf.reshape(digits, [-1, most, self._record_size, len(_SHIFTS)])
        records = tf.bitcast(tf.reduce_sum(tf.bitwise.left_shift(digits, _SHIFTS), -1), tf.float32)
        usable = (counts > 0) & tf.reduce_all(tf.abs(records) <= _LARGEST, axis=[1, 2])
        faults = {
            "malformed state": ~intact | ((counts > 0) & ~usable),
            "the state is of another model": ~ours,
        }
        return tf.where(usable[:, None, None], records, 0.0), tf.where(usable, counts, 0), faults


def _checksum(texts: tf.Tensor) -> tf.Tensor:
    number = tf.strings.to_hash_bucket_fast(texts, 10**_CHECKSUM_LENGTH)
    return tf.strings.as_string(number, width=_CHECKSUM_LENGTH, fill="0")
