import dataclasses
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npl_tf
from npl_tf import RETURN, InputError, Mark, Trace, call, op
from npl_tf.traces import authorship
from npl_tf.traces.files import to_line
from npl_tf.traces.marks import calls_of
from npl_tf.traces.outlines.writing import outline_lines
from npl_tf.traces.records import from_record, to_step
from npl_tf.traces.trace import OP, PUSH, Action, places

WALK, PICK, SHIP, FETCH = op("walk"), op("pick", "red box", 2), op("ship"), call("FETCH")
SEEN = [{"left": n, "map": [[0, 0], [0, int(n < 2)]]} for n in (2, 2, 1, 1)]
FLAT = Trace([WALK, PICK, SHIP, RETURN], SEEN, extras={"id": "A1", "meta": {"by": "kim"}})
TREE = dataclasses.replace(FLAT, actions=[FETCH, WALK, PICK, RETURN, SHIP, RETURN], annotated=True)
PARSED = authorship.signed(dataclasses.replace(TREE, extras={**FLAT.extras, "confidence": 0.4}))
FETCHING = "    FETCH:\n        walk\n        pick(red box, 2)\n    ship\n"

EDITORS = {
    "none": lambda text: text,
    "Notepad": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n\n").rstrip("\n"),
    "tabs of 4": lambda text: text.replace(" " * 4, "\t"),
    "tabs of 8": lambda text: text.replace(" " * 8, "\t"),
    "indent of 2": lambda text: text.replace(" " * 4, " " * 2),
    "normalising": lambda text: unicodedata.normalize("NFC", text),
}

tricky = ["trace 0 flat", "a: nothing", "#", "a  b", " a", "true", "1", "1e3", "e\u0301", "\ud800"]
names = st.sampled_from(tricky) | st.text(' \t\r\n\\"#:(),a1.-\x85\u2028\ufeffé', min_size=1)
names |= st.text(min_size=1, max_size=4)
values = names | st.sampled_from(["", None, True, False]) | st.integers()
values |= st.floats(allow_nan=False, allow_infinity=False)
actions = st.builds(
    Action, st.sampled_from([OP, PUSH]), names, st.lists(values, max_size=2).map(tuple)
)


@st.composite
def trees(draw):
    steps, depth, seen = (
        [],
        0,
        st.dictionaries(names, values | st.lists(values, max_size=2), max_size=1),
    )
    for action in draw(st.lists(actions | st.just(RETURN), max_size=8)):
        if action != RETURN or depth:
            steps.append(action)
            depth += (action.kind == PUSH) - (action == RETURN)
    steps += [RETURN] * (depth + 1)
    trace = from_record({"annotated": True, "steps": list(map(to_step, steps))})
    trace.observations = [draw(seen) for _ in trace.observations]
    return dataclasses.replace(trace, program=draw(names), extras={"id": draw(values)})


def outline(*traces):
    return b"".join(outline_lines(enumerate(traces))).decode()


def rewritten(trace, body, state=None):
    heading = re.search(r"^trace 0 (\S+)(.*)$", outline(trace), re.MULTILINE)
    return f"trace 0 {state or heading[1]}{heading[2]}\n{body}"


@pytest.fixture(scope="module")
def apply(tmp_path_factory):
    path = tmp_path_factory.mktemp("outlines") / "o.txt"

    def applied(text, *traces):
        path.write_bytes(text.encode())
        return list(npl_tf.apply_outline(path, traces))

    return applied


@settings(max_examples=60, deadline=None)
@given(trees(), st.sampled_from(list(EDITORS)))
def test_an_unedited_outline_changes_nothing_and_an_accepted_one_gives_its_tree(
    apply, tree, editor
):
    flat, marks = tree.flat(), [one for one in calls_of(tree.actions) if one.start < one.end]
    opened = {**flat.extras, "open_tree": list(map(to_step, tree.actions[:-2]))}
    traces = [tree, flat, authorship.signed(tree), dataclasses.replace(flat, marks=marks)]
    traces.append(dataclasses.replace(flat, actions=flat.actions[:-1]))
    if tree.actions[-2:] == [RETURN] * 2:
        traces.append(dataclasses.replace(traces[-1], extras=opened))
    results = apply(EDITORS[editor](outline(*traces)), *traces)
    assert all(result is trace for result, trace in zip(results, traces, strict=True))

    text = outline(authorship.signed(tree)).replace("trace 0 model-labelled", "trace 0 annotated")
    if editor != "tabs of 8":  # in an edited trace, these may be refused as ambiguous
        assert list(map(to_line, apply(EDITORS[editor](text), flat))) == [to_line(tree)]


def test_an_outline_shows_each_action_beside_what_it_changed():
    assert re.sub(r"[0-9a-f]{16}| +(?= #)", "", outline(PARSED)).splitlines()[4:] == [
        "trace 0 model-labelled  # id 'A1', confidence 0.400",
        " # sees left=2, map=[[0, 0], [0, 0]]",
        "    FETCH:",
        "        walk",
        "        pick(red box, 2) # left=1, map[1][1]=1",
        "    ship",
    ]


def test_only_the_edited_traces_become_a_persons(apply):
    text = outline(PARSED, PARSED).replace("FETCH:", 'GET(1, "2", x):', 1)
    edited, same, unlisted = apply(text, FLAT, FLAT, TREE)
    assert edited == dataclasses.replace(
        TREE, actions=[call("GET", 1, "2", "x"), *TREE.actions[1:]]
    )
    assert (same, unlisted) == (FLAT, TREE)
    assert apply(rewritten(FLAT, FETCHING), FLAT) == [TREE]
    assert apply(rewritten(PARSED, FETCHING, "annotated"), PARSED) == [TREE]
    assert apply(rewritten(TREE, " walk\n pick(red box,2.0)\n ship", "flat"), TREE) == [FLAT]


def test_the_calls_of_a_partial_or_cut_off_trace_are_marks(apply):
    cut_off = dataclasses.replace(FLAT, actions=FLAT.actions[:-1])
    for trace, state in ((FLAT, "partial"), (cut_off, "flat")):
        marked = dataclasses.replace(trace, marks=[Mark(FETCH, 0, 2)])
        assert apply(rewritten(trace, FETCHING, state), trace) == [marked]
        with pytest.raises(InputError, match=r"line 6: .* must perform an operation"):
            apply(rewritten(trace, FETCHING + "    REST: nothing", state), trace)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("walk", "run", "line 3: the outline has `run` where trace 'A1' has `walk`"),
        ("2)", '"2")', "line 4: the outline has `pick"),
        ("    ship\n", "", "line 4: the outline has no more operations where"),
        ("ship\n", "ship\n    ship", "line 6: the outline has `ship` where .* no more"),
        ("FETCH:", "FETCH", "line 2: .* ends in a colon"),
        ("    FETCH:", "        FETCH:", "line 2: indent this call's actions"),
        ("    ship", "      ship", "line 5: the indentation matches no line above"),
        ("    ship", "\tship", "line 5: the nesting depends on a tab's width"),
        ("    ship", "ship", "line 5: expected a heading"),
        ("FETCH:", "FETCH(:", "line 2: cannot read"),
        ("FETCH:", "FETCH(1e999):", "line 2: .* must be finite"),
        ("FETCH:", '"":', "line 2: a name cannot be empty"),
        ("trace 0", "trace 1", "line 1: there is no trace 1"),
        (" flat ", " done ", "line 1: a heading says one of"),
        ("ship\n", "ship\ntrace 0 flat", "line 6: trace 0 is also at"),
    ],
)
def test_a_wrong_edit_is_refused_with_its_line(apply, old, new, message):
    with pytest.raises(InputError, match=message):
        apply(rewritten(FLAT, FETCHING).replace(old, new), FLAT)


def test_an_outline_of_another_or_an_older_file_replaces_no_ones_work(apply):
    edited = rewritten(FLAT, FETCHING.replace("FETCH", "GET"))
    assert apply(outline(FLAT), TREE) == apply(rewritten(FLAT, FETCHING), TREE) == [TREE]
    with pytest.raises(InputError, match="annotated since this outline was written"):
        apply(edited, TREE)
    assert apply(re.sub("[0-9a-f]{16}", "", edited), TREE)[0].actions[0] == call("GET")
    with pytest.raises(InputError, match="was not written from trace 'B2'"):
        apply(edited, dataclasses.replace(FLAT, extras={"id": "B2"}))
    with pytest.raises(InputError, match="delete its calls too"):
        apply(rewritten(TREE, FETCHING, "flat"), TREE)


def timed(trace):
    times = {place: {"time": step} for step, place in enumerate(places(trace.actions))}
    return dataclasses.replace(trace, step_extras=times)


def times_of(trace):
    return [trace.step_extras.get(place, {}).get("time") for place in places(trace.actions)]


def test_a_calls_time_follows_it_and_its_loss_is_told(apply):
    trace = timed(TREE)
    renamed = apply(rewritten(trace, FETCHING.replace("FETCH", "GET")), trace)[0]
    moved = apply(rewritten(trace, FETCHING.replace("    ship", "        ship")), trace)[0]
    assert (times_of(renamed), times_of(moved)) == ([0, 1, 2, 3, 4, 5], [0, 1, 2, 4, 3, 5])
    with pytest.warns(UserWarning, match="'FETCH', are gone"):
        (bare,) = apply(rewritten(trace, " walk\n pick(red box, 2)\n ship"), trace)
    assert bare.annotated
    assert times_of(bare) == [1, 2, 4, 5]


def test_renaming_reaches_every_kind_of_trace_and_keeps_its_author():
    partial = dataclasses.replace(FLAT, marks=[Mark(FETCH, 0, 2)])
    opened = Trace([WALK], SEEN[:2], extras={"open_tree": [{"call": "FETCH"}, {"op": "walk"}]})
    traces = [timed(TREE), PARSED, partial, opened]
    renamed = list(npl_tf.rename_programs(traces, {"FETCH": "GET", "MAIN": "ORDER"}))
    assert not any(b"FETCH" in line or b"GET" not in line for line in map(to_line, renamed))
    assert list(map(npl_tf.is_model_labelled, renamed)) == [False, True, False, False]
    assert list(npl_tf.rename_programs(renamed, {"GET": "FETCH", "ORDER": "MAIN"})) == traces
    with pytest.raises(InputError, match="no trace has a program 'walk'; they have 'FETCH'"):
        list(npl_tf.rename_programs(traces, {"walk": "run"}))
