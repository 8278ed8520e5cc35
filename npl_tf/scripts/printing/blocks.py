"""From a program's graph to basic blocks: runs of statements, and two-way branches.

In the graph, every node has a decision tree of its own. Equal subtrees become one branch here.
That is how the test before a loop and the test after its body turn into one `while`.
"""

import collections
import dataclasses
from collections.abc import Iterable, Iterator

from npl_tf.scripts.expressions import (
    ABSENT,
    ARITHMETIC,
    ORDERS,
    Expression,
    constant,
    operands,
    parts,
    rewrite,
)
from npl_tf.scripts.printing.statements import Act, Assign, Check, Statement, Support
from npl_tf.scripts.printing.tidying import negated, tidied
from npl_tf.scripts.script import END, Doubt, Node, Program
from npl_tf.traces.trace import PAD

START = 0


@dataclasses.dataclass
class Block:
    """Statements with one target, or a test with two: where it holds, and where it does not."""

    targets: tuple[int, ...]
    statements: list[Statement] = dataclasses.field(default_factory=list)
    test: Expression | None = None
    support: tuple[Support, Support] = ((), ())

    def flipped(self) -> Block:
        """The same branch with the opposite test."""
        test = self.test and negated(self.test)
        return Block(self.targets[::-1], test=test, support=self.support[::-1])


Graph = dict[int, Block]


def to_blocks(program: Program, *, doubts: bool) -> tuple[Graph, list[str]]:
    """The blocks that `START` leads to, and the variables' names, with any that they add."""
    nodes = [node if doubts else dataclasses.replace(node, doubts=()) for node in program.nodes]
    graph: Graph = {}
    branches: dict[tuple[str, tuple[int, ...]], int] = {}

    def add_tree(tree: Expression, counts: Iterator[int]) -> tuple[int, Support]:
        if tree[0] != "if":
            count = next(counts, None)
            return tree[1], () if count is None else (count,)
        (yes, for_yes), (no, for_no) = add_tree(tree[2], counts), add_tree(tree[3], counts)
        if yes == no:
            return yes, for_yes + for_no
        branch = Block((yes, no), test=tidied(tree[1]), support=(for_yes, for_no))
        branch = branch if yes < no else branch.flipped()  # so that opposite tests meet too
        index = branches.setdefault((repr(branch.test), branch.targets), len(nodes) + len(branches))
        if (twin := graph.setdefault(index, branch)) is not branch:
            twin.support = twin.support[0] + branch.support[0], twin.support[1] + branch.support[1]
        return index, for_yes + for_no

    waiting = [START]
    for index in waiting:
        graph[index] = Block((add_tree(nodes[index].next, iter(nodes[index].support))[0],))
        targets = {target for block in graph.values() for target in block.targets}
        waiting += sorted(t for t in targets - {END, *waiting} if t < len(nodes))
    live = _live_variables({index: nodes[index] for index in waiting}, graph)
    variables = list(program.variables)
    for index in waiting:
        graph[index].statements = _statements(nodes[index], live[index], variables)
    for variable in sorted(_needed_by(nodes[START], live[START]), reverse=True):
        if variable >= program.arity:
            first = constant(0) if _is_only_counted(variable, nodes) else ABSENT
            graph[START].statements.insert(0, Assign((variable,), (first,)))
    while _chain_two_tests(graph):
        pass
    return graph, variables


def reachable(graph: Graph, starts: Iterable[int], stops: Iterable[int] = ()) -> list[int]:
    """The blocks that `starts` are or lead to, without entering one of `stops`. Nearest first."""
    closed, found, waiting = {END, *stops}, [], list(starts)
    for index in waiting:
        if index not in closed:
            closed.add(index)
            found.append(index)
            waiting += graph[index].targets
    return found


def count_entries(graph: Graph) -> collections.Counter[int]:
    return collections.Counter(target for block in graph.values() for target in block.targets)


def _chain_two_tests(graph: Graph) -> bool:
    """Joins with "and" some branch and one that only it leads to, if they share a target."""
    entries = count_entries(graph)
    for index, block in graph.items():
        for first in (block, block.flipped()) if block.test else ():
            inner, shared = first.targets
            if inner == END or entries[inner] > 1 or not graph[inner].test:
                continue
            for second in graph[inner], graph[inner].flipped():
                if second.targets[1] == shared:
                    test = tidied(("and", first.test, second.test))
                    support = second.support[0], first.support[1] + second.support[1]
                    graph[index] = Block(second.targets, test=test, support=support)
                    del graph[inner]
                    return True
    return False


def reads(*expressions: Expression) -> set[int]:
    """The variables that occur in the expressions."""
    return {part[1] for one in expressions for part in parts(one) if part[0] == "variable"}


def _live_variables(nodes: dict[int, Node], graph: Graph) -> dict[int, set[int]]:
    """For each node, the variables whose values after its action can still affect the run."""
    following = {}
    for index in nodes:
        tests = [graph[i] for i in reachable(graph, graph[index].targets, nodes)]
        following[index] = {t for b in (graph[index], *tests) for t in b.targets if t in nodes}
    live = {i: reads(node.next, *(d.test for d in node.doubts)) for i, node in nodes.items()}
    while True:
        grown = {
            index: live[index].union(*(_needed_by(nodes[i], live[i]) for i in following[index]))
            for index in nodes
        }
        if grown == live:
            return live
        live = grown


def _needed_by(node: Node, live: set[int]) -> set[int]:
    """The variables that matter before a node, if `live` are those that matter after it."""
    updates = {variable: value for variable, value in node.updates if variable in live}
    return reads(*node.args, *updates.values()) | (live - updates.keys())


def _is_only_counted(variable: int, nodes: list[Node]) -> bool:
    """Whether only arithmetic reads a variable, so that 0 does as well as absent."""
    name = ("variable", variable)
    for node in nodes:
        tests = (doubt.test for doubt in node.doubts)
        whole = ("all", node.next, *node.args, *(value for _, value in node.updates), *tests)
        for part in parts(whole):
            if part[0] not in ARITHMETIC and part[0] not in ORDERS and name in operands(part):
                return False
    return True


def _statements(node: Node, live: set[int], variables: list[str]) -> list[Statement]:
    """A node's updates, action and doubts in an order that means the same. May add `variables`."""

    def expanded(part: Expression) -> Expression:
        return node.args[part[1]] if part[0] == "given" else part

    updates = {v: tidied(rewrite(value, expanded)) for v, value in node.updates if v in live}
    updates = {v: value for v, value in updates.items() if value != ("variable", v)}
    doubts = tuple(Doubt(tidied(doubt.test), doubt.reason) for doubt in node.doubts)
    checks = [Check(doubts)] if doubts else []
    if node.kind == PAD:
        return [*_in_order(updates), *checks]

    # A count reads best after the action that it counts. What is observed must be stored before.
    later = {
        variable: updates[variable]
        for variable, value in node.updates
        if variable in updates and not {p[0] for p in parts(value)} & {"field", "place", "given"}
    }
    while early := [v for v in later if reads(later[v]) & (updates.keys() - later.keys())]:
        del later[early[0]]
    before = {variable: value for variable, value in updates.items() if variable not in later}
    args = []
    for value in map(tidied, node.args):
        holder = next((v for v, stored in before.items() if repr(stored) == repr(value)), None)
        if holder is None and reads(value) & before.keys():
            before[holder := len(variables)] = value
            variables.append("argument")
        args.append(value if holder is None or value[0] == "const" else ("variable", holder))
    act = Act(node.kind, node.name, tuple(args), node.optional)
    return [*_in_order(before), act, *_in_order(later), *checks]


def _in_order(updates: dict[int, Expression]) -> Iterator[Assign]:
    """Simultaneous updates one by one, each after those that read its old value, or else joined."""
    left = dict(updates)
    while free := [v for v in left if v not in reads(*(left[w] for w in left if w != v))]:
        yield Assign((free[0],), (left.pop(free[0]),))
    if left:
        yield Assign(tuple(left), tuple(left.values()))
