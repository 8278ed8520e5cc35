"""A script's expressions in TensorFlow operations, for a batch of runs.

`scripts.expressions` says what each one means. Without XLA every operation takes time, however
small, so no part of an expression is computed twice.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.decoding.values import ABSENT, FALSE, LARGEST, TRUE, Seen, Values, as_tensor
from npl_tf.scripts.expressions import ARITHMETIC, Expression, evaluator, operands, parts
from npl_tf.traces.spec import Field

GROWING = {"+": tf.add, "-": tf.subtract, "*": tf.multiply}
_ALWAYS_NUMBERS = {**GROWING, "min": tf.minimum, "max": tf.maximum, "abs": tf.abs}
_ORDERS = {"<": tf.less, "<=": tf.less_equal}
_LOGIC = {"not": tf.logical_not, "and": tf.logical_and, "or": tf.logical_or}
_TESTS = {*_ORDERS, *_LOGIC, "==", "in"}


def reads(expression: Expression, *leaves: str) -> bool:
    """Whether it has a part with one of these operators."""
    return any(part[0] in leaves for part in parts(expression))


def is_constant(expression: Expression) -> bool:
    return not reads(expression, "variable", "field", "place")


def constant_value(expression: Expression) -> Any:
    return evaluator(expression)({}, (), ())


def may_be_boolean(expression: Expression, fields: Mapping[str, Field], variables: bool) -> bool:
    """Whether it can give True or False, given whether `variables` can hold those."""
    match expression:
        case ("const", value):
            return isinstance(value, bool)
        case ("field", name, *_):
            return name in fields and any(isinstance(c, bool) for c in fields[name].categories)
        case ("if", _, *branches):
            return any(may_be_boolean(branch, fields, variables) for branch in branches)
    return variables if expression[0] == "variable" else expression[0] in _TESTS


def _once(method: Callable[[Any, Expression], tf.Tensor]) -> Callable[[Any, Expression], tf.Tensor]:
    @functools.wraps(method)
    def remembering(self: Formulas, expression: Expression) -> tf.Tensor:
        key = method.__name__, repr(expression)  # as tuples, True and 1 would be one key
        results = self.own if reads(expression, "variable") else self.shared
        if key not in results:
            results[key] = method(self, expression)
        return results[key]

    return remembering


class Formulas:
    """Computes expressions at one step. A result is `[batch]`, or a scalar if all rows share it.

    Args:
        values: The codes.
        fields: By name. Any other field is absent.
        seen: The observations.
        variables: Those of each run's call, each `[batch]`.
        boolean_variables: Whether a variable may hold True or False.
    """

    def __init__(
        self,
        values: Values,
        fields: Mapping[str, Field],
        seen: Seen,
        variables: Sequence[tf.Tensor],
        boolean_variables: bool,
    ) -> None:
        self._values, self._fields, self._boolean_variables = values, fields, boolean_variables
        self._cells = functools.cache(seen)
        self.shared: dict[tuple[str, str], tf.Tensor] = {}
        self.set_variables(variables)

    def set_variables(self, variables: Sequence[tf.Tensor]) -> None:
        self._variables = variables
        self.own: dict[tuple[str, str], tf.Tensor] = {}

    @_once
    def value(self, expression: Expression) -> tf.Tensor:
        if is_constant(expression):
            return as_tensor(self._values.code(constant_value(expression)))
        match expression:
            case ("variable", index):
                return self._variables[index]
            case ("field" | "place", name, *_) if name not in self._fields:
                return as_tensor(ABSENT)
            case ("field", name, *indices):
                return self._cell(self._fields[name], indices)
            case ("place", name, value, axis, *channel):
                return self._place(self._fields[name], value, axis, channel)
            case ("if", test, one, other):
                return tf.where(self.test(test), self.value(one), self.value(other))
        if expression[0] in ARITHMETIC:
            return _compute(expression[0], *map(self.number, operands(expression)))
        return tf.where(self.test(expression), as_tensor(TRUE), as_tensor(FALSE))

    @_once
    def test(self, expression: Expression) -> tf.Tensor:
        """bool."""
        name, inner = expression[0], operands(expression)
        if is_constant(expression):
            return tf.constant(bool(constant_value(expression)))
        if name in _LOGIC:
            return _LOGIC[name](*map(self.test, inner))
        if name in _ORDERS:
            return _ORDERS[name](*map(self.number, inner))
        if name == "==":
            return tf.equal(*map(self._comparable, inner))
        if name == "in":
            known = self._values.codes([_as_compared(value) for value in expression[2:]])
            return tf.reduce_any(tf.expand_dims(self._comparable(inner[0]), -1) == known, axis=-1)
        raise ValueError(f"not a test: {expression!r:.80}")

    @_once
    def number(self, expression: Expression) -> tf.Tensor:
        """As arithmetic reads it: absent and text are 0."""
        value = self._comparable(expression)
        if expression[0] in _ALWAYS_NUMBERS:
            return value
        return tf.where(value < as_tensor(ABSENT), value, as_tensor(0))

    @_once
    def _comparable(self, expression: Expression) -> tf.Tensor:
        """With True as 1 and False as 0, as Python compares them."""
        value = self.value(expression)
        if may_be_boolean(expression, self._fields, self._boolean_variables):
            for code, number in ((FALSE, 0), (TRUE, 1)):
                value = tf.where(value == as_tensor(code), as_tensor(number), value)
        return value

    def _cell(self, field: Field, indices: Sequence[Expression]) -> tf.Tensor:
        if len(indices) != len(field.shape):
            raise ValueError(f"a script must give {field.name!r} an index for each axis")
        cells = self._cells(field.name)
        if not indices:
            return tf.squeeze(cells, 1)
        # NumPy's order: the last axis counts fastest. A code is outside every axis.
        flat, inside = as_tensor(0), tf.constant(True)
        for index, size in zip(map(self._comparable, indices), field.shape, strict=True):
            inside &= (index >= 0) & (index < size) & (index == tf.floor(index))
            flat = flat * size + index
        flat = tf.cast(tf.where(inside, flat, as_tensor(0)), tf.int32)
        cell = tf.gather(cells, flat, axis=1, batch_dims=flat.shape.rank)
        return tf.where(inside, cell, as_tensor(ABSENT))

    def _place(self, field: Field, value: Any, axis: int, channel: Sequence[int]) -> tf.Tensor:
        index: Any = (..., *channel)
        columns = np.arange(field.size).reshape(field.shape)[index]
        if axis >= columns.ndim:
            return as_tensor(ABSENT)
        cells = self._cells(field.name)
        cells = tf.gather(cells, columns.ravel(), axis=1) if channel else cells
        holds = cells == as_tensor(self._values.code(_as_compared(value)))
        if value in (0, 1) and may_be_boolean(("field", field.name), self._fields, False):
            holds |= cells == as_tensor(TRUE if value else FALSE)
        # One sum counts the cells that hold it, in units of `size`, and adds up their places.
        places = np.indices(columns.shape)[axis].ravel() + columns.size
        place = tf.reduce_sum(tf.where(holds, as_tensor(places), as_tensor(0)), 1) - columns.size
        return tf.where((place >= 0) & (place < columns.size), place, as_tensor(ABSENT))


def _as_compared(value: Any) -> Any:
    return int(value) if isinstance(value, bool) else value


def _compute(name: str, *numbers: tf.Tensor) -> tf.Tensor:
    if name in _ALWAYS_NUMBERS:
        result = _ALWAYS_NUMBERS[name](*numbers)
        return _bounded(result) if name in GROWING else result
    dividend, divisor = numbers
    result = tf.math.floormod(dividend, divisor)
    if name == "//":  # as in Python, where 1 // 0.1 is 9, though 1 / 0.1 is 10
        result = _bounded(tf.math.rint((dividend - result) / divisor))
    return tf.where(divisor == 0, as_tensor(ABSENT), result)


def _bounded(numbers: tf.Tensor) -> tf.Tensor:
    least, most = as_tensor(-LARGEST), as_tensor(LARGEST)
    return tf.raw_ops.ClipByValue(t=numbers, clip_value_min=least, clip_value_max=most)
