"""The methods of an experiment side by side, from the JSON that `npl reproduce` writes."""

import collections
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from npl_tf.plots.canvas import canvas

_STYLES = [("o", "-"), ("s", "--"), ("^", ":")]


def save_comparison(results: Mapping[str, Any], path: str | Path, success: float) -> None:
    """Three panels: every seed with the median, the selected seed, and the share of successes."""
    series = {name: one["points"] for name, one in results["series"].items()}
    ticks = sorted({point["x"] for points in series.values() for point in points})
    # Series whose names differ only after the last hyphen share a colour.
    families: collections.Counter[str] = collections.Counter()
    with canvas(path, 12, 3.8) as figure:
        seeds, selected, succeeded = panels = figure.subplots(1, 3, sharex=True, sharey=True)
        for index, (name, points) in enumerate(series.items()):
            family = name.rstrip("0123456789-")
            marker, line = _STYLES[families[family] % len(_STYLES)]
            families[family] += 1
            colour = f"C{list(families).index(family)}"
            style = {"color": colour, "marker": marker, "linestyle": line, "ms": 4, "lw": 1.2}
            # Shifted a little, so that equal series do not hide each other.
            x = np.array([point["x"] for point in points], float)
            x *= (ticks[-1] / ticks[0]) ** (0.006 * (index - len(series) / 2))
            seeds.plot(x, [point["median"] for point in points], label=name, **style)
            seeds.plot(x, [point["accuracies"] for point in points], ".", color=colour, alpha=0.3)
            chosen = [p["bootstrap"] or {"mean": p["selected"], "deviation": 0} for p in points]
            selected.errorbar(
                x, [c["mean"] for c in chosen], [c["deviation"] for c in chosen], **style
            )
            succeeded.plot(x, [point["succeeded"] for point in points], **style)
        bootstrapped = any(point["bootstrap"] for points in series.values() for point in points)
        titles = (
            "accuracy: each seed, and the median",
            "accuracy: " + ("the bootstrap" if bootstrapped else "the seed that validates best"),
            f"share of seeds at {success} or more",
        )
        for axes, title in zip(panels, titles, strict=True):
            axes.set(title=title, xlabel=results["x_label"], xscale="log", ylim=(-0.04, 1.04))
            axes.set_xticks(ticks, list(map(str, ticks)))
            axes.minorticks_off()
            axes.grid(alpha=0.25)
        figure.legend(loc="outside right center", frameon=False)
        figure.suptitle(f"{results['title']}. Seeds: {results['seeds']}")
