"""The command in a process of its own, used by keyboard and then killed."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import ssm_hf
from tests.lab_builders import write_rows
from tests.label_page.driving import at_clip_start, between, frame, press, saved, stored


@pytest.fixture
def mouse_clip(real_data):
    return real_data / "data/mouse_clip"


@pytest.fixture
def sensors(tmp_path):
    seconds = np.arange(600) / 30
    table = np.column_stack([seconds, np.sin(3 * seconds), np.random.default_rng(0).normal(size=600)])
    return write_rows(tmp_path / "sensors/collar.csv", [("time", "sway", "surge"), *table.tolist()]).parent


@pytest.mark.parametrize(
    ("source", "options", "shown"),
    [
        ("mouse_clip", [], {"#picture", "#figures"}),
        ("pose", ["--fps", "30"], {"#figures"}),
        ("sensors", [], {"#signals"}),
    ],
)
def test_every_edit_outlives_a_kill(request, visit, tmp_path, source, options, shown):
    source, data = request.getfixturevalue(source), tmp_path / "data"
    command = [sys.executable, "-m", "ssm_hf", "label", source, data, *options, "--rater", "AB", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            page = visit(next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line))))
            expect(page.get_by_label("New behaviour")).to_be_focused()
            page.keyboard.type("rear, groom")
            press(page, "Enter", ".", ".")
            assert {part for part in ("#picture", "#figures", "#signals") if page.locator(part).is_visible()} == shown

            expect(page.locator("#advice")).to_contain_text("labels the whole clip")
            one, last = page.locator("#recordings").input_value(), frame(page)
            press(page, *["ArrowLeft"] * 20, "1", *["ArrowRight"] * 4, "1")
            press(page, "ArrowRight", "ArrowRight", "Shift+ArrowRight", "Shift+ArrowRight", "2")
            press(page, "ArrowRight", "1", "ArrowRight", "1", "z", "Enter")
            expect(page.locator("#advice")).to_contain_text("labels the whole clip")
            two, next_last = page.locator("#recordings").input_value(), frame(page)
            press(page, "2")
            saved(page)
        finally:
            server.kill()
    expect(page.locator("#saved")).to_have_text("ssm-hf label has stopped. All edits are saved.")

    expected = {name: {"watched": set(), "rear": set(), "groom": set()} for name in (one, two)}
    expected[one] |= {"watched": between(last - 89, last), "rear": between(last - 20, last - 16)}
    expected[one]["groom"] = between(last - 14, last - 12)
    for label in ("watched", "groom"):
        expected[two][label] |= between(next_last - 89, next_last)
    for again in (False, True):
        if again:
            ssm_hf.prepare(source, data, fps=30 if options else None, overwrite=True)
        for name, own in expected.items():
            assert stored(data, name, np.arange(1800) / 30) == {label: each for label, each in own.items() if each}
        assert set(pd.read_parquet(data / "labels.parquet")["rater"]) == {"AB"}


def test_a_held_key_labels_the_time_for_which_it_was_held(visit, serve, pose, tmp_path):
    page = visit(serve(pose, fps=30))
    video, first = at_clip_start(page)
    page.keyboard.down("1")
    press(page, "ArrowRight", "ArrowRight")
    page.wait_for_timeout(400)
    page.keyboard.up("1")
    saved(page)
    assert stored(tmp_path / "data", video, np.arange(360) / 30)["rear"] == between(first, first + 2)
