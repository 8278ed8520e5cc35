"""Fits every program's graph to some call trees, and writes the graphs out as a script."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from npl_tf.scripts.expressions import Expression, constant, leaves
from npl_tf.scripts.script import END, Doubt, Node, Program, Script, whereabouts
from npl_tf.scripts.search.calls import Call, calls_of, find_keywords
from npl_tf.scripts.search.graphs import Graph, Place, find_graph
from npl_tf.scripts.search.rules import Effort, Rules, TooHardError
from npl_tf.scripts.search.table import Table
from npl_tf.traces.spec import Field
from npl_tf.traces.trace import PAD, PUSH, Action, Trace

# Another rule that fits as well is a rival if it is at most this much longer.
_RIVAL_BITS = 8.0
_HOPELESS, _FEW_STEPS = 0.05, 12  # a share of wrong steps, and a number

Slot = tuple[str, int, int]  # a program, one of its nodes, and one of that node's arguments


class Fit(NamedTuple):
    graphs: Mapping[str, Graph]

    @property
    def bits(self) -> float:
        return sum(graph.bits for graph in self.graphs.values())

    @property
    def wrong(self) -> int:
        """The steps that its rules get wrong."""
        return sum(graph.wrong for graph in self.graphs.values())

    def flaw(self) -> str | None:
        """Names the rule that gets the most steps wrong."""
        flaws = []
        for program, graph in self.graphs.items():
            for place in graph.places:
                name = graph.rules.table.labels[place.label][1]
                *args, choice = graph.rules_of(place)
                flaws.append((choice.wrong, f"what to do {whereabouts(program, name)}"))
                flaws += [(rule.wrong, f"the arguments of {name} in {program}") for rule in args]
        wrong, what = max(flaws)
        return f"no short rule gives {what}" if wrong else None

    def alternatives(self) -> Iterator[tuple[Slot, Expression]]:
        """Other rules for the arguments of calls, that fit the same trees."""
        for name, graph in self.graphs.items():
            for index, place in enumerate(graph.places):
                kind, _, words = graph.rules.table.labels[place.label]
                for slot in (s for s, word in enumerate(words) if word is None and kind == PUSH):
                    for rule in graph.rules.rivals(place.arriving, slot, 2 * _RIVAL_BITS):
                        yield (name, index, slot), rule

    def script(
        self, changes: Mapping[Slot, Expression] | None = None, with_rivals: bool = False
    ) -> Script:
        """With rivals, a node has a doubt for each, which holds where the two rules disagree."""
        return Script(
            {n: _program(n, graph, changes or {}, with_rivals) for n, graph in self.graphs.items()}
        )


class Fitter:
    """Fits trees. A program whose calls have not changed keeps its graph."""

    def __init__(self, fields: Sequence[Field], effort: Effort) -> None:
        self._fields, self._effort = fields, effort
        self._last: dict[str, tuple[list[Call], Graph]] = {}

    def fit(self, trees: Iterable[tuple[Trace, Sequence[Action]]]) -> Fit:
        """Raises `TooHardError` as soon as too many steps are wrong for more trees to help."""
        graphs: dict[str, Graph] = {}
        programs = calls_of(trees)
        steps = sum(len(call.actions) for calls in programs.values() for call in calls)
        for name, calls in programs.items():
            if name not in self._last or self._last[name][0] != calls:
                self._last[name] = calls, self._graph(calls)
            graphs[name] = self._last[name][1]
            if graphs[name].memorises:
                raise TooHardError(f"rules for {name} would be as long as a list of its steps")
            if Fit(graphs).wrong > max(_HOPELESS * steps, _FEW_STEPS):
                raise TooHardError(Fit(graphs).flaw())
        return Fit(graphs)

    def _graph(self, calls: Sequence[Call]) -> Graph:
        labellings = [keywords, {}] if (keywords := find_keywords(calls)) else [{}]
        tables = [Table(calls, self._fields, keywords) for keywords in labellings]
        self._effort.spend(sum(2 + table.codes.size / 2e4 for table in tables))
        return find_graph([Rules(table, self._effort) for table in tables])


def _program(
    name: str, graph: Graph, changes: Mapping[Slot, Expression], with_rivals: bool
) -> Program:
    table, drafts = graph.rules.table, []
    for index, place in enumerate(graph.places):
        *fitted, choice = (rule.expression for rule in graph.rules_of(place))
        words = table.labels[place.label][2]
        args = tuple(fitted.pop(0) if word is None else constant(word) for word in words)
        args = tuple(changes.get((name, index, slot), rule) for slot, rule in enumerate(args))
        drafts.append((args, _jumps(choice, place)))
    doubts = [
        list(_rivalries(name, graph, index, drafts)) if with_rivals else []
        for index in range(len(drafts))
    ]

    nodes = []
    for place, (args, choice), own_doubts in zip(graph.places, drafts, doubts, strict=True):
        label, rows = table.labels[place.label], table.label == place.label
        values = (
            one.updates.get(label, one.otherwise) if place.label else one.start
            for one in table.variables
        )
        nodes.append(
            Node(
                kind=label[0] if place.label else PAD,
                name=label[1],
                args=args,
                next=choice,
                optional=tuple(s for s in range(len(args)) if not table.given[s][rows].all()),
                updates=tuple((i, e) for i, e in enumerate(values, table.arity) if e),
                doubts=tuple(own_doubts),
            )
        )
    names = ["arg"] if table.arity == 1 else [f"arg{slot + 1}" for slot in range(table.arity)]
    names += [variable.name for variable in table.variables]
    return Program(table.arity, tuple(names), tuple(nodes)).trimmed()


def _jumps(choice: Expression, place: Place) -> Expression:
    """From a rule that gives labels to one that gives nodes."""
    if choice[0] == "if":
        return (*choice[:2], *(_jumps(branch, place) for branch in choice[2:]))
    return constant(place.edges.get(choice[1], END))


def _rivalries(
    program: str,
    graph: Graph,
    index: int,
    drafts: Sequence[tuple[Sequence[Expression], Expression]],
) -> Iterator[Doubt]:
    place, rules, choice = graph.places[index], graph.rules, drafts[index][1]
    table = rules.table
    where = whereabouts(program, table.labels[place.label][1])
    if choice[0] == "if":
        for rival in rules.rivals(place.leaving, None, _RIVAL_BITS):
            differs: Expression = ("not", ("==", choice, _jumps(rival, place)))
            yield Doubt(differs, f"{where}, two rules that fit the traces choose differently")
    for node in dict.fromkeys(leaf[1] for leaf in leaves(choice) if leaf[1] != END):
        arriving, (_, name, words) = (
            graph.places[node].arriving,
            table.labels[graph.places[node].label],
        )
        for slot in (slot for slot, word in enumerate(words) if word is None):
            rule = rules.argument(arriving, slot)
            for rival in rules.rivals(arriving, slot, _RIVAL_BITS):
                differs = ("not", ("==", rule.expression, rival))
                if choice[0] == "if":
                    differs = ("and", differs, ("==", choice, constant(node)))
                yield Doubt(
                    differs,
                    f"in {program}, two rules that fit the traces give {name} different arguments",
                )
