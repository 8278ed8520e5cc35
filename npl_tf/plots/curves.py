"""The curves of a training run."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.ticker import StrMethodFormatter

from npl_tf.plots.canvas import canvas, colours


def save_curves(history: Sequence[Mapping[str, Any]], path: str | Path) -> None:
    """Draws the loss and the validation scores, from one entry an epoch, over the phases."""
    steps = [entry["steps"] for entry in history]
    with canvas(path, 8, 5) as figure:
        loss, scores = figure.subplots(2, sharex=True)
        loss.semilogy(steps, [entry["loss"] for entry in history], ".-", color="black")
        loss.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        loss.tick_params(which="minor", labelleft=False)
        loss.set_ylabel("training loss, nats an action")
        for key, name in (("val_operations", "operations right"), ("val_exact", "traces exact")):
            scores.plot(steps, [entry[key] for entry in history], ".-", label=name)
        scores.set(xlabel="steps", ylabel="validation", ylim=(-0.03, 1.03), xlim=(0, steps[-1]))
        scores.legend(loc="lower right")
        shades, start = colours(entry["phase"] for entry in history), 0
        handles = {}
        for phase, entries in itertools.groupby(history, lambda entry: entry["phase"]):
            end = list(entries)[-1]["steps"]
            for axes in (loss, scores):
                handles[phase] = axes.axvspan(start, end, color=shades[phase], alpha=0.3, lw=0)
            start = end
        loss.legend(handles.values(), handles.keys(), loc="upper right")
