"""The ethogram: a strip for each recording, coloured by what happens in it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ssm_hf.formats.annotations.segment import UNSCORED_LABEL
from ssm_hf.reports import figures
from ssm_hf.reports.figures import EMPTY, HATCH, HATCHED, INK, OTHER, OTHER_CLASSES, PALETTE, draw_spans

MAX_RECORDINGS = 80
STRIP_HEIGHT = 0.76
# Fewer bouts than this seldom share a pixel.
MIN_CROWD = 200


def draw_ethogram(
    table: pd.DataFrame, durations: Mapping[str, float], classes: Sequence[str], title: str = ""
) -> Figure:
    """Draw the bouts of `table`, which has the columns video, start, end (in seconds) and label.

    Unscored time is hatched, so that it is not taken for time in which nothing happened.

    Args:
        durations: The seconds of each recording, in the order to draw them. Only the first 80 are drawn.
        classes: The labels to draw. Past the twenty that take the most time, they share one grey.
    """
    shown = dict(list(durations.items())[:MAX_RECORDINGS])
    table, classes = table[table["video"].isin(list(shown))], [name for name in classes if name != UNSCORED_LABEL]
    unscored, table = table[table["label"] == UNSCORED_LABEL], table[table["label"].isin(classes)]
    colors = bout_colors(table, classes)
    strip_inches = float(np.clip(4 / len(shown), 0.2, 0.5))
    figure = figures.new_figure(1.3 + 0.04 * len(colors) + strip_inches * len(shown), title)
    axes = figure.subplots()
    figures.tidy(axes, f"The first {len(shown)} of {len(durations)} recordings" if len(durations) > len(shown) else "")
    draw_strips(axes, table, shown, colors, {name: _spans(own) for name, own in unscored.groupby("video")})
    name_strips(axes, list(shown))
    figures.label_time(axes, max(shown.values()))
    others = {} if table["label"].isin(list(colors)).all() else {OTHER_CLASSES: OTHER}
    figures.add_legend(figure, colors | others | ({UNSCORED_LABEL: HATCH} if len(unscored) else {}))
    return figure


def bout_colors(table: pd.DataFrame, classes: Sequence[str]) -> dict[str, str]:
    """Each class's own colour if there are enough, and otherwise one for those that take the most time."""
    if len(classes) > len(PALETTE):
        seconds = (table["end"] - table["start"]).astype(float).groupby(table["label"]).sum()
        longest = set(seconds.nlargest(len(PALETTE)).index)
        classes = [name for name in classes if name in longest]
    return figures.class_colors(classes)


def draw_strips(
    axes: Axes,
    table: pd.DataFrame,
    durations: Mapping[str, float],
    colors: Mapping[str, str],
    gaps: Mapping[str, np.ndarray],
) -> None:
    """At heights 0, 1, 2 and so on: a strip for each name in `durations`, with the bouts of that "video".

    Where bouts overlap, or most are under two pixels wide, each colour has a layer, or the last would hide the rest.
    """
    spans, names = _spans(table), table["video"].to_numpy()
    palette, places = [*colors.values(), OTHER], {label: place for place, label in enumerate(colors)}
    color_ids = np.array([places.get(label, len(colors)) for label in table["label"].tolist()], int)
    pixel_seconds = max(durations.values()) / (figures.WIDTH_INCHES * figures.DOTS_PER_INCH)
    is_crowded = len(spans) >= MIN_CROWD and np.median(np.diff(spans)) < 2 * pixel_seconds
    for index, (name, seconds) in enumerate(durations.items()):
        top, bottom, own = index - STRIP_HEIGHT / 2, index + STRIP_HEIGHT / 2, names == name
        draw_spans(axes, np.array([[0, seconds]]), top, bottom, color=EMPTY)
        draw_spans(axes, gaps.get(name, spans[:0]), top, bottom, **HATCHED)
        starts, ends = np.sort(spans[own], axis=0).T
        is_layered = is_crowded or (starts[1:] < ends[:-1] - 1e-6).any()
        layers = np.unique(color_ids if is_crowded else color_ids[own])
        edges = np.linspace(top, bottom, len(layers) + 1)
        for layer, color_id in enumerate(layers):
            heights = edges[layer : layer + 2] if is_layered else (top, bottom)
            # Where only some classes are unscored, the bouts of the others lie over the hatching.
            draw_spans(axes, spans[own & (color_ids == color_id)], *heights, color=palette[color_id], zorder=4)


def name_strips(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), list(map(figures.shortened, names)), color=INK)
    axes.set_ylim(len(names) - 0.5, -0.5)


def _spans(table: pd.DataFrame) -> np.ndarray:
    return np.column_stack([table["start"], table["end"]]).astype(float)
