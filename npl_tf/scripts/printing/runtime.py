"""What an exported module holds besides its programs.

`module` copies this source, and the definitions of whatever it imports from npl_tf. So those must
need only the standard library, and no names but the ones that are imported here.
"""

import enum  # noqa: F401
import json
import logging
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple  # noqa: F401

from npl_tf.scripts.expressions import cell, place  # noqa: F401
from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.outcomes import Status
from npl_tf.traces.trace import OP, POP, PUSH, Action, Value

# A program yields actions, and two more kinds of event.
DOUBT, STUCK = -1, -2

RETURN = Action(POP)

# Enough to unwind the deepest stack and build it again; more is a loop that never acts.
MOST_ACTIONS = 2 * MAX_DEPTH + 128

logger = logging.getLogger(__name__)


def _maker(kind: int) -> Callable[..., Action]:
    new = tuple.__new__  # twice as fast as calling `Action`

    def make(name: str, *args: Value, optional: Container[int] = ()) -> Action:
        """An absent argument stops the run, unless its slot is `optional`."""
        for value in args:
            if value is None or type(value) is float:
                if any(one is None and slot not in optional for slot, one in enumerate(args)):
                    return Action(STUCK)
                args = tuple([int(v) if type(v) is float and v.is_integer() else v for v in args])
                break
        return new(Action, (kind, name, args))

    return make


op, call = _maker(OP), _maker(PUSH)


def doubt(reason: str) -> Action:
    """Reports a case that training left open. The run goes on."""
    return Action(DOUBT, reason)


def number(value: Any) -> Any:
    """In arithmetic, text and an absent value count as 0."""
    return +value if isinstance(value, (int, float)) else 0


def quotient(a: float, b: float) -> float | None:
    return a // b if b else None


def remainder(a: float, b: float) -> float | None:
    return a % b if b else None


class Field:
    """What one part of an observation may hold: numbers, unless it has `categories` or `text`.

    Attributes:
        usual: By their type, values that need no closer look.
    """

    def __init__(
        self,
        *,
        categories: Sequence[Value] = (),
        text: bool = False,
        shape: Sequence[int] = (),
        required: bool = False,
    ) -> None:
        self._text, self._shape, self._required = text, shape, required
        self._categories = {(type(value) is bool, value) for value in categories}
        self._cells: dict[type, Container[Any]] = {
            kind: {value for value in categories if type(value) is kind}
            for kind in map(type, categories)
        } or {int: range(-(2**62), 2**62)}
        self.usual = {} if shape else dict(self._cells)
        if not required:
            self.usual[type(None)] = [None]

    def read(self, name: str, value: Any) -> Any:
        """The value in plain Python. Raises `ValueError` if it does not belong here."""
        value = self._read(name, value, self._shape)
        if self._required and _is_absent(value):
            raise ValueError(f"missing field {name!r}, which was never absent in training")
        return value

    def _read(self, name: str, value: Any, shape: Sequence[int]) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value  # from NumPy
        if value is None:
            return None
        kind, usual = type(value), self._cells
        if (kind in (list, tuple)) != bool(shape) or (shape and len(value) != shape[0]):
            wanted = list(self._shape) or "one value"
            raise ValueError(f"field {name!r} changes shape: it must be {wanted}")
        if len(shape) == 1:
            return [v if v in usual.get(type(v), ()) else self._read(name, v, ()) for v in value]
        if shape:
            return [self._read(name, row, shape[1:]) for row in value]
        if kind not in (str, bool, int, float):
            raise ValueError(f"field {name!r} holds a {kind.__name__}; use numbers, text or lists")
        if self._categories:
            if (kind is bool, value) not in self._categories:
                raise ValueError(f"unknown category {value!r:.60} in field {name!r}")
        elif kind in (str, bool) and not self._text:
            raise ValueError(
                f"field {name!r} changes kind: it is a quantity, but has {value!r:.60}"
            )
        elif (kind is float or not self._text) and not abs(value) < 3.4e38:
            raise ValueError(f"field {name!r} is NaN, infinite or beyond ±3.4e38")
        return value


def _is_absent(value: Any) -> bool:
    return all(map(_is_absent, value)) if type(value) is list else value is None


class BaseExecutor:
    """Runs the programs in one world or many.

    Attributes:
        calls: For each world, the calls that are open, the top-level program first.
        status: For each world, None while it runs, and then how it ended.
        doubts: For each world, the first reason why training left a step of this run open, or None.
        errors: For each world, why its last observation was refused, or None.

    Args:
        num_worlds: How many worlds `step_all` takes.
        program: The top-level program, if it is not the first.
        max_depth: The most frames on a stack.
    """

    programs: ClassVar[dict[str, Callable[..., Iterator[Action]]]]
    fields: ClassVar[dict[str, Field]]

    def __init__(
        self, num_worlds: int = 1, *, program: str | None = None, max_depth: int = MAX_DEPTH
    ) -> None:
        if num_worlds < 1 or max_depth < 1:
            raise ValueError(f"need a world and a frame at least, got {num_worlds}, {max_depth}")
        self._program = call(next(iter(self.programs)) if program is None else program)
        if self._program.name not in self.programs:
            raise ValueError(f"unknown program {program!r}")
        self._max_depth = max_depth
        self._names = frozenset(self.fields)
        self._checks = [(name, field.usual.get, field.read) for name, field in self.fields.items()]
        self.calls: list[list[Action]] = [[] for _ in range(num_worlds)]
        self.status: list[Status | None] = [None] * num_worlds
        self.doubts: list[str | None] = [None] * num_worlds
        self.errors: list[str | None] = [None] * num_worlds
        # For each world: what it sees now, which all its calls share, and a generator a call.
        self._seen: list[dict[str, Any]] = [{} for _ in range(num_worlds)]
        self._frames: list[list[Iterator[Action]]] = [[] for _ in range(num_worlds)]
        self.reset()

    def reset(self, worlds: Iterable[int] | None = None) -> None:
        """Starts the given worlds, or all, on a new run."""
        main = self.programs[self._program.name]
        absent = [None] * (main.__code__.co_argcount - 1)
        for world in range(len(self.calls)) if worlds is None else worlds:
            self.calls[world] = [self._program]
            self._frames[world] = [main(self._seen[world], *absent)]
            self.status[world] = self.doubts[world] = self.errors[world] = None

    def step(self, observation: Mapping[str, Any]) -> Action | None:
        """The next operation in the one world, or None when its run has ended.

        A bad observation raises `ValueError`, and leaves the run as it was.
        """
        if len(self.calls) != 1:
            raise ValueError(f"expected {len(self.calls)} observations, got 1; use `step_all`")
        return self._step(0, observation)

    def step_all(self, observations: Sequence[Mapping[str, Any] | None]) -> list[Action | None]:
        """The next operation in each world. One that has ended, or is given None, gets None.

        So does a world with a bad observation: `errors` says why, and its run stays as it was.
        """
        if isinstance(observations, Mapping) or len(observations) != len(self.calls):
            raise ValueError(f"expected a list of {len(self.calls)} observations")
        operations: list[Action | None] = [None] * len(observations)
        for world, observation in enumerate(observations):
            try:
                operations[world] = self._step(world, observation)
            except ValueError as error:
                logger.warning("warning: world %d did not act: %s", world, error)
        return operations

    def _step(self, world: int, observation: Any) -> Action | None:
        if observation is None or self.status[world] is not None:
            return None
        seen, frames, calls = self._seen[world], self._frames[world], self.calls[world]
        try:
            if type(observation) is not dict or not self._names.issuperset(observation):
                observation = self._by_name(observation)
            for name, usual, read in self._checks:
                value = observation.get(name)
                seen[name] = value if value in usual(type(value), ()) else read(name, value)
        except ValueError as error:
            self.errors[world] = str(error)
            raise
        self.errors[world], actions_left = None, MOST_ACTIONS
        while actions_left:
            action = next(frames[-1], RETURN)
            kind = action[0]
            if kind == OP:
                return action
            if kind == POP:
                del frames[-1], calls[-1]
                if not frames:
                    return self._end(world, Status.DONE)
            elif kind == PUSH:
                calls.append(action)
                if len(calls) > self._max_depth:
                    return self._end(world, Status.STACK_OVERFLOW)
                frames.append(self.programs[action[1]](seen, *action[2]))
            elif kind == STUCK:
                return self._end(world, Status.UNKNOWN_ARGUMENT)
            else:
                if self.doubts[world] is None:
                    self.doubts[world] = action.name
                    logger.warning("warning: world %d may be lost: %r", world, action.name)
                continue
            actions_left -= 1
        return self._end(world, Status.OUT_OF_STEPS)

    def _end(self, world: int, status: Status) -> Action | None:
        self.status[world] = status
        return None

    def _by_name(self, observation: Any) -> dict[str, Any]:
        """The observation with its keys as text, as a trace file has them."""
        if not isinstance(observation, Mapping):
            raise ValueError(
                f"an observation must be a dictionary with the fields {list(self.fields)!r:.200}, "
                f"got a value of type {type(observation).__name__}"
            )
        named = {}
        for key, value in observation.items():
            key = key.tolist() if hasattr(key, "tolist") else key
            name = json.dumps(key) if isinstance(key, int | float | None) else key
            if name not in self.fields and value is not None:
                raise ValueError(f"unknown field {name!r:.60}")
            named[name] = value
        return named
