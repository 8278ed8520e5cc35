"""Shows a script a trace's observations, and checks that it performs the trace's operations."""

from collections.abc import Sequence
from typing import NamedTuple

from npl_tf.scripts.interpreter import Interpreter, ScriptRun
from npl_tf.traces.outcomes import Outcome, Status
from npl_tf.traces.trace import OP, Action, Trace


class Replay(NamedTuple):
    actions: list[Action]  # the script's, with its calls
    status: Status
    doubt: str | None  # the first
    outcome: Outcome


def replay(interpreter: Interpreter, trace: Trace, *, whole: bool = True) -> Replay:
    """A script *explains* a trace if the outcome is right. `whole` goes on after a mistake."""
    wanted = [action for action in trace.actions if action.kind == OP]
    if trace.program not in interpreter.nodes:
        failed = Outcome(False, False if trace.annotated else None, 0, len(wanted))
        return Replay([], Status.OUT_OF_STEPS, None, failed)
    run, agreeing, doubt = ScriptRun(interpreter, trace.program, record=True), 0, None
    for seen, expected in zip(trace.observations, wanted, strict=False):
        operation = run.step(seen)
        doubt = doubt or run.doubt
        if operation == expected and (not expected.args or same(operation, expected)):
            agreeing += 1
        elif operation is None or not whole:
            break
    else:
        if trace.finished:
            run.step(trace.observations[-1])
            doubt = doubt or run.doubt
    exact = agreeing == len(wanted) and (run.status == Status.DONE or not trace.finished)
    tree = all_same(run.actions, trace.actions) if trace.annotated else None
    status = Status.OUT_OF_STEPS if run.status is None else run.status
    return Replay(run.actions, status, doubt, Outcome(exact, tree, agreeing, len(wanted)))


def same(one: Action, other: Action) -> bool:
    """Equality that tells `True` from `1`."""
    if one != other:
        return False
    return all(
        (a is True or a is False) == (b is True or b is False)
        for a, b in zip(one.args, other.args, strict=True)
    )


def all_same(ones: Sequence[Action], others: Sequence[Action]) -> bool:
    return len(ones) == len(others) and all(map(same, ones, others, strict=True))
