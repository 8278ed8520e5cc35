"""Records a demonstration while your own code performs it."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

from npl_tf.traces.files import to_json
from npl_tf.traces.records import from_record
from npl_tf.traces.trace import MAIN, Observation, Trace, Value


class Recorder:
    """Makes one `Trace`. Call `op` just before your code performs that operation.

    >>> world = {"x": 0}
    >>> rec = Recorder(lambda: world, id="walk")
    >>> with rec.call("GO_TO", 2):
    ...     while world["x"] < 2:
    ...         rec.op("STEP")
    ...         world["x"] += 1
    >>> trace = rec.finish()
    >>> [str(action) for action in trace.actions]
    ['GO_TO(2)', 'STEP', 'STEP', 'return', 'return']
    >>> trace.observations
    [{'x': 0}, {'x': 1}, {'x': 2}]

    Args:
        observe: Returns what the agent sees now. The recorder keeps a copy.
        program: The name of the top-level program.
        **extras: `id` and `meta`.
    """

    def __init__(self, observe: Callable[[], Observation], *, program: str = MAIN, **extras: Any):
        self._observe = observe
        self._header = {"program": program, **extras}
        self._steps: list[dict[str, Any]] = []

    def op(self, name: str, *args: Value) -> None:
        self._add({"op": name, "args": args})

    @contextlib.contextmanager
    def call(self, name: str, *args: Value) -> Iterator[None]:
        """A call that lasts for a `with` block."""
        self.enter(name, *args)
        try:
            yield
        finally:
            self.leave()

    def enter(self, name: str, *args: Value) -> None:
        """Begins a call that does not fit a `with` block. `leave` ends it."""
        self._add({"call": name, "args": args})

    def leave(self) -> None:
        self._add({"return": True})

    def finish(self, *, annotated: bool | None = None) -> Trace:
        """Returns from the top level. `annotated=True` marks a run that really makes no call."""
        self.leave()
        return from_record({**self._header, "annotated": annotated, "steps": self._steps})

    def _add(self, step: dict[str, Any]) -> None:
        self._steps.append(json.loads(to_json({"obs": self._observe(), **step})))
