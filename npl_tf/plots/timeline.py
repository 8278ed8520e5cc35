"""A trace as a flame chart: calls above the operations that they perform."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from npl_tf.plots.canvas import OPERATION_COLOUR, canvas, colours, label
from npl_tf.traces.calls import spans
from npl_tf.traces.trace import OP, Action

_ROW = 0.3  # inches
_CHARACTER = 0.075  # inches
_MOST_IN_LEGEND = 24


def save_timeline(
    program: str, actions: Sequence[Action], path: str | Path, title: str = ""
) -> None:
    """Draws one run. A name is written where it fits, and an empty call is a thin mark."""
    everything = spans(program, actions)
    calls = [span for span in everything if span.action.kind != OP]
    operations = [span for span in everything if span.action.kind == OP]
    length, levels = max(len(operations), 1), max(span.level for span in calls) + 1
    width = min(max(0.36 * length, 7), 24)
    inches_an_operation, row = (width - 0.3) / length, min(_ROW, 12 / levels)
    names = [label(str(span.action), 28) for span in operations if inches_an_operation > 0.13]
    below = (_CHARACTER * max(map(len, names), default=2) + 0.15) / row
    fill = colours(span.action.name for span in calls)

    with canvas(path, width, (levels + below) * row + 1.3) as figure:
        axes = figure.subplots()
        boxes, faces = [], []
        for action, level, start, end in (*calls, *operations):
            top, bottom = (levels, levels + below) if action.kind == OP else (level, level + 1)
            margin = 0.03 / inches_an_operation * (start == end)
            left, right = start - margin, end + margin
            boxes.append([(left, top), (right, top), (right, bottom), (left, bottom)])
            faces.append(OPERATION_COLOUR if action.kind == OP else fill[action.name])
            if action.kind != OP and row > 0.13:
                room = (end - start) * inches_an_operation / _CHARACTER - 1
                if room >= 2 and room >= len(name := label(str(action))):
                    axes.text((start + end) / 2, level + 0.5, name, ha="center", va="center")
        order = sorted(range(len(boxes)), key=lambda i: boxes[i][0][0] - boxes[i][1][0])
        axes.add_collection(
            PolyCollection(
                [boxes[i] for i in order],  # narrow ones last, so that they stay visible
                facecolors=[faces[i] for i in order],
                edgecolors="white",
                linewidths=min(1.0, 12 * inches_an_operation, 12 * row),
                rasterized=len(boxes) > 5000,
            )
        )
        for position, name in enumerate(names):
            axes.text(
                position + 0.5, levels + 0.2, name, ha="center", va="top", rotation=90, size=8
            )
        axes.set(xlim=(-0.002 * length, 1.002 * length), ylim=(levels + below, 0), yticks=[])
        axes.set_xlabel("operations")
        axes.set_title(label(title, int(width / _CHARACTER * 0.8)), loc="left")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["left", "top", "right"]].set_visible(False)
        shown = list(fill)[:_MOST_IN_LEGEND]
        figure.legend(
            [Patch(color=fill[name]) for name in shown],
            [f" {label(name, 24)}" for name in shown],  # a leading underscore would hide it
            loc="outside lower center",
            ncols=min(len(shown), int(width / 1.4)),
            frameon=False,
        )
