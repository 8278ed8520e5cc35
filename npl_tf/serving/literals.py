"""JSON's numbers and strings, written and read in the graph. Nothing here raises."""

import json
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from npl_tf.decoding.values import ABSENT, LARGEST, Values, as_tensor

NUMBER = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?"
# As `literal_of` writes it, so that equal texts have equal literals.
STRING = r'"([^"\\\x00-\x1f]|\\["\\bfnrt]|\\u00(0[0-7bef]|1[0-9a-f]))*"'

_LONGEST_NUMBER = 31  # TensorFlow refuses to read a longer one
_ESCAPES = [json.dumps(chr(code))[1:-1] for code in range(ord("\\") + 1)]


def literal_of(value: Any) -> str:
    """In Python. Only what JSON or UTF-8 cannot hold is escaped."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def is_utf8(strings: tf.Tensor) -> tf.Tensor:
    return tf.strings.unicode_transcode(strings, "UTF-8", "UTF-8") == strings


def is_number(literals: tf.Tensor) -> tf.Tensor:
    short = tf.strings.length(literals) <= _LONGEST_NUMBER
    return short & tf.strings.regex_full_match(literals, NUMBER)


def quoted(texts: tf.Tensor) -> tf.Tensor:
    """Each text as `literal_of` writes it."""
    flat = tf.reshape(texts, [-1])
    characters = tf.strings.bytes_split(flat)
    codes = tf.cast(tf.io.decode_raw(characters.values, tf.uint8, fixed_length=1)[:, 0], tf.int32)
    escapes = tf.gather(_ESCAPES, tf.minimum(codes, len(_ESCAPES) - 1))
    escaped = tf.where(codes < len(_ESCAPES), escapes, characters.values)
    joined = tf.strings.unsorted_segment_join(escaped, characters.value_rowids(), tf.size(flat))
    return tf.ensure_shape(tf.reshape('"' + joined + '"', tf.shape(texts)), texts.shape)


def spelled(numbers: tf.Tensor) -> tf.Tensor:
    """float64 without loss: 3 for 3.0, and 0.1 for 0.1."""
    short, full = (tf.strings.as_string(numbers, digits, shortest=True) for digits in (15, 17))
    enough = (tf.strings.to_number(short, tf.float64) == numbers) & (tf.abs(numbers) < 1e15)
    return tf.where(enough, short, full)


class Interned:
    """Gives codes, as in `decoding.values`, to the texts of one batch of requests.

    Attributes:
        values: For each tensor of `literals`, its values.
    """

    def __init__(self, known: Values, literals: Sequence[tf.Tensor]) -> None:
        parts = [tf.constant(list(map(literal_of, known.coded)))]
        parts += [tf.reshape(one, [-1]) for one in literals]
        # Unique numbers strings in the order of their first appearance.
        self._distinct, indices = tf.unique(tf.concat(parts, axis=0))
        numeric = is_number(self._distinct)
        numbers = tf.strings.to_number(tf.where(numeric, self._distinct, "0"), tf.float64)
        codes = tf.cast(1 + tf.range(tf.size(numeric)), tf.float64) * as_tensor(ABSENT)
        numbers = tf.clip_by_value(numbers, as_tensor(-LARGEST), as_tensor(LARGEST))
        values = tf.gather(tf.where(numeric, numbers, codes), indices)
        _, *pieces = tf.split(values, tf.stack(list(map(tf.size, parts))), num=len(parts))
        self.values = [
            tf.ensure_shape(tf.reshape(piece, tf.shape(one)), one.shape)
            for piece, one in zip(pieces, literals, strict=True)
        ]

    def literals(self, values: tf.Tensor) -> tf.Tensor:
        coded = values >= as_tensor(ABSENT)
        indices = tf.cast(tf.where(coded, values / as_tensor(ABSENT) - 1, as_tensor(0)), tf.int32)
        numbers = spelled(tf.where(coded, as_tensor(0), values))
        return tf.where(coded, tf.gather(self._distinct, indices), numbers)
