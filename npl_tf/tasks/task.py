"""What a task provides: a Spec, a world, an expert and a sampler."""

import abc
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP, Action

Problem = Any  # hashable, and printable as its name
State = Any  # a nest of tensors whose first axis is the batch


class World(abc.ABC):
    """A batch of worlds in TensorFlow operations, which must compile under XLA."""

    spec: Spec

    @abc.abstractmethod
    def observe(self, state: State) -> tf.Tensor:
        """float32 `[batch, observation_size]`, as in `traces.examples`."""

    @abc.abstractmethod
    def apply(self, state: State, operation: tf.Tensor, args: tf.Tensor) -> State:
        """The state after one operation a world, with the same shapes.

        Args:
            state: The worlds before.
            operation: int32 `[batch]`, an index into the Spec's; -1 leaves that world alone.
            args: int32 `[batch, slot]`, indices into that operation's slots, else zeros.
        """

    def exhausted(self, state: State) -> tf.Tensor | bool:
        """bool `[batch]`: worlds that can take no more steps. Their runs are out of steps."""
        return False

    def perform(self, state: State, actions: tf.Tensor) -> State:
        """Applies those of `actions`, `[batch, action]`, that are operations."""
        is_operation = actions[:, 0] == OP
        args = tf.where(is_operation[:, None], actions[:, 2:], 0)
        after = self.apply(state, tf.where(is_operation, actions[:, 1], -1), args)
        return tf.nest.map_structure(lambda new, old: tf.ensure_shape(new, old.shape), after, state)


class Task(World):
    """A family of problems with an expert that solves them. Subclass it to add one."""

    name: str

    @abc.abstractmethod
    def sample(self, rng: np.random.Generator, size: int) -> Hashable:
        """A random problem of the given size, such as a number of digits."""

    @abc.abstractmethod
    def expert(self, problem: Problem) -> list[Action]:
        """Every action of the top-level program's run, its last return included."""

    @abc.abstractmethod
    def solution(self, problem: Problem) -> Any:
        """The right answer, found without the world."""

    @abc.abstractmethod
    def reset(self, problems: Sequence[Problem]) -> State:
        """The starting state, as arrays. Round sizes up with `bucket`, to compile less often."""

    @abc.abstractmethod
    def answers(self, state: State) -> list[Any]:
        """Reads each world's answer from a final state of NumPy arrays."""

    def max_steps(self, problem: Problem) -> int:
        """The actions that a run may take before it is out of steps."""
        return 2 * len(self.expert(problem)) + 100


class BuiltInTask(Task):
    """A task with standard splits, which the command and TFDS offer by name."""

    size_name: str  # the flag of `npl eval` that sets a problem's size
    default_traces: int
    default_annotated: int

    @abc.abstractmethod
    def parse(self, words: Sequence[str]) -> Problem:
        """The problem that the command line states."""

    @abc.abstractmethod
    def draw(self, seed: int, traces: int) -> Mapping[str, list[Problem]]:
        """The problems of the train, validation and test splits. None is in two of them."""

    def annotation_order(self, problems: Sequence[Problem], count: int) -> list[int]:
        """Which `count` of the training problems show their calls: those with the longest runs."""
        lengths = [len(self.expert(problem)) for problem in problems]
        return sorted(range(len(problems)), key=lambda index: -lengths[index])[:count]
