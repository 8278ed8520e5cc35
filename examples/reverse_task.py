"""A task of your own, in one file: say a word backwards, by recursion.

npl check examples/reverse_task.py
npl train examples/reverse_task.py --out runs/reverse
npl run runs/reverse --task examples/reverse_task.py badcafe
npl export runs/reverse models/reverse --task examples/reverse_task.py
"""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from npl_tf import RETURN, Action, Field, InputError, Spec, Symbol, Task, call, op
from npl_tf.tasks import Requests

LETTERS = "abcdef"
MAX_SERVED_LETTERS = 500
NEXT, BACK, SAY = range(3)

State = dict[str, tf.Tensor]


class Reverse(Task):
    name = "reverse"
    size_name = "length"
    spec = Spec(
        fields=[Field("letter", categories=LETTERS)],
        operations=[Symbol("NEXT"), Symbol("BACK"), Symbol("SAY", [LETTERS])],
        programs=[Symbol("REVERSE")],
    )
    # These two and the last two methods are optional. With them, a server reverses whole words.
    example_request = {"word": np.array(["face"], object)}  # noqa: RUF012
    max_served_depth = MAX_SERVED_LETTERS + 1

    def sample(self, rng: np.random.Generator, size: int) -> str:
        return "".join(rng.choice(list(LETTERS), size))

    def parse(self, words: Sequence[str]) -> str:
        if len(words) != 1 or not set(words[0]) <= set(LETTERS):
            raise InputError(f"give one word of the letters {LETTERS}")
        return words[0]

    def solution(self, word: str) -> str:
        return word[::-1]

    def expert(self, word: str) -> list[Action]:
        down = [op("NEXT"), call("REVERSE")] * len(word)
        up = [a for letter in word[::-1] for a in (op("BACK"), op("SAY", letter), RETURN)]
        return [*down, RETURN, *up]

    def reset(self, words: Sequence[str]) -> State:
        letters = np.full((len(words), max(map(len, words)) + 1), np.nan, np.float32)
        for row, word in zip(letters, words, strict=True):
            row[: len(word)] = [LETTERS.index(letter) for letter in word]
        zeros = np.zeros(len(words), np.int32)
        said = np.zeros(letters.shape, np.int32)
        return {"letters": letters, "at": zeros, "said": said, "count": zeros}

    def observe(self, state: State) -> tf.Tensor:
        return tf.gather(state["letters"], state["at"][:, None], batch_dims=1)

    def apply(self, state: State, operation: tf.Tensor, args: tf.Tensor) -> State:
        last = tf.shape(state["letters"])[1] - 1
        move = tf.cast(operation == NEXT, tf.int32) - tf.cast(operation == BACK, tf.int32)
        # The next free place is always written, and only a SAY keeps it.
        place = tf.stack([tf.range(tf.shape(args)[0]), tf.minimum(state["count"], last)], axis=1)
        return {
            "letters": state["letters"],
            "at": tf.clip_by_value(state["at"] + move, 0, last),
            "said": tf.tensor_scatter_nd_update(state["said"], place, args[:, 0]),
            "count": state["count"] + tf.cast(operation == SAY, tf.int32),
        }

    def answers(self, state: State) -> list[str]:
        rows = zip(state["said"], state["count"], strict=True)
        return ["".join(LETTERS[index] for index in said[:count]) for said, count in rows]

    def read_requests(self, inputs: Mapping[str, tf.Tensor]) -> Requests:
        known = tf.strings.regex_full_match(inputs["word"], f"[{LETTERS}]*")
        short = tf.strings.length(inputs["word"]) <= MAX_SERVED_LETTERS
        codes = tf.strings.unicode_decode(tf.where(known & short, inputs["word"], ""), "UTF-8")
        letters = tf.cast(codes - ord("a"), tf.float32).to_tensor(np.nan)
        letters = tf.pad(letters, [[0, 0], [0, 1]], constant_values=np.nan)
        lengths = tf.cast(codes.row_lengths(), tf.int32)
        zeros, said = tf.zeros_like(lengths), tf.zeros_like(letters, tf.int32)
        state = {"letters": letters, "at": zeros, "said": said, "count": zeros}
        faults = {"unknown letter": ~known, "the word is too long": ~short}
        return Requests(state, 10 * lengths + 100, faults)

    def write_answers(self, state: State) -> dict[str, tf.Tensor]:
        said = tf.strings.unicode_encode(state["said"] + ord("a"), "UTF-8")
        return {"reversed": tf.strings.substr(said, state["count"] * 0, state["count"])}
