"""EXPRESSION: print an expression tree fully bracketed, seeing one node at a time.

The agent cannot see whether it came from the left or the right child, so only a stack solves it.
A problem is its own solution, such as "((1+2)*3)". Its depth counts operators on the longest path.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.backend.strings import Tensors, any_fault, longest, texts, to_characters
from npl_tf.backend.tensors import set_entries
from npl_tf.errors import InputError
from npl_tf.tasks import infix
from npl_tf.tasks.task import Requests, Task
from npl_tf.traces.examples import bucket
from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.spec import Field, Spec, Symbol
from npl_tf.traces.trace import RETURN, Action, call, op

DIGITS, OPERATORS = "0123456789", "+-*/"
TOKENS = DIGITS + OPERATORS + "()"
MAX_SERVED_CHARACTERS = 4_000  # a server's slowest batch then takes a few seconds

_EMIT = 3  # the operations before it are the three moves
_PRINT = call("PRINT")
_ACTIONS_BY_TOKEN = {
    "(": [op("EMIT", "("), op("LEFT"), _PRINT],
    ")": [op("UP"), op("EMIT", ")"), RETURN],
    **{digit: [op("EMIT", digit), RETURN] for digit in DIGITS},
    **{sign: [op("UP"), op("EMIT", sign), op("RIGHT"), _PRINT] for sign in OPERATORS},
}


class Tree(NamedTuple):
    """A node is known by the position of its symbol in the text."""

    symbols: tf.Tensor  # int32 [batch, node]
    neighbours: tf.Tensor  # int32 [batch, node, 3]: left, right, up; itself where there is none
    cursor: tf.Tensor  # int32 [batch]
    output: tf.Tensor  # int32 [batch, position]
    emitted: tf.Tensor  # int32 [batch]
    capacity: tf.Tensor  # int32 [batch]: one more token than the solution has


class Expression(Task):
    """The agent sees its node's symbol, and goes LEFT, RIGHT or UP, or EMITs a token."""

    name = "expression"
    size_name = "depth"
    train_sizes = (1, 2, 3)
    test_sizes = (3, 6, 12, 30)
    num_traces = 126
    num_annotated = 1
    example_request = {"expression": texts("(1+2)*3")}  # noqa: RUF012
    max_served_depth = 1024
    spec = Spec(
        fields=[Field("symbol", categories=DIGITS + OPERATORS)],
        operations=[Symbol("LEFT"), Symbol("RIGHT"), Symbol("UP"), Symbol("EMIT", [TOKENS])],
        programs=[Symbol("PRINT")],
    )

    def parse(self, words: Sequence[str]) -> str:
        """Reads ordinary infix, in which `*` and `/` bind more tightly and all go left to right."""
        text = "".join("".join(words).split())
        error = InputError(
            f"{text[:40]!r} is not an expression: use single digits, + - * / and brackets, "
            'such as "(1+2)*3"'
        )
        # For each operand, the position of its first token; brackets are counted, not copied in.
        operands: list[int] = []
        pending: list[str] = []
        tokens: list[str] = []
        opened: list[int] = []

        def reduce(signs: str) -> None:
            while pending and pending[-1] in signs:
                pending.pop()
                operands.pop()
                opened[operands[-1]] += 1
                tokens.append(")")
                opened.append(0)

        wants_operand = True
        for token in f"({text})":
            if token not in (DIGITS + "(" if wants_operand else OPERATORS + ")"):
                raise error
            if token == "(":
                pending.append(token)
            elif token == ")":
                reduce(OPERATORS)
                if not pending:
                    raise error
                pending.pop()
            elif not pending:
                raise error
            else:
                if token in DIGITS:
                    operands.append(len(tokens))
                else:
                    reduce("*/" if token in "*/" else OPERATORS)
                    pending.append(token)
                tokens.append(token)
                opened.append(0)
            wants_operand = token in OPERATORS + "("
        if pending:
            raise error
        return "".join("(" * count + token for count, token in zip(opened, tokens, strict=True))

    def sample(self, rng: np.random.Generator, size: int) -> str:
        """One child of each node on the longest path has depth 2 at most, so trees stay small."""
        if not 0 <= size < MAX_DEPTH:
            raise InputError(f"depth must be 0 to {MAX_DEPTH - 1:,}, got {size:,}")
        text = DIGITS[rng.integers(len(DIGITS))]
        for depth in range(size):
            other = self.sample(rng, int(rng.integers(min(depth, 2) + 1)))
            left, right = (text, other) if rng.integers(2) else (other, text)
            text = f"({left}{OPERATORS[rng.integers(len(OPERATORS))]}{right})"
        return text

    def expert(self, problem: str) -> list[Action]:
        return [action for token in problem for action in _ACTIONS_BY_TOKEN[token]]

    def solution(self, problem: str) -> str:
        return problem

    def max_steps(self, problem: str) -> int:
        return self.step_limit(len(problem))

    def step_limit(self, num_tokens: Any) -> Any:
        return 4 * (num_tokens + 8)

    def reset(self, problems: Sequence[str]) -> Tree:
        width = bucket(max(map(len, problems)) + 1, 32)
        return self.lay_out(tf.constant(problems), width, width)

    def read_requests(self, inputs: Tensors) -> Requests:
        too_long = tf.strings.length(inputs["expression"]) > MAX_SERVED_CHARACTERS
        text = tf.strings.regex_replace(tf.where(too_long, "", inputs["expression"]), r"\s", "")
        operand = r"\(*[0-9]\)*"
        well_formed = tf.strings.regex_full_match(text, f"{operand}([-+*/]{operand})*")
        faults = {
            f"over {MAX_SERVED_CHARACTERS:,} characters": too_long,
            "not an expression": ~well_formed,
            "unbalanced brackets": ~infix.are_balanced(to_characters(text, longest(text))),
        }
        # Brackets make the answer up to twice as long as the question.
        text = tf.where(any_fault(faults), "0", text)
        tree = self.lay_out(text, 2 * longest(text), 2 * MAX_SERVED_CHARACTERS)
        return Requests(tree, self.step_limit(tree.capacity - 1), faults)

    def lay_out(self, infixes: tf.Tensor, width: int | tf.Tensor, max_width: int) -> Tree:
        """From well-formed infix `[batch]`, whose solutions are shorter than `width`."""
        characters = to_characters(infixes, width)
        symbols = tf.gather([max(TOKENS.find(chr(code)), 0) for code in range(256)], characters)
        neighbours, roots = infix.to_trees(characters, max_width)
        is_operator = (symbols >= len(DIGITS)) & (symbols < len(DIGITS + OPERATORS))
        capacity = 4 * tf.reduce_sum(tf.cast(is_operator, tf.int32), axis=1) + 2
        return Tree(symbols, neighbours, roots, tf.zeros_like(symbols), roots * 0, capacity)

    def observe(self, state: Tree) -> tf.Tensor:
        return tf.cast(tf.gather(state.symbols, state.cursor[:, None], batch_dims=1), tf.float32)

    def apply(self, state: Tree, operation: tf.Tensor, args: tf.Tensor) -> Tree:
        rows = tf.range(tf.shape(operation)[0])
        direction = tf.clip_by_value(operation, 0, _EMIT - 1)
        neighbour = tf.gather_nd(state.neighbours, tf.stack([rows, state.cursor, direction], 1))
        place = tf.stack([rows, tf.minimum(state.emitted, state.capacity - 1)], axis=1)
        emits = (operation == _EMIT) & (state.emitted < state.capacity)
        token = tf.where(emits, args[:, 0], tf.gather_nd(state.output, place))
        return state._replace(
            cursor=tf.where(operation == direction, neighbour, state.cursor),
            output=set_entries(state.output, place, token),
            emitted=state.emitted + tf.cast(emits, tf.int32),
        )

    def answers(self, state: Tree) -> list[str]:
        return [text.decode() for text in self.write_answers(state)["bracketed"].numpy()]

    def write_answers(self, state: Tree) -> Tensors:
        tokens = tf.strings.unicode_encode(tf.gather(list(TOKENS.encode()), state.output), "UTF-8")
        return {"bracketed": tf.strings.substr(tokens, tf.zeros_like(state.emitted), state.emitted)}
