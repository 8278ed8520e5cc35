"""The statements of structured code. They run in order, and no expression has a "given"."""

from typing import NamedTuple

from npl_tf.scripts.expressions import Expression
from npl_tf.scripts.script import Doubt

# How many traces took each of the script's leaves that a branch stands for.
Support = tuple[int, ...]


class Assign(NamedTuple):
    """Computes all values, and then stores them."""

    variables: tuple[int, ...]
    values: tuple[Expression, ...]


class Act(NamedTuple):
    """An operation or a call, with the members of its `Node`."""

    kind: int
    name: str
    args: tuple[Expression, ...]
    optional: tuple[int, ...]


class Check(NamedTuple):
    """The doubts of one `Node`."""

    doubts: tuple[Doubt, ...]


class If(NamedTuple):
    test: Expression
    then: list[Statement]
    otherwise: list[Statement]
    support: tuple[Support, Support] = ((), ())  # where the test holds, and where it does not


class While(NamedTuple):
    test: Expression | None  # None for a loop that only a jump ends
    body: list[Statement]
    support: tuple[Support, Support] = ((), ())


class Jump(NamedTuple):
    keyword: str  # "break", "continue" or "return"


Statement = Assign | Act | Check | If | While | Jump


class Function(NamedTuple):
    """One program. Its arguments are its first `arity` variables, whose names may repeat."""

    arity: int
    variables: list[str]
    body: list[Statement]
