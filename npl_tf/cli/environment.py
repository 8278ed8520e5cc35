"""Settings for a process of our own. The library itself leaves its host's environment alone."""

import atexit
import gc
import os

_DEFAULTS = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",  # its notice ignores the log level, and XLA does not use it
    # Otherwise each step takes its buffers fresh from the system, and pays for the page faults.
    "TF_CPU_ALLOCATOR_USE_BFC": "true",
    # A loop that touches under 256 KiB a turn, such as one run's, becomes a single function.
    "XLA_FLAGS": "--xla_cpu_prefer_vector_width=512 "
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=262144",
}


def configure_tensorflow() -> None:
    """Makes TensorFlow quiet and fast, unless the user has chosen. Call it before the import."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    # Importing and tracing make millions of lasting objects, which the collector would walk again
    # and again, and once more at the exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
