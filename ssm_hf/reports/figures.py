"""What all the pictures share: colours, axes and saving. pyplot is not used, so threads may draw at once."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path as Outline
from matplotlib.ticker import MaxNLocator

WIDTH_INCHES, DOTS_PER_INCH = 11.0, 120
TITLE_LETTERS, NAME_LETTERS = 70, 36
LABEL_POINTS = 8.5

INK, MUTED, OTHER, EMPTY = "#1f2933", "#616e7c", "#9aa5b1", "#eef1f4"
OTHER_CLASSES = "other classes"
PALETTE = (
    *("#2f6fb5", "#ee8a26", "#2e9e6b", "#d6455d", "#8661c5", "#17a9bd", "#c9a812", "#e377c2", "#8c564b", "#7fb32e"),
    *("#15366b", "#f5b98a", "#14593c", "#7d1a33", "#bda6e6", "#8fd3e0", "#6b5d05", "#f4aac0", "#c49c94", "#b5dc94"),
)
HATCH, LINE = "////", "-"
# For time of which nothing is known.
HATCHED: dict[str, Any] = {"facecolor": "white", "edgecolor": OTHER, "hatch": HATCH, "linewidth": 0, "zorder": 3}


def class_colors(names: Iterable[str]) -> dict[str, str]:
    """A colour for each class by its place in `names`. They repeat after twenty."""
    return {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(names)}


def shortened(text: str, letters: int = NAME_LETTERS) -> str:
    """A user's text on one line, and not as mathematics. A long one loses its middle, since names differ at the end."""
    text = " ".join(text.split())
    text = text if len(text) <= letters else f"{text[: letters // 2]}…{text[1 - letters // 2 :]}"
    return text.replace("$", r"\$")


def new_figure(height_inches: float, title: str) -> Figure:
    layout = ConstrainedLayoutEngine(w_pad=0.12, h_pad=0.07)
    figure = Figure((WIDTH_INCHES, height_inches), dpi=DOTS_PER_INCH, layout=layout, facecolor="white")
    figure.suptitle(shortened(title, TITLE_LETTERS), x=0.011, ha="left", color=INK, size=13, weight="bold")
    return figure


def tidy(axes: Axes, heading: str = "") -> None:
    """Quiet axes: no frame, small grey ticks, and a heading on the left."""
    axes.spines[:].set_visible(False)
    axes.tick_params(colors=MUTED, labelsize=LABEL_POINTS, left=False)
    axes.set_title(heading, loc="left", fontsize=9.5, color=MUTED, pad=4)


def time_unit(seconds: float) -> tuple[str, int]:
    """The name and the seconds of a unit that suits an axis of this length."""
    return ("hours", 3600) if seconds > 18_000 else ("minutes", 60) if seconds > 400 else ("seconds", 1)


def time_ticks(seconds: float) -> tuple[str, dict[float, str]]:
    """A unit that suits an axis from 0 to `seconds`, and the label at each of some round times, by their seconds."""
    unit, size = time_unit(seconds)
    ticks = np.array(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, seconds / size)).tolist()
    return unit, {tick * size: f"{tick:g}" for tick in ticks if tick * size <= seconds + 1e-9}


def label_time(axes: Axes, seconds: float) -> None:
    """Make the x axis, whose data are seconds, run from 0 to `seconds`."""
    unit, ticks = time_ticks(seconds)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_xlim(0, seconds)
    axes.set_xlabel(f"Time ({unit})", color=MUTED, fontsize=9)


def draw_spans(axes: Axes, spans: np.ndarray, top: float, bottom: float, **style: Any) -> None:
    """A box for each of [spans, (start, end)]. A thin edge keeps one that is narrower than a pixel in sight."""
    if len(spans):
        corners = np.stack(np.broadcast_arrays(spans[:, [0, 1, 1, 0]], [top, top, bottom, bottom]), axis=-1)
        axes.add_artist(PathPatch(Outline.make_compound_path_from_polys(corners), **{"linewidth": 0.25} | style))


def add_legend(figure: Figure, colors: Mapping[str, str]) -> None:
    """Name each colour, `HATCH` or `LINE` below the picture, in as many columns as the longest name allows."""
    marks = {HATCH: Patch(**HATCHED), LINE: Line2D([], [], color=INK, linewidth=0.8)}
    handles = [marks.get(color) or Patch(color=color) for color in colors.values()]
    if names := list(map(shortened, colors)):
        columns = min(len(names), int(WIDTH_INCHES / (0.55 + 0.08 * max(map(len, names)))))
        style = {"frameon": False, "fontsize": 9, "labelcolor": INK, "handlelength": 1.1}
        figure.legend(handles, names, loc="outside lower center", ncols=columns, **style)


def save_figure(figure: Figure, path: Path) -> None:
    figure.savefig(path)
