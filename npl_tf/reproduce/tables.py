"""An experiment's results as Markdown."""

from collections.abc import Mapping, Sequence
from typing import Any

from npl_tf.reproduce.statistics import SUCCESS

_OBJECTIVE_COLUMNS = {
    "early_loss": "early: loss",
    "early_error": "error",
    "late_loss": "late: loss",
    "late_error": "error",
    "ms_1_digit": "ms, 1 digit",
    "ms_10_digits": "ms, 10 digits",
}


def tables(results: Mapping[str, Any]) -> str:
    series = {
        name: {point["x"]: point for point in one["points"]}
        for name, one in results["series"].items()
    }
    columns = sorted(set().union(*series.values()))
    rows = [
        [name, *(_cell(points[x]) if x in points else "" for x in columns)]
        for name, points in series.items()
    ]
    parts = [
        f"{results['title']}. Seeds: {results['seeds']}.\n"
        f"Median accuracy / the paper's selection / share of seeds at {SUCCESS} or more.",
        _table([results["x_label"], *map(str, columns)], rows),
    ]
    if "objectives" in results:
        rows = [
            [name, *(f"{row[key]:.3g}" if key in row else "" for key in _OBJECTIVE_COLUMNS)]
            for name, row in results["objectives"].items()
        ]
        parts.append(_table(["objective", *_OBJECTIVE_COLUMNS.values()], rows))
    return "\n\n".join(parts)


def _cell(point: Mapping[str, Any]) -> str:
    selected = f"{point['selected']:.2f}"
    if point["bootstrap"]:
        selected = "{mean:.2f} ± {deviation:.2f}".format_map(point["bootstrap"])
    return f"{point['median']:.2f} / {selected} / {point['succeeded']:.0%}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
