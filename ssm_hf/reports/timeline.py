"""The timeline: one recording's bouts, and each class's probability now and ahead, against the truth if it is known."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from PIL import Image

from ssm_hf.bouts import Bouts
from ssm_hf.events.tables import bout_table
from ssm_hf.inference.result import Result
from ssm_hf.reports import figures
from ssm_hf.reports.ethogram import bout_colors, draw_strips, name_strips
from ssm_hf.reports.figures import HATCH, HATCHED, INK, LINE, MUTED, OTHER, OTHER_CLASSES, draw_spans

TRUTH, DETECTED = "Truth", "Detected"
# Up to this many classes each get a curve. Of more, only those that are true or detected somewhere do.
MAX_IDLE_CURVES = 12
MAX_POINTS = 1500
TRUE_SHADE = "#dde2e8"
STRIP_INCHES, CURVE_HEIGHT = 0.4, 0.84


@dataclass(frozen=True)
class Strips:
    """The true and detected bouts of a result, which head each of its pictures."""

    table: pd.DataFrame
    durations: dict[str, float]
    colors: dict[str, str]
    gaps: np.ndarray

    @classmethod
    def of(cls, result: Result, truth: Bouts | None) -> Self:
        table, names, actions = result.bouts.assign(video=DETECTED), [DETECTED], result.description.action_names
        if truth is not None:
            true, names = bout_table(TRUTH, truth, result.description), [TRUTH, DETECTED]
            table = pd.concat([true[true["label"].isin(actions)], table], ignore_index=True)
        return cls(
            table, dict.fromkeys(names, result.duration_seconds), bout_colors(table, actions), result.gap_seconds
        )

    def draw(self, axes: Axes) -> None:
        draw_strips(axes, self.table, self.durations, self.colors, {DETECTED: self.gaps})


class Timelines:
    """Writes timelines. Laying out a figure takes longer than scoring a short recording, so alike ones share one."""

    def __init__(self) -> None:
        self._blank = lru_cache(maxsize=8)(_blank)

    def write(self, path: Path, result: Result, truth: Bouts | None = None) -> FigureCanvasAgg:
        strips = Strips.of(result, truth)
        colors = _choose_curves(result, strips)
        heading = "Bouts, as detected live" if result.detected is result.live_bouts else "Bouts, detected in hindsight"
        canvas, background = self._blank(heading, tuple(strips.durations), tuple(colors), _key(result, strips))
        figure, (upper, lower) = canvas.figure, canvas.figure.axes
        for artist in (*upper.patches, *lower.patches, *lower.lines):
            artist.remove()

        strips.draw(upper)
        for index, (name, color) in enumerate(colors.items()):
            _draw_curves(lower, result, truth, result.description.classes.index(name), color, index)
        draw_spans(lower, strips.gaps, -0.5, len(colors) - 0.5, **HATCHED)
        figures.label_time(lower, result.duration_seconds)
        figure.texts[0].set_text(figures.shortened(result.name, figures.TITLE_LETTERS))

        canvas.restore_region(background)
        # The time axis is drawn part by part, since as a whole it would measure every label first.
        labels = (*lower.get_xticklabels(), *lower.get_xticklines(), lower.xaxis.label, figure.texts[0])
        for artist in sorted((*upper.patches, *lower.patches, *lower.lines, *labels), key=lambda each: each.zorder):
            figure.draw_artist(artist)
        # Without an alpha channel, and lightly compressed, it is written sooner.
        picture = Image.frombytes("RGB", canvas.get_width_height(), canvas.buffer_rgba(), "raw", "RGBX")
        picture.save(path, compress_level=1, dpi=(figure.dpi, figure.dpi))
        return canvas


def _blank(
    heading: str, strips: tuple[str, ...], curves: tuple[str, ...], key: tuple[tuple[str, str], ...]
) -> tuple[FigureCanvasAgg, Any]:
    """A figure with all that does not change from one recording to the next, and its pixels."""
    inches = [STRIP_INCHES * len(strips), float(np.clip(4, 0.33 * len(curves), 0.9 * len(curves)))]
    figure = figures.new_figure(1.8 + sum(inches), "Title")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=inches)
    figures.tidy(upper, heading)
    figures.tidy(lower, "Live probability of each class, from 0 to 1")
    name_strips(upper, strips)
    name_strips(lower, curves)
    upper.xaxis.set_visible(False)
    figures.label_time(lower, 400)
    figures.add_legend(figure, dict(key))
    # These take up their room, but are left out of the pixels.
    lower.xaxis.set_animated(True)
    figure.texts[0].set_animated(True)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return canvas, canvas.copy_from_bbox(figure.bbox)


def _draw_curves(axes: Axes, result: Result, truth: Bouts | None, class_id: int, color: str, index: int) -> None:
    row_rate, floor = result.description.fps, index + CURVE_HEIGHT / 2
    if truth is not None:
        own = truth.of_class(class_id)
        spans = np.column_stack([own.start, own.stop]) / row_rate
        draw_spans(axes, spans, floor - CURVE_HEIGHT, floor, color=TRUE_SHADE)
    rows, now, ahead = _thinned(result.kept.of_class(class_id)[:, [0, 1 + result.shown_horizon]])
    outline = np.column_stack([np.r_[0, rows, rows[-1]] / row_rate, floor - CURVE_HEIGHT * np.r_[0, now, 0]])
    axes.add_artist(Polygon(outline, color=color, alpha=0.8, linewidth=0.5))
    # Left out where it is all but 0, or a dark line would underline every class.
    line = floor - CURVE_HEIGHT * np.where(ahead > 0.02, ahead, np.nan)
    axes.add_artist(Line2D(rows / row_rate, line, color=INK, linewidth=0.55))


def _key(result: Result, strips: Strips) -> tuple[tuple[str, str], ...]:
    horizon_seconds = result.horizon_seconds[result.shown_horizon]
    entries = {
        ("now (in colour)", MUTED): True,
        (f"expected {horizon_seconds:.3g} s later", LINE): True,
        ("truly active", TRUE_SHADE): TRUTH in strips.durations,
        (OTHER_CLASSES, OTHER): bool(set(strips.table["label"].tolist()) - strips.colors.keys()),
        ("not measured", HATCH): len(strips.gaps) > 0,
    }
    return tuple(entry for entry, is_shown in entries.items() if is_shown)


def _choose_curves(result: Result, strips: Strips) -> dict[str, str]:
    """The classes to draw, with their colours."""
    description = result.description
    if 0 < len(description.action_classes) <= MAX_IDLE_CURVES:
        return strips.colors
    occurring = set(strips.table["label"])
    if colors := {name: color for name, color in strips.colors.items() if name in occurring}:
        return colors
    # Nothing reached its threshold, so show what came nearest.
    means = result.kept.mean(0, len(result.detection), len(description.classes))
    nearest = sorted(description.action_classes or [0], key=lambda class_id: -means[class_id])[:5]
    return {description.classes[i]: strips.colors.get(description.classes[i], OTHER) for i in nearest}


def _thinned(curves: np.ndarray) -> tuple[np.ndarray, ...]:
    """Row numbers, and each curve's means over as many rows as share a pixel, held level out to both ends."""
    starts = np.arange(0, len(curves), -(-len(curves) // MAX_POINTS))
    counts = np.diff(starts, append=len(curves))
    middles, means = starts + counts / 2, np.add.reduceat(curves, starts, axis=0) / counts[:, None]
    return np.r_[0, middles, len(curves)], *np.pad(means, ((1, 1), (0, 0)), "edge").T
