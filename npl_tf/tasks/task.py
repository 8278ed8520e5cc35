"""What a task provides: a Spec, a world, an expert and a sampler."""

import abc
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.backend.strings import Faults, Tensors
from npl_tf.backend.tensors import choose_rows
from npl_tf.errors import InputError
from npl_tf.tasks.fit import misfit
from npl_tf.tasks.sampling import draw_distinct
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP, Action

Problem = Any  # hashable, and `str` of it is its name
State = Any  # a nest of tensors whose first axis is the batch


class Requests(NamedTuple):
    """A batch of a server's requests, as worlds that are ready to run."""

    state: State  # a row with a fault holds some harmless problem
    step_limits: tf.Tensor  # int32 [batch]
    faults: Faults  # a row's first becomes its status


class World(abc.ABC):
    """A batch of worlds in TensorFlow operations, which must compile under XLA."""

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
        is_operation, args = actions[:, 0] == OP, actions[:, 2:]
        args = choose_rows(is_operation, args, tf.zeros_like(args))
        after = self.apply(state, tf.where(is_operation, actions[:, 1], -1), args)
        return tf.nest.map_structure(_shaped_as, after, state)


def _shaped_as(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
    return new if new.shape == old.shape else tf.ensure_shape(new, old.shape)


class Task(World):
    """A family of problems, with an expert that solves them. Subclass it to add one.

    Attributes:
        name: Names the task in messages and run folders.
        spec: Its first program is the top-level one.
        size_name: What a problem's size measures, such as "digits".
        train_sizes, test_sizes: The sizes in the standard splits.
        num_traces, num_annotated, num_validation: How many traces those have by default.
        num_test: How many test traces there are of each size.
        example_request: One row of each input of a request for a whole run. With it,
            `read_requests` and `write_answers`, an export solves the task's problems by itself.
        max_served_depth: The most frames on the stack of such a run.
    """

    name: str
    spec: Spec
    size_name = "size"
    train_sizes: Sequence[int] = range(1, 6)
    test_sizes: Sequence[int] = (5, 10, 20, 50)
    num_traces = 128
    num_annotated = 8
    num_validation = 32
    num_test = 25
    example_request: Mapping[str, np.ndarray] | None = None
    max_served_depth = 64

    @abc.abstractmethod
    def sample(self, rng: np.random.Generator, size: int) -> Problem:
        """A random problem of the given size."""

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

    def perform(self, state: State, actions: tf.Tensor) -> State:
        # A model's own programs may take more arguments than any of the task's actions.
        return super().perform(state, actions[:, : self.spec.action_size])

    def max_steps(self, problem: Problem) -> int:
        """The actions that a run may take before it is out of steps."""
        return 2 * len(self.expert(problem)) + 100

    def parse(self, words: Sequence[str]) -> Problem:
        """The problem that the words of `npl run` state."""
        raise InputError(f"the task {self.name} reads no problems from words; give it a `parse`")

    def describe(self, problem: Problem, actions: Iterable[Action], answer: Any) -> str:
        """What `npl run` prints of a finished run."""
        return str(answer)

    def read_requests(self, inputs: Tensors) -> Requests:
        """In TensorFlow operations, which may use strings. A bad row must not make them raise."""
        raise InputError(f"the task {self.name} has an `example_request`, but no `read_requests`")

    def write_answers(self, state: State) -> Tensors:
        """The outputs by name, each `[batch, ...]`, from a final state."""
        raise InputError(f"the task {self.name} has an `example_request`, but no `write_answers`")

    def matching(self, spec: Spec) -> Task | None:
        """This task, with settings under which a model of `spec` can act in it, if it has any."""
        return None if misfit(spec, self.spec) else self

    def draw(self, seed: int, traces: int) -> dict[str, list[Problem]]:
        """The problems of the train, validation and test splits. None is in two of them.

        The training sizes share `traces` equally, except for any that runs out of problems.
        """
        rng, taken = np.random.default_rng(seed), set[Problem]()
        train: list[Problem] = []
        for done, size in enumerate(self.train_sizes):
            count = (traces - len(train)) // (len(self.train_sizes) - done)
            train += self.draw_size(rng, size, count, taken)
        validation = self.draw_size(rng, self.train_sizes[-1], self.validation_count(traces), taken)
        test = [p for n in self.test_sizes for p in self.draw_size(rng, n, self.num_test, taken)]
        return {"train": train, "validation": validation, "test": test}

    def validation_count(self, traces: int) -> int:
        """How many validation traces go with that many training traces."""
        return self.num_validation

    def draw_size(
        self, rng: np.random.Generator, size: int, count: int, taken: set[Problem]
    ) -> list[Problem]:
        """Up to `count` distinct problems outside `taken`, which they join."""
        return draw_distinct(functools.partial(self.sample, rng, size), count, taken)

    def annotation_order(self, problems: Sequence[Problem], count: int) -> list[int]:
        """Which `count` of the training problems show their calls: those with the longest runs."""
        lengths = [len(self.expert(problem)) for problem in problems]
        return sorted(range(len(problems)), key=lambda index: -lengths[index])[:count]
