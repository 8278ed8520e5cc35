"""Programs for test_distribute.py, which need a process, or a network namespace, of their own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def train(folder, out):
    return ["train", f"{folder}/demos.jsonl", "--steps", "8", "--out", str(out)]


def plain_fit():
    """Prints the losses, and how the weights move, on two devices and on one."""
    import keras
    import numpy as np
    import tensorflow as tf
    from helpers import SPEC, random_example

    import npl_tf
    from npl_tf.cli.devices import strategy_of
    from npl_tf.traces.examples import make_batch

    strategies = strategy_of(2), strategy_of(1)
    spec = npl_tf.Spec(SPEC.fields[:1], SPEC.operations, SPEC.programs)
    shapes = ["O(O))", "OOO)", "(OO)O)", "O)"]
    examples = [random_example(shape, i, "(" in shape) for i, shape in enumerate(shapes)]
    whole = make_batch(examples, 4, 6)
    whole["observations"] = whole["observations"][..., :1]
    # The last batch has one trace, so one replica gets none.
    batches = tf.data.Dataset.from_tensor_slices(whole).batch(3)
    results = []
    for strategy in strategies:
        keras.utils.set_random_seed(0)
        with strategy.scope():
            model = npl_tf.NPL(spec, npl_tf.Limits(), controller={"units": 4})
            model.compile(keras.optimizers.SGD(0.1, global_clipnorm=1.0))
        start = model.get_weights()
        history = model.fit(batches, epochs=2, shuffle=False, verbose=0).history
        moves = [(a - b).ravel() for a, b in zip(model.get_weights(), start, strict=True)]
        results.append({**history, "moves": np.concatenate(moves).tolist()})
    print(json.dumps(results))


def start_workers(folder):
    cluster = {"worker": ["127.0.0.1:23451", "127.0.0.1:23452"]}
    return [
        subprocess.Popen(
            [sys.executable, "-m", "npl_tf.cli", *train(folder, folder / f"worker{index}")],
            env=os.environ
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": index}}
                )
            },
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        for index in range(2)
    ]


def killed_cluster(folder):
    """Kills one of two workers after the first checkpoint, and starts both again."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    folder = Path(folder)
    chief, other = start_workers(folder)
    while not (folder / "worker0/checkpoint.npz").exists() and chief.poll() is None:
        time.sleep(0.05)
    other.kill()
    workers = [chief]
    try:
        endings = [(chief.communicate(timeout=200)[1], chief.returncode)]
        workers = start_workers(folder)
        endings += [(worker.communicate(timeout=400)[1], worker.returncode) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    print(json.dumps(endings))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
