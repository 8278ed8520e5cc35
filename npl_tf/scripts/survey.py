"""Runs a finished script on its traces, and notes what they support and what they leave open.

Explaining every trace is no proof. A step is *open* where the traces never showed its like, so each
node gets doubts that tell such a step at run time:

- a node takes a way that no trace took from it, such as past a loop without one turn;
- a rival rule, which fits all traces too, disagrees;
- a field has a value that it had elsewhere, often, but never at this node;
- a value that a rule looks up, or a number that it compares, falls between the cases that it saw;
- a branch is taken that only a trace or two support, too few for the length of its tests.
"""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from npl_tf.scripts.expressions import (
    ABSENT,
    Evaluator,
    Expression,
    constant,
    evaluator,
    leaves,
    parts,
)
from npl_tf.scripts.interpreter import Interpreter
from npl_tf.scripts.replay import replay
from npl_tf.scripts.script import END, Doubt, Program, Script, whereabouts
from npl_tf.scripts.search.formulas import number_bits
from npl_tf.scripts.search.rules import listing_bits
from npl_tf.traces.spec import Field
from npl_tf.traces.trace import Observation, Trace

_SURPRISE = 3.0  # a value that a node never met counts if chance would have shown it so many times
_RARE = 5  # traces
_MOST_WATCHED_CELLS = 16  # of a vector whose cells are watched
_MOST_WATCHED_VALUES = 64
_MOST_RIVALS = 2  # of one kind, at one node
_FEW_TRACES = 8  # with fewer, a branch's evidence is counted in steps
_UNPAID_BITS = 6.0
_PRESENT = object()  # stands for any value of a field that has too many to watch


class _Visit(NamedTuple):
    """A step at a node. Its first three members are an `Evaluator`'s arguments."""

    seen: Observation
    variables: Sequence[Any]
    given: Sequence[Any]
    trace: int
    chosen: int


class Survey(NamedTuple):
    """Traces are known by their indices.

    Attributes:
        script: With its support and its doubts.
        lone: For each branch that has too little support, a trace that takes it.
        branches: For each branch of each rule, the traces that take it.
    """

    script: Script
    lone: list[int]
    branches: list[set[int]]


def survey(script: Script, traces: Mapping[int, Trace], fields: Sequence[Field]) -> Survey:
    """`script` explains the traces. Its doubts are those of rivals, which may not fit them all."""
    surveyor = _Surveyor(script, traces, fields)
    programs = {name: surveyor.program(name, one) for name, one in script.programs.items()}
    return Survey(Script(programs, len(traces)), surveyor.lone, surveyor.branches)


class _Surveyor:
    def __init__(
        self, script: Script, traces: Mapping[int, Trace], fields: Sequence[Field]
    ) -> None:
        self.lone: list[int] = []
        self.branches: list[set[int]] = []
        self._num_traces = len(traces)
        # All that a field can hold once its observation has been checked.
        self._closed: dict[Expression, set[Any]] = {
            ("field", field.name): {*field.categories, *[None] * (not field.required)}
            for field in fields
            if field.categories and not field.open
        }
        self._used = {part for rule in script.expressions() for part in parts(rule)}
        self._visits: dict[tuple[str, int], list[_Visit]] = collections.defaultdict(list)
        self._watched = [
            _Watched(("field", field.name, *map(constant, index)), traces)
            for field in fields
            for index in (np.ndindex(*field.shape) if field.size <= _MOST_WATCHED_CELLS else ())
        ]

        def noting(visits: list[_Visit], choose: Evaluator, *state: Any) -> int:
            visits.append(_Visit(*state, index, chosen := choose(*state)))  # type: ignore[call-arg]
            return chosen

        interpreter = Interpreter(script)
        for name, nodes in interpreter.nodes.items():
            nodes[:] = [
                node._replace(
                    next=functools.partial(noting, self._visits[name, i], node.next), doubts=[]
                )
                for i, node in enumerate(nodes)
            ]
        for index, trace in traces.items():  # noqa: B007
            replay(interpreter, trace)

    def program(self, name: str, program: Program) -> Program:
        arrivals = collections.defaultdict(list)
        for index in range(len(program.nodes)):
            for visit in self._visits[name, index]:
                arrivals[visit.chosen].append(visit)
        about_arguments = [
            [
                Doubt(test, f"in {name}, for the arguments of {node.name}, {cause}")
                for rule in node.args
                for test, cause in self._open_cases(rule, arrivals[index])
            ]
            for index, node in enumerate(program.nodes)
        ]
        nodes = []
        for index, node in enumerate(program.nodes):
            visits, where = self._visits[name, index], whereabouts(name, node.name)
            # Numbers that the script handles elsewhere may be absent wherever it doesn't read them.
            targets = [program.nodes[leaf[1]] for leaf in leaves(node.next) if leaf[1] != END]
            rules = [node.next, *(rule for target in targets for rule in target.args)]
            handled = self._used - {part for rule in rules for part in parts(rule)}
            watched = [w for w in self._watched if not (w.is_number and w.term in handled)]
            cases = [case for one in watched for case in one.surprises(visits)]
            cases += self._open_cases(node.next, visits)
            doubts = [Doubt(test, f"{where}, {cause}") for test, cause in cases]
            doubts += _standing(node.doubts, visits)
            for target in dict.fromkeys(leaf[1] for leaf in leaves(node.next)):
                goes = [("==", node.next, constant(target))] * (node.next[0] == "if")
                if visits and all(visit.chosen != target for visit in visits):
                    reason = f"{where}, the script goes on in a way that no trace did from there"
                    doubts.insert(0, Doubt(_all(*goes), reason))
                for doubt in about_arguments[target] if target != END else ():
                    doubts.append(Doubt(_all(*goes, doubt.test), doubt.reason))
            ways = _takers(node.next, visits)
            self.branches += ways + [one for r in node.args for one in _takers(r, arrivals[index])]
            support = tuple(map(len, ways))
            nodes.append(dataclasses.replace(node, support=support, doubts=tuple(doubts)))
        return dataclasses.replace(program, nodes=tuple(nodes)).trimmed()

    def _open_cases(self, rule: Expression, visits: list[_Visit]) -> list[tuple[Expression, str]]:
        if rule[0] != "if":
            return []
        cases = [*_new_keys(rule, visits, self._closed), *_gaps(rule, visits, ())]
        for path, trace in dict(self._lone_branches(rule, visits, ())).items():
            self.lone.append(trace)
            cases.append((_all(*path), "the script takes a branch that hardly any trace supports"))
        return cases

    def _witness(self, visit: _Visit) -> int:
        """What counts as one piece of evidence."""
        return visit.trace if self._num_traces >= _FEW_TRACES else id(visit)

    def _lone_branches(
        self, rule: Expression, visits: list[_Visit], path: tuple[Expression, ...]
    ) -> Iterator[tuple[tuple[Expression, ...], int]]:
        """In any part of a tree whose tests are longer than a list of their outcomes would be."""
        if rule[0] != "if":
            return
        ends = list(_ends(rule, visits, path))
        evidence: dict[Expression, set[int]] = collections.defaultdict(set)
        for leaf, _, own in ends:
            evidence[leaf].update(map(self._witness, own))
        counts = np.array(list(map(len, evidence.values())))
        if _test_bits(rule) > listing_bits(counts) + _UNPAID_BITS:
            usual = max(evidence, key=lambda leaf: len(evidence[leaf]))
            for leaf, way, own in ends:
                if own and leaf != usual and len(set(map(self._witness, own))) <= 2:
                    yield way, own[0].trace
        if rule[1][0] == "in" and self._num_traces >= _FEW_TRACES:
            read, shown = evaluator(rule[1][1]), collections.defaultdict(set)
            for visit in visits:
                shown[read(*visit[:3])].add(visit.trace)
            # A list of values that each come from one trace names those traces, and is no rule.
            lone = [value for value in rule[1][2:] if len(shown[value]) == 1]
            for value in lone if 2 * len(lone) > len(rule[1][2:]) else ():
                yield (*path, ("==", rule[1][1], constant(value))), min(shown[value])
        for branch, way, own in _branches(rule, visits, path):
            yield from self._lone_branches(branch, own, way)


class _Watched:
    """One observed value, and how often it has had each of its values."""

    def __init__(self, term: Expression, traces: Mapping[int, Trace]) -> None:
        self.term, self._read = term, evaluator(term)
        columns = [
            [
                self._read(seen, (), ())
                for seen in t.observations[: len(t.observations) - (not t.finished)]
            ]
            for t in traces.values()
        ]
        values = set().union(*columns) - {None}
        self.is_number = any(not isinstance(value, str | bool) for value in values)
        is_flag = values <= {0, 1}
        self._too_many = (self.is_number and not is_flag) or len(values) > _MOST_WATCHED_VALUES
        steps = collections.Counter(self._coarse(value) for column in columns for value in column)
        shown = collections.Counter(v for column in columns for v in set(map(self._coarse, column)))
        self._shares = {v: (steps[v] / steps.total(), shown[v] / len(columns)) for v in steps}

    def _coarse(self, value: Any) -> Any:
        return _PRESENT if self._too_many and value is not None else value

    def surprises(self, visits: list[_Visit]) -> Iterator[tuple[Expression, str]]:
        pairs = {(self._coarse(self._read(v.seen, (), ())), v.trace) for v in visits}
        met = collections.Counter(value for value, _ in pairs)
        num_traces = len({trace for _, trace in pairs})
        # Where some value came up in only a few traces, others have likely not come up yet.
        if min(met.values(), default=0) < _RARE:
            return
        strange = [
            value
            for value, (of_steps, of_traces) in self._shares.items()
            if value not in met and min(of_steps * len(visits), of_traces * num_traces) >= _SURPRISE
        ]
        if strange:
            test = (
                ("not", ("==", self.term, ABSENT))
                if _PRESENT in strange
                else ("in", self.term, *sorted(strange, key=repr))
            )
            yield test, f"{self.term[1]} has a value that it never had there"


def _all(*tests: Expression) -> Expression:
    return functools.reduce(lambda one, other: ("and", one, other), tests)


def _branches(
    rule: Expression, visits: list[_Visit], path: tuple[Expression, ...]
) -> Iterator[tuple[Expression, tuple[Expression, ...], list[_Visit]]]:
    """The two branches of an "if", each with the tests that lead to it and with its visits."""
    test, sides = evaluator(rule[1]), ([], [])  # type: ignore[var-annotated]
    for visit in visits:
        sides[not test(*visit[:3])].append(visit)
    yield rule[2], (*path, rule[1]), sides[0]
    yield rule[3], (*path, ("not", rule[1])), sides[1]


def _takers(rule: Expression, visits: list[_Visit]) -> list[set[int]]:
    """For each branch of a rule, the traces that take it."""
    return [{visit.trace for visit in own} for _, _, own in _ends(rule, visits)]


def _ends(
    rule: Expression, visits: list[_Visit], path: tuple[Expression, ...] = ()
) -> Iterator[tuple[Expression, tuple[Expression, ...], list[_Visit]]]:
    """The same for each leaf."""
    if rule[0] != "if":
        yield rule, path, visits
        return
    for branch, way, own in _branches(rule, visits, path):
        yield from _ends(branch, own, way)


def _test_bits(rule: Expression) -> float:
    """About what the search pays for a tree's tests."""
    bits = 0.0
    for part in (part for one in parts(rule) if one[0] == "if" for part in parts(one[1])):
        if part[0] != "const":
            bits += {"field": 3, "variable": 5, "place": 3}.get(part[0], 1)
        elif part[1] is not None and not isinstance(part[1], bool):
            bits += 3 if isinstance(part[1], str) else number_bits(float(part[1]))
    return bits


def _standing(rivals: Sequence[Doubt], visits: list[_Visit]) -> list[Doubt]:
    """The first few rivals that no trace refutes."""
    kept: dict[str, list[Doubt]] = collections.defaultdict(list)
    for doubt in rivals:
        differs = evaluator(doubt.test)
        if len(kept[doubt.reason]) < _MOST_RIVALS and not any(differs(*v[:3]) for v in visits):
            kept[doubt.reason].append(doubt)
    return [doubt for doubts in kept.values() for doubt in doubts]


def _new_keys(
    rule: Expression, visits: list[_Visit], closed: Mapping[Expression, set[Any]]
) -> Iterator[tuple[Expression, str]]:
    """A rule that looks a value up sends every new one down its last branch."""
    keys: dict[Expression, set[Any]] = collections.defaultdict(set)
    for test in (part[1] for part in parts(rule) if part[0] == "if"):
        if test[0] == "in" or (test[0] == "==" and test[2][0] == "const" and test[2] != ABSENT):
            keys[test[1]] |= set(test[2:] if test[0] == "in" else test[2][1:])
    for term, values in keys.items():
        read = evaluator(term)
        met = collections.Counter(value for value, _ in {(read(*v[:3]), v.trace) for v in visits})
        # Values that keep coming new, such as names, are only told from a few special ones.
        keeps_coming = sum(count == 1 for count in met.values()) > max(met.total() / 4, 4)
        is_table = len(values) > 1 or any(isinstance(value, str) for value in values)
        if term in closed and closed[term] <= met.keys():
            continue
        if is_table and (not keeps_coming or len(values) > 2) and len(met) <= _MOST_WATCHED_VALUES:
            yield (
                ("not", ("in", term, *sorted(met, key=repr))),
                "a rule looks up a value that is new there",
            )


def _gaps(
    rule: Expression, visits: list[_Visit], path: tuple[Expression, ...]
) -> Iterator[tuple[Expression, str]]:
    """A threshold may lie anywhere between the numbers on its sides, and a tie go either way."""
    if rule[0] != "if":
        return
    branches = list(_branches(rule, visits, path))
    if rule[1][0] == "<" and all(own for _, _, own in branches):
        _, left, right = rule[1]
        fixed = right[0] == "const"
        read = evaluator(("-", left, constant(0) if fixed else right))
        low, high = (
            pick(read(*v[:3]) for v in own)
            for pick, (_, _, own) in zip((max, min), branches, strict=True)
        )
        if fixed and (high - low > 1 or low % 1 or high % 1):
            between = ("<", constant(low), left), ("<", left, constant(high))
            yield _all(*path, *between), "a number lies between those that the traces told apart"
        elif not fixed and high > 0:
            yield _all(*path, ("==", left, right)), "two numbers tie, which no trace showed"
    for branch, way, own in branches:
        yield from _gaps(branch, own, way)
