import contextlib
import dataclasses
import functools
import io
import json
import logging
import subprocess
import sys
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import absl.logging
import numpy as np

import npl_tf
from npl_tf import RETURN, Codec, Field, Spec, Symbol, Trace, call, cli, op
from npl_tf.traces.records import from_record

ROOT = Path(__file__).parents[1]
FORMAT_1 = ROOT / "tests" / "data" / "format1"
COMMAND = [sys.executable, "-m", "npl_tf.cli"]
README_TRAINING = ["train", "addition", "--out", "runs/addition"]

# Every kind of field, and arguments on both operations and programs.
SPEC = Spec(
    fields=[
        Field("x", low=0, high=4),
        Field("colour", categories=["red", "blue", True]),
        Field("velocity", low=-1, high=1, shape=[2]),
        Field("map", categories=[0, 1], shape=[2, 2]),
    ],
    operations=[Symbol("A"), Symbol("B", [[1, True], ["u", "v", "w"]])],
    programs=[Symbol("MAIN"), Symbol("P", [["l", "r"]])],
)
OPERATIONS = [op("A"), op("B", 1, "w"), op("B", True, "u")]
CALLS = [call("MAIN"), call("P", "l"), call("P", "r")]


QUICK = dataclasses.replace(
    npl_tf.DEFAULT,
    model={"encoder": {"units": 16}, "controller": {"units": 16}},
    warm_up_steps=20,
    lattice_steps=20,
    harden_steps=60,
    steps_per_epoch=20,
)


def countdown(n, annotated, wrong=()):
    """MAIN calls STEP, which ticks once, until nothing is left."""
    steps = []
    for left in range(n, 0, -1):
        tick = {"obs": {"left": left}, "op": "TOCK" if left in wrong else "TICK"}
        around = (
            {"obs": {"left": left}, "call": "STEP"},
            {"obs": {"left": left - 1}, "return": True},
        )
        steps += [around[0], tick, around[1]] if annotated else [tick]
    return {"steps": [*steps, {"obs": {"left": 0}, "return": True}]}


def data_of(*records):
    return npl_tf.prepare(list(map(from_record, records)))


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def reset_logging():
    """Undoes what the command sets for its process."""
    logger = logging.getLogger("npl_tf")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)
    absl.logging.set_verbosity(absl.logging.WARNING)
    logging.root.setLevel(logging.WARNING)


def npl(*words, process=False):
    """Runs the command: in this process, unless its start-up is under test."""
    words = list(map(str, words))
    if process:
        done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, check=False)
        return Result(done.returncode, done.stdout, done.stderr)
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        warnings.catch_warnings(),
    ):
        try:
            cli.main(["npl", *words])
        except SystemExit as stop:
            status = stop.code
    reset_logging()
    return Result(status, out.buffer.getvalue().decode(), err.getvalue())


def without_script():
    """Within this context, `npl train` in this process trains the network alone."""
    return mock.patch("npl_tf.Recipe", functools.partial(npl_tf.Recipe, script=False))


def fit(recipe, *callbacks, reusing=None):
    """With `reusing`, an earlier model of the same data starts afresh, and nothing compiles."""
    model = recipe.reuse_model(reusing) if reusing else recipe.build_model()
    callbacks = [*recipe.callbacks, *callbacks]
    model.fit(recipe.dataset, epochs=recipe.epochs, callbacks=callbacks, shuffle=False, verbose=0)
    return model


def assert_error(result, *causes):
    """A failure with nothing on stdout, that ends in one line which names the causes."""
    assert result.status != 0
    assert result.out == ""
    assert "Traceback" not in result.err
    last = result.err.splitlines()[-1]
    assert last.startswith("npl: error: ")
    for cause in causes:
        assert cause in last


def random_observation(rng):
    observation = {
        "x": int(rng.integers(5)),
        "colour": ["red", "blue", True][rng.integers(3)],
        "velocity": (rng.integers(-4, 5, 2) / 4).tolist(),
        "map": rng.integers(2, size=(2, 2)).tolist(),
    }
    return {name: value if rng.random() < 0.8 else None for name, value in observation.items()}


def random_trace(shape, seed=0, annotated=True):
    """A trace of SPEC from a string: O for an operation, ( for a call and ) for a return."""
    rng = np.random.default_rng(seed)
    options = {"O": OPERATIONS, "(": CALLS, ")": [RETURN]}
    actions = [options[move][rng.integers(len(options[move]))] for move in shape]
    observations = [random_observation(rng) for _ in range(shape.count("O") + 1)]
    return Trace(actions, observations, annotated=annotated)


def random_example(shape, seed=0, annotated=True):
    return Codec(SPEC).encode(random_trace(shape, seed, annotated))


def write_lines(path, *records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def read_lines(text):
    return [json.loads(line) for line in text.splitlines()]
