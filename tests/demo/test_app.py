"""The demo in a real browser. The model of the bundled sample is served by a generated Space, in its own process."""

import base64
import io
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

import ssm_hf
from ssm_hf.demo.app import MAX_UPLOAD_MB
from ssm_hf.description import Description
from ssm_hf.sample import sample_classes, unseen_recordings
from tests.builders import tiny_model
from tests.recording_builders import processor_for, walk, write_dlc, write_video

WIDTH = np.load(unseen_recordings()[0]).shape[1]
MARKUP = "<img src=x onerror=fail()> ${1+1} {{x}} 'q' `"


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
    if (clear := page.get_by_role("button", name="Clear")).is_visible():
        clear.click()
    page.locator("input[type=file]").set_input_files(path)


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


def test_a_wrong_upload_is_explained_and_the_next_gives_the_bouts_of_predict(space, visit, model, tmp_path):
    page, other_visitor = visit(space), visit(space)
    np.save(tmp_path / "narrow.npy", np.ones((9, 2)))
    np.save(tmp_path / "mine.npy", 5 * np.random.default_rng(0).normal(size=(12, WIDTH)).repeat(10, 0))
    upload(page, tmp_path / "narrow.npy")
    expect(page.locator(".error[role=alert]")).to_have_text(
        f"narrow.npy: rows have width 2, but the model needs {WIDTH}."
    )

    upload(page, tmp_path / "mine.npy")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the bouts").click()
    predicted = ssm_hf.predict(model, tmp_path / "mine.npy", tmp_path / "out")
    assert len(predicted.bouts) > 0
    assert download.value.suggested_filename == "mine-bouts.csv"
    pd.testing.assert_frame_equal(pd.read_csv(download.value.path()), pd.read_csv(tmp_path / "out/bouts.csv"))

    expect(other_visitor.get_by_text("Pick an example")).to_be_visible()
    other_visitor.get_by_role("radio").first.click()
    expect(other_visitor.locator(".summary")).to_contain_text(unseen_recordings()[0].stem)
    expect(page.locator(".summary")).to_contain_text("in mine.")


def test_an_upload_past_the_stated_limit_is_refused(space, visit, tmp_path):
    page = visit(space)
    expect(page.get_by_text(f"up to {MAX_UPLOAD_MB} MB")).to_be_visible()
    with (tmp_path / "huge.npy").open("wb") as file:
        file.truncate(MAX_UPLOAD_MB * 2**20 + 1)
    upload(page, tmp_path / "huge.npy")
    expect(page.get_by_text(re.compile("exceed.* (size|limit)|size.* exceed", re.IGNORECASE))).to_be_visible()


def serve(example, title="demo", **plan_options):
    processor = processor_for([example], **plan_options)
    model = tiny_model(Description(("rest", MARKUP), processor.fps, processor.streams, extractor=processor.extractor))
    return closing(ssm_hf.serve_demo(model, examples=[example], title=title, wait=False))


def shown_picture(page):
    return base64.b64decode(page.locator(".picture").get_attribute("src").split(",")[1])


def test_a_video_shows_its_frame_at_the_cursor_and_names_stay_text(visit, tmp_path):
    brightening = np.arange(0, 240, 4, np.uint8)[:, None, None, None] * np.ones((64, 96, 3), np.uint8)
    with serve(write_video(tmp_path / "cage.mkv", brightening), MARKUP, streams=["flow"], rate=5) as app:
        page = visit(app.local_url)
        page.get_by_label("cage").click()
        page.get_by_label("Cursor").fill("3")
        # At 5 rows a second, row 3 ends with frame 23.
        assert np.mean(Image.open(io.BytesIO(shown_picture(page)))) == pytest.approx(4 * 23, abs=2)
        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(page.locator(".lane > span")).to_have_text(["rest", MARKUP])
        expect(page.locator(".card").first).to_contain_text(MARKUP)


def test_a_pose_upload_is_read_at_the_rate_given_and_drawn(visit, tmp_path):
    with serve(write_dlc(tmp_path / "rats.csv", walk()), fps=30) as app:
        page = visit(app.local_url)
        page.get_by_label("Its frames a second").fill("60")
        upload(page, write_dlc(tmp_path / "fast.csv", walk(600, missing=0)))
        page.get_by_label("Cursor").press("End")
        expect(page.locator("time")).to_have_text("10.0 s")
        assert shown_picture(page).count(b"<circle") == 8


def test_a_busy_port_is_named(model):
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(ssm_hf.InputError, match="another with --port"):
        ssm_hf.serve_demo(model, port=busy.getsockname()[1], wait=False)
