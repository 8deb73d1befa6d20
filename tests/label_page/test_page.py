import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import ssm_hf
from tests.lab_builders import write_rows
from tests.label_page.driving import at_clip_start, between, frame, open_recording, press, saved, stored

SECONDS = np.arange(360) / 30
# Where the lanes lie in the timeline, in pixels.
LEFT, RIGHT, FIRST_LABELS, FIRST_GUESSES = 132, 12, 80, 104


@pytest.fixture
def url(serve, pose):
    return serve(pose, fps=30)


@pytest.fixture
def labels(tmp_path):
    return lambda video="m0", use="truth": stored(tmp_path / "data", video, SECONDS, use)


def whole(visit, url, name="m0"):
    """A page whose timeline shows all 12 s of a recording."""
    page = visit(url)
    open_recording(page, name)
    return page


def point(page, seconds, y=FIRST_LABELS):
    box = page.locator("#timeline").bounding_box()
    return box["x"] + LEFT + (box["width"] - LEFT - RIGHT) * seconds / 12, box["y"] + y


def drag(page, start, end):
    page.mouse.move(*point(page, start))
    page.mouse.down()
    page.mouse.move(*point(page, end), steps=3)
    page.mouse.up()
    saved(page)


def test_an_edge_is_dragged_a_bout_is_removed_and_each_step_is_undone(visit, url, labels):
    page = whole(visit, url)
    drag(page, 2.01, 3.99)
    press(page, "1")
    drag(page, 4, 5)
    assert frame(page) == 149
    drag(page, 2, 3)
    assert labels() == {"watched": between(60, 149), "rear": between(90, 149)}
    page.mouse.click(*point(page, 4))
    press(page, "Delete")
    saved(page)
    assert labels() == {"watched": between(60, 149)}
    for first, last in [(90, 149), (60, 149), (60, 119)]:
        press(page, "z")
        assert labels()["rear"] == between(first, last)
    press(page, "Control+z")
    assert labels() == {}


def test_behaviours_overlap_only_where_that_is_allowed(visit, url, labels):
    page = whole(visit, url)
    press(page, "1", "l", "2", "l", "2", "j", "j", "Shift+ArrowRight", "2")
    saved(page)
    assert (labels()["rear"], labels()["groom"]) == (between(2, 29), between(0, 1) | between(30, 60))
    page.get_by_label("They may overlap").click()
    press(page, "1")
    saved(page)
    assert (labels()["rear"], labels()["groom"]) == (between(0, 29), between(0, 1) | between(30, 60))


def test_only_time_that_was_on_the_screen_becomes_background(visit, url, labels):
    page = whole(visit, url)
    press(page, "l", "l", *["ArrowRight"] * 3, "l", "ArrowLeft", "Enter")
    saved(page)
    assert labels() == {"watched": between(60, 63) | between(92, 93)}

    press(page, "n", "Space")
    video, stopped = page.locator("#recordings").input_value(), frame(page)
    before = labels(video).get("watched", set())
    press(page, "Enter")
    saved(page)
    assert stopped % 90 < 89
    assert labels(video)["watched"] == before | between(stopped - stopped % 90, stopped)


def test_a_tab_that_is_out_of_date_keeps_the_others_bouts_and_then_shows_them(visit, url, labels):
    one, other = whole(visit, url), whole(visit, url)
    other.route("**/api/status*", lambda route: route.abort())
    press(one, "l", "1", "l", "1")
    saved(one)
    press(other, *["ArrowRight"] * 40, "Enter", "l", "2", "l", "2")
    other.unroute("**/api/status*")
    saved(other)
    assert labels() == {
        "watched": between(0, 60) | between(70, 100),
        "rear": between(30, 60),
        "groom": between(70, 100),
    }
    press(one, "l")
    expect(one.locator("#active")).to_have_text("groom")


def test_a_reload_keeps_the_place_and_an_edit_that_was_still_on_its_way(visit, url, labels):
    page = visit(url)
    video, first = at_clip_start(page)
    page.route("**/api/edit", lambda route: route.abort())
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "1", "l", "1")
    assert labels(video) == {}
    page.reload()
    page.unroute("**/api/edit")
    saved(page)
    assert (page.locator("#recordings").input_value(), frame(page)) == (video, first + 30)
    assert labels(video)["rear"] == between(first, first + 30)


def test_behaviours_are_added_renamed_and_merged_and_their_names_stay_text(visit, url, labels):
    page, name = whole(visit, url), '<img src=x onerror="alert(1)">[a]'
    page.get_by_label("New behaviour").fill(name)
    press(page, "Enter", "3", "l", "3", "ArrowRight", "1", "l", "1", "j", "j")
    expect(page.locator("#active")).to_have_text(name)
    assert not page.locator("img").count()
    for old, new, button in [("rear", "stand", "Rename"), (name, "Stand", "Merge")]:
        page.get_by_role("button", name=f"Rename {old}").click()
        page.get_by_label("New name").fill(new)
        page.get_by_role("button", name=button, exact=True).click()
        saved(page)
    expect(page.locator("#behaviours span")).to_have_text(["stand", "groom"])
    expect(page.locator("#active")).to_have_text("stand")
    assert labels() == {"watched": between(0, 61), "stand": between(0, 61)}

    page.get_by_label("New behaviour").fill("background")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("cannot be the name of a behaviour")


@pytest.fixture
def shaking(tmp_path):
    """Sensors that shake from 3 to 6 s, of which only m1 is labelled."""
    for seed in range(7):
        values = np.random.default_rng(seed).normal(size=(360, 2)) * np.where(abs(SECONDS - 4.5) < 1.5, 9, 0.1)[:, None]
        write_rows(tmp_path / f"sensors/m{seed}.csv", [("sway", "surge"), *values.tolist()])
    table = write_rows(tmp_path / "earlier.csv", [("video", "start", "end", "label"), ("m1", 3, 6, "shake")])
    splits = write_rows(tmp_path / "splits.csv", [("video", "split"), *((f"m{seed}", "train") for seed in range(7))])
    return {"source": tmp_path / "sensors", "labels": table, "splits": splits, "fps": 30, "behaviours": ()}


def test_a_guess_is_accepted_and_the_queue_finds_more_like_it(visit, serve, shaking, labels):
    page = whole(visit, serve(**shaking))
    expect(page.locator("#learning")).to_have_text("Guesses are up to date")
    page.wait_for_timeout(300)
    page.mouse.click(*point(page, 4.5, FIRST_GUESSES))
    press(page, "a")
    saved(page)
    assert between(105, 165) < labels()["shake"] == labels()["watched"] < between(70, 200)
    press(page, "m", "Space")
    assert page.locator("#recordings").input_value() not in ("m0", "m1")
    assert 90 <= frame(page) < 180


def test_a_spot_check_has_no_guess_is_kept_apart_and_counts_only_if_it_is_finished(visit, serve, shaking, labels):
    page = visit(serve(**shaking))
    expect(page.locator("#learning")).to_have_text("Guesses are up to date")
    press(page, ".", ".", "c", "Space", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("Watch all of a spot check")
    press(page, "a")
    expect(page.get_by_role("alert")).to_contain_text("has no guess")
    skipped = page.locator("#recordings").input_value()
    press(page, "1", "ArrowLeft", "1", "n")
    saved(page)
    assert labels(skipped, "spot check") == {}

    expect(page.locator("#advice")).to_contain_text("labels the whole clip")
    video, last = page.locator("#recordings").input_value(), frame(page)
    truth = labels(video)
    press(page, "ArrowLeft", "1", "l", "1", "Enter")
    saved(page)
    assert labels(video, "spot check") == {"watched": between(last - 89, last), "shake": between(last - 1, last)}
    assert labels(video) == truth
    expect(page.locator("#checks")).to_have_text("1 check")


def test_one_button_trains_and_scores_beside_what_is_there(visit, serve, shaking, tmp_path):
    (tmp_path / "short.yaml").write_text("name: short\nsettings: {max_steps: 2}")
    (tmp_path / "data-model").write_text("the user's")
    page = whole(visit, serve(**shaking, recipe=tmp_path / "short.yaml"))
    page.get_by_role("button", name="Train and score").click()
    press(page, "1", "l", "1")
    saved(page)
    expect(page.locator("#training")).to_contain_text("Recordings: 7", timeout=300_000)
    assert ssm_hf.Detector.from_pretrained(tmp_path / "data-model-2").description.action_names == ["shake"]
    assert pd.read_csv(tmp_path / "data-results-2/recordings.csv")["video"].tolist() == [f"m{n}" for n in range(7)]
    assert (tmp_path / "data-model").read_text() == "the user's"

    page.get_by_role("button", name="Train and score").click()
    page.get_by_role("button", name="Stop training").click()
    expect(page.locator("#training")).to_have_text("Stopped.")
    assert not list(tmp_path.glob("data-model-3*"))
