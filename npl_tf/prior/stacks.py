"""The lattice of the stack parser: which calls may be open, and the moves between them.

A stack lists the open calls, outermost first. Between two operations, some calls return and then
some open. With the stacks (), (A) and (A, B), the tree `[A [B x] y]` takes these arcs:

    before x:  top level calls A,  A begins by calling B,  B begins with x
    before y:  B returns after its first operation,  A does y after a call
    at the end:  A returns,  the top level ends after a call

Each stack has six nodes. An operation ends in one of two, by whether it was its call's first
action. The next position starts from copies of those two, and passes through the nodes at which a
call has just returned or has just opened. The end of a trace counts as a top-level operation.
"""

import collections
import heapq
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from npl_tf.traces.spans import Span

Stack = tuple[int, ...]

TOP = -1  # stands for the program of the empty stack
# A call's last action and its next one. Values from 0 up are the programs that it calls.
NOTHING, FIRST_OPERATION, OPERATION, RETURN, ANY_CALL = range(-5, 0)
# The nodes of a stack, in blocks of one node a stack.
WAS_FIRST, WAS_LATER, RETURNED, OPENED, IS_FIRST, IS_LATER = range(6)

MAX_STACKS, MAX_STACK_DEPTH, MAX_ARCS = 512, 16, 12_000
_RAREST = 0.02  # of a stack that no tree shows: how often the call graph must expect it


def choose_stacks(trees: Iterable[Sequence[Span]]) -> list[Stack]:
    """The commonest stacks of some trees, then those that their call graph makes likely."""
    seen = collections.Counter(stack for tree in trees for stack, _ in with_stacks(tree))
    calls: dict[int, collections.Counter[int]] = collections.defaultdict(collections.Counter)
    runs: collections.Counter[int] = collections.Counter()
    for stack, count in seen.items():
        calls[(TOP, *stack)[-2]][stack[-1]] += count
        runs[stack[-1]] += count
    stacks: list[Stack] = []
    callees: collections.Counter[Stack] = collections.Counter()
    queue: list[tuple[float, Stack]] = [(0.0, ())]
    arcs = 0
    while queue and len(stacks) < MAX_STACKS and arcs < MAX_ARCS:
        negated, stack = heapq.heappop(queue)
        stacks.append(stack)
        callees[stack[:-1]] += 1
        arcs += 2 * callees[stack[:-1]] + 9
        running = (TOP, *stack)[-1]
        for callee, count in calls[running].items() if len(stack) < MAX_STACK_DEPTH else ():
            expected = min(-negated * count / max(runs[running], 1), -negated / 2, 0.5)
            if (expected := seen.get((*stack, callee), expected)) >= _RAREST:
                heapq.heappush(queue, (-expected, (*stack, callee)))
    return sorted(stacks)


def with_stacks(tree: Sequence[Span]) -> Iterator[tuple[Stack, Span]]:
    """Each span of a tree, in the order of opening, with the stack whose last call it is."""
    around: list[tuple[Stack, int]] = []
    for span in tree:
        while around and around[-1][1] <= span[1]:
            around.pop()
        outer = around[-1][0] if around else ()
        around.append(((*outer[:MAX_STACK_DEPTH], span[0]), span[2]))
        yield around[-1][0], span


class StackGraph:
    """The arcs that lead from one operation to the next. They are the same at every position.

    Arcs of different stacks share their scores. A *move* is the running program with its last and
    its next action, and has a score of its own. An *event* is a move that does not say which call
    came last, and has a score at each position.

    Attributes:
        stacks: Sorted, so the empty one is first and each follows its caller's.
        sources, targets, arc_moves: int `[arc]`.
        layers: Slices of the arcs. Each reads only nodes that earlier ones have completed.
        moves, events: int `[move or event, 3]`: the program, its last action and its next.
        move_events: int `[move]`.
    """

    def __init__(self, stacks: Iterable[Sequence[int]]) -> None:
        self.stacks = [tuple(stack) for stack in stacks]
        self.index = {stack: i for i, stack in enumerate(self.stacks)}
        self.programs = np.array([(TOP, *stack)[-1] for stack in self.stacks])
        arcs = np.array(sorted(self._arcs()))
        order, self.sources, self.targets, self.arc_stacks = arcs[:, :4].T
        ends = np.cumsum(np.unique(order, return_counts=True)[1]).tolist()
        self.layers = list(map(slice, [0, *ends], ends, strict=False))
        self.moves, self.arc_moves = np.unique(arcs[:, 4:], axis=0, return_inverse=True)
        coarse = self.moves.copy()
        coarse[:, 1] = np.minimum(coarse[:, 1], ANY_CALL)
        self.events, self.move_events = np.unique(coarse, axis=0, return_inverse=True)
        self.arc_events = self.move_events[self.arc_moves]
        self._move_index = {tuple(move): i for i, move in enumerate(self.moves.tolist())}

    def _arcs(self) -> Iterator[tuple[int, ...]]:
        """Each arc's layer, source, target, stack and move."""
        size = len(self.stacks)
        callees = collections.defaultdict(list)
        for i, stack in enumerate(self.stacks[1:], 1):
            callees[stack[:-1]].append((stack[-1], i))
        for i, stack in enumerate(self.stacks):
            lasts = [(OPERATION, WAS_LATER * size + i)]
            lasts += [(program, RETURNED * size + j) for program, j in callees[stack]]
            if stack:
                lasts += [(NOTHING, OPENED * size + i), (FIRST_OPERATION, WAS_FIRST * size + i)]
            for last, source in lasts:
                after = IS_FIRST if last == NOTHING else IS_LATER
                nexts = [(len(stack), OPERATION, after * size + i)]
                nexts += [(len(stack), program, OPENED * size + j) for program, j in callees[stack]]
                if stack and last != NOTHING:
                    nexts.append((-len(stack), RETURN, RETURNED * size + i))
                for layer, action, target in nexts:
                    yield layer, source, target, i, int(self.programs[i]), last, action

    def path(self, tree: Sequence[Span], length: int) -> np.ndarray:
        """The position and move of each arc of a tree with `length` operations, `[arc, 2]`.

        A call whose stack the graph lacks gives its operations to its caller.
        """
        opening = collections.defaultdict(list)
        for stack, (program, start, end) in with_stacks(tree):
            if stack in self.index:
                opening[start].append([program, NOTHING, end])
        frames, found = [[TOP, OPERATION, -1]], []

        def take(position: int, action: int) -> None:
            program, last, _ = frame = frames[-1]
            found.append((position, self._move_index[program, last, action]))
            frame[1] = FIRST_OPERATION if (last, action) == (NOTHING, OPERATION) else action

        for position in range(length + 1):
            while frames[-1][2] == position:
                take(position, RETURN)
                frames.pop()
            for frame in opening.get(position, ()):
                take(position, frame[0])
                frames.append(frame)
            take(position, OPERATION)
        return np.array(found)
