"""Replays our XLA programs where there is JAX but no TensorFlow, such as on a borrowed GPU.

    python benchmarks/replay.py write DIR    # with TensorFlow, on any machine
    python benchmarks/replay.py run DIR      # with JAX and NumPy alone

`write` stores each lattice's loss and gradients as a GPU would get them, with the CPU's results for
the smallest case. `run` prints a JSON line a program: its times, and its error against those.
"""

import argparse
import functools
import itertools
import sys
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from timing import best_seconds, report

TOLERANCE = 1e-4  # of each result's largest entry


def write(options: argparse.Namespace) -> None:
    from npl_tf.cli.environment import configure_tensorflow

    configure_tensorflow()
    import tensorflow as tf

    import npl_tf
    from npl_tf.backend import hardware
    from npl_tf.tasks import demonstrate
    from npl_tf.traces.examples import flatten, make_batch

    options.folder.mkdir(parents=True, exist_ok=True)
    task, rng = npl_tf.Addition(), np.random.default_rng(0)
    sizes = sorted(itertools.product(options.digits, options.batches))
    for lattice, (digits, rows) in itertools.product(options.lattices, sizes):
        experts = demonstrate(task, [task.sample(rng, digits, uneven=False) for _ in range(16)])
        controller = {"units": options.units, "num_layers": options.layers}
        model = npl_tf.NPL(
            task.spec, npl_tf.Limits.of(experts), lattice=lattice, controller=controller
        )
        traces = list(itertools.islice(itertools.cycle(map(flatten, experts)), rows))
        part = make_batch(traces, rows, max(len(trace["actions"]) for trace in traces))
        part = {**part, "weight": np.full(rows, 1 / rows, np.float32)}
        part["noise"] = np.zeros(rows, np.float32)
        del part["annotated"]
        part = tf.nest.map_structure(tf.constant, part)
        expected = []
        if (digits, rows) == sizes[0]:
            expected = tf.nest.flatten(model.part_program("flat", training=False)(part))
        twin = npl_tf.NPL.from_config(model.get_config())
        twin.set_weights(model.get_weights())
        with mock.patch.object(hardware, "on_gpu", lambda: True):
            program = twin.part_program("flat", training=False)
            text = program.experimental_get_compiler_ir(part)(stage="stablehlo")
        variables = {weight.value.handle.ref(): weight for weight in twin.weights}
        captured = program.get_concrete_function().captured_inputs
        inputs = [*tf.nest.flatten(part), *(variables.get(one.ref(), one) for one in captured)]
        arrays = {f"input_{i:03}": np.asarray(one) for i, one in enumerate(inputs)}
        arrays |= {f"expected_{i:03}": np.asarray(one) for i, one in enumerate(expected)}
        name = options.folder / f"{lattice}-{digits:03}-digits-batch-{rows:04}.npz"
        np.savez_compressed(name, program=np.bytes_(text.encode()), rows=rows, **arrays)  # type: ignore[arg-type]


def replayed(path: Path, exact: bool) -> Iterator[tuple[str, Any]]:
    """One program's figures. Unless `exact`, a GPU multiplies in TF32, as TensorFlow lets it."""
    import jax
    import jax.extend
    from jaxlib import xla_client

    stored, backend = np.load(path), jax.extend.backend.get_backend()
    text = stored["program"].item().decode()
    if exact:
        text = text.replace("precision = [DEFAULT, DEFAULT]", "precision = [HIGHEST, HIGHEST]")
    inputs, expected = (
        [stored[k] for k in sorted(stored) if k.startswith(p)] for p in ("in", "ex")
    )
    start, devices = timeit.default_timer(), xla_client.DeviceList((backend.devices()[0],))
    executable = backend.compile_and_load(text, devices, xla_client.CompileOptions())
    yield "device", backend.devices()[0].device_kind
    yield "compile_seconds", timeit.default_timer() - start
    execute = functools.partial(executable.execute, [jax.device_put(one) for one in inputs])
    yield (
        "ms_a_trace",
        1e3 * best_seconds(lambda: jax.block_until_ready(execute())) / stored["rows"],
    )
    if expected:
        pairs = zip(execute(), expected, strict=True)
        errors = [np.abs(np.asarray(a) - b).max() / (np.abs(b).max() or 1) for a, b in pairs]
        yield "error", float(np.max(errors))


def run(options: argparse.Namespace) -> None:
    import jax

    paths, agree = sorted(options.folder.glob("*.npz")), True
    if not paths:
        sys.exit(f"{options.folder} holds no program; make some with `write`")
    for path in paths:
        for exact in (True, False) if "expected_000" in np.load(path) else (False,):
            try:
                figures = dict(replayed(path, exact))
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                figures = {"out_of_memory": True}
            report(path.stem, exact_products=exact, **figures)
            agree &= not exact or figures.get("error", np.inf) < TOLERANCE
    if not agree:
        sys.exit("the results differ from the CPU's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("action", choices=["write", "run"])
    add("folder", type=Path)
    add("--lattices", nargs="+", choices=["linear", "paper"], default=["linear", "paper"])
    add("--digits", type=int, nargs="+", default=[10, 30, 100])
    add("--batches", type=int, nargs="+", default=[16, 256, 4096])
    add("--units", type=int, default=128)
    add("--layers", type=int, default=2)
    options = parser.parse_args()
    {"write": write, "run": run}[options.action](options)


if __name__ == "__main__":
    main()
