"""The tasks, their splits, their datasets and the checker."""

import collections
import itertools
import socket

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from hypothesis import given, settings
from hypothesis import strategies as st
from reverse_task import Reverse

import tfds_builders  # noqa: F401
from npl_tf import RETURN, Addition, Expression, InputError, Limits, Spec, check_task, make_splits
from npl_tf.cli.tasks import TASK_NAMES
from npl_tf.tasks import BUILT_IN
from npl_tf.tasks.demonstrations import demonstrate, unseen_problems
from npl_tf.traces.examples import as_examples, name_of
from npl_tf.traces.trace import PUSH, outline


@pytest.mark.parametrize("task", [*BUILT_IN.values(), Reverse()], ids=lambda task: task.name)
def test_our_tasks_pass_the_checker(task):
    assert check_task(task) is None


def test_the_command_offers_every_built_in_task():
    assert tuple(BUILT_IN) == TASK_NAMES


class Random(Reverse):
    counter = itertools.count()

    def sample(self, rng, size):
        return super().sample(np.random.default_rng(next(self.counter)), size)


class Unbalanced(Reverse):
    def expert(self, word):
        return [*super().expert(word), RETURN]


class Wrong(Reverse):
    def solution(self, word):
        return word


class Restless(Reverse):
    def apply(self, state, operation, args):
        return super().apply(state, tf.maximum(operation, 0), args)


class OutsideSpec(Reverse):
    def observe(self, state):
        return super().observe(state) + 1


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (Random, "randomness"),
        (Unbalanced, "must return"),
        (Wrong, "but the solution is"),
        (Restless, "when `operation` is -1"),
        (OutsideSpec, "outside the Spec"),
    ],
)
def test_the_checker_names_the_fault(task, cause):
    with pytest.raises(InputError, match=cause):
        check_task(task())


def test_the_expert_adds_as_in_figure_6():
    shift = ["    LSHIFT", *(f"      MOVE({row}, left)" for row in ("a", "b", "carry", "out"))]
    carry = ["MOVE(carry, left)", "WRITE(carry, 1)", "MOVE(carry, right)"]
    assert list(outline("ADD", Addition().expert(Addition().parse(["48", "25"])))) == [
        *[
            "ADD",
            "  ADD1",
            "    WRITE(out, 3)",
            "    CARRY",
            *(f"      {c}" for c in carry),
            *shift,
        ],
        *["  ADD1", "    WRITE(out, 7)", *shift],
    ]


@given(st.integers(0, 10**30), st.integers(0, 10**30))
def test_the_solution_is_the_sum(a, b):
    assert Addition().solution(Addition().parse([f"00{a}", str(b)])) == str(a + b)


@pytest.mark.parametrize("word", ["", "-1", "1.5", "1e3", "٣", "²", "1_0", "5\n"])
def test_operands_must_be_digits(word):
    with pytest.raises(InputError, match="not a number"):
        Addition().parse(["1", word])


def test_a_long_demonstration_begins_like_a_short_one():
    short, long = demonstrate(
        Addition(), [Addition().parse(["95" * n, "87" * n]) for n in (2, 200)]
    )
    assert len(long["observations"]) == 400 * 8 + 5 + 1
    np.testing.assert_array_equal(long["observations"][:24], short["observations"][:24])


def test_the_addition_splits():
    splits = Addition().draw(0, 160)
    assert collections.Counter(p.digits for p in splits["train"]) == dict.fromkeys(range(1, 11), 16)
    assert [p.digits for p in splits["validation"]] == [10] * 40
    assert len(set().union(*splits.values())) == sum(map(len, splits.values()))
    assert {total for p in splits["train"] for total in p.column_totals()} == set(range(20))
    differences = [len(p.a) - len(p.b) for p in splits["train"]]
    assert differences.count(0) >= 80
    assert min(differences) < 0 < max(differences)


def test_fewer_than_ten_annotated_traces_are_the_longest():
    lengths = sorted(len(Addition().expert(p)) for p in Addition().draw(0, 160)["train"])
    train = make_splits(Addition(), annotated=3)["train"]
    assert sorted(len(e["actions"]) for e in train if e["annotated"]) == lengths[-3:]


def test_ten_annotated_traces_are_one_of_each_length():
    train = make_splits(Addition())["train"]
    shown = [
        Addition().parse(example["id"].split("+")) for example in train if example["annotated"]
    ]
    assert [problem.digits for problem in shown] == list(range(1, 11))
    assert str(Limits.of(train)) == "depth 3, transitions 3, no empty calls"


def test_unseen_problems_avoid_training_even_when_few_are_left():
    unseen = unseen_problems(Addition(), 1, 100)
    assert len(unseen) == 84
    assert not set(unseen) & set(Addition().draw(0, 160)["train"])


@pytest.mark.parametrize(
    ("text", "bracketed"),
    [("7", "7"), ("1 + 2*3", "(1+(2*3))"), ("1-2-3", "((1-2)-3)"), ("((1+2))/3", "((1+2)/3)")],
)
def test_infix_is_bracketed(text, bracketed):
    assert Expression().parse([text]) == bracketed


@given(st.text("12+*()", max_size=9))
def test_infix_keeps_its_value_or_is_refused(text):
    try:
        bracketed = Expression().parse([text])
    except InputError:
        return
    assert eval(bracketed) == eval(text)
    assert bracketed.count("(") == text.count("+") + text.count("*")


def _larger(texts):
    return st.tuples(texts, st.sampled_from("+-*/"), texts).map("".join) | texts.map("({})".format)


def _spell(text, neighbours, node, parent):
    left, right, up = neighbours[node]
    assert up == parent
    if left == right == node:
        return text[node]
    return f"({text[node].join(_spell(text, neighbours, child, node) for child in (left, right))})"


@given(st.integers(0, 40), st.integers(0, 100))
def test_sampled_trees_have_their_depth_and_parse_to_themselves(depth, seed):
    tree = Expression().sample(np.random.default_rng(seed), depth)
    assert max(itertools.accumulate((t == "(") - (t == ")") for t in tree)) == depth
    assert Expression().parse([tree]) == tree


@settings(max_examples=30)
@given(
    st.lists(st.recursive(st.sampled_from("123"), _larger, max_leaves=20), min_size=1, max_size=4)
)
def test_the_worlds_tree_of_infix_is_the_one_that_parse_brackets(texts):
    tree = Expression().lay_out(tf.constant(texts), 256, 256)
    for text, neighbours, root in zip(
        texts, tree.neighbours.numpy(), tree.cursor.numpy(), strict=True
    ):
        assert _spell(text, neighbours, root, root) == Expression().parse([text])


@pytest.mark.parametrize(
    ("name", "sizes", "annotated"),
    [("addition", [160, 40, 100], 10), ("expression", [126, 32, 100], 1)],
)
def test_tfds_loads_offline(name, sizes, annotated, tmp_path, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **_: attempts.append(args) or [])
    datasets, info = tfds.load(f"npl_{name}", data_dir=tmp_path, with_info=True)
    assert not attempts
    splits = [as_examples(datasets[split]) for split in ("train", "validation", "test")]
    assert list(map(len, splits)) == sizes
    assert len({name_of(example) for split in splits for example in split}) == sum(sizes)
    assert [sum(e["annotated"] for e in split) for split in splits] == [annotated, 0, 100]
    assert all(e["annotated"] == (PUSH in e["actions"][:, 0]) for split in splits for e in split)
    assert Spec.of(info.metadata["spec"]) == BUILT_IN[name].spec
    assert next(iter(datasets["train"].padded_batch(16)))["actions"].shape[0] == 16


@pytest.mark.parametrize("name", ["addition", "copy", "qa", "execute"])
def test_a_datasets_homepage_is_its_paper(name, tmp_path):
    homepage = tfds.builder(f"npl_{name}", data_dir=tmp_path).info.homepage
    assert homepage.startswith(("https://arxiv.org/abs/", "https://openreview.net/"))
