"""Hierarchies from flat traces alone."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st
from small_worlds import hanoi, mailing, recorded

from npl_tf import RETURN, Trace, call, op
from npl_tf.proposals import propose
from npl_tf.proposals.names import new_name
from npl_tf.proposals.segments import find_segments
from npl_tf.scripts.interpreter import Interpreter
from npl_tf.scripts.replay import replay
from npl_tf.traces.calls import spans
from npl_tf.traces.trace import PUSH, Mark
from npl_tf.traces.trees import build_tree


def run(proposal, trace):
    found = replay(Interpreter(proposal.induction.script), trace.flat())
    assert found.outcome.exact and found.doubt is None
    return found.actions


def stretches(actions):
    return sorted(s[2:] for s in spans("", actions) if s.action.kind == PUSH and s.level)


def log(names):
    return Trace([*map(op, names), RETURN], [{}] * (len(names) + 1))


def walking(seed, depth):
    """Lists a tree in order. After going up, nothing shows which child it came from."""
    rng = random.Random(seed)

    def walk(rec, world, depth):
        for side in ("LEFT", "RIGHT") if depth else ():
            rec.op(side)
            below = depth - 1 if side == "LEFT" else rng.randrange(min(depth, 3))
            world["leaf"] = below == 0
            with rec.call("MAIN"):
                walk(rec, world, below)
            rec.op("UP")
            world["leaf"] = False
            if side == "LEFT":
                rec.op("LIST")

    return recorded({"leaf": False}, lambda rec, world: walk(rec, world, depth), seed)


def test_a_loops_body_becomes_a_program_named_after_what_it_does():
    proposal = propose(mailing(seed, 1 + seed % 4) for seed in range(30))
    assert list(proposal.induction.script.programs) == ["MAIN", "OPEN_to_NEXT"]
    assert stretches(run(proposal, mailing(99, 50))) == stretches(mailing(99, 50).actions)
    assert stretches(proposal.trees[3]) == stretches(mailing(3, 4).actions)


def test_a_block_that_stands_in_two_places_becomes_one_program():
    block = ["fill", "stir", "heat", "pour", "wipe"]
    proposal = propose([log(["on", *block, "rest", *block, "off"])] * 3)
    assert stretches(proposal.trees[0]) == [(1, 6), (7, 12)]
    assert list(proposal.induction.script.programs) == ["MAIN", "fill_to_wipe"]


def test_operations_that_pair_up_like_brackets_give_the_recursion():
    proposal = propose(walking(seed, 1 + seed % 4) for seed in range(24))
    assert run(proposal, walking(99, 40)) == walking(99, 40).actions


def test_a_recursive_call_is_given_the_values_that_it_uses():
    proposal = propose(hanoi(disks) for disks in (1, 2, 3, 4))
    assert len(stretches(run(proposal, hanoi(9)))) == 2**8 - 1


def test_a_noisy_log_gets_its_repeated_segments_and_no_script():
    rng, tasks = random.Random(0), [["open", "read", "close"], ["dial", "talk", "note", "hang"]]
    chosen = [rng.choices([*tasks, ["sip"], ["yawn"]], k=8) for _ in range(40)]
    proposal = propose(log([name for task in some for name in task]) for some in chosen)
    assert proposal.induction.script is None
    names = [action.name for action in proposal.trees[0] if action.kind == PUSH]
    assert names == [f"{task[0]}_to_{task[-1]}" for task in chosen[0] if len(task) > 1]


@settings(max_examples=60)
@given(st.lists(st.lists(st.sampled_from("aab"), max_size=40), min_size=1, max_size=8))
def test_segments_are_disjoint_and_each_program_is_one_sequence(logs):
    traces, spellings = list(map(log, logs)), {}
    for names, trace, found in zip(logs, traces, find_segments(traces, set()), strict=True):
        tree = build_tree(trace, found)
        assert [action for action in tree if action.kind == op("").kind] == trace.operations
        assert stretches(tree) == [one[1:] for one in found]
        for action, start, end in found:
            assert spellings.setdefault(action.name, names[start:end]) == names[start:end]


def test_a_cut_off_trace_leaves_its_last_call_open():
    trace = Trace([op("a"), op("b")], [{}] * 3)
    assert build_tree(trace, [Mark(call("P"), 1, 2)]) == [op("a"), call("P"), op("b")]


def test_a_new_name_is_never_one_that_is_taken():
    taken = {"a_to_b"}
    assert [new_name("ab", taken) for _ in range(2)] == ["a_to_b_2", "a_to_b_3"]


def test_one_mark_names_a_proposed_program_and_another_adds_one():
    traces = [mailing(seed, 1 + seed % 4).flat() for seed in range(30)]
    traces[3].marks = [Mark(call("SEND"), 5, 9), Mark(call("WRITE"), 7, 9)]
    proposal = propose(traces)
    assert list(proposal.induction.script.programs) == ["MAIN", "SEND", "WRITE"]
    names = [action.name for action in run(proposal, mailing(99, 20)) if action.kind == PUSH]
    assert names == ["SEND", "WRITE"] * 20
