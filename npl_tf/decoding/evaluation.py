"""Scores a model against an expert's runs or against recorded traces."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npl_tf.decoding.greedy import run_groups, solve
from npl_tf.decoding.replay import replay
from npl_tf.decoding.scripted import Replayer, trace_of
from npl_tf.model.npl import NPL
from npl_tf.tasks.fit import run_spec
from npl_tf.tasks.task import Problem, Task
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example, as_examples
from npl_tf.traces.outcomes import Outcome, Scores, Status, compare


def replay_outcomes(model: NPL, examples: Sequence[Example]) -> list[Outcome]:
    """Runs the network on each example's recorded observations."""
    runs = zip(replay(model, examples), examples, strict=True)
    return [compare(run, example["actions"], bool(example["annotated"])) for run, example in runs]


def evaluate_examples(model: NPL, examples: Any, *, engine: str | None = None) -> Scores:
    """Replays unbatched examples, from a dataset or a list. `engine` is as for `solve`."""
    if not (script := model.script_for(engine)):
        return Scores.of(replay_outcomes(model, as_examples(examples)))
    replayer, codec = Replayer(script, model.spec), Codec(model.spec)
    return Scores.of([replayer.replay(trace_of(e, codec)).outcome for e in as_examples(examples)])


def evaluate_task(
    model: NPL, task: Task, problems: Sequence[Problem], *, engine: str | None = None
) -> dict[str, float]:
    """The shares `solved` (right answer), `exact` (the expert's operations) and `tree` (calls).

    `unsure` is the number of runs that had a `doubt`. `engine` is as for `solve`.
    """
    codec, totals = Codec(run_spec(model.spec, task.spec)), np.zeros(3)
    unsure = 0
    for indices, _, _ in run_groups([task.max_steps(problem) for problem in problems]):
        group = [problems[index] for index in indices]
        for problem, run in zip(group, solve(model, task, group, engine=engine), strict=True):
            outcome = compare(run, codec.encode_actions(task.expert(problem)), annotated=True)
            solved = run.status == Status.DONE and run.answer == task.solution(problem)
            totals += [solved, outcome.exact, bool(outcome.tree)]
            unsure += run.doubt is not None
    solved, exact, tree = (totals / len(problems)).tolist()
    return {"solved": solved, "exact": exact, "tree": tree, "unsure": unsure}
