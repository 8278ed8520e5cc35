"""Runs a script in Python: an observation in, the next operation out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from npl_tf.scripts.expressions import Evaluator, evaluator
from npl_tf.scripts.script import END, Node, Script
from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.outcomes import Status
from npl_tf.traces.trace import OP, PUSH, RETURN, Action, Observation, plain_number

# Enough to unwind the deepest stack and build it again; more is a loop that never acts.
_MOST_ACTIONS = 2 * MAX_DEPTH + 128


class CompiledNode(NamedTuple):
    """A `Node` whose expressions are functions."""

    source: Node
    args: list[Evaluator]
    updates: list[tuple[int, Evaluator]]
    next: Evaluator
    doubts: list[tuple[Evaluator, str]]

    def updated(self, seen: Observation, variables: Sequence[Any], given: Sequence[Any]) -> Any:
        """A call's variables after this node's updates."""
        if not self.updates:
            return variables
        after = list(variables)
        for index, value in self.updates:
            after[index] = value(seen, variables, given)
        return after


class Interpreter:
    """A script that is ready to run. Any number of runs can share it."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.nodes = {
            name: list(map(_compile, program.nodes)) for name, program in script.programs.items()
        }

    def first_variables(self, call: Action, seen: Observation) -> Sequence[Any]:
        spare = len(self.script.programs[call.name].variables) - len(call.args)
        return self.nodes[call.name][0].updated(seen, (*call.args, *[None] * spare), ())


class ScriptRun:
    """One run of a script.

    Attributes:
        calls: The calls that are open, the top-level program first.
        status: None while it runs, and then how it ended.
        doubt: Why training left the last step open, or None.
        actions: Every action so far, if `record` is set.
    """

    def __init__(
        self,
        interpreter: Interpreter,
        program: str,
        *,
        max_depth: int = MAX_DEPTH,
        record: bool = False,
    ) -> None:
        self._interpreter, self._max_depth, self._record = interpreter, max_depth, record
        self.calls = [Action(PUSH, program)]
        self.status: Status | None = None
        self.doubt: str | None = None
        self.actions: list[Action] = []
        # For each call that has started: its program's nodes, the one it is at, and its variables.
        self._frames: list[list[Any]] = []

    @property
    def node(self) -> CompiledNode:
        """The node of the last operation."""
        return self._frames[-1][1]

    def step(self, seen: Observation) -> Action | None:
        """The next operation, or None when the run has ended."""
        frames, calls, self.doubt = self._frames, self.calls, None
        for _ in range(0 if self.status is not None else _MOST_ACTIONS):
            if len(frames) < len(calls):
                nodes = self._interpreter.nodes[calls[-1].name]
                frames.append([nodes, nodes[0], self._interpreter.first_variables(calls[-1], seen)])
            nodes, node, variables = frame = frames[-1]
            for test, reason in node.doubts:
                if test(seen, variables, ()):
                    self.doubt = self.doubt or reason
            if (index := node.next(seen, variables, ())) == END:
                action = RETURN
                del frames[-1], calls[-1]
            else:
                node = nodes[index]
                args = tuple([argument(seen, variables, ()) for argument in node.args])
                if None in args and _lacks_argument(node.source, args):
                    self.status = Status.UNKNOWN_ARGUMENT
                    return None
                frame[1:] = node, node.updated(seen, variables, args)
                action = Action(node.source.kind, node.source.name, tuple(map(plain_number, args)))
            if self._record:
                self.actions.append(action)
            if action.kind == OP:
                return action
            if action.kind == PUSH:
                calls.append(action)
            if not 0 < len(calls) <= self._max_depth:
                self.status = Status.STACK_OVERFLOW if calls else Status.DONE
                return None
        if self.status is None:
            self.status = Status.OUT_OF_STEPS
        return None


def _compile(node: Node) -> CompiledNode:
    return CompiledNode(
        node,
        list(map(evaluator, node.args)),
        [(index, evaluator(value)) for index, value in node.updates],
        evaluator(node.next),
        [(evaluator(doubt.test), doubt.reason) for doubt in node.doubts],
    )


def _lacks_argument(node: Node, args: Sequence[Any]) -> bool:
    return any(value is None and slot not in node.optional for slot, value in enumerate(args))
