"""Times the default lattice against the paper's: forward and backward, per addition trace.

    python benchmarks/lattices.py

Both use one 2×128 controller under XLA, with L = 3, and no noise. The paper's runs for 1.1 times
the true run's steps. A batch holds traces of one length, so that neither pays for padding.
"""

import argparse
import collections
import json
import math

from npl_tf.cli.environment import configure_tensorflow

configure_tensorflow()

import numpy as np
import tensorflow as tf
from timing import best_seconds

import npl_tf
from npl_tf.tasks import demonstrate
from npl_tf.traces.examples import Example, flatten, make_batch

CONTROLLER = {"units": 128, "num_layers": 2}
BATCHES = {
    10: {"linear": [64, 256, 512], "paper": [1, 4, 8]},
    40: {"linear": [64, 256], "paper": [1]},
}


def typical_examples(task: npl_tf.Addition, digits: int) -> list[Example]:
    """Annotated examples that all have the commonest number of actions."""
    rng = np.random.default_rng(digits)
    examples = demonstrate(task, [task.sample(rng, digits, uneven=False) for _ in range(2000)])
    common, _ = collections.Counter(len(e["actions"]) for e in examples).most_common(1)[0]
    return [example for example in examples if len(example["actions"]) == common]


def step_flops(model: npl_tf.NPL, fresh: bool) -> int:
    """Of the matrix products at one node, forward and backward."""
    skipped = ("observation_kernel", "recurrent_kernel") if fresh else ("observation_kernel",)
    weights = [w for w in model.controller.weights if len(w.shape) == 2]
    return 6 * sum(math.prod(w.shape) for w in weights if not w.name.startswith(skipped))


def time_lattice(
    task: npl_tf.Task, lattice: str, examples: list[Example], batch: int
) -> dict[str, float]:
    limits = npl_tf.Limits.of(examples[:1])
    model = npl_tf.NPL(task.spec, limits, lattice=lattice, controller=CONTROLLER)
    length = len(examples[0]["observations"])
    flat = make_batch([flatten(examples[i % len(examples)]) for i in range(batch)], batch, length)
    flat = tf.nest.map_structure(tf.constant, flat)

    @tf.function(jit_compile=True, autograph=False)
    def gradients(flat: dict[str, tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model.flat_losses(flat))
        return loss, tape.gradient(loss, model.trainable_weights)

    seconds = best_seconds(lambda: gradients(flat)[0].numpy()) / batch
    if lattice == "paper":
        steps = math.ceil(1.1 * len(examples[0]["actions"]))
        flops = steps * limits.depth * length * step_flops(model, False)
    else:
        flops = length * (limits.depth * step_flops(model, False))
        flops += length * ((limits.depth - 1) * step_flops(model, True))
    return {"batch": batch, "ms": round(seconds * 1e3, 2), "gflops": round(flops / seconds / 1e9)}


def matrix_product_gflops() -> int:
    matrix = tf.random.normal([2048, 2048])
    product = tf.function(lambda matrix: matrix @ matrix, jit_compile=True)
    return round(2 * 2048**3 / best_seconds(lambda: product(matrix).numpy()) / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--digits", type=int, nargs="+", choices=BATCHES, default=list(BATCHES))
    task = npl_tf.Addition()
    print(json.dumps({"matrix_product_gflops": matrix_product_gflops()}), flush=True)
    for digits in parser.parse_args().digits:
        examples = typical_examples(task, digits)
        best: dict[str, float] = {}
        for lattice, batches in BATCHES[digits].items():
            for batch in batches:
                result = time_lattice(task, lattice, examples, batch)
                print(json.dumps({"digits": digits, "lattice": lattice, **result}), flush=True)
                best[lattice] = min(best.get(lattice, math.inf), result["ms"])
        print(json.dumps({"digits": digits, "ratio": round(best["paper"] / best["linear"], 1)}))


if __name__ == "__main__":
    main()
