"""The settings of a training run, and the plan of epochs that follows from them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import keras

from npl_tf.decoding.parsing import STYLE_PENALTY
from npl_tf.errors import InputError
from npl_tf.training import stages
from npl_tf.training.stages import STAGES, Epoch, Phase, as_round, falling_rates


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preset:
    """Change one with `dataclasses.replace`, or shorten it with `with_steps`.

    Attributes:
        model: Keyword arguments for `NPL`.
        learning_rate: Hardening's, at first. The other phases take half of it.
        warm_up_steps, lattice_steps, harden_steps: The phases of the first round.
        style_penalty: The strength, in nats, of the parser's prior during hardening.
        rounds: The most rounds. Each runs only if the last left training traces unlearned. Later
            rounds harden twice as long. Each starts from new weights, except the last.
        paper_schedule: Whether to train as in the paper's appendix A.5: one trace a step, a
            slow decay, and no hardening.
    """

    model: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    learning_rate: float = 2e-2
    weight_decay: float = 0.03
    gradient_norm: float | None = 1.0
    warm_up_steps: int = 300
    lattice_steps: int = 100
    harden_steps: int = 2000
    style_penalty: float = STYLE_PENALTY
    rounds: int = 3
    steps_per_epoch: int = 100
    paper_schedule: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.learning_rate < 1e38 or min(self.rounds, self.steps_per_epoch) < 1:
            raise InputError("the learning rate, rounds and steps an epoch must be above 0")
        if self.round_steps < 1:
            raise InputError("a preset needs steps in one phase at least")

    @property
    def round_steps(self) -> int:
        return self.warm_up_steps + self.lattice_steps + self.harden_steps

    def optimizer(self) -> keras.Optimizer:
        return keras.optimizers.AdamW(
            self.learning_rate, weight_decay=self.weight_decay, global_clipnorm=self.gradient_norm
        )

    def with_steps(self, steps: int) -> Preset:
        """One round of about `steps` steps, with the phases in the same proportions."""
        if steps < 1:
            raise InputError(f"steps must be at least 1, got {steps}")
        scale = steps / self.round_steps
        return dataclasses.replace(
            self,
            warm_up_steps=round(self.warm_up_steps * scale),
            lattice_steps=math.ceil(self.lattice_steps * scale),
            harden_steps=round(self.harden_steps * scale),
            rounds=1,
            steps_per_epoch=max(min(self.steps_per_epoch, steps // stages.LEAST_EPOCHS), 1),
        )

    def plan(self) -> list[Epoch]:
        """Every epoch that a run may take."""
        epochs: list[Epoch] = []
        for index in range(self.rounds):
            fresh = index == 0 or index < self.rounds - 1 or not self.harden_steps
            members = self._learn(index) if fresh else []
            epochs += as_round(members + self._harden(index), restart=fresh and index > 0)
        return epochs

    def hardening_alone(self, exact_after: int | None) -> list[Epoch]:
        """The plan where all trees are known, given the steps after which validation was exact.

        It lasts twice that long, and from half to all of `harden_steps`. Its rate falls only in
        its second half, so a shorter plan agrees with a longer one on the epochs that have passed.
        """
        most = self.harden_steps
        steps = min(max(2 * (exact_after or most), -(-most // 2)), most)
        rates = falling_rates(self.learning_rate, self._count(steps))
        return as_round([Epoch(0, rate, Phase.HARDEN) for rate in rates], restart=False)

    def _count(self, steps: int) -> int:
        return -(-steps // self.steps_per_epoch)

    def _learn(self, index: int) -> list[Epoch]:
        phase = Phase.ALTERNATE if self.paper_schedule else Phase.LATTICE
        rate = self.learning_rate * STAGES[phase].learning_rate
        count = self._count(self.lattice_steps * (1 + index))
        if self.paper_schedule:
            decays = (i * self.steps_per_epoch // stages.PAPER_DECAY_STEPS for i in range(count))
            first, rates = rate, [rate * stages.PAPER_DECAY**decay for decay in decays]
        else:
            first = self.learning_rate * STAGES[Phase.WARM_UP].learning_rate
            rates = [rate] * count if self.harden_steps else falling_rates(rate, count)
        warm_up = [Epoch(index, first, Phase.WARM_UP)] * self._count(self.warm_up_steps)
        return warm_up + [Epoch(index, rate, phase) for rate in rates]

    def _harden(self, index: int) -> list[Epoch]:
        count = self._count(self.harden_steps * (stages.LATER_HARDENING if index else 1))
        parses = [count * percent // 100 for percent in stages.PARSES]
        rates = enumerate(falling_rates(self.learning_rate, count))
        return [Epoch(index, rate, Phase.HARDEN, parse=i in parses) for i, rate in rates]


DEFAULT = Preset()

# Appendices A.2 and A.5. They give no number of steps, nor the sizes of the MLP and embedding.
PAPER = Preset(
    model={
        "lattice": "paper",
        "encoder": {"units": 128, "num_layers": 0, "one_hot": True},
        "controller": {
            "units": 128,
            "num_layers": 2,
            "embedding_size": 64,
            "mixer_units": 128,
            "program_key_size": 8,
            "state_noise": 0.0,
        },
    },
    learning_rate=1e-4,
    weight_decay=0.0,
    gradient_norm=None,
    warm_up_steps=1000,
    lattice_steps=100_000,
    harden_steps=0,
    rounds=1,
    paper_schedule=True,
)
