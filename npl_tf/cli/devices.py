"""The devices and machines that a command trains on."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from npl_tf.errors import InputError, TrainingError

if TYPE_CHECKING:
    import tensorflow as tf


def is_cluster() -> bool:
    return bool(os.environ.get("TF_CONFIG"))


def strategy_of(devices: int) -> tf.distribute.Strategy:
    """Call it before TensorFlow runs anything."""
    import tensorflow as tf

    if is_cluster():
        if devices > 1:
            raise InputError("under TF_CONFIG every worker uses all its GPUs; leave out --devices")
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except (ValueError, KeyError, AttributeError) as error:
            raise InputError(f"TF_CONFIG does not describe a cluster: {error}") from error
    if devices == 1:
        return tf.distribute.get_strategy()
    gpus = tf.config.list_physical_devices("GPU")
    if 0 < len(gpus) < devices:
        raise InputError(f"--devices is {devices}, but the number of GPUs is {len(gpus)}")
    if not gpus:
        (cpu,) = tf.config.list_physical_devices("CPU")
        parts = [tf.config.LogicalDeviceConfiguration()] * devices
        tf.config.set_logical_device_configuration(cpu, parts)
    return tf.distribute.MirroredStrategy(
        [f"{'GPU' if gpus else 'CPU'}:{i}" for i in range(devices)]
    )


def check_on_chief(strategy: tf.distribute.Strategy, check: Callable[[], None]) -> None:
    """Fails on every worker if `check` fails on the chief, so that none waits for the others."""
    from npl_tf.backend import replicas

    cause = ""
    try:
        if replicas.is_chief(strategy):
            check()
    except InputError as error:
        cause = str(error)
    if cause := replicas.from_chief(strategy, cause.encode()).decode():
        raise InputError(cause)


@contextlib.contextmanager
def reporting_lost_workers() -> Iterator[None]:
    import tensorflow as tf

    try:
        yield
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
        if not is_cluster():
            raise
        raise TrainingError("a worker has stopped; start them all again to resume") from error
