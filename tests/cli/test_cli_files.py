"""Learning a recursive program from a trace file, and giving flat logs back as trees."""

from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import assert_error, npl, read_lines, write_lines

import npl_tf
from npl_tf.tasks import demonstrate


def trees(depth, count, *options):
    return read_lines(npl("data", "expression", "--depth", depth, "--traces", count, *options).out)


def svg_texts(path):
    root = ElementTree.parse(path).getroot()
    return ["".join(text.itertext()).strip() for text in root.iterfind(".//{*}text")]


def test_training_says_what_it_inferred(expression_run):
    result = expression_run[1]
    assert result.status == 0, result.err
    assert result.out.startswith("learned")
    for line in (
        "field 'symbol': category",
        "programs 'PRINT'",
        "1 annotated and 110 flat traces, validating on 15",
        "lattice limits: depth 4",
    ):
        assert line in result.err


def test_it_replays_far_deeper_trees(expression_run, tmp_path):
    file = write_lines(tmp_path / "deep.jsonl", *trees(300, 2))
    scores = npl("eval", expression_run[0], file, "--json").json
    assert (scores["exact"], scores["tree"], scores["operations"]) == (1, 1, 1)


def test_parse_gives_back_the_experts_trees_and_everything_else_unchanged(expression_run, tmp_path):
    expected = trees(40, 3)
    flat = [
        {**record, "meta": {"n": [i]}} for i, record in enumerate(trees(40, 3, "--annotated", 0))
    ]
    assert not any("call" in step for step in flat[0]["steps"])
    source, target = write_lines(tmp_path / "flat.jsonl", *flat), tmp_path / "parsed.jsonl"
    assert npl("parse", expression_run[0], source, "--out", target).status == 0
    for i, (record, expert) in enumerate(
        zip(read_lines(target.read_text()), expected, strict=True)
    ):
        assert 0.9 < record.pop("confidence") <= 1
        assert min(record.pop("call_confidence")) > 0.9
        assert record.pop("expected_errors") < 0.1
        assert record.pop("labelled_by").startswith("model ")
        assert record == {**expert, "meta": {"n": [i]}, "version": 2}
    assert len(npl_tf.prepare(npl_tf.read_traces(target)).train) == 3
    assert_error(npl("parse", expression_run[0], source, "--out", source), "replace the input")


def test_parse_drops_no_trace_and_ranks_the_doubtful(expression_run, tmp_path):
    good, cut, unknown, garbled = trees(3, 4, "--annotated", 0)
    del cut["steps"][5:]
    unknown["steps"][1]["op"] = "JUMP"
    garbled["steps"][:-1] = garbled["steps"][-2::-1]
    mine = {"program": "PRINT", "annotated": True, "steps": good["steps"]}
    file = write_lines(tmp_path / "logs.jsonl", good, cut, unknown, garbled, mine)
    result = npl("parse", expression_run[0], file)
    records = read_lines(result.out)
    assert result.status == 0
    assert records[1]["steps"] == cut["steps"]
    assert {"call": "PRINT"} in records[1]["open_tree"]
    assert [s["op"] for s in records[2]["steps"] if "op" in s] == [
        step["op"] for step in unknown["steps"][:-1]
    ]
    assert records[2]["unknown"] == ["unknown operation 'JUMP'"]
    assert "unknown operation 'JUMP', in 1" in result.err
    assert records[4] == {**mine, "confidence": 1.0}
    assert npl_tf.prepare(npl_tf.read_traces(write_lines(tmp_path / "again.jsonl", *records)))
    first, second = npl("parse", expression_run[0], file, "--least-sure", 2).out.splitlines()
    assert "line 3" in first
    assert "line 4" in second


def test_the_executor_goes_deeper_than_the_lattice(printer):
    task = npl_tf.Expression()
    (example,) = demonstrate(task, [task.sample(np.random.default_rng(0), 50)])
    trace = npl_tf.Codec(task.spec).decode(example)
    executor, operations, deepest = npl_tf.Executor(printer), [], 0
    for observation in trace.observations:
        operations.append(executor.step(observation))
        deepest = max(deepest, len(executor.calls[0]))
    assert operations == [*trace.operations, None]
    assert (deepest, executor.status) == (51, [npl_tf.Status.DONE])


def test_show_draws_a_parsed_trace_and_the_learned_graph(expression_run, tmp_path):
    file = write_lines(tmp_path / "flat.jsonl", *trees(2, 2, "--annotated", 0))
    assert (
        npl("show", expression_run[0], file, "--index", 1, "--out", tmp_path / "t.svg").status == 0
    )
    assert svg_texts(tmp_path / "t.svg").count("PRINT") >= 3  # the legend, the root and a callee
    assert npl("show", expression_run[0], "--out", tmp_path / "graph.png").status == 0
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("options", [[], ["--graph"]])
def test_names_stay_text_in_pictures(options, tmp_path):
    names = [r"$\frac{$", "<b>&amp;</b>", "_hidden", "名前"]
    steps = [{"obs": {}, "call": name} for name in names] + [{"op": "a\x00b"}]
    steps += [{"obs": {}, "call": "empty"}] + [{"return": True}] * 6
    file = write_lines(tmp_path / "names.jsonl", {"id": "$x^$", "steps": steps})
    assert npl("show", file, *options, "--out", tmp_path / "picture.svg") == (0, "", "")
    assert {*names, r"a\x00b", "empty"} <= set(svg_texts(tmp_path / "picture.svg"))


def test_bad_files_and_options_stop_before_any_training(tmp_path):
    out = ["--out", tmp_path / "run"]
    file = write_lines(tmp_path / "demos.jsonl", *trees(2, 2))
    assert_error(npl("train", file, *out, "--max-depth", 2), "line 1", "depth 3", "limit is 2")
    assert_error(npl("train", file, *out, "--kind", "symbol=quantity"), "line 1", "step 1")
    assert_error(npl("train", file, *out, "--kind", "symbl=category"), "'symbl'")
    assert_error(npl("train", tmp_path / "missing.jsonl", *out), "neither a file nor a task")
    assert_error(npl("train", "addition", *out, "--annotated", 161), "161 of 160")
    assert_error(npl("train", "addition", *out, "--seed", "x"), "--seed")
    assert not (tmp_path / "run").exists()
