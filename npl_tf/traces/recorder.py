"""Records a demonstration while your own code performs it."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from npl_tf.files.lines import append_line
from npl_tf.traces.files import to_json, to_line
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
        observe: Returns what the agent sees now. The recorder keeps a copy. By default, nothing
            is seen.
        program: The name of the top-level program.
        append_to: A trace file to which `finish` adds the trace.
        **extras: `id` and `meta`.
    """

    def __init__(
        self,
        observe: Callable[[], Observation] = dict,
        *,
        program: str = MAIN,
        append_to: str | Path | None = None,
        **extras: Any,
    ):
        self._observe, self._append_to = observe, append_to
        self._header = {"program": program, **extras}
        self._steps: list[dict[str, Any]] = []

    def op(self, name: str, *args: Value, **extras: Any) -> None:
        """`extras` are the step's `time` and `meta`."""
        self._add({"op": name, "args": args, **extras})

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
        trace = from_record({**self._header, "annotated": annotated, "steps": self._steps})
        if self._append_to is not None:
            append_line(self._append_to, to_line(trace))
        return trace

    def _add(self, step: dict[str, Any]) -> None:
        self._steps.append(json.loads(to_json({"obs": self._observe(), **step})))
