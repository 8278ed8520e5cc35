"""A script: for each program, a small graph whose nodes are actions.

A call starts at its program's node 0, which has no action. At a node, with what is observed now:

1. its `doubts` are checked, and `next` gives the following node, or `END` to return;
2. the following node's `args` are computed, and then its `updates`. All of those read the variables
   as they were before, and the updates are stored together;
3. that node's action is taken. After the operation, or the callee's return, it goes on at 1.

Node 0's updates are stored when the call starts, before its step 1.
"""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from npl_tf.scripts.expressions import ABSENT, Expression, leaves, parts, rewrite

END = -1


@dataclasses.dataclass(frozen=True)
class Doubt:
    """A case that training left open. The run goes on, and reports `reason`."""

    test: Expression  # holds in that case
    reason: str


@dataclasses.dataclass(frozen=True)
class Node:
    """An action, and the choice of what follows it.

    Attributes:
        kind, name: OP or PUSH, and what it performs or calls. Node 0 has PAD and no name.
        args: An expression for each argument.
        optional: The slots whose argument may be absent. In any other, that stops the run.
        updates: Variables' indices, each with its new value.
        next: A tree of "if"s whose leaves are constants: a node's index, or `END`.
        support: For each leaf of `next`, in the order of `leaves`, the traces that took it.
        doubts: About `next`, and about the arguments of the node that it chooses.
    """

    kind: int
    name: str
    args: tuple[Expression, ...]
    next: Expression
    optional: tuple[int, ...] = ()
    updates: tuple[tuple[int, Expression], ...] = ()
    support: tuple[int, ...] = ()
    doubts: tuple[Doubt, ...] = ()

    def rewritten(self, change: Callable[[Expression], Expression]) -> Node:
        """With `change` applied to every part of every expression."""
        return dataclasses.replace(
            self,
            args=tuple(rewrite(argument, change) for argument in self.args),
            next=rewrite(self.next, change),
            updates=tuple((index, rewrite(value, change)) for index, value in self.updates),
            doubts=tuple(Doubt(rewrite(one.test, change), one.reason) for one in self.doubts),
        )


@dataclasses.dataclass(frozen=True)
class Program:
    """One program's graph.

    Attributes:
        arity: How many arguments it takes. They are its first variables.
        variables: A readable name for each. All start absent, but for a call's arguments.
    """

    arity: int
    variables: tuple[str, ...]
    nodes: tuple[Node, ...]

    def trimmed(self) -> Program:
        """The same program without the variables that nothing reads."""
        read = [e for n in self.nodes for e in (*n.args, n.next, *(one.test for one in n.doubts))]
        numbers = {index: index for index in range(self.arity)}
        for expression in read:  # it grows
            for index in (part[1] for part in parts(expression) if part[0] == "variable"):
                if index not in numbers:
                    numbers[index] = len(numbers)
                    read += [e for node in self.nodes for i, e in node.updates if i == index]
        nodes = (
            dataclasses.replace(
                node, updates=tuple((numbers[i], e) for i, e in node.updates if i in numbers)
            ).rewritten(lambda e: (e[0], numbers[e[1]]) if e[0] == "variable" else e)
            for node in self.nodes
        )
        return Program(self.arity, tuple(self.variables[i] for i in numbers), tuple(nodes))


@dataclasses.dataclass(frozen=True)
class Script:
    """Every program by its name, the default top-level one first.

    Attributes:
        traces: How many traces it was checked on.
    """

    programs: Mapping[str, Program]
    traces: int = 0

    def expressions(self) -> Iterator[Expression]:
        """Those that decide what it does, without its doubts."""
        for program in self.programs.values():
            for node in program.nodes:
                yield from (*node.args, *(value for _, value in node.updates), node.next)

    def free_fields(self) -> set[str]:
        """The fields that it only copies or compares, so that a new category in them is fine."""
        used, tested = set[str](), set[str]()
        for program in self.programs.values():
            origins: dict[int, set[str]] = collections.defaultdict(set)
            for index, value in (update for node in program.nodes for update in node.updates):
                origins[index] |= {leaf[1] for leaf in leaves(value) if leaf[0] == "field"}
            for part in (p for e in Script({"": program}).expressions() for p in parts(e)):
                if part[0] == "field":
                    used.add(part[1])
                elif part[0] == "in" or (part[0] == "==" and part[2][0] == "const"):
                    kind, source = part[1][:2]
                    if part[2:] != (ABSENT,) and kind in ("field", "variable"):
                        tested |= {source} if kind == "field" else origins[source]
        return used - tested

    def get_config(self) -> dict[str, Any]:
        programs = [[name, dataclasses.asdict(program)] for name, program in self.programs.items()]
        return {"programs": programs, "traces": self.traces}

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Script:
        """Takes the result of `get_config`, also after it has been through JSON."""

        def node(doubts: Any, **members: Any) -> Node:
            return Node(
                doubts=tuple(Doubt(_tuples(one["test"]), one["reason"]) for one in doubts),
                **{key: _tuples(value) for key, value in members.items()},
            )

        programs = {
            name: Program(
                one["arity"], tuple(one["variables"]), tuple(node(**each) for each in one["nodes"])
            )
            for name, one in config["programs"]
        }
        return cls(programs, config["traces"])


def whereabouts(program: str, action: str) -> str:
    """How messages name a node, from its action's name."""
    return f"in {program} after {action}" if action else f"at the start of {program}"


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value
