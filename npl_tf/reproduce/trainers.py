"""Trains and tests one setting. Its seeds share a model, so that it is compiled once."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from npl_tf import baselines
from npl_tf.decoding.evaluation import evaluate_examples, evaluate_task
from npl_tf.model.npl import NPL
from npl_tf.reproduce.experiments import OBJECTIVES, SEQUENCE_METHODS, TUNING_DATA_SEED, Setting
from npl_tf.tasks import BUILT_IN, Addition, Task
from npl_tf.tasks.demonstrations import make_examples, unseen_problems
from npl_tf.training import DEFAULT, PAPER, Preset, Recipe
from npl_tf.training.driver import Draw, Driver, clear
from npl_tf.training.stages import TRACES_PER_BATCH, plain_plan

Result = dict[str, Any]


class ShortAddition(Addition):
    """Short enough for the paper's lattice to train in minutes."""

    train_sizes = range(1, 4)


TASKS: dict[str, Task] = {**BUILT_IN, "short-addition": ShortAddition()}

_CHANGES: dict[str, dict[str, Any]] = {
    "no-penalty": {"style_penalty": 0.0},
    "no-lattice": {"warm_up_steps": 400, "lattice_steps": 0},
    "one-hot": {"model": {"encoder": {"one_hot": True}}},
    **{
        f"{name}-alone": {"model": {"lattice": name}, "lattice_steps": 2100, "harden_steps": 0}
        for name in OBJECTIVES
    },
}
_EXAMPLES: dict[str, Callable[[Any], Any]] = {
    "npi": baselines.annotated_only,
    "flat-lstm": baselines.without_calls,
}


def preset_of(setting: Setting) -> Preset:
    preset = PAPER if setting.preset == "paper" else DEFAULT
    changes = dict(_CHANGES.get(setting.method, {}))
    if setting.rate:
        changes |= {"learning_rate": setting.rate, "weight_decay": setting.decay}
    if setting.data_seed == TUNING_DATA_SEED:
        changes["rounds"] = 1
    preset = dataclasses.replace(preset, **changes)
    preset = preset.with_steps(setting.steps) if setting.steps else preset
    if preset.rounds == 1 and not preset.paper_schedule:  # no extra round for a grid's detail
        encoder = {**preset.model.get("encoder", {}), "detail": False}
        preset = dataclasses.replace(preset, model={**preset.model, "encoder": encoder})
    return preset


class _Trainer:
    def __init__(self, setting: Setting) -> None:
        self.task = TASKS[setting.task]
        self.problems = self.task.draw(setting.data_seed, setting.traces)
        self.tests = {
            str(size): unseen_problems(
                self.task,
                size,
                setting.problems,
                data_seed=setting.data_seed,
                traces=setting.traces,
            )
            for size in setting.sizes
        }


class PolicyTrainer(_Trainer):
    """NPL, its ablations, NPI and the flat LSTM."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        train = make_examples(self.task, self.problems["train"], setting.annotated)
        self.train = _EXAMPLES.get(setting.method, list)(train)
        self.validation = make_examples(self.task, self.problems["validation"], 0)
        self.model: NPL | None = None

    def run(self, preset: Preset, seed: int) -> Result:
        recipe = Recipe(
            self.task.spec,
            self.train,
            self.validation,
            seed=seed,
            preset=preset,
            may_be_noisy=False,
            script=False,
        )
        model = self.model = recipe.reuse_model(self.model) if self.model else recipe.build_model()
        recipe.run(model, recipe.dataset)
        validation = evaluate_examples(model, self.validation)
        return {
            "steps": recipe.steps_done,
            "validation": {"exact": validation.exact, "operations": validation.operations},
            "test": {
                size: evaluate_task(model, self.task, p, engine="network")
                for size, p in self.tests.items()
            },
        }


class SequenceTrainer(_Trainer):
    """The sequence baselines, with the optimizer and the number of steps of the recipe's round."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        to_steps = baselines.s2s_easy if setting.method == "s2s-easy" else baselines.seq2seq
        sequences = {
            name: [to_steps(self.task, problem) for problem in problems]
            for name, problems in (self.problems | self.tests).items()
            if name != "test"
        }
        self.tokens = baselines.Tokens(sequences["train"])
        self.arrays = {name: self.tokens.encode(steps) for name, steps in sequences.items()}
        self.model = self.new_model(0)
        preset = preset_of(setting)
        self.model.compile_for_tokens(
            preset.optimizer(), steps_per_execution=preset.steps_per_epoch
        )

    def new_model(self, seed: int) -> baselines.SequenceLSTM:
        keras.utils.set_random_seed(seed)
        return baselines.SequenceLSTM(len(self.tokens), channels=self.arrays["train"][0].shape[2])

    def run(self, preset: Preset, seed: int) -> Result:
        run = _SequenceRun(self, preset, seed)
        self.model.set_weights(run.new_model(0).get_weights())
        clear(self.model.optimizer)
        shapes = [(TRACES_PER_BATCH, *array.shape[1:]) for array in self.arrays["train"]]
        run.run(self.model, run.dataset_of(tuple(tf.TensorSpec(s, tf.int32) for s in shapes)))
        return {
            "steps": run.steps_done,
            "validation": self.model.accuracy(*self.arrays["validation"]),
            "test": {size: self.model.accuracy(*self.arrays[size]) for size in self.tests},
        }


class _SequenceRun(Driver):
    def __init__(self, trainer: SequenceTrainer, preset: Preset, seed: int) -> None:
        epochs, steps = preset.round_steps // preset.steps_per_epoch, preset.steps_per_epoch
        super().__init__(plain_plan(preset.learning_rate, epochs), steps, seed)
        self._trainer, count = trainer, len(trainer.problems["train"])
        self._rows = np.random.default_rng(seed).integers(
            count, size=(epochs, steps, TRACES_PER_BATCH)
        )

    def new_model(self, round_index: int) -> baselines.SequenceLSTM:
        return self._trainer.new_model(self.seed)

    def draw(self) -> Draw:
        batches = [
            array[self._rows[self.progress.epoch]] for array in self._trainer.arrays["train"]
        ]
        return lambda: zip(*batches, strict=True)

    def validate(self) -> tuple[float, dict[str, float]]:
        scores = self.model.accuracy(*self._trainer.arrays["validation"])
        return scores["exact"] + 1e-6 * scores["operations"], {}  # the latter only breaks ties


def trainer_of(setting: Setting) -> PolicyTrainer | SequenceTrainer:
    return (SequenceTrainer if setting.method in SEQUENCE_METHODS else PolicyTrainer)(setting)
