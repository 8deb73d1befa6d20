"""The demo in a real browser. The model of the bundled sample is served by a generated Space, in its own process."""

import base64
import io
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import httpx2
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageColor
from playwright.sync_api import expect
from typer.testing import CliRunner

import ssm_hf
from ssm_hf import cli
from ssm_hf.demo import app as demo_app
from ssm_hf.demo.app import MAX_UPLOAD_MB
from ssm_hf.description import Description
from ssm_hf.reports.figures import PALETTE
from ssm_hf.sample import sample_classes, unseen_recordings
from tests.builders import tiny_model
from tests.recording_builders import KEYPOINTS, processor_for, walk, write_dlc, write_video

WIDTH = np.load(unseen_recordings()[0]).shape[1]
MARKUP = "<img src=x onerror=fail()> ${1+1} {{x}} 'q' `"
PHONE, DESKTOP = (375, 667), (1200, 900)


@pytest.fixture(scope="module")
def model():
    model = tiny_model(Description(sample_classes(), 5, {"watch": WIDTH}))
    model.memory.classifier.weight.data *= 20  # Sure enough of itself to report bouts.
    return model


@pytest.fixture(scope="module")
def space(model, browser, tmp_path_factory):
    """The address of a Space that runs from nothing but its own folder."""
    folder = tmp_path_factory.mktemp("space")
    model.save_pretrained(folder / "model")
    ssm_hf.write_space(folder / "model", folder / "space", title="Shoulders")
    environment = os.environ | {"GRADIO_TEMP_DIR": str(folder / "uploads"), "PYTHONVERBOSE": "1"}
    command = [sys.executable, "app.py"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder / "space", env=environment, stdout=subprocess.PIPE, stderr=log) as server,
    ):
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline().decode())
            imports = (folder / "log").read_text()
            assert address, imports[-3000:]
            assert str(folder / "space/ssm_hf/modeling") in imports
            assert f"{Path(ssm_hf.__file__).parent}{os.sep}" not in imports
            yield address.group()
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 0
        finally:
            server.kill()


def upload(page, path):
    expect(page.get_by_text("Drop File Here")).to_be_visible()
    page.locator("input[type=file]").set_input_files(path)


def download_bouts(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the bouts").click()
    return download.value


def first_guesses(page):
    return [tuple(card.locator(".guess").first.inner_text().split("\n")) for card in page.locator(".card").all()]


def test_an_example_shows_the_models_answers_at_the_cursor(space, visit, model):
    page, example = visit(space), unseen_recordings()[1]
    expect(page.get_by_role("heading", name="Shoulders")).to_be_visible()
    page.get_by_label(example.stem).click()
    page.get_by_label("Cursor").fill("100")

    with torch.no_grad():
        output = model(torch.from_numpy(np.load(example)[None, :101]), output_memory=True)
    best = torch.cat([output.detection_logits[0, -1:], output.anticipation_logits[0, -1]]).softmax(-1).max(-1)
    expect(page.locator("time")).to_have_text("20.2 s")
    assert first_guesses(page) == [(sample_classes()[i], f"{p:.0%}") for p, i in zip(*best, strict=True)]
    critical = sorted(set(output.critical_rows[0, -1].tolist()))
    assert page.locator("figcaption").all_inner_texts() == [
        f"{(row + 1) / 5:.1f} s ({(100 - row) / 5:.1f} s ago)" for row in critical
    ]

    page.get_by_role("button", name="Play").click()
    expect(page.locator("time")).to_have_text(re.compile(r"2[1-9]\.\d s"))
    page.locator(".marks").click(position={"x": 0, "y": 9})
    expect(page.locator("time")).to_have_text("0.2 s")


def test_a_wrong_upload_is_explained_the_next_gives_the_bouts_of_predict_and_a_huge_one_is_refused(
    space, visit, model, tmp_path
):
    page, other_visitor = visit(space), visit(space)
    np.save(tmp_path / "narrow.npy", np.ones((9, 2)))
    np.save(tmp_path / "mine.npy", 5 * np.random.default_rng(0).normal(size=(12, WIDTH)).repeat(10, 0))
    upload(page, tmp_path / "narrow.npy")
    expect(page.locator(".error[role=alert]")).to_have_text(
        f"narrow.npy: rows have width 2, but the model needs {WIDTH}. "
        f"Upload a .npy file of {WIDTH} numbers a row at 5 rows a second."
    )

    upload(page, tmp_path / "mine.npy")
    download = download_bouts(page)
    predicted = ssm_hf.predict(model, tmp_path / "mine.npy", tmp_path / "out")
    assert len(predicted.bouts) > 0
    assert download.suggested_filename == "mine-bouts.csv"
    pd.testing.assert_frame_equal(pd.read_csv(download.path()), pd.read_csv(tmp_path / "out/bouts.csv"))

    expect(other_visitor.get_by_text("Pick an example")).to_be_visible()
    other_visitor.get_by_role("radio").first.click()
    expect(other_visitor.locator(".summary")).to_contain_text(unseen_recordings()[0].stem)
    expect(page.locator(".summary")).to_contain_text("in mine,")

    expect(page.get_by_text(f"up to {MAX_UPLOAD_MB} MB")).to_be_visible()
    with (tmp_path / "huge.npy").open("wb") as file:
        file.truncate(MAX_UPLOAD_MB * 2**20 + 1)
    upload(page, tmp_path / "huge.npy")
    expect(page.get_by_text(re.compile("exceed.* (size|limit)|size.* exceed", re.IGNORECASE))).to_be_visible()


def serve(example, title="demo", **plan_options):
    processor = processor_for([example], **plan_options)
    description = Description(("rest", MARKUP), processor.fps, processor.streams, extractor=processor.extractor)
    model = tiny_model(description, refit_rows=512)
    model.memory.classifier.weight.data *= 20
    return closing(ssm_hf.serve_demo(model, examples=[example], title=title, wait=False))


@pytest.fixture(scope="module")
def video_demo(tmp_path_factory):
    brightening = np.arange(0, 240, 4, np.uint8)[:, None, None, None] * np.ones((64, 96, 3), np.uint8)
    path = write_video(tmp_path_factory.mktemp("video") / "cage.mkv", brightening)
    with serve(path, MARKUP, streams=["flow"], rate=5) as app:
        yield app.local_url


@pytest.fixture(scope="module")
def pose_demo(tmp_path_factory):
    """Its example lasts 10 minutes at 10 frames a second, and nothing is tracked in the third and fourth."""
    points = walk(6000, missing=0)
    points[1200:2400] = np.nan
    with serve(write_dlc(tmp_path_factory.mktemp("pose") / "cage.csv", points), fps=10) as app:
        yield app.local_url


def open_example(visit, url, size=DESKTOP):
    page = visit(url, *size)
    page.get_by_label("cage").click()
    expect(page.locator(".summary")).to_contain_text("in cage,")
    return page


def test_a_video_shows_its_frame_at_the_cursor_and_names_stay_text(visit, video_demo):
    page = open_example(visit, video_demo)
    page.get_by_label("Cursor").fill("3")
    frame = base64.b64decode(page.locator(".picture img").get_attribute("src").split(",")[1])
    # At 5 rows a second, row 3 ends with frame 23.
    assert np.mean(Image.open(io.BytesIO(frame))) == pytest.approx(4 * 23, abs=2)
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator(".curve > span")).to_have_text(["rest", MARKUP])
    expect(page.locator(".card").first).to_contain_text(MARKUP)


def test_keypoints_are_joined_named_in_their_own_colours_and_play_at_every_row(visit, pose_demo):
    page = open_example(visit, pose_demo)
    assert page.locator(".picture circle").all_text_contents() == list(KEYPOINTS) * 2
    expect(page.locator(".picture line")).to_have_count(2 * 3)
    expect(page.locator(".legend")).to_have_text("Animal 1 Animal 2 Large dot: nose")
    colors = set(page.locator(".picture circle").evaluate_all("all => all.map(dot => getComputedStyle(dot).fill)"))
    assert len(colors) == 2
    assert not colors & {f"rgb{ImageColor.getrgb(color)}" for color in PALETTE}

    page.clock.install(time=0)
    page.clock.pause_at(3600)
    page.get_by_role("button", name="Play").click()
    pictures = set()
    for _ in range(15):
        page.clock.run_for(66)
        pictures.add(page.locator(".picture").inner_html())
    assert len(pictures) == 10  # In a second.


def test_the_timeline_has_an_axis_a_key_and_shows_what_was_not_measured(visit, pose_demo):
    page = open_example(visit, pose_demo)
    for term in ("A bout is", "A critical moment is", "The input lines are", "Not measured for 120.0 s"):
        expect(page.locator(".key")).to_contain_text(term)
    expect(page.locator(".time > span")).to_have_text("Time (minutes)")
    gap = page.locator(".gaps .gap").bounding_box()
    ticks = [page.locator(".axis").get_by_text(minute, exact=True).bounding_box() for minute in "24"]
    assert [tick["x"] + tick["width"] / 2 for tick in ticks] == pytest.approx(
        [gap["x"], gap["x"] + gap["width"]], abs=1
    )

    page.mouse.click(gap["x"] + gap["width"] / 2, gap["y"] + 5)
    assert page.locator(".card").first.inner_text().split() == ["Now", "Not", "measured"]


@pytest.mark.parametrize("demo", ["pose_demo", "video_demo"])
def test_a_phone_shows_the_picture_with_a_wide_timeline_and_the_whole_table(visit, demo, request):
    page = open_example(visit, request.getfixturevalue(demo), PHONE)
    assert page.locator(".marks").bounding_box()["width"] > 0.9 * PHONE[0]
    page.get_by_text("List the").click()
    cells = page.locator("th").evaluate_all("all => all.map(cell => cell.getBoundingClientRect().right)")
    assert max(cells) <= PHONE[0] >= page.evaluate("document.documentElement.scrollWidth")

    page.get_by_role("button", name="Play").evaluate("button => button.scrollIntoView()")
    page.get_by_role("button", name="Play").click()
    for part in (".picture", ".cards", ".controls", ".timeline"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)


def test_a_typed_frame_rate_counts_at_once_for_an_upload_and_leaves_an_example_alone(visit, pose_demo, tmp_path):
    page = open_example(visit, pose_demo)
    rate = page.get_by_label("Its frames a second")
    rate.fill("30")
    rate.press("Enter")
    page.wait_for_timeout(500)
    assert "in cage," in page.locator(".summary").inner_text()

    upload(page, write_dlc(tmp_path / "fast.csv", walk(600, missing=0)))
    expect(page.locator(".summary")).to_contain_text("20.0 s at 30 frames")
    assert pd.read_csv(download_bouts(page).path())["end"].max() > 10
    rate.clear()
    rate.press_sequentially("60")
    expect(page.locator(".summary")).to_contain_text("10.0 s at 60 frames")
    assert pd.read_csv(download_bouts(page).path())["end"].max() <= 10
    rate.clear()
    rate.press_sequentially("29,97")
    rate.hover()
    page.mouse.wheel(0, 300)
    expect(page.locator(".summary")).to_contain_text("20.0 s at 29.97 frames")
    expect(rate).to_have_value("29,97")

    page.get_by_label("cage").click()
    expect(page.locator(".summary")).to_contain_text("in cage,")
    upload(page, tmp_path / "fast.csv")
    expect(page.locator(".summary")).to_contain_text("in fast,")


def test_the_same_file_can_be_uploaded_again(visit, video_demo, tmp_path, monkeypatch):
    page, answers = visit(video_demo), iter(["the first answer", "the second answer"])
    monkeypatch.setattr(demo_app, "upload_html", lambda *_: next(answers))
    for which in ("first", "second"):
        upload(page, write_video(tmp_path / "same.mp4"))
        expect(page.get_by_text(f"the {which} answer")).to_be_visible()


def test_a_slow_upload_holds_up_no_example_and_never_lands_on_one(visit, video_demo, tmp_path, monkeypatch):
    started, may_finish = threading.Event(), threading.Event()

    def slow(*_):
        started.set()
        may_finish.wait(120)
        return "the upload's answer"

    monkeypatch.setattr(demo_app, "upload_html", slow)
    page = visit(video_demo)
    upload(page, write_video(tmp_path / "long.mp4"))
    try:
        expect(page.get_by_text("Working on it")).to_be_visible()
        page.wait_for_timeout(500)
        assert started.wait(60)
        page.get_by_label("cage").click()
        expect(page.locator(".summary")).to_contain_text("in cage,")
    finally:
        may_finish.set()
    page.wait_for_timeout(1000)
    assert page.locator(".summary").is_visible()


def test_an_upload_does_not_outlive_a_killed_server(model, tmp_path):
    model.save_pretrained(tmp_path / "model")
    command = [sys.executable, "-m", "ssm_hf", "demo", tmp_path / "model"]
    environment = os.environ | {"GRADIO_TEMP_DIR": str(tmp_path / "uploads")}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline()).group()
            (stored,) = httpx2.post(f"{address}gradio_api/upload", files={"files": ("mine.csv", b"1,2")}).json()
            assert Path(stored).read_text() == "1,2"
        finally:
            server.kill()
        server.stdout.read()  # This ends when the last process that the server started has.
    assert not Path(stored).exists()


@pytest.mark.parametrize("options", [["--overwrite"], ["--port", "7900", "--space", "folder"]])
def test_an_option_of_the_other_use_is_refused(options):
    assert str(CliRunner().invoke(cli.app, ["demo", "model", *options]).exception).startswith(options[0])


def test_a_busy_port_is_named(model):
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(ssm_hf.InputError, match="another with --port"):
        ssm_hf.serve_demo(model, port=busy.getsockname()[1], wait=False)
