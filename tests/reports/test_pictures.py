from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex

from ssm_hf.description import Description
from ssm_hf.inference.detector import Detector
from ssm_hf.metrics.bouts import Bouts
from ssm_hf.processing.rows import Rows
from ssm_hf.reports.ethogram import draw_ethogram
from ssm_hf.reports.figures import PALETTE, TRACK
from ssm_hf.reports.timeline import draw_timeline
from tests.score_builders import Echo, one_hot, runs


def color_at(figure, axes, x, y):
    """The colour that is really drawn at a point of the data."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    column, row = axes.transData.transform((x, y)).astype(int)
    return to_hex(np.asarray(canvas.buffer_rgba())[-row, column] / 255)


def bouts(*lines):
    return pd.DataFrame(lines, columns=["video", "start", "end", "label"])


def test_overlapping_bouts_are_both_seen_and_names_stay_text():
    classes = ["$\\bad{$", "_sniff"]
    table = bouts(("$v^$", 0, 6, classes[0]), ("$v^$", 4, 10, classes[1]))
    figure = draw_ethogram(table, {"empty": 5, "$v^$": 10}, classes)
    assert [color_at(figure, figure.axes[0], 5, y) for y in (0.8, 1.2)] == list(PALETTE[:2])
    assert len(figure.legends[0].get_texts()) == 2


def test_an_ethogram_tells_unmeasured_time_from_quiet_time():
    figure = draw_ethogram(bouts(("b", 2, 4, "unscored")), {"a": 10, "b": 10}, ["run", "unscored"])
    assert [color_at(figure, figure.axes[0], *at) == TRACK for at in [(3, 0), (3, 1), (5, 1)]] == [True, False, True]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["run", "unscored"]


def test_the_timeline_hides_scores_where_nothing_was_measured_and_says_how_bouts_were_found():
    model = Echo(Description(("rest", "run"), 4, {"x": 4}, background_class=0), [4])
    said = one_hot(runs((1, 40)), 2)
    rows = replace(Rows.ready_made(np.hstack([said, said]), 4), measured=np.arange(40) // 10 != 2)
    result = Detector(model).detect(rows, "a", live=True)
    figure = draw_timeline(result)
    strips, curves = figure.axes
    assert color_at(figure, curves, 3, 0) == color_at(figure, curves, 9, 0) != color_at(figure, curves, 6, 0)
    assert "not measured" in [text.get_text() for text in curves.get_legend().get_texts()]
    assert "live" in strips.get_title("left")
    assert "hindsight" in draw_timeline(Detector(model).detect(rows, "a")).axes[0].get_title("left")


def test_an_ethogram_says_what_it_leaves_out():
    names = [f"n{i}" for i in range(100)]
    table = bouts(*((name, 0, 1 + i, name) for i, name in enumerate(names)))
    figure = draw_ethogram(table, dict.fromkeys(names, 100), names)
    assert figure.axes[0].get_title("left") == "The first 80 of 100 videos"
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [*names[60:80], "other classes"]


@pytest.mark.parametrize(("classes", "lanes"), [(4, ["1", "2", "3"]), (30, ["1", "2"])])
def test_the_timeline_shows_the_truth_above_what_was_detected(classes, lanes):
    model = Echo(Description(tuple(map(str, range(classes))), 4, {"x": 2 * classes}, background_class=0), [4])
    said = one_hot(runs((0, 20), (2, 20)), classes)
    figure = draw_timeline(Detector(model)(np.hstack([said, said])), Bouts(*np.array([[1], [10], [40], [0]])))
    strips, curves = figure.axes
    assert [color_at(figure, strips, 7, y) for y in (0, 1)] == list(PALETTE[:2])
    assert [label.get_text() for label in curves.get_yticklabels()] == lanes
