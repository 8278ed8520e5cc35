"""The worlds, demonstrators and runner in examples/algorithms."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import npl_tf
from npl_tf.scripts.induction import induce
from npl_tf.scripts.printing import python_module
from npl_tf.traces.inference import infer_spec
from npl_tf.traces.trace import PUSH, op

FOLDER = Path(__file__).parents[1] / "examples" / "algorithms"
sys.path.append(str(FOLDER))
runner = __import__("runner")


@pytest.fixture(params=["quicksort", "topological_sort", "dijkstra"])
def algorithm(request):
    return __import__(request.param).ALGORITHM


def replaying(operations):
    remaining = iter(operations)
    return SimpleNamespace(step=lambda observation: next(remaining, None))


def test_the_demonstrator_solves_small_and_large_problems(algorithm):
    for size in (*algorithm.training_sizes, algorithm.test_size):
        operations = runner.demonstrate(algorithm, size, size).operations
        assert runner.solves(algorithm, replaying(operations), size, size)


def test_stopping_early_never_stopping_and_impossible_operations_fail(algorithm):
    operations = runner.demonstrate(algorithm, 30, 0).operations
    for wrong in (operations[:20], operations * 3, [*operations, op("FLY")]):
        assert not runner.solves(algorithm, replaying(wrong), 30, 0)
    assert runner.judge(algorithm, lambda: replaying([]), count=2, size=30) == 0


def test_five_annotated_traces_name_every_program(algorithm):
    def programs(*traces):
        return {a.name for trace in traces for a in trace.actions if a.kind == PUSH}

    traces = runner.record(algorithm, flat=3)
    assert [trace.annotated for trace in traces] == [True] * 5 + [False] * 3
    assert programs(*traces) == programs(runner.demonstrate(algorithm, 30, 0))
    assert traces == runner.record(algorithm, flat=3) != runner.record(algorithm, flat=3, seed=1)


def test_the_exported_script_solves_a_large_problem(algorithm):
    traces, module = runner.record(algorithm), {"__name__": "policy"}
    exec(python_module(induce(traces).script, infer_spec(traces)), module)
    assert runner.judge(algorithm, module["Executor"], count=1) == 1


def test_the_command_records_without_tensorflow(tmp_path):
    file = tmp_path / "dijkstra.jsonl"
    command = [sys.executable, "-X", "importtime", FOLDER / "dijkstra.py", "record", file]
    assert (
        "tensorflow"
        not in subprocess.run(command, check=True, capture_output=True, text=True).stderr
    )
    assert len(list(npl_tf.read_traces(file))) == 105
