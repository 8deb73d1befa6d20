"""The paper's views of the memory: critical frames and attention over time, and t-SNE of the clustered space."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from ssm_hf.inference.result import MemoryViews
from ssm_hf.reports.ethogram import name_strips
from ssm_hf.reports.figures import INK, MUTED, OTHER, OTHER_CLASSES, add_legend, label_time, new_figure, tidy
from ssm_hf.reports.timeline import STRIP_INCHES, TRUTH, Strips

NO_ACTION = "#cbd2d9"
MIN_TSNE_ROWS = 4


def draw_memory(views: MemoryViews, strips: Strips, row_rate: float, title: str) -> Figure:
    """Which past rows were critical, and which were attended to, by their age at each moment."""
    seconds = max(strips.durations.values())
    reach = min(views.attention.shape[1], round(seconds * row_rate))
    strip_inches = STRIP_INCHES * len(strips.durations)
    figure = new_figure(6.4 + strip_inches, title)
    top, chosen, attended = figure.subplots(3, sharex=True, height_ratios=[strip_inches, 2.5, 2.3])
    tidy(top)
    strips.draw(top)
    name_strips(top, list(strips.durations))

    tidy(chosen, f"Critical frames, coloured by {_coloring(strips)} in each")
    now, past = np.repeat(views.rows, views.critical_rows.shape[1]), views.critical_rows.ravel()
    now, past = now[past >= 0], past[past >= 0]
    size = float(np.clip(4000 / len(views.rows), 4, 24))
    colors = _row_colors(past, strips, row_rate)
    chosen.scatter((now + 0.5) / row_rate, (now - past) / row_rate, size, colors, linewidths=0)
    chosen.margins(y=0.03)

    tidy(attended, "Temporal weighted attention of the present on its memory")
    weights = views.attention[:, ::-1][:, :reach].T
    # Rows before the stream's start are left blank.
    weights = np.ma.masked_where(np.arange(reach)[:, None] > views.rows, np.maximum(weights, 1e-12))
    low, high = np.percentile(weights.compressed(), [2, 99.9])
    scale = LogNorm(min(max(low, high / 1000), high / 2), high)
    image = attended.imshow(
        weights, "magma_r", scale, aspect="auto", origin="lower", extent=(0, seconds, 0, reach / row_rate)
    )
    bar = figure.colorbar(image, ax=attended, pad=0.01, aspect=14)
    bar.outline.set_visible(False)
    bar.ax.tick_params(which="both", colors=MUTED, labelsize=8)
    bar.set_label("Weight", color=MUTED, fontsize=9)
    for axes in (chosen, attended):
        axes.set_ylabel("Seconds ago", color=MUTED, fontsize=9)
    for axes in (top, chosen):
        axes.xaxis.set_visible(False)
    label_time(attended, seconds)
    add_legend(figure, _key(strips, colors))
    return figure


def draw_tsne(views: MemoryViews, features: np.ndarray, strips: Strips, row_rate: float, title: str) -> Figure:
    """The same rows before and after the model has placed them, with those that became critical ringed."""
    figure = new_figure(6.0, title)
    before, after = figure.subplots(1, 2)
    colors = _row_colors(views.rows, strips, row_rate)
    features = features[views.rows].astype(np.float32)
    standardised = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-6)
    _scatter(before, standardised, colors, f"t-SNE of the input rows, coloured by {_coloring(strips)}")
    places = _scatter(after, views.points, colors, "t-SNE of the memory; ringed rows became critical frames")
    ringed = np.isin(views.rows, views.critical_rows)
    after.scatter(places[ringed, 0], places[ringed, 1], s=18, facecolors="none", edgecolors=INK, linewidths=0.6)
    add_legend(figure, _key(strips, colors))
    return figure


def _scatter(axes: Axes, points: np.ndarray, colors: np.ndarray, heading: str) -> np.ndarray:
    # A random start, because PCA's fails on a recording that never changes.
    # The wider angle is quicker, and keeps neighbours as well.
    tsne = TSNE(perplexity=min(30, (len(points) - 1) / 3), init="random", max_iter=500, angle=0.8, random_state=0)
    places = tsne.fit_transform(points)
    tidy(axes, heading)
    axes.set(xticks=[], yticks=[], facecolor="#f8f9fb")
    axes.scatter(places[:, 0], places[:, 1], s=13, c=colors, linewidths=0)
    return places


def _coloring(strips: Strips) -> str:
    return "the true class" if TRUTH in strips.durations else "the class detected"


def _row_colors(rows: np.ndarray, strips: Strips, row_rate: float) -> np.ndarray:
    """The colour of each row in the first strip. Where bouts overlap, the shorter one shows."""
    bouts = strips.table[strips.table["video"] == next(iter(strips.durations))].sort_values("duration", ascending=False)
    colors, seconds = np.full(len(rows), NO_ACTION), (rows + 0.5) / row_rate
    for start, end, label in zip(bouts["start"], bouts["end"], bouts["label"], strict=True):
        colors[(start <= seconds) & (seconds < end)] = strips.colors.get(label, OTHER)
    return colors


def _key(strips: Strips, used: np.ndarray) -> dict[str, str]:
    occurring = set(strips.table["label"])
    greys = {name: color for name, color in ((OTHER_CLASSES, OTHER), ("no action", NO_ACTION)) if color in used}
    return {name: color for name, color in strips.colors.items() if name in occurring} | greys
