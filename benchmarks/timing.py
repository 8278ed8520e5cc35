"""How the benchmarks time a function and a command."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import NamedTuple

NPL = [sys.executable, "-m", "npl_tf.cli"]


class Measured(NamedTuple):
    out: str
    seconds: float
    megabytes: int  # peak resident memory


def best_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """The least time of a few calls, after one that compiles."""
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(*command: object, check: bool = True) -> Measured:
    """Runs a command to its end, start-up included. Linux counts memory in KiB, as assumed here."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if check and process.returncode:
            raise RuntimeError(f"{command} failed: {err.read()}")
        return Measured(out.read(), round(seconds, 1), usage.ru_maxrss // 1024)
