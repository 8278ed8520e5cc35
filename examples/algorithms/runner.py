"""What the examples share: recording demonstrations, and judging a model in an algorithm's world.

Each example is also a command:

    python examples/algorithms/quicksort.py record quicksort.jsonl
    npl train quicksort.jsonl --out runs/quicksort
    python examples/algorithms/quicksort.py judge runs/quicksort
"""

import argparse
import json
import random
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import npl_tf


class World(Protocol):
    def observe(self) -> dict[str, Any]: ...

    def perform(self, name: str, *args: Any) -> None:
        """Raises `LookupError`, `TypeError` or `ValueError` if the operation is not possible."""

    def solved(self) -> bool: ...


class Policy(Protocol):
    def step(self, observation: dict[str, Any], /) -> Any:
        """An operation with a `name` and `args`, or None to stop."""


class Agent:
    """A demonstrator's only access to its world, so that it acts on what a model will see."""

    def __init__(self, world: World, recorder: npl_tf.Recorder) -> None:
        self._world, self._recorder = world, recorder

    def sees(self, field: str) -> Any:
        return self._world.observe()[field]

    def do(self, operation: str, *args: Any) -> None:
        self._recorder.op(operation, *args)
        self._world.perform(operation, *args)

    def call(self, program: Callable[..., None], *args: Any) -> None:
        """Runs `program(agent, *args)`, and records it under its name in capitals."""
        with self._recorder.call(program.__name__.upper(), *args):
            program(self, *args)


class Algorithm(NamedTuple):
    world: Callable[[int, random.Random], World]  # draws a problem of a size
    main: Callable[[Agent], None]  # the demonstrator's top-level program
    training_sizes: Sequence[int]
    test_size: int


def demonstrate(algorithm: Algorithm, size: int, seed: int | str) -> npl_tf.Trace:
    """The annotated trace of one problem."""
    world = algorithm.world(size, random.Random(seed))
    recorder = npl_tf.Recorder(world.observe, program=algorithm.main.__name__.upper(), id=seed)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 20 * size)  # the demonstrators loop by calling themselves
    try:
        algorithm.main(Agent(world, recorder))
    finally:
        sys.setrecursionlimit(limit)
    return recorder.finish()


def record(
    algorithm: Algorithm, *, annotated: int = 5, flat: int = 100, seed: int = 0
) -> list[npl_tf.Trace]:
    """Training traces. The annotated ones, which come first, are of the larger sizes."""
    rng, sizes = random.Random(seed), algorithm.training_sizes
    traces = []
    for index in range(annotated + flat):
        size = rng.choice(sizes[len(sizes) // 2 :] if index < annotated else sizes)
        trace = demonstrate(algorithm, size, f"train-{seed}-{index}")
        traces.append(trace if index < annotated else trace.flat())
    return traces


def solves(algorithm: Algorithm, policy: Policy, size: int, seed: int | str) -> bool:
    """Whether a policy solves a problem and stops, in about twice the demonstrator's operations."""
    world = algorithm.world(size, random.Random(seed))
    for _ in range(2 * len(demonstrate(algorithm, size, seed).operations) + 10):
        operation = policy.step(world.observe())
        if operation is None:
            return world.solved()
        try:
            world.perform(operation.name, *operation.args)
        except LookupError, TypeError, ValueError:
            break
    return False


def judge(
    algorithm: Algorithm, start: Callable[[], Policy], *, count: int = 10, size: int | None = None
) -> int:
    """How many of `count` new problems are solved. `start` makes a fresh policy for each."""
    size = algorithm.test_size if size is None else size
    return sum(solves(algorithm, start(), size, f"test-{index}") for index in range(count))


def command(algorithm: Algorithm, argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Records demonstrations, or judges a model.")
    actions = parser.add_subparsers(dest="action", required=True)
    recording = actions.add_parser("record", help="write a training file")
    recording.add_argument("file")
    recording.add_argument("--seed", type=int, default=0)
    judging = actions.add_parser("judge", help="run a trained model on larger problems")
    judging.add_argument("folder")
    judging.add_argument("--count", type=int, default=10)
    judging.add_argument("--size", type=int, default=algorithm.test_size)
    options = parser.parse_args(argv)
    try:
        if options.action == "record":
            npl_tf.write_traces(options.file, record(algorithm, seed=options.seed))
        else:
            model, problems = npl_tf.load(options.folder), {"count": options.count}
            problems["size"] = options.size
            solved = judge(algorithm, lambda: npl_tf.Executor(model), **problems)
            print(json.dumps({"solved": solved, **problems}))
    except npl_tf.InputError as error:
        parser.error(str(error))
