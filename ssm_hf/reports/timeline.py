"""The timeline: one video's bouts, and each class's probability now and ahead, against the truth if it is known."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ssm_hf.bouts import Bouts, runs_of
from ssm_hf.events.tables import bout_table
from ssm_hf.inference.result import Result
from ssm_hf.reports.canvas import Canvas
from ssm_hf.reports.ethogram import bout_colors, draw_strips, on_strip, strip_boxes
from ssm_hf.reports.figures import (
    INK,
    LABEL_POINTS,
    MUTED,
    OTHER,
    OTHER_CLASSES,
    TITLE_INCHES,
    TITLE_POINTS,
    WIDTH_INCHES,
    boxes_of,
    draw_gaps,
    tidy,
    time_ticks,
)
from ssm_hf.reports.lettering import fitted, text_inches

TRUTH, DETECTED = "Truth", "Detected"
# Up to this many classes each get a lane. Of more, only those that are true or detected somewhere do.
MAX_IDLE_LANES = 12
MAX_POINTS = 1500
LANE_HEIGHT = 0.84
TRUE_SHADE = "#dde2e8"
# In inches: the margin at each side, and the room for the title, for a panel's heading and for the time axis.
MARGIN, TITLE_ROOM, HEADING_ROOM, AXIS_ROOM = 0.12, 0.28, 0.3, 0.55
STRIP_INCHES = 0.4
# Any wider, and a heading would run into its key.
LANE_NAME_INCHES = 2.4

# An entry of a key: its name, how its swatch is drawn, and the swatch's height in inches.
_Entry = tuple[str, Callable[[np.ndarray], None], float]
_SWATCH_INCHES = 0.09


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
        return STRIP_INCHES * len(self.durations)

    @property
    def gap_boxes(self) -> np.ndarray:
        return on_strip(self.gaps, list(self.durations).index(DETECTED))

    def draw(self, axes: Axes) -> None:
        tidy(axes)
        axes.tick_params(axis="x", length=0)
        draw_strips(axes, self.table, self.durations, self.colors)
        draw_gaps(axes, self.gap_boxes)


@dataclass(frozen=True)
class _Panel:
    """A part of the picture, in inches. Seconds run across it, and its lanes lie at 0, 1, 2 and so on from the top."""

    left: float
    top: float
    lane_inches: float
    seconds: float

    def x(self, seconds: Any) -> Any:
        return self.left + (WIDTH_INCHES - MARGIN - self.left) * seconds / self.seconds

    def y(self, lanes: Any) -> Any:
        return self.top + (lanes + 0.5) * self.lane_inches

    def placed(self, boxes: np.ndarray) -> np.ndarray:
        return np.hstack([self.x(boxes[:, :2]), self.y(boxes[:, 2:])])

    def label(self, canvas: Canvas, heading: str, names: Iterable[str], key: list[_Entry]) -> None:
        """Its heading, with the key at the right end of that line, and the name of each lane."""
        y, right = self.top - 0.11, WIDTH_INCHES - MARGIN
        canvas.text(self.left, y, heading, 9.5, MUTED)
        for name, draw, height in reversed(key):
            canvas.text(right, y, name, LABEL_POINTS, MUTED, align=1)
            right -= text_inches(name, LABEL_POINTS) + 0.09
            draw(np.array([[right - 0.16, right, y - height / 2, y + height / 2]]))
            right -= 0.38
        for index, name in enumerate(names):
            canvas.text(self.left - 0.06, self.y(index), name, LABEL_POINTS, INK, align=1)


def gap_seconds(result: Result) -> np.ndarray:
    """[gaps, (start, end)] of the time in which nothing was measured."""
    return runs_of(result.in_gaps) / result.description.fps


def draw_timeline(result: Result, truth: Bouts | None = None) -> Canvas:
    strips = Strips.of(result, truth)
    lanes = _choose_lanes(result, strips)
    names = [fitted(name, LANE_NAME_INCHES, LABEL_POINTS) for name in lanes]
    left = MARGIN + 0.06 + max(text_inches(name, LABEL_POINTS) for name in (*names, *strips.durations))
    upper = _Panel(left, TITLE_ROOM + HEADING_ROOM, STRIP_INCHES, result.duration_seconds)
    lane_inches = float(np.clip(4 / len(lanes), 0.33, 0.9))
    lower = _Panel(left, upper.top + strips.inches + HEADING_ROOM, lane_inches, result.duration_seconds)
    bottom = lower.y(len(lanes) - 0.5)

    canvas = Canvas(bottom + AXIS_ROOM)
    title = fitted(result.name, TITLE_INCHES, TITLE_POINTS, bold=True)
    canvas.text(MARGIN, TITLE_ROOM / 2, title, TITLE_POINTS, INK, bold=True)
    heading = "Bouts, as detected live" if result.detected is result.live_bouts else "Bouts, detected in hindsight"
    bouts = strip_boxes(strips.table, strips.durations, strips.colors)
    others: _Entry = OTHER_CLASSES, partial(canvas.boxes, color=OTHER), _SWATCH_INCHES
    upper.label(canvas, heading, strips.durations, [others] if OTHER in bouts else [])
    for color, boxes in bouts.items():
        canvas.boxes(upper.placed(boxes), color)
    canvas.hatch(upper.placed(strips.gap_boxes))

    lower.label(canvas, "Live probability of each class, from 0 to 1", names, _lane_key(canvas, result, truth))
    for index, (name, color) in enumerate(lanes.items()):
        _draw_lane(canvas, lower, index, result, truth, result.description.classes.index(name), color)
    canvas.hatch(lower.placed(boxes_of(strips.gaps, -0.5, len(lanes))))
    _draw_time_axis(canvas, lower, bottom)
    return canvas


def _draw_lane(
    canvas: Canvas, panel: _Panel, index: int, result: Result, truth: Bouts | None, class_id: int, color: str
) -> None:
    fps, floor = result.description.fps, index + LANE_HEIGHT / 2
    if truth is not None:
        own = truth.of_class(class_id)
        spans = np.column_stack([own.start, own.stop]) / fps
        canvas.boxes(panel.placed(boxes_of(spans, floor - LANE_HEIGHT, LANE_HEIGHT)), TRUE_SHADE)
    seconds, curves = _thinned(result.kept.of_class(class_id)[:, [0, 1 + result.shown_horizon]], fps)
    x, (now, ahead) = panel.x(seconds), panel.y(floor - LANE_HEIGHT * curves.T)
    canvas.line([x[0], x[-1]], [panel.y(floor)] * 2, color, 0.7, alpha=0.55)
    canvas.area(x, now, panel.y(floor), color, alpha=0.8)
    # Left out where it is all but 0, or a dark line would underline every lane.
    canvas.line(x, np.where(curves[:, 1] > 0.02, ahead, np.nan), INK, 0.55, alpha=0.85)


def _draw_time_axis(canvas: Canvas, panel: _Panel, y: float) -> None:
    unit, ticks = time_ticks(panel.seconds)
    for seconds, label in ticks.items():
        canvas.line([panel.x(seconds)] * 2, [y, y + 0.05], MUTED, 0.8)
        x = min(panel.x(seconds), WIDTH_INCHES - 0.02 - text_inches(label, LABEL_POINTS) / 2)
        canvas.text(x, y + 0.15, label, LABEL_POINTS, MUTED, align=0.5)
    canvas.text(panel.x(panel.seconds / 2), y + 0.35, f"Time ({unit})", 9, MUTED, align=0.5)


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


def _lane_key(canvas: Canvas, result: Result, truth: Bouts | None) -> list[_Entry]:
    horizon_seconds = result.horizon_seconds[result.shown_horizon]
    key: list[_Entry] = [
        ("now (in colour)", partial(canvas.boxes, color=MUTED), _SWATCH_INCHES),
        (f"expected {horizon_seconds:.3g} s later", partial(canvas.boxes, color=INK), 0.008),
    ]
    if truth is not None:
        key.append(("truly active", partial(canvas.boxes, color=TRUE_SHADE), _SWATCH_INCHES))
    if result.in_gaps.any():
        key.append(("not measured", canvas.hatch, _SWATCH_INCHES))
    return key
