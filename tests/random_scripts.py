"""Random scripts with observations, for testing each back end against the interpreter.

`draw_case(seed)` makes one case, and `cases()` is the same as a Hypothesis strategy. Graphs are
arbitrary, so some are irreducible, recurse for ever or never act. All numbers stay small, and
fractions are halves, so that the arithmetic is exact in any precision.
"""

import random
from typing import NamedTuple

from hypothesis import strategies

from npl_tf.scripts.expressions import ABSENT, ARITHMETIC, constant, leaves, parts
from npl_tf.scripts.script import END, Doubt, Node, Program, Script
from npl_tf.traces.spec import Field, Spec, Symbol
from npl_tf.traces.trace import OP, PAD, PUSH

PLAIN_NAMES = tuple(f"{letter}{digit}" for letter in "abcd" for digit in range(4))
HOSTILE_NAMES = (
    *("a", "A", "a b", "a_b", "_a", "1st", "'", '"', '"""', "\\", "{a}", "%s", "# a", " "),
    *("a\nraise SystemExit", "\rb", "\0", "\x1b[2J", "\u2028", "\u202e", "\ud800", "\x0c"),
    *("if", "None", "True", "yield", "__debug__", "__name__", "coding: utf-7", "absent"),
    *("seen", "op", "call", "doubt", "number", "cell", "place", "state", "min", "len", "Executor"),
    *("fi", "\ufb01", "\uff4d\uff49\uff4e", "\xe9", "e\u0301", "\u540d\u524d"),
)
NUMBERS = (-3, -1, 0, 1, 2, 3, 10, 0.5, -1.5, 2.0)


class Case(NamedTuple):
    script: Script
    spec: Spec  # its fields are the script's; its symbols' slots list only some of their values
    observations: list[dict]


def cases(**options):
    return strategies.integers(0, 2**32).map(lambda seed: draw_case(seed, **options))


def draw_case(seed, *, names=HOSTILE_NAMES, most_nodes=7, steps=30):
    draw = _Draw(random.Random(seed), names)
    programs = {name: draw.program(arity, most_nodes) for name, arity in draw.arities[PUSH].items()}
    symbols = [
        [Symbol(name, [draw.words] * arity) for name, arity in draw.arities[kind].items()]
        for kind in (OP, PUSH)
    ]
    observations = [draw.observation() for _ in range(steps)]
    return Case(Script(programs, 9), Spec(draw.fields, *symbols), observations)


class _Draw:
    def __init__(self, rng, names):
        self.rng, self.names, self.words = rng, names, rng.sample(names, 3)
        kinds = [
            {},
            {},
            {"categories": self.words},
            {"categories": [False, True]},
            {"categories": [0, 2, self.words[0]]},
            {"shape": [3]},
            {"shape": [3], "categories": self.words},
            {"shape": [2, 3], "categories": [0, 1, 2, 3]},
            {"shape": [2, 2, 2], "categories": self.words},
        ]
        self.fields = [Field(n, **k) for n, k in zip(rng.sample(names, 9), kinds, strict=True)]
        main, *others = rng.sample(names, rng.randint(1, 3))
        self.arities = {
            OP: {name: rng.randint(0, 2) for name in rng.sample(names, 4)},
            PUSH: {main: 0, **{name: rng.randint(0, 2) for name in others}},
        }
        self.num_variables = self.num_given = 0

    def observation(self):
        def cells(field, shape):
            if self.rng.random() < 0.1:
                return None
            if shape:
                return [cells(field, shape[1:]) for _ in range(shape[0])]
            return self.rng.choice(field.categories or NUMBERS)

        return {f.name: cells(f, f.shape) for f in self.fields if self.rng.random() < 0.95}

    def program(self, arity, most_nodes):
        rng = self.rng
        self.num_variables = arity + rng.randint(0, 3)
        size, trees = rng.randint(1, most_nodes), []
        nodes = tuple(self.node(index, size, trees) for index in range(size + 1))
        return Program(arity, tuple(rng.choices(self.names, k=self.num_variables)), nodes)

    def node(self, index, size, trees):
        rng, kind, name, arity = self.rng, PAD, "", 0
        if index:
            kind = PUSH if rng.random() < 0.2 else OP
            name, arity = rng.choice(list(self.arities[kind].items()))
        args = tuple(self.stored() for _ in range(arity))
        self.num_given = arity
        changed = rng.sample(range(self.num_variables), rng.randint(0, self.num_variables))
        updates = tuple((variable, self.stored()) for variable in changed)
        self.num_given = 0
        following = self.choice(size, trees, 3)
        return Node(
            kind,
            name,
            args,
            following,
            optional=tuple(slot for slot in range(arity) if rng.random() < 0.9),
            updates=updates,
            support=tuple(rng.randint(1, 9) for _ in leaves(following)),
            doubts=tuple(
                Doubt(("and", self.test(1), self.test(1)), rng.choice(self.names))
                for _ in range(rng.choice([0, 0, 0, 1, 2]))
            ),
        )

    def choice(self, size, trees, depth):
        """A tree of "if"s over nodes. As in real scripts, some subtrees occur twice."""
        rng = self.rng
        if not depth or rng.random() < 0.45:
            return constant(END if rng.random() < 0.1 else rng.randint(1, size))
        if trees and rng.random() < 0.25:
            return rng.choice(trees)
        branches = [self.choice(size, trees, depth - 1) for _ in range(2)]
        trees.append(("if", self.test(rng.choice([1, 1, 2])), *branches))
        return trees[-1]

    def stored(self):
        """A value for a variable or argument, which cannot grow from step to step."""
        value = self.value(self.rng.choice([0, 0, 1, 2]))
        operators = {part[0] for part in parts(value)}
        if operators & {"*", "+", "-", "//"} and operators & {"variable", "given"}:
            return ("%", ("//", value, constant(1)), constant(7))
        return value

    def constant(self):
        return self.rng.choice([*NUMBERS, *self.words, *self.words, True, False, None])

    def term(self):
        rng = self.rng
        options = [
            constant(self.constant()),
            *(("field", f.name) for f in rng.sample(self.fields[:5], 2)),
        ]
        for name, count in ("variable", self.num_variables), ("given", self.num_given):
            options += [(name, rng.randrange(count))] * 3 if count else []
        return rng.choice(options)

    def value(self, depth):
        rng = self.rng
        if depth <= 0:
            return self.term()
        name = rng.choice([*ARITHMETIC, "+", "-", "field", "place", "if", "table", "test"])
        field = rng.choice(self.fields[5:])
        match name:
            case "field":
                indices = (rng.choice([constant(1), self.value(depth - 1)]) for _ in field.shape)
                return (name, field.name, *indices)
            case "place":
                axis = rng.randrange(min(2, len(field.shape)))
                channel = map(rng.randrange, field.shape[2:])
                return (name, field.name, rng.choice(field.categories or NUMBERS), axis, *channel)
            case "if":
                return (name, self.test(depth), self.value(depth - 1), self.value(depth - 1))
            case "table":
                key, table = self.term(), constant(self.constant())
                for _ in range(rng.randint(2, 4)):
                    test = ("==", key, constant(self.constant()))
                    table = ("if", test, constant(self.constant()), table)
                return table
            case "test":
                return self.test(depth)
        count = 1 if name == "abs" else 2
        return (name, *(self.value(depth - rng.randint(1, 2)) for _ in range(count)))

    def test(self, depth):
        rng = self.rng
        name = rng.choice(["<", "<=", "==", "in", "is", *["not", "and", "or"] * (depth > 1)])
        if name in ("not", "and", "or"):
            return (name, *(self.test(depth - 1) for _ in range(1 + (name != "not"))))
        first = self.value(depth - rng.randint(0, 2))
        if name == "in":
            return (name, first, *(self.constant() for _ in range(rng.randint(1, 6))))
        if name == "is":
            return ("==", first, rng.choice([ABSENT, constant(True), constant(False)]))
        return (name, first, self.value(depth - 1))
