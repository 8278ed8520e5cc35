"""ADDITION (Li et al. 2017, section 4.2): long addition on a scratch pad of four rows."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.backend.strings import Tensors, any_fault, longest, texts, to_characters
from npl_tf.backend.tensors import set_entries
from npl_tf.errors import InputError
from npl_tf.tasks.sampling import draw_distinct
from npl_tf.tasks.task import Requests, Task
from npl_tf.traces.examples import bucket
from npl_tf.traces.spec import Field, Spec, Symbol
from npl_tf.traces.trace import RETURN, Action, call, op

ROWS = ("a", "b", "carry", "out")
MAX_DIGITS = 1_000_000
MAX_SERVED_DIGITS = 2_000  # a server's slowest batch then takes a few seconds

_BLANK = -1
_WRITE, _MOVE = range(2)
_CARRY = [call("CARRY"), op("MOVE", "carry", "left"), op("WRITE", "carry", 1)]
_CARRY += [op("MOVE", "carry", "right"), RETURN]
_LSHIFT = [call("LSHIFT"), *(op("MOVE", row, "left") for row in ROWS), RETURN]
_ADD1_BY_TOTAL = [
    [call("ADD1"), op("WRITE", "out", total % 10), *_CARRY * (total // 10), *_LSHIFT, RETURN]
    for total in range(20)
]


class Sum(NamedTuple):
    """Two operands as digits, without leading zeros."""

    a: str
    b: str

    def __str__(self) -> str:
        return f"{self.a}+{self.b}"

    @property
    def digits(self) -> int:
        return max(len(self.a), len(self.b))

    def column_totals(self) -> list[int]:
        """Each column's two digits plus its carry, from the right."""
        totals, carry = [], 0
        for x, y in zip(*(reversed(operand.zfill(self.digits)) for operand in self), strict=True):
            totals.append(int(x) + int(y) + carry)
            carry = totals[-1] // 10
        return totals + [1] * carry


class Pad(NamedTuple):
    cells: tf.Tensor  # int32 [batch, row, column]; column 0 is the rightmost
    pointers: tf.Tensor  # int32 [batch, row]
    last_column: tf.Tensor  # int32 [batch]: pointers stop here and at column 0


class Addition(Task):
    """The agent sees the digit under each row's pointer, or that the cell is blank."""

    name = "addition"
    size_name = "digits"
    train_sizes = range(1, 11)
    test_sizes = (10, 20, 50, 100)
    num_traces = 160
    num_annotated = 10
    num_validation = 40
    example_request = {"a": texts("958"), "b": texts("47")}  # noqa: RUF012
    spec = Spec(
        fields=[Field(row, low=0, high=1 if row == "carry" else 9) for row in ROWS],
        operations=[Symbol("WRITE", [ROWS, range(10)]), Symbol("MOVE", [ROWS, ["left", "right"]])],
        programs=[Symbol(name) for name in ("ADD", "ADD1", "CARRY", "LSHIFT")],
    )

    def parse(self, words: Sequence[str]) -> Sum:
        if len(words) != 2:
            raise InputError(f"addition takes two operands, such as 48 25; got {len(words)}")
        for word in words:
            if not re.fullmatch("[0-9]+", word):
                raise InputError(
                    f"operand {word[:40]!r} is not a number: use the digits 0 to 9 only"
                )
            _check_digits(len(word))
        return Sum(*(word.lstrip("0") or "0" for word in words))

    def sample(self, rng: np.random.Generator, size: int, uneven: bool | None = None) -> Sum:
        """In an `uneven` sum, by default every other one, either operand has 1 to `size` digits."""
        _check_digits(size)
        if uneven is None:
            uneven = bool(rng.integers(2))
        lengths = rng.permutation([size, int(rng.integers(1, size + 1)) if uneven else size])
        return Sum(*(_random_digits(rng, length) for length in lengths))

    def draw_size(
        self, rng: np.random.Generator, size: int, count: int, taken: set[Sum]
    ) -> list[Sum]:
        even = draw_distinct(lambda: self.sample(rng, size, False), (count + 1) // 2, taken)
        return even + draw_distinct(lambda: self.sample(rng, size, True), count - len(even), taken)

    def annotation_order(self, problems: Sequence[Sum], count: int) -> list[int]:
        """One of each length in turn, as in the paper; or, for fewer than that, the longest."""
        if count < len(self.train_sizes):
            return super().annotation_order(problems, count)
        first: dict[int, int] = {}
        turns = [index - first.setdefault(p.digits, index) for index, p in enumerate(problems)]
        return sorted(range(len(problems)), key=lambda index: (turns[index], -index))[:count]

    def expert(self, problem: Sum) -> list[Action]:
        return [a for total in problem.column_totals() for a in _ADD1_BY_TOTAL[total]] + [RETURN]

    def solution(self, problem: Sum) -> str:
        return "".join(str(total % 10) for total in reversed(problem.column_totals()))

    def max_steps(self, problem: Sum) -> int:
        return self.step_limit(problem.digits)

    def step_limit(self, digits: Any) -> Any:
        return 16 * (digits + 8)

    def reset(self, problems: Sequence[Sum]) -> Pad:
        width = bucket(max(problem.digits for problem in problems) + 2, 16)
        return self.lay_out(tf.constant(list(map(list, problems))), width)

    def read_requests(self, inputs: Tensors) -> Requests:
        faults = {}
        for name, text in sorted(inputs.items()):
            too_long = tf.strings.length(text) > MAX_SERVED_DIGITS
            faults[f"{name} is empty"] = text == ""
            faults[f"{name} has over {MAX_SERVED_DIGITS:,} digits"] = too_long
            faults[f"{name} is not a number"] = ~tf.strings.regex_full_match(text, "[0-9]+")
        operands = tf.stack([inputs["a"], inputs["b"]], axis=1)
        operands = tf.where(any_fault(faults)[:, None], "0", operands)
        operands = tf.strings.regex_replace(operands, "^0+(.)", r"\1")
        pad = self.lay_out(operands, longest(operands) + 2)
        return Requests(pad, self.step_limit(pad.last_column - 1), faults)

    def lay_out(self, operands: tf.Tensor, width: int | tf.Tensor) -> Pad:
        """From strings `[batch, 2]` of digits, two fewer than `width` at most."""
        lengths = tf.strings.length(operands)
        digits = to_characters(operands, width) - ord("0")
        places = lengths[..., None] - 1 - tf.range(width)
        cells = tf.where(places < 0, _BLANK, tf.gather(digits, tf.maximum(places, 0), batch_dims=2))
        cells = tf.pad(cells, [[0, 0], [0, 2], [0, 0]], constant_values=_BLANK)
        return Pad(cells, tf.zeros_like(cells[..., 0]), tf.reduce_max(lengths, axis=1) + 1)

    def observe(self, state: Pad) -> tf.Tensor:
        digits = tf.gather(state.cells, state.pointers, batch_dims=2)
        return tf.where(digits == _BLANK, np.nan, tf.cast(digits, tf.float32))

    def apply(self, state: Pad, operation: tf.Tensor, args: tf.Tensor) -> Pad:
        rows, values = tf.unstack(args, axis=1)
        columns = tf.gather(state.pointers, rows, batch_dims=1)
        places = tf.stack([tf.range(tf.size(rows)), rows, columns], axis=1)
        digits = tf.where(operation == _WRITE, values, tf.gather_nd(state.cells, places))
        moved = tf.maximum(tf.minimum(columns + 1 - 2 * values, state.last_column), 0)
        columns = tf.where(operation == _MOVE, moved, columns)
        return Pad(
            set_entries(state.cells, places, digits),
            tf.tensor_scatter_nd_update(state.pointers, places[:, :2], columns),
            state.last_column,
        )

    def answers(self, state: Pad) -> list[str]:
        return [text.decode() for text in self.write_answers(state)["sum"].numpy()]

    def write_answers(self, state: Pad) -> Tensors:
        """A gap among the digits reads as `_`."""
        rows = state.cells[:, ROWS.index("out"), ::-1]
        codes = tf.where(rows == _BLANK, ord("_"), rows + ord("0"))
        digits = tf.strings.unicode_encode(codes, "UTF-8")
        return {"sum": tf.strings.regex_replace(digits, "^_+", "")}


def _check_digits(digits: int) -> None:
    if not 1 <= digits <= MAX_DIGITS:
        raise InputError(f"an operand may have 1 to {MAX_DIGITS:,} digits, got {digits:,}")


def _random_digits(rng: np.random.Generator, length: int) -> str:
    digits = rng.integers(10, size=length, dtype=np.uint8)
    if length > 1:
        digits[0] = rng.integers(1, 10)
    return (digits + ord("0")).tobytes().decode()
