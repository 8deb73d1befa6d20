"""A small figure for each behaviour and measure, in which every animal can be seen."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from ssm_hf.comparing.analysis import CORRECTED
from ssm_hf.metrics.measures import LATENCY, MEASURES, TRANSITION, TREND
from ssm_hf.reports.figures import EMPTY, INK, MUTED, OTHER, class_colors, label_time, shortened, tidy

_WIDTH_INCHES, _HEIGHT_INCHES, _DOTS_PER_INCH = 3.7, 2.7, 200
_MOST_INCHES = 20
_LETTERS_ACROSS, _LETTER_INCHES = 40, 0.068
_MOST_VECTOR_POINTS = 4000
_HALO = [withStroke(linewidth=3.5, foreground="white")]


def draw_all(tables: dict[str, pd.DataFrame], conditions: list[str]) -> Iterator[tuple[str, str, Figure]]:
    """Each label and measure, with its figure."""
    colors = class_colors(conditions)
    for (label, measure), animals in tables["animals"].groupby(["label", "measure"], sort=False):
        means, course = (table[table["label"] == label] for table in (tables["means"], tables["time_course"]))
        if measure == TREND:
            axes = _time_course(course, colors)
        elif measure == TRANSITION:
            axes = _transitions(animals, means[means["measure"] == measure], colors)
        else:
            axes = _by_condition(animals, means[means["measure"].isin([measure, f"corrected_{measure}"])], colors)
        figure = axes.get_figure(root=True)
        assert figure is not None
        figure.text(0.02, 1 - 0.07 / figure.get_figheight(), shortened(label), va="top", color=INK, weight="bold")
        yield label, measure, figure


def _by_condition(animals: pd.DataFrame, means: pd.DataFrame, colors: dict[str, str]) -> Axes:
    name = animals["measure"].iloc[0]
    measure, places = MEASURES[name], pd.Index(list(colors))
    axes = _new_axes(f"{measure.title} ({measure.unit})", list(colors))
    values = animals["value"].fillna(animals["at_least"]) * measure.scale
    x = places.get_indexer(animals["condition"]) - 0.12 + 0.14 * _scatter(animals)
    repeated = animals.assign(x=x, y=values)[animals["animal"].duplicated(keep=False)]
    _lines(axes, repeated, color=OTHER, alpha=_opacity(len(repeated)))
    for condition, color in colors.items():
        own = animals["condition"] == condition
        seen, unseen = own & animals["value"].notna(), own & animals["at_least"].notna()
        _points(axes, x[seen], values[seen], len(animals) // len(colors), color=color)
        _points(
            axes, x[unseen], values[unseen], len(animals) // len(colors), color=color, marker="^", mfc="white", mew=0.9
        )
    is_corrected = means["measure"] == CORRECTED
    for own, shift, marker in ((means[~is_corrected], 0.17, "_"), (means[is_corrected], 0.32, "D")):
        _intervals(axes, places.get_indexer(own["condition"]) + shift, own, measure.scale, marker)
    if means.loc[is_corrected, "mean"].notna().any():
        _explain(axes, "◆ corrected")
    if name == LATENCY and animals["at_least"].notna().any():
        _explain(axes, "△ at least")
        axes.axhline(means["limit_seconds"].iloc[0], color=OTHER, linestyle=":", linewidth=0.9, zorder=0)
    return _from_zero(axes)


def _transitions(animals: pd.DataFrame, means: pd.DataFrame, colors: dict[str, str]) -> Axes:
    places, width = pd.Index(animals["next"].unique()), 0.8 / len(colors)
    axes = _new_axes("The next bout (%)", list(places), colors)
    for at, (condition, color) in enumerate(colors.items()):
        own, mean = (table[table["condition"] == condition] for table in (animals, means))
        shift = (at + 0.35) * width - 0.4
        x = places.get_indexer(own["next"]) + shift + 0.2 * width * _scatter(own)
        _points(axes, x, 100 * own["value"], len(animals) // len(colors), color=color)
        _intervals(axes, places.get_indexer(mean["next"]) + shift + 0.42 * width, mean, 100, "_")
    return _from_zero(axes)


def _time_course(course: pd.DataFrame, colors: dict[str, str]) -> Axes:
    axes = _new_axes("Share of time (%)", [], colors)
    # A bin of which little was scored, such as the last, would show as a leap.
    course = course[course["scored_seconds"] >= 0.25 * course["scored_seconds"].median()]
    course = course.assign(x=(course["bin_start"] + course["bin_end"]) / 2, y=100 * course["share"])
    for condition, color in colors.items():
        own = course[course["condition"] == condition]
        _lines(axes, own, color=color, alpha=0.45 * _opacity(own["animal"].nunique()))
        units = own.groupby(["x", "unit"])["y"].mean().groupby("x")
        mean = units.mean().where(2 * units.size() >= own["unit"].nunique())
        axes.plot(mean.index, mean, color=color, linewidth=2, marker="o", markersize=3, path_effects=_HALO)
    label_time(axes, course["bin_end"].to_numpy().max(initial=1e-3))
    return _from_zero(axes)


def _new_axes(measure: str, names: list[str], legend: dict[str, str] | None = None) -> Axes:
    """The margins are set by hand, since finding them would take as long again as drawing."""
    (names, rotation, bottom), legend = _tick_labels(names), legend or {}
    columns = max(1, _LETTERS_ACROSS // (5 + min(22, max(map(len, legend), default=0))))
    top = 0.34 + 0.17 * math.ceil(len(legend) / columns)
    width = float(np.clip(0.8 + 0.24 * len(names) * max(1, len(legend)), _WIDTH_INCHES, _MOST_INCHES))
    height = max(_HEIGHT_INCHES, top + bottom + 1.8)
    figure = Figure((width, height), dpi=_DOTS_PER_INCH, facecolor="white")
    axes = figure.add_axes((0.65 / width, bottom / height, 1 - 0.8 / width, 1 - (top + bottom) / height))
    tidy(axes)
    axes.spines["bottom"].set(visible=True, color=OTHER)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", color=EMPTY)
    axes.set_axisbelow(True)
    axes.set_ylabel(measure, color=MUTED, fontsize=9)
    if names:
        axes.set_xticks(range(len(names)), names, color=INK, rotation=rotation)
        axes.set_xlim(-0.5, len(names) - 0.5)
    for at, (name, color) in enumerate(legend.items()):
        place = (0.65 + 2.9 * (at % columns) / columns) / width, 1 - (0.42 + 0.17 * (at // columns)) / height
        figure.text(*place, f"● {shortened(name, 22)}", color=color, size=8.5)
    return axes


def _tick_labels(names: list[str]) -> tuple[list[str], int, float]:
    """On up to three lines if their words fit, or else turned. Returns them, their angle and the inches they need."""
    letters = max(1, _LETTERS_ACROSS // max(1, len(names)))
    wrapped = [textwrap.wrap(shortened(name), letters, break_long_words=False) for name in names]
    if all(len(lines) <= 3 and max(map(len, lines)) <= letters for lines in wrapped):
        return ["\n".join(lines) for lines in wrapped], 0, 0.18 + 0.15 * max(map(len, wrapped), default=2)
    names = [shortened(name, 22) for name in names]
    return names, 90, 0.22 + _LETTER_INCHES * max(map(len, names))


def _explain(axes: Axes, mark: str) -> None:
    """A figure is also used without its page."""
    axes.text(1, 1.02, mark, transform=axes.transAxes, ha="right", va="bottom", color=MUTED, size=7.5)


def _from_zero(axes: Axes) -> Axes:
    top = axes.dataLim.y1 if axes.dataLim.y1 > 0 else 1
    axes.set_ylim(-0.04 * top, 1.06 * top)
    return axes


def _scatter(animals: pd.DataFrame) -> np.ndarray:
    """From -1 to 1, evenly spread, and the same for an animal wherever it is drawn."""
    return 2 * ((pd.factorize(animals["animal"])[0] * 0.618 + 0.5) % 1) - 1


def _opacity(count: int) -> float:
    return float(np.clip(4 / np.sqrt(count + 1), 0.2, 0.8))


def _points(axes: Axes, x: np.ndarray, y: pd.Series, crowd: int, **style: Any) -> None:
    size = {"markersize": 5.5 * _opacity(crowd) ** 0.6, "alpha": _opacity(crowd) ** 0.6, "marker": "o", "mew": 0}
    axes.plot(x, y, linestyle="", rasterized=len(x) > _MOST_VECTOR_POINTS, **size | style)


def _lines(axes: Axes, points: pd.DataFrame, color: str, alpha: float) -> None:
    """Join each animal's points. It is all one broken line, which is quick to draw and small to store."""
    points = points.sort_values(["animal", "x"])
    breaks = np.flatnonzero(~points["animal"].duplicated())
    x, y = (np.insert(points[name].to_numpy(float), breaks, np.nan) for name in "xy")
    axes.plot(x, y, color=color, alpha=alpha, linewidth=0.7, zorder=1)


def _intervals(axes: Axes, x: np.ndarray, means: pd.DataFrame, scale: int, marker: str) -> None:
    ends = means[["mean_low", "mean_high"]].assign(gap=np.nan).to_numpy().ravel()
    axes.plot(x.repeat(3), scale * ends, color=INK, linewidth=1.1, solid_capstyle="butt")
    axes.plot(x, scale * means["mean"], marker, color=INK, markersize=8 if marker == "_" else 3.5, mew=1.6)
