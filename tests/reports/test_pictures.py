import warnings
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from matplotlib.font_manager import findfont, get_font
from PIL import Image

from ssm_hf.bouts import Bouts
from ssm_hf.description import Description
from ssm_hf.inference.detector import Detector
from ssm_hf.processing.rows import Rows
from ssm_hf.reports.canvas import Canvas
from ssm_hf.reports.ethogram import draw_ethogram
from ssm_hf.reports.figures import DOTS_PER_INCH, PALETTE, TRACK, WIDTH_INCHES, save_figure
from ssm_hf.reports.lettering import fitted, font_for, text_inches
from ssm_hf.reports.timeline import TRUE_SHADE, draw_timeline
from tests.score_builders import Echo, one_hot, runs


def color_at(figure, axes, x, y):
    """The colour that is really drawn at a point of the data."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    column, row = axes.transData.transform((x, y)).astype(int)
    return to_hex(np.asarray(canvas.buffer_rgba())[-row, column] / 255)


@pytest.fixture
def written(monkeypatch):
    """The height in inches of each text that is written on a timeline."""
    heights, write = {}, Canvas.text

    def noting(canvas, x, y, text, *others, **options):
        heights[text] = y
        write(canvas, x, y, text, *others, **options)

    monkeypatch.setattr(Canvas, "text", noting)
    return heights


def colors_beside(timeline, y_inches, *shares):
    """The colours at this height, at these shares of the picture's width."""
    pixels = np.asarray(timeline.image)
    return [to_hex(pixels[round(y_inches * DOTS_PER_INCH), int(share * pixels.shape[1])] / 255) for share in shares]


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


def test_the_timeline_hides_scores_where_nothing_was_measured_and_says_how_bouts_were_found(written):
    model = Echo(Description(("rest", "run"), 4, {"x": 4}, background_class=0), [4])
    said = one_hot(runs((1, 40)), 2)
    rows = replace(Rows.ready_made(np.hstack([said, said]), 4), measured=np.arange(40) // 10 != 2)
    result = Detector(model).detect(rows, "a", live=True)
    timeline = draw_timeline(result)
    before, after, *within = colors_beside(timeline, written["run"], 0.3, 0.9, *np.arange(0.6, 0.7, 0.001))
    assert before == after != "#ffffff" and before not in within
    assert "#ffffff" in within and len(set(within)) > 1
    assert {"not measured", "Bouts, as detected live"} <= set(written)
    draw_timeline(Detector(model).detect(rows, "a"))
    assert "Bouts, detected in hindsight" in written


def test_a_timeline_takes_any_name_as_text_and_shows_a_bout_that_is_narrower_than_a_pixel(written, tmp_path):
    model = Echo(Description(("rest", "$\\bad{$", " "), 4, {"x": 6}, background_class=0), [4])
    said = one_hot(runs((0, 10_000), (1, 1), (0, 10_000)), 3)
    timeline = draw_timeline(Detector(model).detect(Rows.ready_made(np.hstack([said, said]), 4), "$v^$"))
    assert {"$v^$", "$\\bad{$", "Time (minutes)"} <= set(written)
    assert set(colors_beside(timeline, written["Detected"], *np.arange(0.4, 0.6, 0.0005))) > {TRACK}
    timeline.save(tmp_path / "timeline.png")
    saved = SimpleNamespace(image=Image.open(tmp_path / "timeline.png").convert("RGB"))
    assert set(colors_beside(saved, written["Detected"], *np.arange(0.4, 0.6, 0.0005))) > {TRACK}


def crowded_result(names, title="a"):
    """Each class in turn, with a gap."""
    model = Echo(Description(("rest", *names), 4, {"x": 2 + 2 * len(names)}, background_class=0), [4])
    said = one_hot(runs(*((i, 20) for i in range(1 + len(names)))), 1 + len(names))
    rows = replace(Rows.ready_made(np.hstack([said, said]), 4), measured=np.arange(len(said)) // 8 != 1)
    return Detector(model).detect(rows, title)


def test_a_saved_timeline_keeps_every_flat_colour_and_names_the_grey(written, tmp_path):
    result = crowded_result([f"c{i}" for i in range(25)])
    timeline = draw_timeline(result, result.detected)
    timeline.save(tmp_path / "timeline.png")
    saved, drawn = np.asarray(Image.open(tmp_path / "timeline.png").convert("RGB")), np.asarray(timeline.image)
    flat = np.all([(np.roll(drawn, step, axis) == drawn).all(-1) for step in (-1, 1) for axis in (0, 1)], axis=0)
    np.testing.assert_array_equal(saved[flat], drawn[flat])
    assert np.abs(saved.astype(int) - drawn).mean() < 0.3
    assert "other classes" in written


def test_no_text_of_a_timeline_leaves_the_picture_or_runs_into_another(monkeypatch):
    places = []

    def noting(_, x, y, text, points, color, align=0, bold=False):
        width = text_inches(text, points, bold)
        places.append((x - align * width, x + (1 - align) * width, y, text))

    monkeypatch.setattr(Canvas, "text", noting)
    result = crowded_result(["W" * 50], "MOUSE_" * 30 + "17")
    draw_timeline(result, result.detected)
    assert all(left > 0 and right < WIDTH_INCHES for left, right, *_ in places)
    assert not [(a, b) for a, b in combinations(places, 2) if a[2] == b[2] and a[0] < b[1] and b[0] < a[1]]
    assert places[0][3].startswith("MOUSE_") and places[0][3].endswith("MOUSE_17")
    assert fitted(" short\nname ", 2, 9) == "short name"


def test_a_letter_that_the_usual_font_lacks_is_taken_from_another(tmp_path):
    # Of the fonts that come with matplotlib, STIX has this one.
    name = "rat の"
    assert ord("の") not in get_font(findfont("DejaVu Sans")).get_charmap()
    assert font_for("rat é", 9).get_family() == ["sans-serif"]
    assert ord("の") in get_font(findfont(font_for(name, 9).get_family()[-1])).get_charmap()
    with warnings.catch_warnings(action="error"):
        save_figure(draw_ethogram(bouts((name, 0, 6, name)), {name: 10}, [name], name), tmp_path / "ethogram.png")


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
    assert figure.axes[0].get_title("left") == "The first 80 of 100 videos"
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [*names[60:80], "other classes"]


@pytest.mark.parametrize(("classes", "lanes"), [(4, ["c1", "c2", "c3"]), (30, ["c1", "c2"])])
def test_the_timeline_shows_the_truth_above_what_was_detected(written, classes, lanes):
    model = Echo(Description(tuple(f"c{i}" for i in range(classes)), 4, {"x": 2 * classes}, background_class=0), [4])
    said = one_hot(runs((0, 20), (2, 20)), classes)
    timeline = draw_timeline(Detector(model)(np.hstack([said, said])), Bouts(*np.array([[1], [10], [40], [0]])))
    assert written["Truth"] < written["Detected"]
    assert colors_beside(timeline, written["Truth"], 0.2, 0.4, 0.7) == [TRACK, PALETTE[0], PALETTE[0]]
    assert colors_beside(timeline, written["Detected"], 0.2, 0.4, 0.7) == [TRACK, TRACK, PALETTE[1]]
    assert colors_beside(timeline, written["c1"], 0.2, 0.4) == ["#ffffff", TRUE_SHADE]
    assert [text for text in written if text.startswith("c")] == lanes
