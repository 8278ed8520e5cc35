"""What a training process does. Each result is a file of its own, so a kill loses one at most."""

import logging
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from npl_tf.errors import TrainingError
from npl_tf.files.writing import write_record
from npl_tf.reproduce.experiments import Setting

FORMAT_VERSION = 1

Job = tuple[Setting, int, Path]  # with the seed, and the file for its result


def train(jobs: Sequence[Job]) -> None:
    """Runs jobs whose settings differ in their rates at most."""
    _begin()
    from npl_tf.reproduce.trainers import preset_of, trainer_of

    trainer = trainer_of(jobs[0][0])
    for setting, seed, path in jobs:
        start = time.perf_counter()
        result: dict[str, Any]
        try:
            result = trainer.run(preset_of(setting), seed)
        except TrainingError as error:
            nothing = {"exact": 0.0, "operations": 0.0}
            tests = dict.fromkeys(trainer.tests, nothing)
            result = {"error": str(error), "validation": nothing, "test": tests}
        write_record(path, FORMAT_VERSION, result | {"seconds": time.perf_counter() - start})


def measure_objectives(setting: Setting, seeds: int, path: Path) -> None:
    _begin()
    from npl_tf.reproduce.objectives import compare_objectives

    write_record(path, FORMAT_VERSION, {"objectives": compare_objectives(setting, seeds)})


def _begin() -> None:
    """One thread a process: then a result does not depend on the number of cores or of jobs."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports it, and ends this process
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    for name in ("npl_tf", "tensorflow"):
        logging.getLogger(name).setLevel(logging.ERROR)
