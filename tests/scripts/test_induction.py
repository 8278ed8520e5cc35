"""Induction on small worlds of our own: right on larger inputs, and truthful where it can't be."""

import itertools
import random

import pytest
from small_worlds import hanoi, mailing, mixed, recorded, searching, sorting_out

import npl_tf
from npl_tf import RETURN, Codec, Trace, call, op
from npl_tf.scripts.expressions import parts
from npl_tf.scripts.induction import induce
from npl_tf.scripts.interpreter import Interpreter, ScriptRun
from npl_tf.scripts.printing import explain
from npl_tf.scripts.replay import replay
from npl_tf.scripts.script import Script
from npl_tf.tasks.demonstrations import make_examples, make_split, unseen_problems
from npl_tf.traces.marks import calls_of
from npl_tf.traces.trace import Mark


def replays(script, traces):
    interpreter = Interpreter(Script.of(script.get_config()))
    return [replay(interpreter, trace) for trace in traces]


def assert_right_and_quiet(script, traces):
    for run in replays(script, traces):
        assert run.outcome.exact and run.outcome.tree
        assert run.doubt is None


def traces_of(task, examples):
    return list(map(Codec(task.spec).decode, examples))


def test_recursion_passes_arguments_on():
    found = induce(mixed([hanoi(disks) for disks in (3, 4, 1, 2)], 2))
    assert_right_and_quiet(found.script, [hanoi(9)])
    assert "TOWER(arg3, arg2, arg1)" in explain(found.script)
    assert found.trees[3] == hanoi(2).actions


def test_integer_arguments_are_computed_far_beyond_the_training_range():
    found = induce(mixed([searching(seed, 3 + seed % 9) for seed in range(60)], 6))
    assert_right_and_quiet(found.script, [searching(seed, 5000) for seed in range(20)])


@pytest.fixture(scope="module")
def mailer():
    return induce(mixed([mailing(seed, 1 + seed % 4) for seed in range(1, 40)], 3)).script


def test_new_text_is_remembered_and_copied(mailer):
    assert_right_and_quiet(mailer, [mailing(100, 200)])
    assert mailer.free_fields() == {"address"}


def test_a_page_that_a_step_never_met_is_reported(mailer):
    (run,) = replays(mailer, [mailing(100, 5, lost_at=3)])
    assert run.doubt == "in SEND after OPEN, page has a value that it never had there"


def test_a_loop_tests_before_its_first_turn_and_says_that_no_trace_showed_it(mailer):
    run = ScriptRun(Interpreter(mailer), "MAIN")
    assert run.step({"page": "login", "address": "a"}) == op("LOG_IN")
    assert run.step({"page": "list", "address": None}) is None
    assert "a way that no trace did" in run.doubt


def test_an_absent_argument_stops_the_run():
    traces = [
        Trace([op("SAY", str(n)), RETURN], [{"word": str(n)}] * 2, annotated=True) for n in range(9)
    ]
    run = ScriptRun(Interpreter(induce(traces).script), "MAIN")
    assert run.step({}) is None
    assert run.status == npl_tf.Status.UNKNOWN_ARGUMENT


def test_a_number_in_the_gap_around_a_threshold_is_reported():
    script = induce([sorting_out(value + 0.5) for value in (*range(20), *range(80, 99))]).script
    assert_right_and_quiet(script, [sorting_out(-7.25), sorting_out(1e6)])
    assert "lies between" in replays(script, [sorting_out(60.0)])[0].doubt


def test_rival_rules_are_reported_only_where_they_disagree():
    def echo(left, right):
        return Trace(
            [op("SAY", left), RETURN], [{"left": left, "right": right}] * 2, annotated=True
        )

    script = induce([echo(n * n, n * n) for n in range(20)]).script
    assert_right_and_quiet(script, [echo(1000, 1000)])
    assert "two rules" in replays(script, [echo(1000, 7)])[0].doubt


def test_timestamps_keep_their_precision():
    def waiting(start, ticks):
        seen = [{"now": start + tick, "due": start + ticks} for tick in range(ticks + 1)]
        return Trace([*[op("TICK")] * ticks, RETURN], seen, annotated=True)

    script = induce([waiting(1_700_000_000_000 + 7 * n, n % 5) for n in range(12)]).script
    assert_right_and_quiet(script, [waiting(1_900_000_000_001, 300)])


@pytest.mark.parametrize(("seed", "annotated"), [(0, 10), (0, 1), (2, 10)])
def test_additions_script_is_right_in_every_column_case(seed, annotated):
    """A column's actions depend on its three cells alone, so this covers sums of every length."""
    task = npl_tf.Addition()
    script = induce(
        traces_of(task, make_split(task, "train", seed=seed, annotated=annotated))
    ).script
    # No rule reads a variable, so nothing is carried from one column to the next but the cell.
    assert not any(part[0] == "variable" for rule in script.expressions() for part in parts(rule))
    cells = [None, *range(10)]
    for a, b, carry, first in itertools.product(cells, cells, [None, 1], [True, False]):
        run = ScriptRun(Interpreter(script), "ADD", record=True)
        columns = [(1, 1, None)] * (not first) + [(a, b, carry)] * ((a, b, carry) != (None,) * 3)
        expected = []
        for column in columns:
            seen = dict(zip(("a", "b", "carry"), column, strict=True), out=None)
            total = sum(filter(None, column))
            own = task.expert(task.parse([str(min(total, 9)), str(max(total - 9, 0))]))
            own = own if total < 19 else task.expert(task.parse(["99", "99"]))[14:]
            expected += own[: own.index(call("LSHIFT")) + 7]
            run.step(seen)
            while len(run.actions) < len(expected) - 2:
                run.step({**seen, "out": total % 10})
        assert run.step({}) is None
        assert run.actions == [*expected, RETURN]


def test_calls_that_no_annotation_shows_are_found_among_the_flat_traces():
    """Every annotated building stands in column 0, so none walks to the right."""
    task = npl_tf.NanoCraft()
    traces = traces_of(task, make_split(task, "train", traces=256, annotated=4))
    assert {trace.observations[0]["column"] for trace in traces if trace.annotated} == {0}
    tests = make_examples(task, unseen_problems(task, 6, 100, traces=256), None)
    assert_right_and_quiet(induce(traces).script, traces_of(task, tests))


def test_a_branch_that_only_flat_traces_take_is_learned_and_one_of_them_is_named():
    def visiting(seed, locked):
        def program(rec, world):
            with rec.call("ENTER"):
                rec.op("KNOCK")
                for name in ["UNLOCK"] * locked + ["PUSH", "WIPE"]:
                    rec.op(name)

        return recorded({"locked": locked}, program, seed)

    traces = [visiting(seed, seed % 3 == 2) for seed in range(20)]
    found = induce(mixed(traces, 2))
    assert_right_and_quiet(found.script, traces)
    assert found.to_annotate == [2]


def test_a_second_way_to_an_annotated_step_is_named_too():
    def visiting(seed):
        seen = {"locked": seed % 2 == 1, "jammed": seed % 4 >= 2}

        def program(rec, world):
            with rec.call("ENTER"):
                for name in ["KNOCK", *["FORCE"] * any(seen.values()), "PUSH"]:
                    rec.op(name)

        return recorded(seen, program, seed)

    assert induce(mixed(list(map(visiting, range(24))), 2)).to_annotate == [2]


def test_wrong_parses_are_outvoted():
    task = npl_tf.Addition()
    whole = traces_of(task, make_split(task, "train", traces=60, annotated=60))[::-1]
    parses = {index: trace.actions for index, trace in enumerate(whole) if index}
    for index in (3, 20):  # as if LSHIFT were no call
        trace = whole[index].flat()
        parses[index] = [call("ADD1"), *trace.actions, RETURN]
    ranked = dict(sorted(parses.items(), key=lambda item: item[0] in (3, 20)))
    found = induce(mixed(whole, 1), parses=ranked)
    assert [found.trees[index] for index in range(60)] == [trace.actions for trace in whole]


def test_two_traces_that_contradict_each_other_are_named():
    traces = [mailing(1, 3), mailing(2, 2), mailing(1, 3, slips=[1]).flat()]
    traces[2].extras["id"] = "odd"
    found = induce(traces)
    assert found.script is None and found.conflict and not found.open_to_parses
    assert "trace 1 and trace 'odd'" in found.reason
    assert "at operation 8, SIGN and COUGH" in found.reason


def test_a_demonstrator_who_slips_gets_no_script_and_the_slips_are_named():
    slipping = range(5, 60, 6)
    traces = [mailing(seed, 4, slips=[seed % 4] * (seed in slipping)) for seed in range(60)]
    found = induce(mixed(traces, 3))
    assert found.script is None and not found.conflict
    assert found.to_annotate and set(found.to_annotate) <= set(slipping)


def test_a_table_of_ids_is_not_offered_as_the_program():
    rng = random.Random(0)
    traces = [
        Trace([op("PAY", rng.randrange(10**6)), RETURN], [{"who": f"p{n}"}] * 2, annotated=True)
        for n in range(30)
    ]
    assert induce(traces).script is None


def test_a_marked_call_is_learned_where_no_annotated_trace_goes():
    def visiting(seed, locked):
        def program(rec, world):
            with rec.call("ENTER"):
                for name in ["KNOCK", *["FIND_KEY", "TURN_KEY"] * locked, "PUSH"]:
                    rec.op(name)

        return recorded({"locked": locked}, program, seed)

    traces = mixed([visiting(seed, seed % 3 == 2) for seed in range(20)], 2)
    traces[11].marks = [Mark(call("UNLOCK"), 1, 3)]
    found = induce(traces)
    assert [one.call.name for one in calls_of(found.trees[2])] == ["ENTER", "UNLOCK"]
