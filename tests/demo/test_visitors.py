import html
import re

import numpy as np
import pytest

from ssm_hf.demo.visitors import upload_html
from ssm_hf.description import Description
from ssm_hf.inference.detector import Detector
from tests.builders import tiny_model
from tests.recording_builders import processor_for, walk, write_dlc, write_video


def detector_for(path, **options):
    processor = processor_for([path], **options)
    return Detector(
        tiny_model(Description(("a", "b"), processor.fps, processor.streams, extractor=processor.extractor))
    )


@pytest.fixture(scope="module")
def pose(tmp_path_factory):
    return detector_for(write_dlc(tmp_path_factory.mktemp("pose") / "rats.csv", walk()), fps=30)


def error_text(page):
    assert 'role="alert"' in page
    return " ".join(html.unescape(re.sub("<.*?>", "", page)).split())


@pytest.mark.parametrize(
    ("write", "fps", "cause"),
    [
        (lambda path: path.touch(), 30, "is empty"),
        (lambda path: path.write_text("a,b\n1,2\n"), 30, "is not a recording that this model reads"),
        (lambda path: write_dlc(path, walk(keypoints=2)), 30, "lacks hip, tail"),
        (lambda path: write_dlc(path, walk(missing=1)), 30, "tracked"),
        (lambda path: write_dlc(path, walk(9, missing=1)), 30, "tracked"),
        (lambda path: write_dlc(path, walk()), 2, "has 2 frames a second, too few"),
        (lambda path: write_dlc(path, walk()), 0, "The frame rate 0"),
    ],
)
def test_a_wrong_upload_is_told_its_cause_and_what_to_upload_in_a_visitors_words(pose, write, fps, cause, tmp_path):
    write(tmp_path / "mine.csv")
    text = error_text(upload_html(pose, tmp_path / "mine.csv", str(fps)))
    assert cause in text
    assert re.search(rf"Upload {re.escape(pose.processor.accepts)} \(.*\.csv", text)
    assert not re.search(rf"--|other files|sensor|%|{re.escape(str(tmp_path))}", text)


@pytest.mark.parametrize("typed", ["1,000", "-1", "2 5", "fast", "1.000,5"])
def test_a_rate_that_is_unclear_is_not_guessed(pose, tmp_path, typed):
    assert f"{typed!r} is unclear" in error_text(upload_html(pose, write_dlc(tmp_path / "mine.csv", walk()), typed))


def test_a_video_without_times_is_not_told_to_pass_an_option_and_keeps_its_name(tmp_path):
    detector = detector_for(write_video(tmp_path / "a.mp4"), streams=["flow"])
    text = error_text(upload_html(detector, write_video(tmp_path / "day 1. cage --left.h264")))
    assert text.startswith("day 1. cage --left.h264: is a raw stream with no times. Upload a video (.mp4")


def test_an_upload_that_has_been_deleted_is_asked_for_again(pose, tmp_path):
    text = error_text(upload_html(pose, tmp_path / "mine.csv"))
    assert text == "mine.csv: uploads are deleted after 10 minutes. Upload it again."


def test_the_frame_rate_does_not_apply_to_ready_made_rows(pose, tmp_path):
    np.save(tmp_path / "rows.npy", np.ones((20, pose.description.feature_size)))
    assert "lasts 2.0 s" in upload_html(pose, tmp_path / "rows.npy", "30")
