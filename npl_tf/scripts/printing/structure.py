"""From basic blocks to `if` and `while`.

A block that lies on a cycle starts a loop, and any other branch starts an `if`. Each then needs the
block at which the code goes on after it. Any choice is correct: a path that misses that block ends
in a jump, and blocks that it shares with other paths are written again. So the choice is the one
with the fewest copies, and then the fewest jumps. Copying also untangles a loop with two entries.
"""

import dataclasses
from collections.abc import Container, Sequence

from npl_tf.scripts.expressions import Expression, constant, parts
from npl_tf.scripts.printing.blocks import START, Block, Graph, count_entries, reachable, to_blocks
from npl_tf.scripts.printing.statements import Assign, Function, If, Jump, Statement, While
from npl_tf.scripts.script import END, Program

# CPython compiles at most 20 nested loops and 100 levels of indentation.
_MOST_LOOPS, _MOST_INDENTS = 15, 60


class _TangledError(Exception):
    """The graph would need a jump out of two loops, or too many copies."""


@dataclasses.dataclass(frozen=True)
class _Loops:
    """The loops around a statement."""

    heads: tuple[int, ...] = ()  # their first blocks, outermost first
    exit: int = END  # where `break` leads

    @property
    def jumps(self) -> set[int]:
        return {END, self.exit, *self.heads}


def structure(program: Program, *, doubts: bool) -> Function:
    """Statements that do what the program does, with or without checking its doubts."""
    graph, variables = to_blocks(program, doubts=doubts)
    try:
        body = _Writer(graph).sequence(START, END, _Loops())
        if _indents(body) > _MOST_INDENTS:
            raise _TangledError
    except _TangledError, RecursionError:
        entries = count_entries(graph)
        joins = [index for index in graph if index == START or entries[index] > 1]
        body = _state_machine(graph, sorted(joins), len(variables))
        if _indents(body) > _MOST_INDENTS:
            body = _state_machine(graph, sorted(graph), len(variables))
        variables.append("state")
    return Function(program.arity, variables, body)


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._blocks_left = 3 * len(graph) + 10

    def sequence(self, at: int, until: int, loops: _Loops) -> list[Statement]:
        """The code from block `at` on. It reaches its end only where block `until` is next."""
        code: list[Statement] = []
        while at != until:
            if at in loops.jumps:
                return [*code, _jump(at, loops)]
            cycle = self._cycle(at, {until, *loops.jumps})
            if cycle and not self._precedes_loop_test(at, cycle):
                at = self._add_loop(code, at, cycle, until, loops)
            else:
                at = self._add_block(code, at, until, loops)
        return code

    def _add_block(self, code: list[Statement], at: int, until: int, loops: _Loops) -> int:
        """Adds a block, or a whole `if`, and gives the block that follows."""
        block = self._spend(at)
        if block.test is None:
            code += block.statements
            return block.targets[0]

        def cost(join: int) -> tuple[float, ...]:
            arms = [self._measure(target, join, loops.jumps) for target in block.targets]
            rest = self._measure(join, until, loops.jumps)
            size, jumps = map(sum, zip(*arms, rest, strict=True))
            return size, jumps, -rest[0]

        join = min([until, *reachable(self._graph, block.targets, {until, *loops.jumps})], key=cost)
        code += _if(block, *(self.sequence(target, join, loops) for target in block.targets))
        return join

    def _add_loop(
        self, code: list[Statement], head: int, cycle: set[int], until: int, loops: _Loops
    ) -> int:
        """Adds a whole loop, and gives the block that follows."""
        graph, block = self._graph, self._graph[head]
        if len(loops.heads) == _MOST_LOOPS:
            raise _TangledError

        def cost(exit: int) -> tuple[float, ...]:
            inside = reachable(graph, [head], {exit, *loops.heads})
            escapes = any(t in loops.heads and t != exit for i in inside for t in graph[i].targets)
            size, jumps = self._measure(head, exit, {END, *loops.heads})
            rest = self._measure(exit, until, loops.jumps)
            # A test in the loop's header is worth one copied block.
            size += rest[0] - 1.5 * (exit in block.targets)
            return escapes, size, jumps + rest[1], -rest[0]

        ahead = reachable(graph, [head], {until, *loops.jumps})
        exit = min(
            [until, *(t for i in ahead for t in graph[i].targets if t not in cycle)], key=cost
        )
        inner, body = _Loops((*loops.heads, head), exit), []
        if exit in block.targets:
            block = self._spend(head).flipped() if block.targets[0] == exit else self._spend(head)
            body = self.sequence(block.targets[0], head, inner)
            code.append(While(block.test, body, block.support))
        else:
            following = self._add_block(body, head, head, inner)
            code.append(While(None, body + self.sequence(following, head, inner)))
        return exit

    def _cycle(self, at: int, stops: set[int]) -> set[int]:
        """The blocks that `at` leads to and that lead back to it."""
        ahead, cycle = reachable(self._graph, self._graph[at].targets, stops), set[int]()
        while more := {i for i in ahead if {at, *cycle} & {*self._graph[i].targets}} - cycle:
            cycle |= more
        return cycle

    def _precedes_loop_test(self, at: int, cycle: set[int]) -> bool:
        """Whether to write `A; while test: B; A` for `while True: A; if not test: break; B`."""
        block = self._graph[at]
        return block.test is None and not cycle.issuperset(self._graph[block.targets[0]].targets)

    def _measure(self, at: int, until: int, jumps: set[int]) -> tuple[float, float]:
        """How many blocks and jumps the code from `at` up to `until` has, at least."""
        blocks = reachable(self._graph, [at], {until, *jumps})
        targets = [at, *(target for index in blocks for target in self._graph[index].targets)]
        return len(blocks), sum(target in jumps and target != until for target in targets)

    def _spend(self, at: int) -> Block:
        self._blocks_left -= 1
        if self._blocks_left < 0:
            raise _TangledError
        return self._graph[at]


def _jump(target: int, loops: _Loops) -> Jump:
    if target == END:
        return Jump("return")
    if target not in (loops.exit, loops.heads[-1]):
        raise _TangledError
    return Jump("break" if target == loops.exit else "continue")


def _if(block: Block, then: list[Statement], otherwise: list[Statement]) -> list[Statement]:
    """The branch, turned so that it has a first arm, continues in `elif`, and negates least."""

    def awkwardness(one: If) -> tuple[int, ...]:
        negations = sum(part[0] == "not" for part in parts(one.test))
        return not one.then, not is_elif(one.otherwise), negations, len(one.then)

    if block.test is None or not (then or otherwise):
        return []
    other = block.flipped()
    turned = If(other.test or block.test, otherwise, then, other.support)
    return [min(If(block.test, then, otherwise, block.support), turned, key=awkwardness)]


def is_elif(otherwise: Sequence[Statement]) -> bool:
    return len(otherwise) == 1 and isinstance(otherwise[0], If)


def _indents(code: Sequence[Statement]) -> int:
    depths = [0]
    for one in code:
        if isinstance(one, While):
            depths.append(1 + _indents(one.body))
        elif isinstance(one, If):
            depths += 1 + _indents(one.then), _indents(one.otherwise) + (not is_elif(one.otherwise))
    return max(depths)


def _state_machine(graph: Graph, states: list[int], variable: int) -> list[Statement]:
    """One loop, in which a variable says which of the blocks `states` comes next."""

    def go_to(at: int, stops: Container[int] = states) -> list[Statement]:
        if at == END:
            return [Jump("return")]
        if at in stops:
            return [Assign((variable,), (constant(states.index(at)),))]
        block = graph[at]
        following = list(map(go_to, block.targets))
        return _if(block, *following) if block.test else block.statements + following[0]

    body = go_to(states[-1], ())
    for number in reversed(range(len(states) - 1)):
        test: Expression = ("==", ("variable", variable), constant(number))
        body = [If(test, go_to(states[number], ()), body)]
    return [*go_to(START), While(None, body)]
