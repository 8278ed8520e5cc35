"""Three small scripts, and shorthand for writing more."""

from npl_tf.scripts.expressions import ABSENT, constant
from npl_tf.scripts.script import END, Doubt, Node, Program, Script
from npl_tf.traces.spec import Field, Spec, Symbol
from npl_tf.traces.trace import OP, PAD, PUSH


def tree(value):
    return value if isinstance(value, tuple) else constant(value)


def when(test, yes, no):
    return ("if", test, tree(yes), tree(no))


def field(name):
    return ("field", name)


def equals(name, value):
    return ("==", field(name), constant(value))


def node(kind, name, *args, then, **members):
    return Node(kind, name, tuple(map(tree, args)), tree(then), **members)


def start(then, **members):
    return node(PAD, "", then=then, **members)


def program(*nodes, arity=0, variables=()):
    return Program(arity, tuple(variables), nodes)


def spec_of(*fields):
    return Spec(fields, [Symbol("unused")], [Symbol("MAIN")])


_A, _B, _CARRY = map(field, ("a", "b", "carry"))
_TOTAL = ("+", _A, ("+", _B, _CARRY))
_MORE = when(equals("a", None), when(equals("b", None), when(equals("carry", 1), 1, END), 1), 1)
_UNMET = Doubt(("<", constant(19), _TOTAL), "ADD1 never met such a column")
ADDITION_SPEC = spec_of(*(Field(name, high=9) for name in ("a", "b", "carry")))
ADDITION = Script(
    {
        "ADD": program(
            start(_MORE, support=(0, 0, 0, 160)),
            node(PUSH, "ADD1", then=_MORE, support=(70, 160, 12, 140)),
        ),
        "ADD1": program(
            start(1, support=(160,), doubts=(_UNMET,)),
            node(
                OP,
                "WRITE",
                "out",
                ("%", _TOTAL, constant(10)),
                then=when(("<", ("+", _TOTAL, constant(-10)), constant(0)), 3, 2),
                support=(155, 149),
            ),
            node(PUSH, "CARRY", then=3, support=(149,)),
            node(OP, "LSHIFT", then=END, support=(160,)),
        ),
        "CARRY": program(start(1), node(OP, "WRITE", "carry", 1, then=END)),
    },
    traces=160,
)

_X, _Y, _Z = (("variable", index) for index in range(3))
HANOI = Script(
    {
        "MAIN": program(start(1), node(PUSH, "HANOI", "left", "right", "middle", then=END)),
        "HANOI": program(
            start(when(equals("one", True), 1, 2), support=(4, 3)),
            node(OP, "MOVE", _X, _Y, then=END),
            node(OP, "DEC", then=3),
            node(PUSH, "HANOI", _X, _Z, _Y, then=4),
            node(OP, "MOVE", _X, _Y, then=5),
            node(PUSH, "HANOI", _Z, _Y, _X, then=6),
            node(OP, "INC", then=END),
            arity=3,
            variables="xyz",
        ),
    },
    traces=4,
)

_WAY = when(equals("north", "open"), "north", when(equals("east", "open"), "east", "south"))
_BACK = when(
    ("==", _X, constant("north")), "south", when(("==", _X, constant("east")), "west", "north")
)
_ON = when(
    equals("north", "open"),
    2,
    when(equals("east", "open"), 2, when(equals("south", "open"), 2, END)),
)
_GOAL = equals("at goal", True)
MAZE = Script(
    {
        "SEARCH": program(
            start(when(_GOAL, END, 1), support=(50, 50)),
            node(OP, "MARK", then=_ON, support=(31, 28, 22, 17)),
            node(OP, "GO", _WAY, then=3, updates=((0, ("given", 0)), (1, field("east")))),
            node(PUSH, "SEARCH", then=when(_GOAL, END, 4), support=(50, 17)),
            node(OP, "GO", _BACK, then=_ON, support=(0, 9, 11, 6), updates=((0, ABSENT),)),
            variables=("way", "never read"),
        )
    },
    traces=50,
)
