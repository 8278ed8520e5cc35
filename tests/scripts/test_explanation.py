"""The text that `explain` prints."""

import textwrap

import pytest
from hypothesis import given, settings
from random_scripts import cases
from sample_scripts import (
    ADDITION,
    HANOI,
    MAZE,
    equals,
    field,
    node,
    program,
    spec_of,
    start,
    when,
)

from npl_tf.scripts.expressions import constant, evaluator, parts
from npl_tf.scripts.printing import explain
from npl_tf.scripts.printing.tidying import balanced
from npl_tf.scripts.script import END, Script
from npl_tf.traces.spec import Field
from npl_tf.traces.trace import OP, PUSH

A, B, C = map(field, "abc")
X, Y = ("variable", 0), ("variable", 1)
P, Q, R = (equals(name, True) for name in "pqr")


def body(*nodes, spec=None, **members):
    text = explain(Script({"F": program(*nodes, **members)}), spec)
    return textwrap.dedent(text.split("):\n", 1)[1]).splitlines()


def graph(first, **following):
    """A program of operations without arguments. Numbers count them from 1."""
    return body(start(first), *(node(OP, name, then=then) for name, then in following.items()))


def test_addition():
    assert explain(ADDITION) == textwrap.dedent("""\
        # Checked on 160 traces. Comments count those that took each branch.
        # In arithmetic, an absent value counts as 0.

        def ADD():
            while a is not absent or b is not absent or carry == 1:  # 160 traces, else 160
                ADD1()

        def ADD1():
            WRITE("out", (a + b + carry) % 10)
            if a + b + carry >= 10:  # 149 traces, else 155
                CARRY()
            LSHIFT()

        def CARRY():
            WRITE("carry", 1)
        """)


def test_hanoi():
    assert explain(HANOI) == textwrap.dedent("""\
        # Checked on 4 traces. Comments count those that took each branch.

        def MAIN():
            HANOI("left", "right", "middle")

        def HANOI(x, y, z):
            if one:  # 4 traces
                MOVE(x, y)
            else:    # 3 traces
                DEC()
                HANOI(x, z, y)
                MOVE(x, y)
                HANOI(z, y, x)
                INC()
        """)


def test_maze():
    assert explain(MAZE) == textwrap.dedent("""\
        # Checked on 50 traces. Comments count those that took each branch.

        def SEARCH():
            if not `at goal`:                                                # 50 traces, else 50
                MARK()
                while north == "open" or east == "open" or south == "open":  # 31+ traces, else 17+
                    way = "north" if north == "open" else "east" if east == "open" else "south"
                    GO(way)
                    SEARCH()
                    if `at goal`:                                            # 50 traces, else 17
                        return
                    GO({"north": "south", "east": "west"}.get(way, "north"))
        """)


def test_doubts_are_printed_on_request():
    doubt = '    if a + b + carry > 19:\n        doubt("ADD1 never met such a column")\n'
    assert explain(ADDITION, doubts=True).replace(doubt, "", 1) == explain(ADDITION)
    assert doubt in explain(ADDITION, doubts=True)


def test_branches_chain_and_join():
    assert graph(when(P, when(Q, 1, 2), 3), A=4, B=4, C=4, D=END) == [
        *("if not p:", "    C()", "elif q:", "    A()", "else:", "    B()", "D()")
    ]
    assert graph(when(P, when(Q, 1, when(R, 1, 2)), 2), A=2, B=END) == [
        *("if p and (q or r):", "    A()", "B()")
    ]
    assert graph(when(P, END, when(Q, END, 1)), A=END) == ["if not (p or q):", "    A()"]


def test_loops_test_in_their_header():
    assert graph(1, A=when(P, 2, END), B=1) == ["A()", "while p:", "    B()", "    A()"]
    inner = when(Q, 1, 2)
    assert graph(when(P, inner, END), A=inner, B=when(P, inner, END)) == [
        *("while p:", "    while q:", "        A()", "    B()")
    ]


def test_break_and_continue():
    head = when(P, 1, 4)
    assert graph(head, A=when(Q, 4, 2), B=head, unused=END, D=5, E=END) == [
        *("while p:", "    A()", "    if q:", "        break", "    B()", "D()", "E()")
    ]
    head = when(P, when(Q, 1, 3), END)
    assert graph(head, A=when(R, head, 2), B=3, C=head) == [
        *("while p:", "    if q:", "        A()", "        if r:", "            continue"),
        *("        B()", "    C()"),
    ]


def test_a_loop_with_two_entries_is_untangled_by_a_copy():
    assert graph(when(P, 1, 2), A=2, B=when(Q, 1, END)) == [
        *("if p:", "    A()", "B()", "while q:", "    A()", "    B()")
    ]


def test_only_a_tangle_needs_a_state_variable():
    def anywhere(name):
        return when(equals(name, 1), 1, when(equals(name, 2), 2, when(equals(name, 3), 3, 4)))

    lines = graph(anywhere("s"), **{name: anywhere(name.lower()) for name in "ABCD"})
    assert lines[:3] == ["state = 0", "while True:", "    if state == 0:"]
    assert [line.strip() for line in lines if "()" in line] == ["A()", "B()", "C()", "D()"]


@pytest.mark.parametrize(
    ("args", "updates", "expected"),
    [
        ([], {0: Y, 1: X}, ["A()", "x, y = y, x"]),
        ([], {0: A, 1: X}, ["y = x", "x = a", "A()"]),
        ([X], {0: ("+", X, constant(1))}, ["A(x)", "x += 1"]),
        ([("+", A, B)], {0: ("given", 0)}, ["x = a + b", "A(x)"]),
        ([X], {0: A}, ["argument = x", "x = a", "A(argument)"]),
        ([], {0: X, 2: A}, ["A()"]),
    ],
)
def test_updates_are_ordered_joined_or_dropped(args, updates, expected):
    first = node(OP, "A", *args, then=2, updates=tuple(updates.items()))
    lines = body(start(1), first, node(OP, "B", X, Y, then=END), arity=2, variables="xyz")
    assert lines == [*expected, "B(x, y)"]


def test_a_count_starts_at_zero():
    count = node(OP, "A", then=when(("<", X, A), 1, END), updates=((0, ("+", X, constant(1))),))
    assert body(start(count.next), count, variables=["count"]) == [
        *("count = 0", "while count < a:", "    A()", "    count += 1")
    ]


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (("<=", constant(1), ("-", ("+", A, B), C)), "a + b >= c + 1"),
        (("not", ("<", ("-", A, B), constant(0))), "b <= a"),
        (("<", ("-", constant(0), A), constant(3)), "a > -3"),
        (("+", ("-", constant(-1), B), A), "a - b - 1"),
        (("*", ("+", A, B), ("//", C, constant(2))), "(a + b) * (c // 2)"),
        (("not", ("or", equals("a", "x"), equals("a", None))), 'a not in ("x", absent)'),
        (("==", when(("<", A, B), 2, 3), when(equals("c", 1), 3, 2)), "(a < b) == (c != 1)"),
        (("in", A, *range(10)), "a in range(10)"),
        (("field", "g", ("place", "g", "me", 0), constant(2)), 'g[row_of("me", g)][2]'),
        (("place", "g", 1, 1, 0), "column_of(1, g[:, :, 0])"),
        (("==", field("absent"), constant('"\n')), r'`absent` == "\"\n"'),
    ],
)
def test_expressions_read_plainly(expression, text):
    assert body(start(1), node(OP, "A", expression, then=END)) == [f"A({text})"]


def test_false_is_told_from_absent_unless_the_field_is_required():
    nodes = start(when(equals("p", False), 1, END)), node(OP, "A", then=END)
    assert body(*nodes)[0] == "if p == False:"
    required = spec_of(Field("p", categories=[False, True], required=True))
    assert body(*nodes, spec=required)[0] == "if not p:"


def test_names_that_coincide_are_told_apart():
    nodes = start(1), node(OP, "F", A, X, then=2), node(PUSH, "F", 1, then=END)
    assert body(*nodes, arity=1, variables="a") == ["F(a, a_2)", "call F(1)"]


@settings(max_examples=40)
@given(cases(steps=3))
def test_random_scripts_are_safe_for_a_terminal_and_keep_their_arithmetic(case):
    assert explain(case.script, case.spec, doubts=True).replace("\n", "").isprintable()
    for expression in {part for one in case.script.expressions() for part in parts(one)}:
        for seen in case.observations:
            state = seen, [3, None, "text", -1.5, True], [2, None]
            assert evaluator(balanced(expression))(*state) == evaluator(expression)(*state)
