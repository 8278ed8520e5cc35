"""What every picture shares: its file, its colours, and users' names kept as plain text."""

import contextlib
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure

from npl_tf.errors import InputError
from npl_tf.files.text import printable
from npl_tf.files.writing import replacing

OPERATION_COLOUR = "#e4e4e4"

# Dollar signs are not mathematics, and an SVG holds text rather than outlines of it.
_STYLE = ["default", {"text.parse_math": False, "svg.fonttype": "none", "font.size": 9}]


@contextlib.contextmanager
def canvas(path: str | Path, width: float, height: float) -> Iterator[Figure]:
    """A figure of that many inches, saved to `path` when the block ends."""
    if Path(path).suffix.lower() not in (".png", ".svg"):
        raise InputError(f"cannot draw to {path}; its name must end in .png or .svg")
    with matplotlib.style.context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        if Path(path).suffix.lower() == ".svg":  # the viewer's fonts draw it, not ours
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((width, height), dpi=110, layout="constrained")
        yield figure
        with replacing(path) as temporary:
            figure.savefig(temporary)


def label(text: str, longest: int = 40) -> str:
    """`text` on one line, with unprintable characters as escapes."""
    shown = printable(text[: longest + 1])
    return shown if len(shown) <= longest else f"{shown[: longest - 1]}…"


def colours(programs: Iterable[str]) -> dict[str, Any]:
    palette = matplotlib.colormaps["Set3"]
    bright = [0, 4, 5, 6, 3, 2, 7, 10, 11, 9, 1]  # without its grey, which operations have
    return {name: palette(bright[i % len(bright)]) for i, name in enumerate(sorted(set(programs)))}
