"""The Memory Network of Weston, Chopra and Bordes (2014).

An example is a dictionary:

    story     string []: one sentence a line, the oldest first.
    question  string []
    answer    string []
    supports  int32 [hop]: the sentences that give the answer, in the order in which to find them.
              They count from 1, and 0 is padding.

The outputs are `answer` and `supports`.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from npl_tf.backend.loops import scan
from npl_tf.backend.strings import Tensors, look_up, texts
from npl_tf.backend.tensors import resize
from npl_tf.errors import InputError
from npl_tf.memory.models.base import Judged, MemoryModel
from npl_tf.memory.models.words import MAX_SENTENCES, MAX_WORDS, folded, sentences_of, words_of
from npl_tf.serving.signature import OK, status_of

MAX_HOPS = 32
QUESTION_SPEC = {
    **dict.fromkeys(("story", "question", "answer"), tf.TensorSpec([None], tf.string)),
    "supports": tf.TensorSpec([None, None], tf.int32),
}


@keras.saving.register_keras_serializable(package="npl_tf")
class MemoryNetwork(MemoryModel):
    """I and G (`encode`) store sentences as bags of words. O retrieves some, and R answers.

    Slot 0 of the memory is a learned fact that ends retrieval, so questions may need fewer hops.

    Args:
        vocabulary: The words, in lower case.
        answers: The possible answers, in lower case.
        hops: The most facts that it retrieves. Of more supports than that, it learns the first.
        units: n, the size of the embeddings.
        margin: Of the ranking losses.
    """

    INPUTS = ("story", "question")
    PARTS = "facts"
    _LEAST_SIZES: ClassVar = {"story": (64, 8), "question": (8,)}

    def __init__(
        self,
        vocabulary: Sequence[str],
        answers: Sequence[str],
        *,
        hops: int = 2,
        units: int = 100,
        margin: float = 0.1,
        **kwargs: Any,
    ) -> None:
        lists = {"vocabulary": list(vocabulary), "answers": list(answers)}
        super().__init__({**lists, "hops": hops, "units": units, "margin": margin}, **kwargs)
        for name, words in lists.items():
            if not words or len(set(words)) < len(words):
                raise InputError(f"{name} must be a list of distinct strings")
        if hops > MAX_HOPS:
            raise InputError(f"hops may be up to {MAX_HOPS}, got {hops}")
        self.hops, self.margin = hops, margin

        def table(name: str, rows: int) -> keras.Variable:
            return self.add_weight(
                (rows, units), keras.initializers.RandomNormal(0, 0.01), name=name
            )

        # The blocks of the paper's two matrices U. Word 0 is padding, or the stop as a candidate.
        size = 1 + len(vocabulary)
        self.o_question, self.o_retrieved = table("o_question", size), table("o_retrieved", size)
        self.o_candidate, self.o_time = table("o_candidate", size), table("o_time", 3)
        self.r_question, self.r_retrieved = table("r_question", size), table("r_retrieved", size)
        self.r_candidate = table("r_candidate", len(answers))
        self.built = True

    @property
    def example_spec(self) -> dict[str, tf.TensorSpec]:
        return QUESTION_SPEC

    def _read(self, sentences: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The words' numbers, `[sentence, word]`, and what is wrong with each sentence, if any."""
        words = words_of(sentences)
        numbers = words.with_values(1 + look_up(words.values, self._options()["vocabulary"]))
        unknown = tf.ragged.boolean_mask(words, numbers == 0).to_tensor(shape=[None, 1])[:, 0]
        lengths = words.row_lengths()
        faults = tf.where(unknown == "", "", "the unknown word '" + unknown + "'")
        faults = tf.where(lengths > MAX_WORDS, f"over {MAX_WORDS} words", faults)
        return numbers[:, :MAX_WORDS].to_tensor(), tf.where(lengths == 0, "no word", faults)

    def encode(self, batch: Tensors, with_answers: bool) -> tuple[Tensors, tf.Tensor]:
        sentences = sentences_of(batch["story"])
        length, sentences = tf.cast(sentences.row_lengths(), tf.int32), sentences[:, :MAX_SENTENCES]
        distinct, which = tf.unique(sentences.values)  # stories repeat themselves and each other
        words, flaws = (sentences.with_values(tf.gather(t, which)) for t in self._read(distinct))
        question, question_flaw = self._read(batch["question"])
        encoded = {"story": words.to_tensor(), "question": question}
        encoded["length"] = tf.minimum(length, MAX_SENTENCES)
        faults = {
            "the story is empty": length == 0,
            f"the story has over {MAX_SENTENCES:,} sentences": length > MAX_SENTENCES,
        }
        if with_answers:
            supports = tf.cast(batch["supports"], tf.int32)
            answer = encoded["answer"] = look_up(
                folded(batch["answer"]), self._options()["answers"]
            )
            encoded["supports"] = tf.ensure_shape(resize(supports, 1, self.hops), [None, self.hops])
            faults |= {
                "the answer is not one of the model's": answer < 0,
                "a support is not in the story": (encoded["supports"][:, 0] == 0)
                | tf.reduce_any((supports < 0) | (supports > length[:, None]), axis=1),
            }
        places = tf.strings.as_string(tf.ragged.range(sentences.row_lengths()).values + 1)
        named = flaws.with_values("sentence " + places + " has " + flaws.values)
        story_flaw = tf.ragged.boolean_mask(named, flaws != "").to_tensor(shape=[None, 1])[:, 0]
        status = status_of(faults)
        status = tf.where((status == OK) & (story_flaw != ""), story_flaw, status)
        return encoded, tf.where(question_flaw == "", status, "the question has " + question_flaw)

    def _match(self, encoded: Tensors, query: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """How each slot's words suit the query, `[row, slot]`; and the time features' weights."""
        by_word = tf.matmul(query, self.o_candidate, transpose_b=True)
        story = encoded["story"]
        terms = tf.where(story > 0, tf.gather(by_word, story, batch_dims=1), 0.0)
        scores = tf.concat([by_word[:, :1], tf.reduce_sum(terms, axis=2)], axis=1)
        return scores, tf.matmul(query, self.o_time, transpose_b=True)

    def _follow(self, encoded: Tensors, choose: Any) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """O and then R: each answer's score `[row, answer]`, and the slots that `choose` picked."""
        query, evidence = (_bag(encoded["question"], t) for t in (self.o_question, self.r_question))
        slots = [encoded["length"][:, None] + 1]  # the question is newer than any sentence
        sentences = tf.pad(encoded["story"], [[0, 0], [1, 0], [0, 0]])
        for hop in range(self.hops):
            slot = choose(hop, _Preference(*self._match(encoded, query), slots[-1]))
            slots.append(tf.where(slots[-1] == 0, 0, slot))
            words = tf.gather(sentences, slots[-1][:, 0], batch_dims=1)
            query += _bag(words, self.o_retrieved)
            evidence += _bag(words, self.r_retrieved)
        return tf.matmul(evidence, self.r_candidate, transpose_b=True), slots[1:]

    def losses_of(self, encoded: Tensors) -> tf.Tensor:
        """The margin losses, with the labelled facts fed to later hops and to R."""
        slots, losses = tf.range(tf.shape(encoded["story"])[1] + 1)[None], []

        def labelled(hop: int, prefer: _Preference) -> tf.Tensor:
            fact = encoded["supports"][:, hop, None]
            own = fact, tf.gather(prefer.scores, fact, batch_dims=1)
            rivals = slots, prefer.scores
            short = tf.nn.relu(self.margin - prefer(*own, *rivals))
            short += tf.nn.relu(self.margin + prefer(*rivals, *own))
            counts = (slots != fact) & (slots <= encoded["length"][:, None]) & (prefer.last > 0)
            losses.append(tf.reduce_sum(tf.where(counts, short, 0.0), axis=1))
            return fact

        scores, _ = self._follow(encoded, labelled)
        right = tf.one_hot(encoded["answer"], scores.shape[1], dtype=self.dtype)
        short = tf.nn.relu(self.margin + scores - tf.reduce_sum(scores * right, 1, keepdims=True))
        return tf.add_n([*losses, tf.reduce_sum(short * (1 - right), axis=1)])

    def infer(self, encoded: Tensors) -> Tensors:
        length = encoded["length"][:, None]

        def retrieved(_: int, prefer: _Preference) -> tf.Tensor:
            def challenge(slot: tf.Tensor, winner: Any, score: tf.Tensor) -> Any:
                wins = (prefer(slot, score, *winner) > 0) & (slot <= length)
                return (tf.where(wins, slot, winner[0]), tf.where(wins, score, winner[1])), ()

            scores = tf.transpose(prefer.scores)[..., None]
            (slot, _score), _outputs = scan(
                challenge,
                (tf.zeros_like(length), scores[0]),
                scores,
                count=tf.reduce_max(length) + 1,
                length=tf.shape(scores)[0],
            )
            return slot

        scores, slots = self._follow(encoded, retrieved)
        return {"answer": tf.argmax(scores, 1, tf.int32), "supports": tf.concat(slots, axis=1)}

    def decode(self, batch: Tensors, inferred: Tensors) -> dict[str, tf.Tensor]:
        return {**inferred, "answer": tf.gather(self._options()["answers"], inferred["answer"])}

    def judge(self, batch: Tensors) -> Judged:
        outputs, labelled = self._outputs(batch), batch["supports"].numpy()
        found = resize(outputs["supports"], 1, labelled.shape[1]).numpy()
        wrong = np.sum((found != labelled) & (labelled > 0), axis=1)
        solved = (outputs["answer"] == folded(batch["answer"])).numpy()
        return Judged(solved, wrong, np.sum(labelled > 0, axis=1))

    def ask(self, sentences: Sequence[str], question: str) -> tuple[str, list[int]]:
        """The answer, and the indices of the sentences that it rests on."""
        if any("\n" in sentence or not sentence.strip() for sentence in sentences):
            raise InputError("each sentence must be one line, and not blank")
        batch = {"story": ["\n".join(sentences)], "question": [question]}
        outputs = self.call({key: tf.constant(texts) for key, texts in batch.items()})
        slots = outputs["supports"][0].numpy().tolist()
        return outputs["answer"][0].numpy().decode(), [slot - 1 for slot in slots if slot]

    def _request(self) -> dict[str, np.ndarray]:
        return dict.fromkeys(self.INPUTS, texts(self._options()["vocabulary"][0]))


class _Preference:
    """The paper's score with write times: above 0 if one slot is preferred to another.

    Its three features are ±1. With the published 0 and 1, all vanish on the first hop whenever
    the first slot is the newer, so recency cannot win.
    """

    def __init__(self, scores: tf.Tensor, time_weights: tf.Tensor, last: tf.Tensor) -> None:
        self.scores = scores  # [row, slot]
        self.last = last  # [row, 1]: the slot retrieved before, or the question's time
        self._weights = tf.split(time_weights, 3, axis=1)

    def __call__(self, one: Any, score: tf.Tensor, other: Any, other_score: tf.Tensor) -> tf.Tensor:
        features = self.last < one, self.last < other, one < other
        terms = (tf.where(f, w, -w) for f, w in zip(features, self._weights, strict=True))
        return sum(terms, score - other_score)


def _bag(words: tf.Tensor, table: keras.Variable) -> tf.Tensor:
    """The sum of the words' embeddings: `[row, word]` to `[row, units]`."""
    return tf.reduce_sum(tf.where(words[..., None] > 0, tf.gather(table, words), 0.0), axis=1)
