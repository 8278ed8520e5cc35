"""The script's TensorFlow back end, against the interpreter and the tasks' experts."""

import dataclasses
import random

import numpy as np
import pytest
import tensorflow as tf
from helpers import FORMAT_1, assert_error, npl
from random_scripts import draw_case
from written_scripts import (
    ADDITION,
    EXPRESSION,
    NANOCRAFT,
    do,
    field,
    model_of,
    of,
    program,
    start,
)

import npl_tf
from npl_tf import Addition, Codec, Expression, Field, NanoCraft, Spec, Status, Symbol
from npl_tf.decoding.machine import INEXACT, STUCK, Machine
from npl_tf.decoding.values import ABSENT
from npl_tf.layers.stack_cell import Stack
from npl_tf.scripts.interpreter import Interpreter, ScriptRun
from npl_tf.scripts.script import END, Script
from npl_tf.tasks import built_in_task, demonstrate
from npl_tf.traces.spec import value_key
from npl_tf.traces.trace import OP, PAD, POP

DEPTH, ACTIONS = 5, 40


def exactly(action):
    return action[0], action[1], list(map(value_key, action[2]))


def interpreted(script, observations):
    """The first actions, the status if it ended with those, and each step's doubt."""
    run = ScriptRun(Interpreter(script), next(iter(script.programs)), max_depth=DEPTH, record=True)
    doubts = []
    for seen in observations:
        run.step(seen)
        if len(run.actions) >= ACTIONS:
            return list(map(exactly, run.actions[:ACTIONS])), "unfinished", doubts
        doubts.append(run.doubt)
        if run.status is not None:
            return list(map(exactly, run.actions)), run.status, doubts


def on_the_machine(script, spec, runs, compiled):
    """The same for a batch of runs, each with its own observations."""
    machine, columns = Machine(script, spec), {f.name: (f, span) for f, span in spec.columns}
    rows = np.stack([Codec(spec).encode_observations(seen) for seen in runs])

    @tf.function(jit_compile=compiled, autograph=False)
    def advance(rows, stack):
        def seen(name):
            return machine.values.read(columns[name][0], rows[:, columns[name][1]])

        move = machine.choose(seen, stack, stack.can_step())
        return move, machine.take(move, stack)

    top = machine.first_frames([next(iter(script.programs))] * len(runs))
    callers = tf.zeros([len(runs), DEPTH + 2, machine.frame_size], tf.float64)
    stack = Stack(top, callers, tf.ones([len(runs)], tf.int32))
    actions, doubts = [[] for _ in runs], [[None] for _ in runs]
    for _ in range(ACTIONS):
        move, stack = advance(rows[range(len(runs)), [len(one) - 1 for one in doubts]], stack)
        for run, (number, args, complete, doubt) in enumerate(
            zip(*(part.numpy().tolist() for part in move[:4]), strict=True)
        ):
            node = machine.nodes[number]
            doubts[run][-1] = doubts[run][-1] or machine.doubts[doubt] or None
            if complete and node.kind != PAD:
                args = [
                    a if a < ABSENT else machine.values.coded[int(a / ABSENT) - 1] for a in args
                ]
                actions[run].append(exactly((node.kind, node.name, args[: len(node.args)])))
                doubts[run] += [None] * (node.kind == OP)
    ends = {0: Status.DONE, STUCK: Status.UNKNOWN_ARGUMENT, DEPTH + 1: Status.STACK_OVERFLOW}
    for taken, depth, own in zip(actions, stack.depth.numpy(), doubts, strict=True):
        if len(taken) == ACTIONS:
            yield taken, "unfinished", own[: sum(kind == OP for kind, *_ in taken[:-1])]
        else:
            yield taken, ends[depth], own


def without_optional_arguments(script):
    config = script.get_config()
    for _, one in config["programs"]:
        one["nodes"] = [{**node, "optional": ()} for node in one["nodes"]]
    return Script.of(config)


def test_random_scripts_run_as_in_the_interpreter(seeds=range(12)):
    statuses, doubted = set(), 0
    for seed in seeds:
        script, spec, observations = draw_case(seed, steps=4 * ACTIONS)
        if seed % 3 == 0:
            script = without_optional_arguments(script)
        runs = [random.Random(run).sample(observations, ACTIONS + 1) for run in range(8)]
        expected = [interpreted(script, seen) for seen in runs]
        assert list(on_the_machine(script, spec, runs, seed % 6 == 0)) == expected, seed
        statuses |= {status for _, status, _ in expected}
        doubted += sum(any(doubts) for *_, doubts in expected)
    assert statuses == {"unfinished", Status.DONE, Status.UNKNOWN_ARGUMENT, Status.STACK_OVERFLOW}
    assert doubted > 10


@pytest.mark.parametrize("compiled", [False, True])
def test_reals_divide_as_in_python_and_a_huge_product_is_a_doubt(compiled):
    spec = Spec([Field("x"), Field("y")], [Symbol("A", [[0]] * 3)], [Symbol("MAIN")])
    x, y = field("x"), field("y")
    results = of("//", x, y), of("%", x, y), of("%", of("*", x, x), 7)
    script = Script(
        {"MAIN": program(start(1), do("A", *results, then=of("if", of("<", y, 0.1), END, END)))}
    )
    runs = [[{"x": x, "y": y}] * 2 for x, y in ((1, 0.1), (-7, 2), (7, -2), (2**30, 1))]
    *exact, (_, _, doubts) = on_the_machine(script, spec, runs, compiled)
    assert exact == [interpreted(script, seen) for seen in runs[:3]]
    assert doubts[0] == INEXACT


def spec_of_file(task, problems):
    return npl_tf.infer_spec(list(map(Codec(task.spec).decode, demonstrate(task, problems))))


@pytest.mark.parametrize(
    ("task", "script", "size"),
    [(Addition(), ADDITION, 30), (Expression(), EXPRESSION, 9), (NanoCraft(grid=5), NANOCRAFT, 5)],
)
def test_a_script_from_a_tasks_file_solves_it_as_the_expert_does(task, script, size):
    rng = np.random.default_rng(0)
    problems = [task.sample(rng, size) for _ in range(16)]
    model = model_of(spec_of_file(task, problems), script)
    assert model.spec != task.spec == built_in_task(model.spec).spec
    for problem, run in zip(problems, npl_tf.solve(model, task, problems), strict=True):
        assert Codec(task.spec).decode_actions(run.actions) == task.expert(problem)
        assert (run.status, run.answer) == (Status.DONE, task.solution(problem))
        doubted = script is EXPRESSION and "0" in problem
        assert run.doubt == ("it never met a zero" if doubted else None)


def test_an_argument_that_is_absent_or_not_the_tasks_stops_its_run():
    writes = do(
        "WRITE",
        "out",
        of("if", of("==", field("b"), 0), field("out"), of("+", field("a"), 5)),
        then=END,
    )
    model = model_of(Addition().spec, Script({"ADD": program(start(1), writes)}))
    runs = npl_tf.solve(model, Addition(), [Addition().parse(p) for p in ("11", "51", "10")])
    assert [(run.status, run.answer, run.actions[:, 0].tolist()) for run in runs] == [
        (Status.DONE, "6", [OP, POP]),
        *[(Status.UNKNOWN_ARGUMENT, None, [])] * 2,
    ]


def test_the_commands_choose_an_engine_and_report_doubts(tmp_path):
    model_of(Expression().spec, EXPRESSION).save(file := tmp_path / "model.keras")
    result = npl("run", file, "1+0")
    assert result.out == "(1+0)\n"
    assert "unsure: it never met a zero" in result.err
    scores = npl("eval", file, "--size", 0, "--count", 10, "--json").json
    assert (scores["engine"], scores["solved"], scores["unsure"]) == ("script", 1, 1)
    scores = npl("eval", file, "--size", 1, "--count", 1, "--json", "--engine", "network").json
    assert (scores["engine"], scores["solved"]) == ("network", 0)
    assert_error(npl("run", FORMAT_1, 1, 2, "--engine", "script"), "no script")


class Reordered(Addition):
    """Addition with fields, operations and values in reverse order, and digits as categories."""

    spec = Spec(
        [Field(one.name, categories=range(9, -1, -1)) for one in Addition.spec.fields[::-1]],
        [Symbol(one.name, [s[::-1] for s in one.slots]) for one in Addition.spec.operations[::-1]],
        [Addition.spec.programs[0], *Addition.spec.programs[:0:-1], Symbol("UNUSED", [[1]] * 3)],
    )

    def observe(self, state):
        return 9 - super().observe(state)[:, ::-1]

    def apply(self, state, operation, args):
        last = tf.gather([[0, 0], [3, 1], [3, 9]], operation + 1)
        return super().apply(state, tf.where(operation < 0, -1, 1 - operation), last - args[:, :2])


def test_a_network_acts_in_a_task_whose_spec_only_fits_its_own():
    model, task = npl_tf.load(FORMAT_1), Reordered()
    problem = task.parse(["958", "47"])
    (run,) = npl_tf.solve(model, task, [problem])
    assert (run.answer, run.doubt) == ("1005", None)
    assert Codec(task.spec).decode_actions(run.actions) == task.expert(problem)
    with pytest.raises(npl_tf.InputError, match="lacks the top-level program 'ADD'"):
        npl_tf.solve(model, Expression(), ["1"])


def test_a_category_that_the_network_never_saw_is_a_doubt():
    task = Expression()
    spec = dataclasses.replace(task.spec, fields=[Field("symbol", categories="1")])
    runs = npl_tf.solve(model_of(spec, None), task, ["1", "2"])
    assert [run.doubt for run in runs] == [None, "unknown category in symbol"]


def test_a_spec_with_anything_that_a_task_lacks_is_not_that_tasks():
    spec = Expression().spec
    changes = [
        {"fields": [Field("symbol", categories="1x")]},
        {"fields": [Field("symbol")]},
        {"fields": [Field("symbol", categories="1", shape=[2])]},
        {"operations": [Symbol("EMIT", ["x"])]},
        {"operations": [Symbol("EMIT")]},
        {"programs": [Symbol("MORE"), Symbol("PRINT")]},
    ]
    assert not any(built_in_task(dataclasses.replace(spec, **change)) for change in changes)
    proposed = dataclasses.replace(spec, programs=[Symbol("PRINT"), Symbol("MORE")])
    assert isinstance(built_in_task(proposed), Expression)
    partial = NanoCraft(partial=True, grid=4, colours=2)
    problems = [partial.sample(np.random.default_rng(seed), 4) for seed in range(20)]
    assert built_in_task(spec_of_file(partial, problems)) == partial
