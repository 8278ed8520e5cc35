"""The two kinds of `tf.while_loop` that every model runs: one to differentiate, one to decode."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from npl_tf.backend import hardware, private

# (index, carry, that step's inputs) -> (carry, that step's outputs). All are nests of tensors.
Body = Callable[[tf.Tensor, Any, Any], tuple[Any, Any]]

STEPS_PER_CHECK = 64

_keeper: contextvars.ContextVar[Callable[[tf.Tensor], tf.Tensor]] = contextvars.ContextVar("keeper")
_map, _flatten, _pack = tf.nest.map_structure, tf.nest.flatten, tf.nest.pack_sequence_as


def scan(
    body: Body, carry: Any, inputs: Any, *, count: Any, length: Any, outputs: Any = ()
) -> tuple[Any, Any]:
    """Runs `body` for `count` steps at least, and returns the last carry and the stacked outputs.

    TensorFlow's own gradient of a loop stores every value in it, and is bound by memory traffic.
    This one stores each step's carry and what the body marks with `keep`, and computes the rest
    again on the way back.

    Args:
        body: Reads no variable, and draws no random number.
        carry: Floats.
        inputs: `[length, ...]`.
        count: May depend on the data. The steps after it must not matter.
        length: The most steps: a constant, or computed from shapes alone.
        outputs: Float zeros, `[length, ...]`, for each of the body's outputs.
    """
    count = length if hardware.needs_fixed_loops() else tf.minimum(count, length)
    if tf.executing_eagerly() or not private.is_recording():
        carry, arrays = _forward(body, carry, inputs, _map(_unstack, outputs), count, length)
        return carry, _map(_stack, arrays, outputs)

    with private.without_recording():
        specs = _map(tf.TensorSpec.from_tensor, (tf.constant(0), carry, _row(inputs, 0)))
        step = tf.function(_storing(body), autograph=False).get_concrete_function(*specs)
    shared = [tensor for tensor in private.captured_tensors(step) if tensor.dtype.is_floating]

    @tf.custom_gradient
    def run(*_: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., list[tf.Tensor]]]:
        with private.without_recording():
            store = [
                tf.TensorArray(tensor.dtype, length, element_shape=tensor.shape)
                for tensor in step.structured_outputs[1][1]
            ]
            arrays = _map(_unstack, outputs), store
            last, (written, store) = _forward(step, carry, inputs, arrays, count, length)
            results = _flatten((last, _map(_stack, written, outputs)))
            stored = [array.stack() for array in store]

        def gradient(*changes: tf.Tensor) -> list[tf.Tensor]:
            changes = _pack((carry, outputs), list(map(tf.convert_to_tensor, changes)))
            return _backward(body, inputs, shared, stored, count, *changes)

        return results, gradient

    return _pack((carry, outputs), run(*_flatten(carry), *_floats(inputs), *shared))


def keep(tensor: tf.Tensor) -> tf.Tensor:
    """Marks a value in a `scan`'s body, such as a matrix product, as too dear to compute twice."""
    return _keeper.get(lambda same: same)(tensor)


def repeat(
    goes_on: Callable[[Any], tf.Tensor], body: Callable[[Any], Any], state: Any, limit: int = 0
) -> Any:
    """Applies `body` while `goes_on`. On a GPU, it asks only once in many steps.

    Args:
        limit: The number of steps by which `goes_on` is certain to be false, and which is then not
            exceeded. Up to it, further steps must not matter. Without it, every step asks.
    """
    block = math.gcd(limit, STEPS_PER_CHECK) if limit and hardware.needs_fixed_loops() else 1

    def several(state: Any) -> Any:
        return _count_to(block, lambda _, state: body(state), state)

    turn = several if block > 1 else body
    return tf.while_loop(goes_on, lambda state: [turn(state)], [state])[0]


def _count_to(count: Any, body: Callable[[tf.Tensor, Any], Any], state: Any, **options: Any) -> Any:
    return tf.while_loop(
        lambda index, _: index < count,
        lambda index, state: (index + 1, body(index, state)),
        (0, state),
        **options,
    )[1]


def _forward(body: Body, carry: Any, inputs: Any, arrays: Any, count: Any, length: Any) -> Any:
    columns = _map(_unstack, inputs)

    def advance(index: tf.Tensor, state: Any) -> Any:
        carry, written = body(index, state[0], _map(lambda array: array.read(index), columns))
        return carry, _write(state[1], index, written)

    bound = None if count is length else length
    return _count_to(count, advance, (carry, arrays), maximum_iterations=bound)


def _backward(
    body: Body,
    inputs: Any,
    shared: list[tf.Tensor],
    stored: list[tf.Tensor],
    count: Any,
    carry_changes: Any,
    output_changes: Any,
) -> list[tf.Tensor]:
    """The gradients of the first carry, of the float inputs and of the tensors that steps share."""

    def retreat(done: tf.Tensor, state: Any) -> Any:
        (changes, columns, totals), index = state, count - 1 - done
        values, seen = iter(_row(stored, index)), _row(inputs, index)
        carry = _map(lambda _: next(values), changes)
        sources = carry, _floats(seen), shared
        # Each `keep` now gives the value that was stored, so XLA drops its computation.
        with tf.GradientTape() as tape, _kept_by(tf.grad_pass_through(lambda _: next(values))):
            tape.watch(sources)
            results = _map(tf.identity, _flatten(body(index, carry, seen)))
        ahead = _flatten((changes, _row(output_changes, index)))
        found = tape.gradient(results, sources, ahead, unconnected_gradients="zero")
        changes, own, terms = _map(tf.convert_to_tensor, found)
        totals = _map(lambda total, term: _shaped_as(total + term, total), totals, terms)
        return _map(_shaped_as, changes, carry), _write(columns, index, own), totals

    zeros = _map(tf.zeros_like, _floats(inputs))
    start = carry_changes, _map(_unstack, zeros), _map(tf.zeros_like, shared)
    changes, columns, totals = _count_to(count, retreat, start)
    return [*_flatten(changes), *_map(_stack, columns, zeros), *totals]


def _storing(body: Body) -> Body:
    """The same body with one more output: its carry and kept values, as a list."""

    def step(index: tf.Tensor, carry: Any, seen: Any) -> tuple[Any, Any]:
        values = _flatten(carry)

        def store(tensor: tf.Tensor) -> tf.Tensor:
            values.append(tensor)
            return tensor

        with _kept_by(store):
            following, outputs = body(index, carry, seen)
        return following, (outputs, values)

    return step


@contextlib.contextmanager
def _kept_by(keeper: Callable[[tf.Tensor], tf.Tensor]) -> Iterator[None]:
    token = _keeper.set(keeper)
    try:
        yield
    finally:
        _keeper.reset(token)


def _floats(nest: Any) -> list[tf.Tensor]:
    return [tensor for tensor in _flatten(nest) if tensor.dtype.is_floating]


def _row(nest: Any, index: Any) -> Any:
    # With `tensor[index]`, XLA would compile again for each value that the index derives from.
    return _map(lambda tensor: tf.gather(tensor, index), nest)


def _write(arrays: Any, index: tf.Tensor, values: Any) -> Any:
    return _map(lambda array, value: array.write(index, value), arrays, values)


def _unstack(tensor: tf.Tensor) -> tf.TensorArray:
    array = tf.TensorArray(tensor.dtype, tf.shape(tensor)[0], element_shape=tensor.shape[1:])
    return array.unstack(tensor)


def _stack(array: tf.TensorArray, like: tf.Tensor) -> tf.Tensor:
    return _shaped_as(array.stack(), like)


def _shaped_as(tensor: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tensor, like.shape)
