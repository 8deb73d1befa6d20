from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from matplotlib.text import Text
from PIL import Image

from ssm_hf.bouts import Bouts
from ssm_hf.description import Description
from ssm_hf.inference.detector import Detector
from ssm_hf.processing.rows import Rows
from ssm_hf.reports.ethogram import draw_ethogram
from ssm_hf.reports.figures import EMPTY, PALETTE
from ssm_hf.reports.timeline import TRUE_SHADE, Timelines
from tests.score_builders import Echo, one_hot, runs


def color_at(figure, axes, x, y):
    """The colour that is really drawn at a point of the data."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    column, row = axes.transData.transform((x, y)).astype(int)
    return to_hex(np.asarray(canvas.buffer_rgba())[-row, column] / 255)


class Timeline:
    """One that was written, with its pixels as they were drawn and as they were saved."""

    def __init__(self, folder, result, truth=None, timelines=None):
        canvas = (timelines or Timelines()).write(folder / "timeline.png", result, truth)
        self.figure, self.drawn = canvas.figure, np.array(canvas.buffer_rgba())[..., :3]
        self.saved = np.asarray(Image.open(folder / "timeline.png").convert("RGB"))
        self.texts = [each for each in self.figure.findobj(Text) if each.get_visible() and each.get_text().strip()]
        self.words = {each.get_text() for each in self.texts}

    def colors(self, panel, y, seconds):
        places = self.figure.axes[panel].transData.transform([(x, y) for x in seconds]).astype(int)
        return [to_hex(self.drawn[-row, column] / 255) for column, row in places]

    def names(self, panel):
        return [each.get_text() for each in self.figure.axes[panel].get_yticklabels()]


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
    assert [color_at(figure, figure.axes[0], *at) == EMPTY for at in [(3, 0), (3, 1), (5, 1)]] == [True, False, True]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["run", "unscored"]


def test_the_timeline_hides_scores_where_nothing_was_measured_and_says_how_bouts_were_found(tmp_path):
    model = Echo(Description(("rest", "run"), 4, {"x": 4}, background_class=0), [4])
    said = one_hot(runs((1, 40)), 2)
    rows = replace(Rows.ready_made(np.hstack([said, said]), 4), measured=np.arange(40) // 10 != 2)
    result = Detector(model).detect(rows, "a", live=True)
    timeline = Timeline(tmp_path, result)
    before, after, *within = timeline.colors(1, 0, [3, 9, *np.arange(5.5, 7, 0.01)])
    assert before == after != "#ffffff" and before not in within
    assert "#ffffff" in within and len(set(within)) > 1
    assert {"not measured", "Bouts, as detected live"} <= timeline.words
    assert "Bouts, detected in hindsight" in Timeline(tmp_path, Detector(model).detect(rows, "a")).words


def test_a_timeline_takes_any_name_as_text_and_shows_a_bout_that_is_narrower_than_a_pixel(tmp_path):
    model = Echo(Description(("rest", "$\\bad{$", " "), 4, {"x": 6}, background_class=0), [4])
    said = one_hot(runs((0, 10_000), (1, 1), (0, 10_000)), 3)
    timeline = Timeline(tmp_path, Detector(model).detect(Rows.ready_made(np.hstack([said, said]), 4), "$v^$"))
    assert {r"\$v^\$", r"\$\bad{\$", "Time (minutes)"} <= timeline.words
    assert set(timeline.colors(0, 0, range(2400, 2600))) > {EMPTY}


def crowded_result(names, title="a"):
    """Each class in turn, with a gap."""
    model = Echo(Description(("rest", *names), 4, {"x": 2 + 2 * len(names)}, background_class=0), [4])
    said = one_hot(runs(*((i, 20) for i in range(1 + len(names)))), 1 + len(names))
    rows = replace(Rows.ready_made(np.hstack([said, said]), 4), measured=np.arange(len(said)) // 8 != 1)
    return Detector(model).detect(rows, title)


def test_a_saved_timeline_keeps_every_colour_and_names_the_grey(tmp_path):
    result = crowded_result([f"c{i}" for i in range(25)])
    timeline = Timeline(tmp_path, result, result.detected)
    np.testing.assert_array_equal(timeline.saved, timeline.drawn)
    assert "other classes" in timeline.words


def test_no_text_of_a_timeline_leaves_the_picture_or_runs_into_another(tmp_path):
    result = crowded_result(["W" * 50], "MOUSE_" * 30 + "17")
    timeline = Timeline(tmp_path, result, result.detected)
    upper_ticks = timeline.figure.axes[0].xaxis.findobj(Text)
    boxes = [each.get_window_extent() for each in timeline.texts if each not in upper_ticks]
    assert len(boxes) > 10 and all(box.x0 > 0 and box.x1 < timeline.figure.bbox.width for box in boxes)
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert timeline.figure.get_suptitle().startswith("MOUSE_") and timeline.figure.get_suptitle().endswith("MOUSE_17")


def test_a_timeline_holds_nothing_of_the_one_before(tmp_path):
    model, timelines = Echo(Description(("rest", "run"), 4, {"x": 4}, background_class=0), [4]), Timelines()
    first, second = (
        Detector(model).detect(Rows.ready_made(np.tile(one_hot(said, 2), 2), 4), name)
        for name, said in (("a long name", runs((1, 4000), (0, 9))), ("b", runs((0, 30), (1, 9))))
    )
    figure, again = Timeline(tmp_path, first, None, timelines).figure, Timeline(tmp_path, second, None, timelines)
    assert again.figure is figure
    np.testing.assert_array_equal(again.saved, Timeline(tmp_path, second).saved)


def test_no_class_hides_another_where_many_bouts_share_each_pixel():
    table = bouts(*(("a", start, start + 1, "xy"[start % 2]) for start in range(6000)))
    figure = draw_ethogram(table, {"a": 6000}, ["x", "y"])
    upper, lower = (to_rgb(color_at(figure, figure.axes[0], 3000, y)) for y in (-0.2, 0.2))
    # Blue above orange.
    assert (np.argmax(upper), np.argmax(lower)) == (2, 0) and np.ptp(upper) > 0.2


def test_an_ethogram_says_what_it_leaves_out():
    names = [f"n{i}" for i in range(100)]
    table = bouts(*((name, 0, 1 + i, name) for i, name in enumerate(names)))
    figure = draw_ethogram(table, dict.fromkeys(names, 100), names)
    assert figure.axes[0].get_title("left") == "The first 80 of 100 recordings"
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [*names[60:80], "other classes"]


@pytest.mark.parametrize(("classes", "curves"), [(4, ["c1", "c2", "c3"]), (30, ["c1", "c2"])])
def test_the_timeline_shows_the_truth_above_what_was_detected(tmp_path, classes, curves):
    model = Echo(Description(tuple(f"c{i}" for i in range(classes)), 4, {"x": 2 * classes}, background_class=0), [4])
    said = one_hot(runs((0, 20), (2, 20)), classes)
    timeline = Timeline(tmp_path, Detector(model)(np.hstack([said, said])), Bouts.from_spans([(10, 40, 1)]))
    assert (timeline.names(0), timeline.names(1)) == (["Truth", "Detected"], curves)
    assert timeline.colors(0, 0, [1, 4, 7]) == [EMPTY, PALETTE[0], PALETTE[0]]
    assert timeline.colors(0, 1, [1, 4, 7]) == [EMPTY, EMPTY, PALETTE[1]]
    assert timeline.colors(1, 0, [1, 4]) == ["#ffffff", TRUE_SHADE]
