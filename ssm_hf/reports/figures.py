"""What all the pictures share: colours, axes and saving. pyplot is not used, so threads may draw at once."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ssm_hf.reports.lettering import font_for, plain, text_inches

WIDTH_INCHES = 11.0
DOTS_PER_INCH = 140
# The most that a title, and the name of a class or a recording, may take.
TITLE_INCHES, NAME_INCHES = 10.6, 2.8
TITLE_POINTS, LABEL_POINTS = 13, 8.5

INK, MUTED, OTHER, TRACK = "#1f2933", "#616e7c", "#9aa5b1", "#eef1f4"
OTHER_CLASSES = "other classes"
PALETTE = (
    *("#2f6fb5", "#ee8a26", "#2e9e6b", "#d6455d", "#8661c5", "#17a9bd", "#c9a812", "#e377c2", "#8c564b", "#7fb32e"),
    *("#15366b", "#f5b98a", "#14593c", "#7d1a33", "#bda6e6", "#8fd3e0", "#6b5d05", "#f4aac0", "#c49c94", "#b5dc94"),
)
HATCH, EDGE_POINTS = "////", 0.25
_GAP_LOOK: dict[str, Any] = {"facecolor": "white", "edgecolor": OTHER, "hatch": HATCH, "linewidth": 0}


def class_colors(names: Iterable[str]) -> dict[str, str]:
    """A colour for each class by its place in `names`. They repeat after twenty."""
    return {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(names)}


def new_figure(height_inches: float, title: str) -> Figure:
    layout = ConstrainedLayoutEngine(w_pad=0.12, h_pad=0.07)
    figure = Figure((WIDTH_INCHES, height_inches), dpi=DOTS_PER_INCH, layout=layout, facecolor="white")
    if title:
        title = plain(title, TITLE_INCHES, TITLE_POINTS, bold=True)
        figure.suptitle(title, x=0.011, ha="left", color=INK, fontproperties=font_for(title, TITLE_POINTS, bold=True))
    return figure


def tidy(axes: Axes, heading: str = "") -> None:
    """Quiet axes: no frame, small grey ticks, and a heading on the left."""
    axes.spines[:].set_visible(False)
    axes.tick_params(colors=MUTED, labelsize=LABEL_POINTS)
    axes.tick_params(axis="y", length=0)
    if heading:
        axes.set_title(heading, loc="left", fontsize=9.5, color=MUTED, pad=4)


def time_ticks(seconds: float) -> tuple[str, dict[float, str]]:
    """A unit that suits an axis from 0 to `seconds`, and the label at each of some round times, by their seconds."""
    unit, size = ("hours", 3600) if seconds > 18_000 else ("minutes", 60) if seconds > 400 else ("seconds", 1)
    ticks = np.array(MaxNLocator(12, steps=[1, 2, 5, 10]).tick_values(0, seconds / size)).tolist()
    return unit, {tick * size: f"{tick:g}" for tick in ticks if tick * size <= seconds + 1e-9}


def label_time(axes: Axes, seconds: float) -> None:
    """Make the x axis, whose data are seconds, run from 0 to `seconds`."""
    unit, ticks = time_ticks(seconds)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_xlim(0, seconds)
    axes.set_xlabel(f"Time ({unit})", color=MUTED, fontsize=9)


def boxes_of(spans: np.ndarray, top: float, height: float) -> np.ndarray:
    """[boxes, (left, right, top, bottom)] from [spans, (start, end)]."""
    return np.column_stack([spans, np.broadcast_to([top, top + height], spans.shape)])


def corners(boxes: np.ndarray) -> np.ndarray:
    """[boxes, 4, (x, y)]"""
    return boxes[:, [[0, 2], [1, 2], [1, 3], [0, 3]]]


def draw_boxes(axes: Axes, boxes: np.ndarray, color: str) -> None:
    """Their thin edge keeps a bout that is narrower than a pixel in sight."""
    shapes = PolyCollection(list(corners(boxes)), facecolor=color, edgecolor=color, linewidth=EDGE_POINTS)
    axes.add_collection(shapes, autolim=False)


def draw_gaps(axes: Axes, boxes: np.ndarray) -> None:
    """Hatch over time of which nothing is known."""
    axes.add_collection(PolyCollection(list(corners(boxes)), zorder=3, **_GAP_LOOK), autolim=False)


def gap_patch() -> Patch:
    return Patch(**_GAP_LOOK)


def add_legend(figure: Figure, colors: Mapping[str, str], hatched: str = "") -> None:
    """Name the colours, and any hatching, below the picture, in as many columns as the longest name allows."""
    key = [(plain(name, NAME_INCHES, LABEL_POINTS), Patch(color=color)) for name, color in colors.items()]
    key += [(hatched, gap_patch())] if hatched else []
    if not key:
        return
    names, patches = map(list, zip(*key, strict=True))
    columns = min(len(names), int(WIDTH_INCHES / (0.65 + max(text_inches(name, 9) for name in names))))
    figure.legend(
        patches,
        names,
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        prop=font_for("".join(names), 9),
        labelcolor=INK,
        handlelength=1.1,
    )


def save_figure(figure: Figure, path: Path) -> None:
    figure.savefig(path)
