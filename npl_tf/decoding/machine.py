"""Runs any script in TensorFlow operations, one action of a batch of runs at a time.

It does what `scripts.interpreter` does. All programs' nodes are numbered in one sequence, and a
frame is its node's number and then its call's variables, as `values`. Each step computes every
node's expressions for every run, and each run then picks those of its own node.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.backend.tensors import choose_rows, set_entries
from npl_tf.decoding.formulas import GROWING, Formulas, may_be_boolean
from npl_tf.decoding.values import ABSENT, Seen, Values, as_tensor
from npl_tf.layers.stack_cell import Stack
from npl_tf.scripts.expressions import Expression, constant, parts, rewrite
from npl_tf.scripts.script import END, Node, Script
from npl_tf.traces.spec import Spec, constants
from npl_tf.traces.trace import PAD, POP, PUSH

# The depth of a stack whose run needed an argument that it could not give.
STUCK = -1
INEXACT = "a number is too large for exact arithmetic"

_EXACT = 2**53  # float64 holds every whole number below this

Table = Sequence[Sequence[Expression]]  # for each node, as many expressions


class Move(NamedTuple):
    """The action that each run has chosen. One that is not active has chosen a PAD."""

    node: tf.Tensor  # int32 [batch], an index into the machine's `nodes`
    args: tf.Tensor  # float64 [batch, slot], absent in the slots that it does not have
    complete: tf.Tensor  # bool [batch]: whether it has every argument that it needs
    doubt: tf.Tensor  # int32 [batch], an index into the machine's `doubts`
    frame: tf.Tensor  # float64 [batch, frame]: the top frame afterwards
    callee: tf.Tensor  # float64 [batch, frame]: the new frame, if it is a call


class Machine:
    """A script for the observations and actions of a Spec.

    Attributes:
        nodes: Every program's, then one that returns and one that does nothing.
        doubts: Their reasons, after an empty one for no doubt.
        values: The codes of the script's and the Spec's values.
    """

    def __init__(self, script: Script, spec: Spec) -> None:
        self._fields = {field.name: field for field in spec.fields}
        self._starts: dict[str, int] = {}
        self.nodes: list[Node] = []
        offsets: list[int] = []
        for name, program in script.programs.items():
            self._starts[name] = len(self.nodes)
            offsets += [len(self.nodes)] * len(program.nodes)
            self.nodes += program.nodes
        self._return, self._idle = len(self.nodes), len(self.nodes) + 1
        self.nodes += [Node(kind, "", (), constant(END)) for kind in (POP, PAD)]
        self.num_slots = max(1, spec.num_slots, *(len(node.args) for node in self.nodes))
        self.frame_size = 1 + max(len(one.variables) for one in script.programs.values())
        reasons = [doubt.reason for node in self.nodes for doubt in node.doubts]
        self.doubts = list(dict.fromkeys(["", INEXACT, *reasons]))

        # What each node computes: when its call starts, to choose the next, and once it is chosen.
        kept = [("variable", index) for index in range(self.frame_size - 1)]
        self._on_start = [
            self._updated(node) if number in self._starts.values() else kept
            for number, node in enumerate(self.nodes)
        ]
        self._on_leaving = [
            (self._renumbered(node.next, offset), self._first_doubt(node))
            for node, offset in zip(self.nodes, [*offsets, 0, 0], strict=True)
        ]
        self._on_arrival = [self._arrival(*pair) for pair in enumerate(self.nodes)]
        self._starts_update = any(self.nodes[start].updates for start in self._starts.values())

        tables = (*self._on_start, *self._on_leaving, *self._on_arrival)
        every = [part for row in tables for expression in row for part in parts(expression)]
        literals = [value for part in every for value in part[1:] if not isinstance(value, tuple)]
        self.values = Values([spec], literals)
        self.fields_read = {part[1] for part in every if part[0] in ("field", "place")}
        self._boolean_variables = any(
            may_be_boolean(expression, self._fields, variables=False)
            for row in (*self._on_start, *self._on_arrival)
            for expression in row
        )

    def _updated(self, node: Node) -> list[Expression]:
        """Each variable after a node's updates."""

        def with_args(part: Expression) -> Expression:
            return node.args[part[1]] if part[0] == "given" else part

        updates = {index: rewrite(value, with_args) for index, value in node.updates}
        return [updates.get(index, ("variable", index)) for index in range(self.frame_size - 1)]

    def _renumbered(self, following: Expression, offset: int) -> Expression:
        if following[0] == "if":
            return (*following[:2], *(self._renumbered(one, offset) for one in following[2:]))
        return constant(self._return if following[1] == END else offset + following[1])

    def _first_doubt(self, node: Node) -> Expression:
        first = constant(0)
        for doubt in reversed(node.doubts):
            first = ("if", doubt.test, constant(self.doubts.index(doubt.reason)), first)
        return first

    def _arrival(self, number: int, node: Node) -> list[Expression]:
        """The members of a `Move`, side by side: `args`, `frame` and `callee`."""

        def padded(expressions: Sequence[Expression], size: int) -> list[Expression]:
            return [*expressions, *[constant(None)] * size][:size]

        callee = [constant(self._starts[node.name]), *node.args] if node.kind == PUSH else []
        frame = [constant(number), *self._updated(node)]
        return [*padded(node.args, self.num_slots), *frame, *padded(callee, self.frame_size)]

    def first_frames(self, programs: Sequence[str]) -> tf.Tensor:
        """`[program, frame]`. A program that the script lacks returns at once."""
        starts = [self._starts.get(name, self._return) for name in programs]
        return as_tensor([[start] + [ABSENT] * (self.frame_size - 1) for start in starts])

    def choose(self, seen: Seen, stack: Stack, active: tf.Tensor) -> Move:
        """The next action of each run that is `active`, bool `[batch]`."""
        at, *variables = tf.unstack(stack.top, self.frame_size, axis=1)
        at = tf.cast(at, tf.int32)
        formulas = Formulas(self.values, self._fields, seen, variables, self._boolean_variables)
        inexact = []
        if self._starts_update:
            inexact += self._inexact(formulas, (self._on_start, at))
            variables = tf.unstack(self._pick(formulas, self._on_start, at), len(variables), axis=1)
            formulas.set_variables(variables)
        chosen = tf.cast(self._pick(formulas, self._on_leaving, at), tf.int32)
        node, doubt = tf.unstack(chosen, 2, axis=1)
        node = tf.where(active, node, self._idle)
        sizes = [self.num_slots, self.frame_size, self.frame_size]
        args, frame, callee = tf.split(self._pick(formulas, self._on_arrival, node), sizes, axis=1)
        for rows in inexact + self._inexact(
            formulas, (self._on_leaving, at), (self._on_arrival, node)
        ):
            doubt = tf.where(rows, self.doubts.index(INEXACT), doubt)
        needed = [
            [slot < len(one.args) and slot not in one.optional for slot in range(self.num_slots)]
            for one in self.nodes
        ]
        complete = ~tf.reduce_any(tf.gather(needed, node) & (args == as_tensor(ABSENT)), axis=1)
        frame = choose_rows(active, frame, stack.top)
        return Move(node, args, complete, tf.where(active, doubt, 0), frame, callee)

    def take(self, move: Move, stack: Stack) -> Stack:
        """The stacks after the move. A run whose move is not complete is `STUCK`."""
        changes = [{PUSH: 1, POP: -1}.get(node.kind, 0) for node in self.nodes]
        change, before = tf.gather(changes, move.node), tf.maximum(stack.depth, 0)
        rows = tf.range(tf.size(before))
        # The top frame is always written to its own free place, which a call thereby keeps.
        callers = set_entries(stack.callers, tf.stack([rows, before], 1), move.frame)
        top = tf.gather_nd(callers, tf.stack([rows, before + change], 1))
        top = choose_rows(change > 0, move.callee, top)
        return Stack(top, callers, tf.where(move.complete, stack.depth + change, STUCK))

    def _pick(self, formulas: Formulas, table: Table, nodes: tf.Tensor) -> tf.Tensor:
        """The values of each run's own row of the table, `[batch, column]`."""
        computed = {repr(one): one for row in table for one in row if one[0] != "const"}
        constants = np.array(
            [[self.values.code(one[1]) if one[0] == "const" else 0 for one in row] for row in table]
        )
        picked = tf.gather(as_tensor(constants), nodes)
        if not computed:
            return picked
        numbers = {key: index for index, key in enumerate(computed)}
        places = np.array([[numbers.get(repr(one), -1) for one in row] for row in table], np.int32)
        results = _side_by_side([formulas.value(one) for one in computed.values()], nodes)
        own = tf.gather(results, tf.gather(np.maximum(places, 0), nodes), batch_dims=1)
        return tf.where(tf.gather(places >= 0, nodes), own, picked)

    def _inexact(self, formulas: Formulas, *uses: tuple[Table, tf.Tensor]) -> list[tf.Tensor]:
        """The runs whose nodes meet a number that float64 may have rounded, if any can."""
        risky = [
            [
                {repr(part): part for one in row for part in parts(one) if self._may_be_large(part)}
                for row in table
            ]
            for table, _ in uses
        ]
        every = {key: part for table in risky for row in table for key, part in row.items()}
        if not every:
            return []
        masks = [
            tf.gather([[key in row for key in every] for row in table], nodes)
            for table, (_, nodes) in zip(risky, uses, strict=True)
        ]
        numbers = _side_by_side(list(map(formulas.number, every.values())), uses[0][1])
        return [tf.reduce_any((tf.abs(numbers) >= _EXACT) & (masks[0] | masks[-1]), axis=1)]

    def _may_be_large(self, part: Expression) -> bool:
        if part[0] == "field" and part[1] in self._fields:
            field = self._fields[part[1]]
            possible = constants(field.categories) if field.categories else [_EXACT]
        elif part[0] == "const":
            possible = list(part[1:])
        else:
            return part[0] in (*GROWING, "//")
        return any(isinstance(value, int) and abs(value) >= _EXACT for value in possible)


def _side_by_side(columns: Sequence[tf.Tensor], like: tf.Tensor) -> tf.Tensor:
    return tf.stack([c if c.shape.rank else tf.fill(tf.shape(like), c) for c in columns], axis=1)
