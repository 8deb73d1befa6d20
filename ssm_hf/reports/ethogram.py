"""The ethogram: a strip for each video, coloured by what happens in it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ssm_hf.formats.annotations.segment import UNSCORED_LABEL
from ssm_hf.reports.figures import (
    DOTS_PER_INCH,
    INK,
    LABEL_POINTS,
    NAME_INCHES,
    OTHER,
    OTHER_CLASSES,
    PALETTE,
    TRACK,
    WIDTH_INCHES,
    add_legend,
    boxes_of,
    class_colors,
    draw_boxes,
    draw_gaps,
    label_time,
    new_figure,
    tidy,
)
from ssm_hf.reports.lettering import font_for, plain

MAX_VIDEOS = 80
STRIP_HEIGHT = 0.76
# Fewer bouts than this seldom share a pixel.
MIN_CROWD = 200


def draw_ethogram(
    table: pd.DataFrame, durations: Mapping[str, float], classes: Sequence[str], title: str = ""
) -> Figure:
    """Draw the bouts of `table`, which has the columns video, start, end (in seconds) and label.

    Unscored time is hatched, so that it is not taken for time in which nothing happened.

    Args:
        durations: The seconds of each video, in the order to draw them. Only the first 80 are drawn.
        classes: The labels to draw. Past the twenty that take the most time, they share one grey.
    """
    shown = dict(list(durations.items())[:MAX_VIDEOS])
    unscored = table[table["video"].isin(list(shown)) & (table["label"] == UNSCORED_LABEL)]
    classes = [name for name in classes if name != UNSCORED_LABEL]
    table = table[table["video"].isin(list(shown)) & table["label"].isin(classes)]
    colors = bout_colors(table, classes)
    strip_inches = float(np.clip(4 / len(shown), 0.2, 0.5))
    figure = new_figure(1.3 + 0.04 * len(colors) + strip_inches * len(shown), title)
    axes = figure.subplots()
    tidy(axes, f"The first {len(shown)} of {len(durations)} videos" if len(durations) > len(shown) else "")
    draw_strips(axes, table, shown, colors)
    # Where only some classes are unscored, the bouts of the others lie over the hatching.
    for bouts in axes.collections[1:]:
        bouts.set_zorder(4)
    for video, gaps in unscored.groupby("video"):
        draw_gaps(axes, on_strip(gaps[["start", "end"]].to_numpy(), list(shown).index(video)))
    label_time(axes, max(shown.values()))
    others = {} if table["label"].isin(list(colors)).all() else {OTHER_CLASSES: OTHER}
    add_legend(figure, colors | others, hatched=UNSCORED_LABEL if len(unscored) else "")
    return figure


def bout_colors(table: pd.DataFrame, classes: Sequence[str]) -> dict[str, str]:
    """Each class's own colour if there are enough, and otherwise one for those that take the most time."""
    if len(classes) <= len(PALETTE):
        return class_colors(classes)
    seconds = (table["end"] - table["start"]).astype(float).groupby(table["label"]).sum()
    longest = set(seconds.nlargest(len(PALETTE)).index)
    return class_colors(name for name in classes if name in longest)


def on_strip(spans: np.ndarray, index: int) -> np.ndarray:
    """Boxes as high as the strip with this index, from [spans, (start, end)]."""
    return boxes_of(spans, index - STRIP_HEIGHT / 2, STRIP_HEIGHT)


def strip_boxes(
    table: pd.DataFrame, durations: Mapping[str, float], colors: Mapping[str, str]
) -> dict[str, np.ndarray]:
    """By colour, from the back: a strip for each name in `durations`, and on it the bouts whose "video" has that name.

    Each is [boxes, (start, end, top, bottom)], in seconds across and in strips down from the middle of the first.
    """
    by_video, boxes = defaultdict(list), defaultdict(list)
    for video, start, end, label in zip(
        *(table[key].tolist() for key in ("video", "start", "end", "label")), strict=True
    ):
        by_video[video].append((start, end, label))
    apart = _layers_apart(table, max(durations.values()), colors)
    for index, (video, seconds) in enumerate(durations.items()):
        top, layers = index - STRIP_HEIGHT / 2, apart or _layers(by_video[video])
        height = STRIP_HEIGHT / (max(layers.values(), default=0) + 1)
        boxes[TRACK].append((0, seconds, top, top + STRIP_HEIGHT))
        for start, end, label in by_video[video]:
            own_top = top + layers[label] * height
            boxes[colors.get(label, OTHER)].append((start, end, own_top, own_top + height))
    return {color: np.array(boxes[color]) for color in sorted(boxes, key=lambda color: (color != TRACK, color))}


def draw_strips(axes: Axes, table: pd.DataFrame, durations: Mapping[str, float], colors: Mapping[str, str]) -> None:
    for color, boxes in strip_boxes(table, durations, colors).items():
        draw_boxes(axes, boxes, color)
    names = [plain(video, NAME_INCHES, LABEL_POINTS) for video in durations]
    axes.set_yticks(range(len(names)), names, fontproperties=font_for("".join(names), LABEL_POINTS))
    axes.tick_params(axis="y", labelcolor=INK)
    axes.set_ylim(len(durations) - 0.5, -0.5)


def _layers_apart(table: pd.DataFrame, seconds: float, colors: Mapping[str, str]) -> dict[str, int]:
    """A layer for each colour if most bouts are under two pixels wide, or the last to be drawn would hide the rest."""
    widths = (table["end"].to_numpy(float) - table["start"].to_numpy(float)) / seconds * WIDTH_INCHES * DOTS_PER_INCH
    if len(table) < MIN_CROWD or np.median(widths) >= 2:
        return {}
    labels = set(table["label"])
    layers = {label: layer for layer, label in enumerate(name for name in colors if name in labels)}
    return {label: layers.get(label, len(layers)) for label in labels}


def _layers(bouts: Sequence[tuple[float, float, str]]) -> dict[str, int]:
    """A layer of the strip for each label, such that labels which ever overlap do not hide one another."""
    clashes: dict[str, set[str]] = {label: set() for label in sorted({label for *_, label in bouts})}
    ends: dict[str, float] = {}
    for start, end, label in sorted(bouts):
        ends = {other: its_end for other, its_end in ends.items() if its_end > start + 1e-6}
        for other in ends:
            clashes[label].add(other)
            clashes[other].add(label)
        ends[label] = max(end, ends.get(label, end))
    layers: dict[str, int] = {}
    for label, others in clashes.items():
        taken = {layers[other] for other in others if other in layers}
        layers[label] = min(set(range(len(taken) + 1)) - taken)
    return layers
