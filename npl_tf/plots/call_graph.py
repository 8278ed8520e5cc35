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
    rows = _untangled(_rows(list(edges)), list(edges))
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
        routes = {edge: _route(*edge, places) for edge in edges}
        taken = np.array(list(places.values()))
        for (source, target), (start, end, bend) in routes.items():
            ink = tuple(0.6 * channel for channel in fill[source[1]][:3])
            axes.add_patch(
                FancyArrowPatch(
                    tuple(start),
                    tuple(end),
                    patchA=boxes[source],
                    patchB=boxes[target],
                    connectionstyle=f"arc3,rad={bend}",
                    arrowstyle="-|>",
                    mutation_scale=11,
                    color=ink,
                )
            )
            spots = _curve(start, end, bend)
            x, y = spots[np.argmax(_clearance(spots, taken))]
            taken = np.vstack([taken, [x, y]])
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            count = f"{edges[source, target]:,}"
            axes.text(x, y, count, ha="center", va="center", size=8, color=ink, bbox=box, zorder=4)


def _route(
    source: _Node, target: _Node, places: dict[_Node, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, float]:
    """An arrow's ends, and the least bend that keeps it clear of the other boxes."""
    start, end = places[source], places[target]
    if source == target:
        return np.add(start, [0.14, 0.1]), np.add(start, [-0.14, 0.1]), 2.2
    others = np.array(
        [p for node, p in places.items() if node not in (source, target)] or [start + 9]
    )
    bends = (0.0, 0.15, -0.15, 0.3, -0.3, 0.45, -0.45) if start[1] > end[1] else (0.3, 0.45)
    return start, end, max(bends, key=lambda b: _clearance(_curve(start, end, b), others).min())


def _curve(start: np.ndarray, end: np.ndarray, bend: float) -> np.ndarray:
    """Points along Matplotlib's `arc3`, from its middle outwards."""
    across = end - start
    share = 0.5 + np.array([0, 1, -1, 2, -2, 3, -3, 4, -4])[:, None] * 0.06
    return start + share * across + 2 * share * (1 - share) * bend * across[::-1] * [1, -1]


def _clearance(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each point's distance to the nearest of `others`, in label sizes and at most 1."""
    distances = np.linalg.norm((points[:, None] - others) / [0.75, 0.3], axis=-1)
    return np.minimum(distances.min(axis=1), 1)


def _rows(edges: list[tuple[_Node, _Node]]) -> list[list[_Node]]:
    """Puts each program below its callers, ignoring any call that closes a cycle."""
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


def _untangled(rows: list[list[_Node]], edges: list[tuple[_Node, _Node]]) -> list[list[_Node]]:
    """Sorts each row by the mean position of its nodes' callers, so that fewer arrows cross."""
    positions: dict[_Node, float] = {}

    def under_callers(node: _Node) -> float:
        above = [positions[s] for s, target in edges if target == node and s in positions]
        return sum(above) / len(above) if above else 0.5

    for row in rows:
        row.sort(key=under_callers)
        positions |= {node: (column + 0.5) / len(row) for column, node in enumerate(row)}
    return rows
