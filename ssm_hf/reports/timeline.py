"""The timeline: one video's bouts, and each class's probability now and ahead, against the truth if it is known."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ssm_hf.events.tables import bout_table
from ssm_hf.inference.result import Result
from ssm_hf.metrics.bouts import Bouts
from ssm_hf.reports.ethogram import STRIP_HEIGHT, bout_colors, draw_strips
from ssm_hf.reports.figures import (
    INK,
    MUTED,
    OTHER,
    draw_gaps,
    draw_spans,
    gap_patch,
    label_time,
    new_figure,
    plain,
    tidy,
)

TRUTH, DETECTED = "Truth", "Detected"
# Up to this many classes each get a lane. Of more, only those that are true or detected somewhere do.
MAX_IDLE_LANES = 12
MAX_POINTS = 1500
LANE_HEIGHT = 0.84
TRUE_SHADE = "#dde2e8"


@dataclass(frozen=True)
class Strips:
    """The true and detected bouts of a result, which head each of its pictures, and its `gap_seconds`."""

    table: pd.DataFrame
    durations: dict[str, float]
    colors: dict[str, str]
    gaps: np.ndarray

    @classmethod
    def of(cls, result: Result, truth: Bouts | None) -> Self:
        description = result.description
        strips = {DETECTED: result.detected} if truth is None else {TRUTH: truth, DETECTED: result.detected}
        actions = description.action_names
        table = pd.concat([bout_table(name, bouts, description) for name, bouts in strips.items()], ignore_index=True)
        table = table[table["label"].isin(actions)]
        return cls(
            table, dict.fromkeys(strips, result.duration_seconds), bout_colors(table, actions), gap_seconds(result)
        )

    @property
    def inches(self) -> float:
        return 0.36 * len(self.durations)

    def draw(self, axes: Axes, heading: str = "") -> None:
        tidy(axes, heading)
        axes.tick_params(axis="x", length=0)
        draw_strips(axes, self.table, self.durations, self.colors)
        draw_gaps(axes, self.gaps, list(self.durations).index(DETECTED) - STRIP_HEIGHT / 2, STRIP_HEIGHT)


def gap_seconds(result: Result) -> np.ndarray:
    """[gaps, (start, end)] of the time in which nothing was measured."""
    edges = np.flatnonzero(np.diff(result.in_gaps, prepend=False, append=False))
    return edges.reshape(-1, 2) / result.description.fps


def draw_timeline(result: Result, truth: Bouts | None = None) -> Figure:
    strips = Strips.of(result, truth)
    lanes = _choose_lanes(result, strips)
    lane_inches = float(np.clip(3.6 / len(lanes), 0.3, 0.8)) * len(lanes)
    figure = new_figure(1.65 + strips.inches + lane_inches, result.name)
    top, axes = figure.subplots(2, sharex=True, height_ratios=[strips.inches, lane_inches])
    strips.draw(
        top, "Bouts, as detected live" if result.detected is result.live_bouts else "Bouts, detected in hindsight"
    )
    tidy(axes, "Live probability of each class, from 0 to 1")

    true_bouts = strips.table[strips.table["video"] == TRUTH]
    for index, (name, color) in enumerate(lanes.items()):
        floor = -index - LANE_HEIGHT / 2
        bouts = true_bouts[true_bouts["label"] == name]
        draw_spans(axes, bouts["start"].to_numpy(), bouts["end"].to_numpy(), floor, LANE_HEIGHT, TRUE_SHADE)
        seconds, curves = _thinned(result.kept.of_class(result.description.classes.index(name)), result.description.fps)
        heights = floor + LANE_HEIGHT * curves
        axes.axhline(floor, color=color, linewidth=0.7, alpha=0.55, zorder=0)
        axes.fill_between(seconds, floor, heights[:, 0], color=color, alpha=0.8, linewidth=0)
        # Left out where it is all but 0, or a dark line would underline every lane.
        ahead = np.where(curves[:, 1 + result.shown_horizon] > 0.02, heights[:, 1 + result.shown_horizon], np.nan)
        axes.plot(seconds, ahead, color=INK, linewidth=0.55, alpha=0.85)
    draw_gaps(axes, strips.gaps, 0.5 - len(lanes), len(lanes))
    axes.set_yticks(-np.arange(len(lanes)), [plain(name, 30) for name in lanes])
    axes.tick_params(axis="y", labelcolor=INK)
    axes.set_ylim(0.5 - len(lanes), 0.5)
    label_time(axes, result.duration_seconds)
    _add_key(
        axes, result.horizon_seconds[result.shown_horizon], has_truth=truth is not None, has_gaps=bool(len(strips.gaps))
    )
    return figure


def _choose_lanes(result: Result, strips: Strips) -> dict[str, str]:
    """The classes to draw, with their colours."""
    description = result.description
    if 0 < len(description.action_classes) <= MAX_IDLE_LANES:
        return strips.colors
    occurring = set(strips.table["label"])
    if lanes := {name: color for name, color in strips.colors.items() if name in occurring}:
        return lanes
    # Nothing reached its threshold, so show what came nearest.
    peaks = np.zeros(len(description.classes))
    now = result.detection
    np.maximum.at(
        peaks, np.indices(now.shape)[1] if result.kept.class_ids is None else result.kept.class_ids[:, 0], now
    )
    nearest = sorted(description.action_classes or [0], key=lambda class_id: -peaks[class_id])[:5]
    return {description.classes[i]: strips.colors.get(description.classes[i], OTHER) for i in nearest}


def _thinned(curves: np.ndarray, fps: float) -> tuple[np.ndarray, np.ndarray]:
    """Times and means over as many rows as share a pixel, held level out to both ends."""
    starts = np.arange(0, len(curves), -(-len(curves) // MAX_POINTS))
    counts = np.diff(starts, append=len(curves))
    middles, means = starts + counts / 2, np.add.reduceat(curves, starts, axis=0) / counts[:, None]
    return np.r_[0, middles, len(curves)] / fps, np.pad(means, ((1, 1), (0, 0)), "edge")


def _add_key(axes: Axes, horizon_seconds: float, has_truth: bool, has_gaps: bool) -> None:
    key = {
        "now (in colour)": Patch(color=MUTED),
        f"expected {horizon_seconds:.3g} s later": Line2D([], [], color=INK, linewidth=0.8),
    }
    if has_truth:
        key["truly active"] = Patch(color=TRUE_SHADE)
    if has_gaps:
        key["not measured"] = gap_patch()
    axes.legend(
        list(key.values()),
        list(key),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
        borderpad=0.2,
        ncols=len(key),
        frameon=False,
        fontsize=8.5,
        labelcolor=MUTED,
        handlelength=1.3,
    )
