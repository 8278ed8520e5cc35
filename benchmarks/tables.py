"""Times `npl convert` on logs of 100,000 and 1,000,000 rows. Use an idle machine.

    python benchmarks/tables.py [FORM ...]

One JSON line is printed a measurement, start-up included. `growth` is the time against that of a
tenth of the rows, and `megabytes` the command's peak memory.
"""

import argparse
import datetime
import random
import resource
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import NPL, measure, report

SIZES = (100_000, 1_000_000)
ISO = "%Y-%m-%dT%H:%M:%S.%fZ"
# For each form of log: its ending, the spelling of its times, and the options that read it.
FORMS = {
    "flat": (".csv", ISO, []),
    "one-trace": (".csv", ISO, ["--case", ""]),
    "labelled": (".csv", ISO, ["--call", "task", "--arg", "user", "--obs", "amount"]),
    "us-dates": (".csv", "%m/%d/%Y %I:%M:%S %p", []),
    "xes": (".xes", ISO, []),
}


def events(count: int, spelling: str) -> Iterator[tuple[str, str, str, str, int, str]]:
    """Cases of 20 events, in a year, each with its rows in reverse order of time."""
    draw = random.Random(0).randrange
    for case in range(count // 20):
        start = datetime.datetime(2026, 1, 1) + datetime.timedelta(milliseconds=draw(31 * 10**9))
        for step in reversed(range(20)):
            time = (start + datetime.timedelta(seconds=61 * step)).strftime(spelling)
            label = f"{'I' if step % 4 else 'B'}-task {step // 4}"
            yield f"case {case}", f"step {draw(30)}", time, f"user {draw(50)}", draw(1000), label


def lines(count: int, ending: str, spelling: str) -> Iterator[str]:
    if ending == ".csv":
        yield "case,activity,time,user,amount,task\n"
        yield from (",".join(map(str, event)) + "\n" for event in events(count, spelling))
        return
    yield "<log>\n"
    for number, (case, name, time, *_) in enumerate(events(count, spelling)):
        yield f'<trace><string key="concept:name" value="{case}"/>\n' * (number % 20 == 0)
        yield f'<event><string key="concept:name" value="{name}"/>'
        yield f'<date key="time:timestamp" value="{time}"/></event>\n'
        yield "</trace>\n" * (number % 20 == 19)
    yield "</log>\n"


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms", nargs="*", metavar="FORM", help=f"of {', '.join(FORMS)}")
    for form in parser.parse_args().forms or FORMS:
        ending, spelling, options = FORMS[form]
        before = 0.0
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                log, out = Path(folder, f"log{ending}"), Path(folder, "traces.jsonl")
                with log.open("w") as stream:
                    stream.writelines(lines(size, ending, spelling))
                start = cpu_seconds()
                _, seconds, megabytes = measure(*NPL, "convert", log, *options, "--out", out)
            growth = {"growth": seconds / before} if before else {}
            figures = {"seconds": seconds, "cpu_seconds": cpu_seconds() - start, **growth}
            report(f"convert {size:,} rows, {form}", **figures, megabytes=megabytes)
            before = seconds


if __name__ == "__main__":
    main()
