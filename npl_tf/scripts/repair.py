"""Finds a call tree for a flat trace that a script nearly explains.

It is a beam search for the run that performs the trace's operations and departs from the script
as little as possible. The script computes the calls' arguments, so they may have any value.
"""

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from npl_tf.scripts.expressions import leaves
from npl_tf.scripts.interpreter import CompiledNode, Interpreter
from npl_tf.scripts.script import END
from npl_tf.traces.trace import OP, PUSH, RETURN, Action, Observation, Trace, call, plain_number

# What it costs to depart from the script. Changing a rule is cheaper than changing the graph.
_OTHER_BRANCH = 0.3  # a node that may follow this one, but that its rule did not choose
_NEW_BRANCH = 2.2  # any other node of the program, or a return
_NEW_ACTION = 3.6  # an operation that has no node; the run stays where it is

_BEAM = 8
_MARGIN = 3.0  # runs that cost this much more than the best are dropped
_MOST_DETOURS = 200  # calls and returns that are tried between two operations, beyond unwinding


class _Frame(NamedTuple):
    program: str
    node: int
    variables: tuple[Any, ...]
    caller: int  # an index into the search's frames, or -1


class _Run(NamedTuple):
    cost: float
    order: int  # breaks ties
    frame: int  # or -1 once the top level has returned
    history: Any  # the last action and the history before it, or None
    lead: float = _MARGIN  # over the nearest other way to get here


class Repair(NamedTuple):
    tree: list[Action]
    cost: float
    lead: float  # over the next best tree


def repair(interpreter: Interpreter, trace: Trace, value_cost: float) -> Repair | None:
    """`value_cost` is that of an operation's argument which differs from the script's."""
    if trace.program not in interpreter.nodes:
        return None
    search = _Search(interpreter, value_cost)
    # Most repairs need no new branch, and without those there is far less to try.
    return search.parse(trace, _NEW_BRANCH - 0.01) or search.parse(trace, math.inf)


class _Search:
    def __init__(self, interpreter: Interpreter, value_cost: float) -> None:
        self._interpreter, self._value_cost = interpreter, value_cost
        self._order = itertools.count()
        self._frames: list[_Frame] = []
        self._numbers: dict[_Frame, int] = {}  # equal stacks get one number
        self._depths = {-1: 0}
        self._branches = {
            name: [{leaf[1] for leaf in leaves(node.source.next)} for node in nodes]
            for name, nodes in interpreter.nodes.items()
        }

    def parse(self, trace: Trace, limit: float) -> Repair | None:
        runs = [_Run(0.0, 0, self._entered(call(trace.program), trace.observations[0], -1), None)]
        targets = trace.operations + [RETURN] * trace.finished
        for target, seen in zip(targets, trace.observations, strict=False):
            if not (runs := self._advance(runs, target, seen, limit)):
                return None
        tree, history = [], runs[0].history
        while history:
            action, history = history
            tree.append(action)
        return Repair(tree[::-1], runs[0].cost, runs[0].lead)

    def _advance(
        self, runs: list[_Run], target: Action, seen: Observation, limit: float
    ) -> list[_Run]:
        """The cheapest runs that go on to perform `target`, or to end if it is a return."""
        arrived: dict[int, _Run] = {}
        visited: set[int] = set()
        limit, most = (
            min(limit, runs[0].cost + 4 * _MARGIN),
            _MOST_DETOURS + 2 * self._depths[runs[0].frame],
        )
        waiting = {run.frame: run for run in runs}
        while runs and runs[0].cost <= limit and len(visited) < most:
            if (run := waiting[heapq.heappop(runs).frame]).frame in visited:
                continue
            visited.add(run.frame)
            for cost, action, frame in self._moves(run.frame, target, seen, limit - run.cost):
                history = action, run.history
                after = _Run(run.cost + cost, next(self._order), frame, history, run.lead)
                if action.kind == OP or (frame < 0 and target == RETURN):
                    _merge(arrived, after)
                    limit = min(limit, after.cost + _MARGIN)
                elif frame >= 0:
                    _merge(waiting, after)
                    heapq.heappush(runs, after)
        return [run for run in sorted(arrived.values())[:_BEAM] if run.cost <= limit]

    def _moves(
        self, number: int, target: Action, seen: Observation, room: float
    ) -> Iterator[tuple[float, Action, int]]:
        program, at, variables, caller = self._frames[number]
        nodes = self._interpreter.nodes[program]
        chosen = nodes[at].next(seen, variables, ())
        for index in (END, *range(1, len(nodes))):
            known = index in self._branches[program][at]
            cost = 0.0 if index == chosen else _OTHER_BRANCH if known else _NEW_BRANCH
            node = nodes[index]
            if cost > room:
                continue
            if index == END:
                yield cost, RETURN, caller
            elif node.source.kind == PUSH or (OP, node.source.name) == target[:2]:
                args = tuple(plain_number(argument(seen, variables, ())) for argument in node.args)
                action = (
                    Action(PUSH, node.source.name, args) if node.source.kind == PUSH else target
                )
                after = tuple(node.updated(seen, variables, action.args))
                frame = self._number(_Frame(program, index, after, caller))
                if action.kind == PUSH:
                    yield cost, action, self._entered(action, seen, frame)
                else:
                    yield (
                        cost + self._value_cost * _mismatch(node, args, target.args),
                        action,
                        frame,
                    )
        if target.kind == OP and room >= _NEW_ACTION:
            yield _NEW_ACTION, target, number

    def _entered(self, action: Action, seen: Observation, caller: int) -> int:
        variables = tuple(self._interpreter.first_variables(action, seen))
        return self._number(_Frame(action.name, 0, variables, caller))

    def _number(self, frame: _Frame) -> int:
        if (number := self._numbers.setdefault(frame, len(self._frames))) == len(self._frames):
            self._frames.append(frame)
            self._depths[number] = self._depths[frame.caller] + 1
        return number


def _merge(runs: dict[int, _Run], run: _Run) -> None:
    """Of two runs with the same stack, the cheaper goes on."""
    if rival := runs.get(run.frame):
        run, rival = sorted((run, rival))
        run = run._replace(lead=min(run.lead, rival.cost - run.cost))
    runs[run.frame] = run


def _mismatch(node: CompiledNode, computed: Sequence[Any], given: Sequence[Any]) -> float:
    """Counts the arguments that differ. Words are likelier to be right than numbers are."""
    return sum(
        1.0 if isinstance(other, str) or rule[0] == "const" else 0.4
        for rule, one, other in zip(node.source.args, computed, given, strict=True)
        if one != other
    )
