"""Table 1's other columns: how far each objective is from the exact likelihood, and its cost."""

import dataclasses
import itertools
import timeit
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.layers.stack_cell import Stack, new_stack, step_stack
from npl_tf.model.npl import NPL
from npl_tf.reproduce.experiments import OBJECTIVES, Setting
from npl_tf.reproduce.trainers import TASKS, PolicyTrainer
from npl_tf.tasks.addition import Sum
from npl_tf.tasks.demonstrations import make_examples, unseen_problems
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example, depth_changes, make_batch
from npl_tf.traces.trace import OP, RETURN, call
from npl_tf.training import DEFAULT

_ROWS = 4096  # runs that are extended together
_EXACT = "all runs, enumerated"


def enumerated_loss(model: NPL, example: Example, max_steps: int) -> float:
    """A finished flat trace's negative log-likelihood, from each run by itself, with exact stacks.

    The runs are all those within the model's depth limit that take `max_steps` at most.
    """
    controller, depth, targets = model.controller.bind(), model.limits.depth, example["actions"]
    projected = controller.project(model.encoder(example["observations"]))
    calls = [
        call(program.name, *args)
        for program in model.spec.programs
        for args in itertools.product(*program.slots)
    ]
    moves = Codec(model.spec).encode_actions([RETURN, *calls])
    length = len(targets) - 1

    def total(stack: Stack, done: np.ndarray, mass: np.ndarray, steps_left: int) -> float:
        """The probability of these runs, summed over every way in which they can finish."""
        parents = np.repeat(np.arange(len(done)), len(moves) + 1)
        actions = np.tile(np.concatenate([targets[:1], moves]), (len(done), 1))
        performs = np.arange(len(parents)) % (len(moves) + 1) == 0
        actions[performs] = targets[done]
        frames = stack.depth.numpy()[parents] + depth_changes(actions)
        after = done[parents] + performs
        possible = (performs == (actions[:, 0] == OP)) & (frames <= depth)
        possible &= (length - after + frames < steps_left) & ((frames > 0) | (after == length))
        result = 0.0
        for start in range(0, possible.sum(), _ROWS):
            rows = np.flatnonzero(possible)[start : start + _ROWS]
            taken = tf.constant(actions[rows])
            _, logits, stacks = step_stack(
                controller,
                tf.gather(projected, done[parents[rows]]),
                _take(stack, parents[rows]),
                choose=lambda _, taken=taken: taken,  # type: ignore[misc]
            )
            log_probs = controller.choices.log_softmax(logits)
            masses = mass[parents[rows]] * np.exp(controller.choices.select(log_probs, taken))
            live = np.flatnonzero(frames[rows])
            result += masses[frames[rows] == 0].sum()
            if len(live):
                result += total(
                    _take(stacks, live), after[rows][live], masses[live], steps_left - 1
                )
        return result

    stack = new_stack(controller, tf.constant([example["program"]]), depth)
    return -float(np.log(total(stack, np.zeros(1, int), np.ones(1), max_steps)))


def _take(stack: Stack, rows: np.ndarray) -> Stack:
    return Stack(*(tf.gather(tensor, rows) for tensor in stack))


def compare_objectives(setting: Setting, seeds: int) -> dict[str, Any]:
    """Errors on one-digit sums without a carry, under the weights that end a warm-up.

    `early` is after one on the setting's annotated traces, and `late` after one on all traces.
    """
    task, count = TASKS[setting.task], max(setting.problems // 12, 1)
    unseen: list[Sum] = unseen_problems(task, 1, 100, traces=setting.traces)
    short = make_examples(task, [p for p in unseen if len(task.solution(p)) == 1][:count], 0)
    long = make_examples(task, unseen_problems(task, 10, count, traces=setting.traces), 0)
    warm_up = dataclasses.replace(DEFAULT, lattice_steps=0, harden_steps=0, rounds=1)
    rows: dict[str, dict[str, float]] = {name: {} for name in (_EXACT, *OBJECTIVES.values())}
    models: dict[str, NPL] = {}
    for stage, annotated in (("early", setting.annotated), ("late", setting.traces)):
        trainer = PolicyTrainer(setting._replace(method="npi", annotated=annotated, sizes=()))
        losses: dict[str, list[float]] = {name: [] for name in rows}
        for seed in range(seeds):
            trainer.run(warm_up, seed)
            assert trainer.model is not None
            models = models or {
                name: NPL(task.spec, trainer.model.limits, lattice=lattice)
                for lattice, name in OBJECTIVES.items()
            }
            for name, model in models.items():
                model.set_weights(trainer.model.get_weights())
                losses[name] += _losses(model, short).tolist()
            start, steps = timeit.default_timer(), model.num_steps(len(short[0]["observations"]))
            losses[_EXACT] += [enumerated_loss(model, example, steps) for example in short]
            rows[_EXACT]["ms_1_digit"] = 1e3 * (timeit.default_timer() - start) / len(short)
        for name, row in rows.items():
            row[f"{stage}_loss"] = float(np.mean(losses[name]))
            row[f"{stage}_error"] = float(np.abs(np.subtract(losses[name], losses[_EXACT])).mean())
    for name, model in models.items():
        rows[name]["ms_1_digit"] = _milliseconds(model, short)
        rows[name]["ms_10_digits"] = _milliseconds(model, long)
    return rows


def _losses(model: NPL, examples: list[Example]) -> np.ndarray:
    batch = make_batch(examples, len(examples), max(len(e["actions"]) for e in examples))
    return model.compiled_function(("losses",), model.flat_losses)(batch).numpy()


def _milliseconds(model: NPL, examples: list[Example]) -> float:
    """Of the forward pass, for one trace."""
    return 1e3 * min(timeit.repeat(lambda: _losses(model, examples), number=1)) / len(examples)
