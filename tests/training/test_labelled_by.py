"""Training with no annotated trace."""

import dataclasses
import logging

import pytest
from helpers import QUICK, fit, npl
from noisy_logs import noisy_traces
from small_worlds import mailing

import npl_tf
from npl_tf.traces.authorship import signed
from npl_tf.traces.marks import calls_of
from npl_tf.traces.outcomes import Scores
from npl_tf.training.report import Report

BRIEF = dataclasses.replace(QUICK, lattice_steps=0, harden_steps=20, rounds=1)
MAILINGS = [mailing(seed, 1 + seed % 4) for seed in range(30)]


def programs(spec):
    return [program.name for program in spec.programs]


def test_flat_traces_alone_give_a_script_whose_calls_are_proposals(caplog):
    recipe = npl_tf.Recipe(*npl_tf.prepare([one.flat() for one in MAILINGS]), preset=BRIEF)
    model, long = fit(recipe), mailing(99, 50)
    assert programs(model.spec) == ["MAIN", "OPEN_to_NEXT"]
    assert (recipe.report.verdict, recipe.report.train.tree) == ("learned", None)
    with caplog.at_level(logging.WARNING, "npl_tf"):
        assert npl_tf.evaluate_traces(model, [long.flat()]).scores.exact == 1
        assert not caplog.messages
        (parsed,) = npl_tf.annotate(model, [long.flat()])
    assert "proposals" in caplog.text
    for engine in ("script", "network"):  # a person's other names do not spoil the operations
        flat, named = (
            npl_tf.evaluate_traces(model, [t], engine=engine) for t in (long.flat(), long)
        )
        assert named.scores == dataclasses.replace(flat.scores, tree=0)
        assert (named.unreadable, len(named.divergences)) == ([], 1)
    assert [one[1:] for one in calls_of(parsed.actions)] == [
        one[1:] for one in calls_of(long.actions)
    ]


def test_a_task_is_learned_run_and_exported_with_no_annotation(tmp_path):
    run = tmp_path / "run"
    assert npl("train", "addition", "--annotated", 0, "--steps", 24, "--out", run).status == 0
    assert npl("run", run, "9" * 50, 1)[:2] == (0, "1" + "0" * 50 + "\n")
    assert npl("eval", run, "--digits", 60, "--count", 8, "--json").json["exact"] == 1
    assert npl("export", run, tmp_path / "models").status == 0


def test_a_noisy_log_gets_a_parser_of_its_segments_and_no_estimate():
    traces = noisy_traces(60, 0)
    recipe = npl_tf.Recipe(*npl_tf.prepare(traces), preset=BRIEF)
    model = fit(recipe)
    assert recipe.report.verdict == "parses only"
    assert model.assessment.parsing["span_f1"] is None
    assert any(calls_of(parsed.actions) for parsed in npl_tf.annotate(model, traces))


def test_without_a_script_a_proposal_is_never_learned():
    perfect = Scores(10, 1.0, 1.0, 1.0)
    assert Report.of(perfect, perfect, 100, False).of_proposal(True).verdict == "unconfirmed"


def test_trees_that_a_model_labelled_are_not_learned_from():
    traces = [*MAILINGS[:2], *map(signed, MAILINGS[2:])]
    _, train, validation = npl_tf.prepare(traces)
    assert sum(example["annotated"] for example in train + validation) == 2
    assert programs(npl_tf.prepare(traces[2:]).spec) == ["MAIN"]


def test_the_network_alone_needs_an_annotated_trace():
    with pytest.raises(npl_tf.InputError, match="no training trace is annotated"):
        npl_tf.Recipe(*npl_tf.prepare([one.flat() for one in MAILINGS]), script=False)
