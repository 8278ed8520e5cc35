"""Which program calls which, and performs which operations, with counts."""

import graphlib
from pathlib import Path

import numpy as np
from matplotlib.patches import FancyArrowPatch

from npl_tf.errors import InputError
from npl_tf.plots.canvas import OPERATION_COLOUR, canvas, colours, label
from npl_tf.traces.calls import CallCounts
from npl_tf.traces.trace import OP, PUSH

MAX_EDGES = 500

_Node = tuple[int, str]  # OP or PUSH, and a name


def save_call_graph(counts: CallCounts, path: str | Path, title: str = "") -> None:
    """Draws programs in rows, callers above callees, and the operations in the last row."""
    if not 1 <= len(counts) <= MAX_EDGES:
        raise InputError(f"a call graph may have 1 to {MAX_EDGES} arrows; this has {len(counts)}")
    edges = {((PUSH, caller), (kind, name)): n for (caller, kind, name), n in counts.items()}
    rows = _rows(list(edges))
    longest = max(len(label(name, 24)) for row in rows for _, name in row)
    width = min(max(max(map(len, rows)) * max(0.09 * longest + 0.6, 1.5), 6), 60)
    height = min(1.15 * len(rows) + 0.4, 60)
    places = {
        node: np.array([(column + 0.5) * width / len(row), -1.15 * depth])
        for depth, row in enumerate(rows)
        for column, node in enumerate(row)
    }
    fill = colours(name for kind, name in places if kind == PUSH)
    with canvas(path, width, height) as figure:
        axes = figure.subplots()
        axes.set(xlim=(0, width), ylim=(-1.15 * len(rows) + 0.8, 0.6), aspect="equal")
        axes.set_title(label(title, 80), loc="left")
        axes.set_axis_off()
        boxes = {}
        for (kind, name), (x, y) in places.items():
            shape, colour = ("square", OPERATION_COLOUR) if kind == OP else ("round", fill[name])
            box = {"boxstyle": f"{shape},pad=0.5", "facecolor": colour, "edgecolor": "none"}
            text = axes.text(x, y, label(name, 24), ha="center", va="center", bbox=box, zorder=3)
            boxes[kind, name] = text.get_bbox_patch()
        figure.draw_without_rendering()  # sizes the boxes, where the arrows stop
        for (source, target), count in edges.items():
            start, end = places[source], places[target]
            bend = 0.0 if np.isclose(start[1] - end[1], 1.15) else 0.3
            if source == target:
                start, end, bend = np.add(start, [0.14, 0.1]), np.add(start, [-0.14, 0.1]), 2.2
            axes.add_patch(
                FancyArrowPatch(
                    tuple(start),
                    tuple(end),
                    patchA=boxes[source],
                    patchB=boxes[target],
                    connectionstyle=f"arc3,rad={bend}",
                    arrowstyle="-|>",
                    mutation_scale=11,
                    color="#666666",
                )
            )
            across = end - start
            x, y = start + across / 2 + bend / 2 * np.array([across[1], -across[0]])
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            axes.text(x, y, f"{count:,}", ha="center", va="center", size=8, bbox=box, zorder=4)


def _rows(edges: list[tuple[_Node, _Node]]) -> list[list[_Node]]:
    """Layers of the graph. An arrow that closes a cycle does not count."""
    callers: dict[_Node, set[_Node]] = {n: set() for edge in edges for n in edge if n[0] == PUSH}
    for source, target in edges:
        if target[0] == PUSH:
            callers[target].add(source)
            try:
                graphlib.TopologicalSorter(callers).prepare()
            except graphlib.CycleError:
                callers[target].remove(source)
    sorter, rows = graphlib.TopologicalSorter(callers), []
    sorter.prepare()
    while sorter.is_active():
        rows.append(list(sorter.get_ready()))
        sorter.done(*rows[-1])
    operations = list(dict.fromkeys(target for _, target in edges if target[0] == OP))
    return [*rows, operations] if operations else rows
