"""Chrome's trace event format, in which Perfetto and speedscope browse long call trees."""

import datetime
import itertools
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from npl_tf.files.lines import write_lines
from npl_tf.traces.files import to_json
from npl_tf.traces.records import tree_of
from npl_tf.traces.trace import OP, POP, PUSH, Trace
from npl_tf.traces.trees import build_tree

_UNTIMED = 1000  # how long an operation without a time is drawn, in microseconds


def write_chrome_trace(path: str | Path, traces: Iterable[Trace]) -> None:
    """Each trace is a thread that starts at 0, and each call or operation a slice of it."""
    events = (e for thread, trace in enumerate(traces, 1) for e in _events(trace, thread))
    separators = itertools.chain(["\n"], itertools.repeat(",\n"))
    lines = (
        (separator + to_json(event)).encode(errors="backslashreplace")
        for separator, event in zip(separators, events, strict=False)
    )
    write_lines(path, itertools.chain([b'{"traceEvents":['], lines, [b"\n]}\n"]))


def _events(trace: Trace, thread: int) -> list[dict[str, Any]]:
    starts, position = _starts(trace), 0
    where = {"pid": 1, "tid": thread}

    def event(name: str, category: str) -> dict[str, Any]:
        return {"ph": "X", "name": name, "cat": category, "ts": starts[position], **where}

    title = {"name": str(trace.extras.get("id", trace.name))}
    running = [event(trace.program, "call")]
    events = [{"ph": "M", "name": "thread_name", **where, "args": title}, *running]
    confidences = iter(trace.extras.get("call_confidence", ()))
    for action in tree_of(trace) or build_tree(trace, trace.marks):
        if action.kind != POP:
            running.append(event(str(action), "call" if action.kind == PUSH else "operation"))
            events.append(running[-1])
        if action.kind == PUSH and (confidence := next(confidences, None)) is not None:
            running[-1]["args"] = {"confidence": confidence}
        if action.kind == OP:
            if extras := trace.step_extras.get(position):
                running[-1]["args"] = {key: str(value) for key, value in extras.items()}
            position += 1
        if action.kind != PUSH:
            ended = running.pop()
            ended["dur"] = starts[position] - ended["ts"]
    for ended in running:  # the trace was cut off
        ended["dur"] = starts[position] - ended["ts"]
    return events


def _starts(trace: Trace) -> list[int]:
    """When each operation starts and the last one ends. Each lasts a microsecond or more."""
    count = len(trace.operations)
    times = list(_microseconds(trace.step_extras.get(i, {}).get("time") for i in range(count)))
    if len(times) < max(count, 2) or times != sorted(times) or times[0] == times[-1]:
        return list(range(0, (count + 1) * _UNTIMED, _UNTIMED))
    times.append(times[-1] + statistics.median_low(b - a for a, b in itertools.pairwise(times)))
    return list(itertools.accumulate((t - times[0] for t in times), lambda a, b: max(a + 1, b)))


def _microseconds(times: Iterable[Any]) -> Iterator[int]:
    """Stops at the first that is neither seconds nor ISO 8601."""
    for time in times:
        try:
            if isinstance(time, str):
                moment = datetime.datetime.fromisoformat(time)
                time = moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
            yield round(time * 1e6)
        except TypeError, ValueError, OverflowError:
            return
