"""The Keras model: an encoder and a controller, trained on annotated and flat traces alike."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from npl_tf.backend import replicas
from npl_tf.backend.hardware import HOST
from npl_tf.errors import InputError
from npl_tf.layers import Controller, ObservationEncoder
from npl_tf.layers.controller import BoundController
from npl_tf.losses.annotated import annotated_loss
from npl_tf.losses.arcs import Decision
from npl_tf.losses.ctc_stack import ctc_stack_loss
from npl_tf.losses.linear_lattice import linear_lattice_loss
from npl_tf.losses.paper_lattice import paper_lattice_loss
from npl_tf.model.batches import Part, SplitBatch, check_batch, split_batch, split_batch_spec
from npl_tf.model.compiled import CompiledModel, batch_in
from npl_tf.model.stack_parser import StackParser
from npl_tf.prior.style import Style
from npl_tf.scripts.engines import TwoEngines
from npl_tf.scripts.script import Script
from npl_tf.traces.limits import MAX_LATTICE, Limits
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP, PAD, POP, PUSH

LATTICES = ("linear", "paper", "ctc")

# The paper's lattice and CTC allow this many times the steps that the annotated traces take.
_STEP_MARGIN = 1.1


@keras.saving.register_keras_serializable(package="npl_tf")
class NPL(CompiledModel, TwoEngines):
    """A neural program lattice.

    `fit`, `evaluate` and `predict` take padded batches of examples, annotated and flat mixed.
    The model's output is each trace's negative log-likelihood, and the loss is their mean, so
    `compile` needs an optimizer only. Losses always run under XLA.

    Args:
        spec: What the model sees and does.
        limits: The call trees that the lattice sums over, usually `Limits.of(dataset)`.
        lattice: "linear", "paper", or "ctc" for the paper's CTC + StackRNN objective.
        style: The prior over call trees that parsing uses: `style_of(dataset, spec)`.
        noisy: Whether its demonstrations were found to be noisy, so that it samples at repeats.
        script: The program as rules, which then acts in place of the network. A recipe sets the
            attribute of this name if it finds one, and more training discards it.
        encoder: Keyword arguments for the `ObservationEncoder`.
        controller: Keyword arguments for the `Controller`.

    Attributes:
        parser: What parses in place of the network, if a recipe found that it does so better.
            It is saved with the weights, and more training discards it.
    """

    def __init__(
        self,
        spec: Spec | Mapping[str, Any],
        limits: Limits | Mapping[str, Any],
        *,
        lattice: str = "linear",
        style: Style | Mapping[str, Any] | Iterable[Sequence[int]] = (),
        noisy: bool = False,
        script: Script | Mapping[str, Any] | None = None,
        encoder: Mapping[str, Any] | None = None,
        controller: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if lattice not in LATTICES:
            raise InputError(f"lattice must be one of {LATTICES}, got {lattice!r}")
        self.spec = Spec.of(spec)
        self.lattice = lattice
        self.noisy = noisy
        self.script = Script.of(script) if isinstance(script, Mapping) else script
        self.parser: StackParser | None = None
        self._expects_flat_parts = True
        self.style = Style.of(style)
        self.encoder_options = dict(encoder or {})
        self.controller_options = dict(controller or {})
        self.encoder = ObservationEncoder(self.spec, dtype=self.dtype, **self.encoder_options)
        self.controller = Controller(self.spec, dtype=self.dtype, **self.controller_options)
        self.encoder.build((None, self.spec.observation_size))
        self.controller.build((None, self.encoder.units))
        self.built = True
        self.set_limits(limits if isinstance(limits, Limits) else Limits(**limits))

    def _forget_findings(self) -> None:
        super()._forget_findings()
        self.script = self.parser = None

    def save_own_variables(self, store: Any) -> None:
        for name, array in self.parser.arrays().items() if self.parser else ():
            store[name] = array

    def load_own_variables(self, store: Any) -> None:
        self.parser = StackParser.of(store) if store.keys() else None

    def set_limits(self, limits: Limits) -> None:
        """Changes the lattice's limits, during `fit` too."""
        if limits != limits.capped():
            raise InputError(
                f"a lattice may have depth and transitions up to {MAX_LATTICE}, got {limits}; "
                "use limits.capped(), since running and parsing are not bound by them"
            )
        self.limits = limits
        self._trace_again()

    def set_detail(self, detail: bool) -> None:
        """Changes the encoder's option of that name, during `fit` too."""
        grids = [grid for grid in self.encoder.grids if grid.markers and grid.detail != detail]
        for grid in grids:
            grid.detail = self.encoder_options["detail"] = detail
        if grids:
            self._trace_again(everything=True)

    def expect_flat_parts(self, expected: bool) -> None:
        """Whether split batches may hold flat traces. Until they do, no lattice is traced."""
        if expected != self._expects_flat_parts:
            self._expects_flat_parts = expected
            self._trace_again()

    def action_losses(self, calls: Part, noise: tf.Tensor | None = None) -> tf.Tensor:
        """The negative log-probability of each action of some calls, `[row, step]`."""
        controller = self.controller.bind()
        observations, actions, frames = _time_major(calls, "observations", "actions", "frames")
        embeddings = tf.where(
            frames[..., :1] == PAD,
            controller.embed_program(frames[..., 1]),
            controller.embed_call(frames),
        )

        def log_prob(states: tf.Tensor) -> tf.Tensor:
            log_probs = controller.log_probs(tf.reshape(states, [-1, controller.state_size]))
            chosen = controller.choices.select(
                log_probs, tf.reshape(actions, [-1, actions.shape[2]])
            )
            return tf.reshape(chosen, tf.shape(actions)[:2])

        losses = annotated_loss(
            lambda inputs, state: controller.advance(inputs[0], inputs[1], state),
            log_prob,
            (controller.project(self.encoder(observations)), embeddings),
            actions[..., 0],
            state_size=controller.state_size,
            noise=noise,
        )
        return tf.transpose(losses)

    def flat_losses(self, flat: Part, noise: tf.Tensor | None = None) -> tf.Tensor:
        """The lattice's negative log-likelihood of each flat trace, `[row]`."""
        controller = self.controller.bind()
        observations, actions = _time_major(flat, "observations", "actions")
        inputs = {
            "projected": controller.project(self.encoder(observations)),
            "target": controller.choices.multi_hot(actions, self.dtype),
        }
        if noise is not None:
            inputs["noise"] = noise
        num_operations = tf.reduce_sum(tf.cast(actions[..., 0] == OP, tf.int32), axis=0)
        # CTC averages its inputs over the positions, but scores every position's operation.
        whole = {"target": inputs.pop("target")} if self.lattice == "ctc" else {}
        arguments = (
            lambda seen, *frame: _lattice_step(controller, seen | whole, *frame),
            inputs,
            controller.embed_program(flat["program"]),
            num_operations,
            tf.reduce_any(actions[..., 0] == POP, axis=0),
        )
        if self.lattice == "linear":
            return linear_lattice_loss(
                *arguments, state_size=controller.state_size, limits=self.limits
            )
        return (paper_lattice_loss if self.lattice == "paper" else ctc_stack_loss)(
            *arguments,
            state_size=controller.state_size,
            depth=self.limits.depth,
            num_steps=self.num_steps(num_operations + 1),
            max_steps=self.num_steps(tf.shape(actions)[0]),
        )

    def num_steps(self, num_observations: Any) -> Any:
        """T, for the paper's lattice and for CTC."""
        hundredths = math.ceil(100 * _STEP_MARGIN * self.limits.steps_per_operation)
        return (num_observations * hundredths + 99) // 100

    def call(self, batch: Mapping[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        parts = self._split(batch)
        losses = [self._run_part(name, part, training, False)[0] for name, part in parts.items()]
        return tf.add_n(losses)[: tf.shape(batch["program"])[0]]

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        data = batch_in(data)
        if replicas.count() > 1 and "calls" not in data:
            data = replicas.gather_batch(data)
        parts = self._split(data)
        # The weights of a split batch already sum to 1, so its loss needs no averaging.
        count = tf.cast(1 if "calls" in data else tf.size(data["program"]), self.dtype)
        idle = ["flat"] if "calls" in data and not self._expects_flat_parts else []
        results = [
            self._nothing(part, True) if name in idle else self._run_part(name, part, True, True)
            for name, part in parts.items()
        ]
        return self.learn(results, count)

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        return self.score(self.call(batch_in(data)))

    def _split(self, data: Any) -> SplitBatch:
        if isinstance(data, Mapping) and "calls" in data:
            return dict(data)
        expected = {"observations": self.spec.observation_size, "actions": self.spec.action_size}
        for key, width in expected.items():
            shape = data[key].shape if isinstance(data, Mapping) and key in data else None
            if shape is None or len(shape) != 3 or shape[2] != width:
                raise InputError(
                    f"expected a dictionary whose {key!r} is [batch, steps, {width}], got {shape}; "
                    "use dataset.padded_batch(n), on examples of the model's own Spec"
                )
        with tf.device(HOST):
            check_batch(data, self.spec, self.controller.choices.is_known(data["actions"]))
            return split_batch(data)

    def part_program(self, name: str, training: bool = True, differentiate: bool = True) -> Any:
        """The XLA program from a part to its weighted losses `[row]` and their sum's gradients."""
        perturb = training and self.controller.state_noise > 0

        def compute(part: Part) -> tuple[tf.Tensor, list[tf.Tensor]]:
            noise, weight = None, tf.cast(part["weight"], self.dtype)
            if perturb:
                noise = self.controller.noise(tf.gather(tf.shape(part["actions"]), [1, 0]))
                noise *= tf.cast(part["noise"][:, None], self.dtype)
            if differentiate and replicas.count() > 1:
                rows, real = replicas.own_rows(tf.size(weight))
                part = {key: tf.gather(tensor, rows) for key, tensor in part.items()}
                weight = tf.gather(weight, rows) * tf.cast(real, self.dtype)
                noise = None if noise is None else tf.gather(noise, rows, axis=1)

            def losses() -> tf.Tensor:
                if name == "flat":
                    return weight * self.flat_losses(part, noise)
                return weight * tf.reduce_sum(self.action_losses(part, noise), axis=1)

            return self.with_gradients(losses, differentiate)

        return self.compiled_function(
            (name, perturb, differentiate, self.limits if name == "flat" else None),
            compute,
            input_signature=[split_batch_spec(self.spec)[name]],
        )

    def _run_part(
        self, name: str, part: Part, training: bool, differentiate: bool
    ) -> tuple[tf.Tensor, Sequence[tf.Tensor]]:
        program = self.part_program(name, training, differentiate)
        with tf.device(HOST):
            part = {**part, "observations": tf.cast(part["observations"], tf.float32)}
            used = tf.reduce_any(part["weight"] != 0)
        return tf.cond(used, lambda: program(part), lambda: self._nothing(part, differentiate))

    def _nothing(self, part: Part, differentiate: bool) -> tuple[tf.Tensor, Sequence[tf.Tensor]]:
        """The result of a part whose weights are all zero."""
        zeros = [tf.zeros(w.shape, self.dtype) for w in self.trainable_weights if differentiate]
        return tf.zeros_like(part["weight"], self.dtype), zeros

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "spec": self.spec.get_config(),
            "limits": dataclasses.asdict(self.limits),
            "lattice": self.lattice,
            "style": self.style.get_config(),
            "noisy": self.noisy,
            "script": self.script and self.script.get_config(),
            "encoder": dict(self.encoder_options),
            "controller": dict(self.controller_options),
        }


def _time_major(part: Part, *keys: str) -> list[tf.Tensor]:
    return [tf.transpose(part[key], [1, 0, 2]) for key in keys]


def _lattice_step(
    controller: BoundController, inputs: Part, embedding: tf.Tensor, state: tf.Tensor | None
) -> Decision:
    if state is not None and "noise" in inputs:
        state += inputs["noise"]
    state = controller.advance(inputs["projected"], embedding, state)
    log_probs = controller.log_probs(state)
    return Decision(
        state=state,
        log_op=tf.reduce_sum(log_probs * inputs["target"], axis=-1),
        log_push=controller.choices.of_kind(log_probs, PUSH),
        log_pop=controller.choices.of_kind(log_probs, POP),
        callee=controller.embed_expected_call(log_probs),
    )
