"""Scripts that are written out, so that tests of running them need no training."""

import npl_tf
from npl_tf import Field, Limits, Spec, Symbol
from npl_tf.scripts.expressions import ABSENT, constant
from npl_tf.scripts.script import END, Doubt, Node, Program, Script
from npl_tf.traces.trace import OP, PAD, PUSH


def expression(value):
    return value if isinstance(value, tuple) else constant(value)


def of(operator, *operands):
    return (operator, *map(expression, operands))


def field(name, *indices):
    return ("field", name, *indices)


def start(then, **members):
    return Node(PAD, "", (), expression(then), **members)


def do(name, *args, then, kind=OP, **members):
    return Node(kind, name, tuple(map(expression, args)), expression(then), **members)


def enter(name, *args, **members):
    return do(name, *args, kind=PUSH, **members)


def program(*nodes, arity=0, variables=0):
    return Program(arity, tuple(f"v{index}" for index in range(arity + variables)), nodes)


def model_of(spec, script):
    model = npl_tf.NPL(spec, Limits(), controller={"units": 2})
    model.script = script
    return model


FIRST, SECOND = ("variable", 0), ("variable", 1)

_TOTAL = of("+", of("+", field("a"), field("b")), field("carry"))
_BLANK = [of("==", field(name), None) for name in ("a", "b", "carry")]
_MORE = of("if", of("and", of("and", *_BLANK[:2]), _BLANK[2]), END, 1)
ADDITION = Script(
    {
        "ADD": program(start(_MORE), enter("ADD1", then=_MORE)),
        "ADD1": program(
            start(1),
            do("WRITE", "out", of("%", _TOTAL, 10), then=of("if", of("<", _TOTAL, 10), 3, 2)),
            enter("CARRY", then=3),
            enter("LSHIFT", then=END),
        ),
        "CARRY": program(
            start(1),
            do("MOVE", "carry", "left", then=2),
            do("WRITE", "carry", 1, then=3),
            do("MOVE", "carry", "right", then=END),
        ),
        "LSHIFT": program(
            start(1),
            do("MOVE", "a", "left", then=2),
            do("MOVE", "b", "left", then=3),
            do("MOVE", "carry", "left", then=4),
            do("MOVE", "out", "left", then=END),
        ),
    }
)

EXPRESSION = Script(
    {
        "PRINT": program(
            start(
                of("if", ("in", field("symbol"), *"+-*/"), 2, 1),
                doubts=(Doubt(of("==", field("symbol"), "0"), "it never met a zero"),),
            ),
            do("EMIT", field("symbol"), then=END),
            do("EMIT", "(", then=3),
            do("LEFT", then=4),
            enter("PRINT", then=5),
            do("UP", then=6),
            do("EMIT", field("symbol"), then=7),
            do("RIGHT", then=8),
            enter("PRINT", then=9),
            do("UP", then=10),
            do("EMIT", ")", then=END),
        )
    }
)

_ROW, _COLUMN = (("place", "agent", True, axis) for axis in range(2))
_AT_SITE = of(
    "<=",
    of("if", of("==", FIRST, "right"), field("column"), field("row")),
    of("if", of("==", FIRST, "right"), _COLUMN, _ROW),
)
_SIDE = of("if", ("in", FIRST, "right", "left"), field("width"), field("height"))
_EMPTY = of("==", field("block_colour", _ROW, _COLUMN), None)
NANOCRAFT = Script(
    {
        "NANOCRAFT": program(
            start(1),
            enter("MOVE_MANY", "right", then=2),
            enter("MOVE_MANY", "down", then=3),
            enter("BUILD_WALL", "right", then=4),
            enter("BUILD_WALL", "down", then=5),
            enter("BUILD_WALL", "left", then=6),
            enter("BUILD_WALL", "up", then=END),
        ),
        "MOVE_MANY": program(
            start(of("if", _AT_SITE, END, 1)),
            do("MOVE", FIRST, then=of("if", _AT_SITE, END, 1)),
            arity=1,
        ),
        "BUILD_WALL": program(
            start(1, updates=((1, _SIDE),)),
            enter(
                "PLACE_AND_MOVE",
                FIRST,
                then=of("if", of("<=", SECOND, 1), END, 1),
                updates=((1, of("-", SECOND, 1)),),
            ),
            arity=1,
            variables=1,
        ),
        "PLACE_AND_MOVE": program(
            start(1),
            do("MOVE", FIRST, then=of("if", _EMPTY, 2, END)),
            do("PLACE_BLOCK", field("material"), field("colour"), then=END),
            arity=1,
        ),
    }
)

# Remembers a text and types it on the next page, and then counts down from n by recursion.
FORM_SPEC = Spec(
    [
        Field("email", categories=["bot"], open=True),
        Field("page", categories=["form", "login"], required=True),
        Field("n", low=0, high=3),
    ],
    [Symbol("NEXT"), Symbol("TYPE", [["bot"], [0]]), Symbol("SAY", [[1]])],
    [Symbol("FILL"), Symbol("COUNT", [[1]])],
)
_LOGIN = Doubt(of("==", field("page"), "login"), "it never met a login here")
FORM = Script(
    {
        "FILL": program(
            start(1, updates=((0, field("email")),)),
            do("NEXT", then=2, doubts=(_LOGIN,)),
            do("TYPE", FIRST, field("n"), then=of("if", of("==", FIRST, field("email")), END, 3)),
            enter("COUNT", field("n"), then=END),
            variables=1,
        ),
        "COUNT": program(
            start(of("if", of("or", of("<=", FIRST, 0), of("==", FIRST, ABSENT)), END, 1)),
            enter("COUNT", of("-", FIRST, 1), then=2),
            do("SAY", of("*", FIRST, 10**9), then=END),
            arity=1,
        ),
    }
)
