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
from npl_tf.training.pools import TRACES_PER_BATCH
from npl_tf.training.presets import falling_rates
from npl_tf.training.resumable import clear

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
    return preset.with_steps(setting.steps) if setting.steps else preset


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
        )
        model = self.model = recipe.reuse_model(self.model) if self.model else recipe.build_model()
        model.fit(
            recipe.dataset,
            epochs=recipe.epochs,
            callbacks=recipe.callbacks,
            shuffle=False,
            verbose=0,
        )
        validation = evaluate_examples(model, self.validation)
        return {
            "steps": recipe.steps_done,
            "validation": {"exact": validation.exact, "operations": validation.operations},
            "test": {size: evaluate_task(model, self.task, p) for size, p in self.tests.items()},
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
        self.model = self._new_model(0)
        preset = preset_of(setting)
        self.model.compile_for_tokens(
            preset.optimizer(), steps_per_execution=preset.steps_per_epoch
        )

    def _new_model(self, seed: int) -> baselines.SequenceLSTM:
        keras.utils.set_random_seed(seed)
        return baselines.SequenceLSTM(len(self.tokens), channels=self.arrays["train"][0].shape[2])

    def run(self, preset: Preset, seed: int) -> Result:
        model, scores, weights = self.model, [], []
        model.set_weights(self._new_model(seed).get_weights())
        clear(model.optimizer)
        rates = falling_rates(preset.learning_rate, preset.round_steps // preset.steps_per_epoch)
        shape = len(rates) * preset.steps_per_epoch, TRACES_PER_BATCH
        drawn = np.random.default_rng(seed).integers(len(self.problems["train"]), size=shape)
        batches = tuple(array[drawn] for array in self.arrays["train"])

        def validate(*_: Any) -> None:
            scores.append(model.accuracy(*self.arrays["validation"]))
            weights.append(model.get_weights())

        model.fit(
            tf.data.Dataset.from_tensor_slices(batches),
            epochs=len(rates),
            steps_per_epoch=preset.steps_per_epoch,
            callbacks=[
                keras.callbacks.LearningRateScheduler(lambda epoch, _: rates[epoch]),
                keras.callbacks.LambdaCallback(on_epoch_end=validate),
            ],
            shuffle=False,
            verbose=0,
        )
        best = max(range(len(scores)), key=lambda epoch: (*scores[epoch].values(), epoch))
        model.set_weights(weights[best])
        return {
            "steps": shape[0],
            "validation": scores[best],
            "test": {size: model.accuracy(*self.arrays[size]) for size in self.tests},
        }


def trainer_of(setting: Setting) -> PolicyTrainer | SequenceTrainer:
    return (SequenceTrainer if setting.method in SEQUENCE_METHODS else PolicyTrainer)(setting)
