"""A demonstration in the user's own names."""

import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

# Kinds of action. PAD is zero so that zero padding marks the end of a trace.
PAD, OP, PUSH, POP = range(4)

MAIN = "MAIN"

Value = str | int | float | bool | None
Observation = Mapping[str, Any]


class Action(NamedTuple):
    """One step of a run: an operation, a call or a return."""

    kind: int
    name: str = ""
    args: tuple[Value, ...] = ()

    def __str__(self) -> str:
        if self.kind == POP:
            return "return"
        return f"{self.name}({', '.join(map(str, self.args))})" if self.args else self.name


RETURN = Action(POP)


def op(name: str, *args: Value) -> Action:
    """The action that performs an elementary operation."""
    return Action(OP, name, args)


def call(name: str, *args: Value) -> Action:
    """The action that calls a program."""
    return Action(PUSH, name, args)


class Mark(NamedTuple):
    """A call that lasts from operation `start` up to, but not including, `end`."""

    call: Action
    start: int
    end: int


@dataclasses.dataclass
class Trace:
    """One demonstration.

    Attributes:
        actions: Every action if annotated. Otherwise the operations and, unless the trace was
            cut off, the last return.
        observations: What is seen at the start and after each operation.
        program: The top-level program.
        annotated: Whether `actions` shows the calls.
        extras: `id` and `meta`, which are kept and never read, and what parsing adds.
        source: The file and line that it came from.
        step_extras: The `time` and `meta` of the steps that have them, by their `places`. An
            operation's place is its number, counting from 0.
        marks: The calls that a person gave in a partly annotated trace, in the order of opening.
            Such a trace is flat until it is parsed, and every tree of it must have them.
    """

    actions: list[Action]
    observations: list[Observation]
    program: str = MAIN
    annotated: bool = False
    extras: dict[str, Any] = dataclasses.field(default_factory=dict)
    source: str = dataclasses.field(default="", compare=False)
    step_extras: dict[Hashable, dict[str, Any]] = dataclasses.field(default_factory=dict)
    marks: list[Mark] = dataclasses.field(default_factory=list)

    @property
    def name(self) -> str:
        """How messages refer to this trace."""
        label = f"{self.extras['id']!r:.60}" if "id" in self.extras else ""
        if self.source:
            return f"{self.source} (id {label})" if label else self.source
        return f"trace {label}" if label else "a trace"

    def step_of(self, action: Action) -> int:
        """The first step, counting from 1, that holds this very object."""
        return next(step for step, one in enumerate(self.actions, 1) if one is action)

    @property
    def operations(self) -> list[Action]:
        return [action for action in self.actions if action.kind == OP]

    @property
    def recorded_observations(self) -> list[Observation]:
        """Leaves out the blank that follows the last operation of a cut-off trace."""
        if self.finished or not self.observations:
            return self.observations
        is_blank = all(value is None for value in self.observations[-1].values())
        return self.observations[:-1] if is_blank else self.observations

    @property
    def finished(self) -> bool:
        return bool(self.actions) and self.actions[-1].kind == POP

    def flat(self) -> Trace:
        """The same demonstration without its calls. It keeps its `marks`."""
        actions = self.operations + [RETURN] * self.finished
        of_tree = ("call_confidence", "labelled_by")
        extras = {key: value for key, value in self.extras.items() if key not in of_tree}
        kept = {p: self.step_extras[p] for p in places(actions) if p in self.step_extras}
        return dataclasses.replace(
            self, actions=actions, annotated=False, extras=extras, step_extras=kept
        )


def places(actions: Iterable[Action]) -> Iterator[Hashable]:
    """A key for each step, which stays the same when the calls around the step change."""
    position, running = 0, [""]
    repeats: dict[Hashable, int] = {}
    for action in actions:
        if action.kind == OP:
            yield position
            position += 1
            continue
        if action.kind == PUSH:
            running.append(action.name)
        place = (position, action.kind, len(running), running[-1])
        repeats[place] = repeat = repeats.get(place, 0) + 1
        yield place, repeat
        if action.kind == POP:
            running.pop()


def with_observations(
    actions: Iterable[Action], observations: Sequence[Observation]
) -> Iterator[tuple[Action, Observation]]:
    """Each action of a run, with what is seen when it is chosen."""
    position = 0
    for action in actions:
        yield action, observations[position]
        position += action.kind == OP


def plain_number(value: Any) -> Any:
    """3.0 becomes 3, as in a trace file. Any other value stays as it is."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def outline(program: str, actions: Iterable[Action]) -> Iterator[str]:
    """The lines of a run's call tree, indented by depth."""
    yield program
    depth = 1
    for action in actions:
        if action.kind != POP:
            yield "  " * depth + str(action)
        depth += (action.kind == PUSH) - (action.kind == POP)
