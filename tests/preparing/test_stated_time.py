"""What a table says of its own clock is used, or compared and refused; and a repeated run sees what changed."""

import json
import logging

import pytest

from ssm_hf.errors import InputError
from ssm_hf.preparing.prepare import prepare
from ssm_hf.shards.store import Shards
from tests.lab_builders import HEADER, marked_rows, prepare_lab, write_rows
from tests.recording_builders import moving_square, walk, write_dlc, write_simba, write_video


def counted_bouts(count):
    return [("start_frame", "end_frame", "label", "framesCount"), (30, 60, "rear", count)]


def counted_frames(count):
    return [("frame", "rear", "total frames"), *((at, int(30 <= at < 60), count) for at in range(200))]


@pytest.mark.parametrize("table", [counted_bouts, counted_frames])
def test_a_count_of_frames_must_be_the_recordings(tmp_path, table):
    with pytest.raises(InputError, match=r"counts 250 frames in 'a\.csv', but its recording has 300.* 25 a second"):
        prepare_lab(tmp_path, write_rows(tmp_path / "a.csv", table(250)))
    shards = prepare_lab(tmp_path, write_rows(tmp_path / "a.csv", table(299)))
    assert marked_rows(shards, "a") == {"rear": [*range(10, 20)]}


def test_label_studios_export_is_refused_for_lacking_its_rate(tmp_path):
    ranges = json.dumps([{"ranges": [{"start": 101, "end": 150}], "timelinelabels": ["rear"]}])
    rows = [("annotation_id", "annotator", "id", "video", "videoLabels"), (1, 1, 1, "/data/upload/1/a.mp4", ranges)]
    with pytest.raises(InputError, match=r"Label Studio's export, which counts frames at the frameRate"):
        prepare_lab(tmp_path, write_rows(tmp_path / "t.csv", rows))


def test_a_rate_beside_seconds_must_be_that_of_tracks_and_need_not_be_a_sensors(tmp_path):
    labels = write_rows(tmp_path / "t.csv", [(*HEADER, "fps", "total frames"), ("a", 1, 2, "eat", 25, 250)])
    assert marked_rows(prepare_lab(tmp_path, labels), "a") == {"eat": [*range(10, 20)]}
    (tmp_path / "tracks").mkdir()
    write_dlc(tmp_path / "tracks/a.csv", walk(250))
    with pytest.raises(InputError, match="states 25 frames a second"):
        prepare(tmp_path / "tracks", tmp_path / "out", labels=labels, fps=30)


def binary_table(folder, first, last, offset=None, name="a_No focal subject.csv"):
    """Grooming from 4 to 6 s of the video, in an observation whose clock is 3 s ahead."""
    rows = [("time", "groom"), *((tenth / 10, int(70 <= tenth < 90)) for tenth in range(10 * first, 10 * last + 1))]
    column = ["Time offset (s)", *[offset] * (len(rows) - 1)]
    return write_rows(folder / name, [(*row, cell) for row, cell in zip(rows, column, strict=True)] if offset else rows)


@pytest.mark.parametrize(("first", "last"), [(0, 10), (3, 10), (3, 13)])
def test_a_binary_tables_time_offset_is_taken_off(tmp_path, first, last):
    shards = prepare_lab(tmp_path, binary_table(tmp_path, first, last, offset=3))
    assert marked_rows(shards, "a") == {"groom": [*range(40, 60)]}
    assert marked_rows(shards, "a", -1).get("groom", []) == [*range(10 * last - 29, 100)]


@pytest.mark.parametrize(("first", "last"), [(0, 13), (3, 10), (3, 13)])
def test_a_binary_table_that_shows_an_offset_must_state_it(tmp_path, first, last):
    with pytest.raises(InputError, match=rf"run from {first} to {last}\.1 s.*'Time offset \(s\)'"):
        prepare_lab(tmp_path, binary_table(tmp_path, first, last))


def test_a_binary_table_that_could_hide_an_offset_is_named_and_another_table_may_start_late(tmp_path):
    assert (
        "no time offset, so 0 is taken for a" in prepare_lab(tmp_path, binary_table(tmp_path, 7, 9)).notes.messages[0]
    )
    shards = prepare_lab(tmp_path, binary_table(tmp_path, 3, 10, name="a_labels.csv"), overwrite=True)
    assert marked_rows(shards, "a", -1) == {"groom": [*range(30)]}


def stop_after_the_features(source, folder):
    splits = write_rows(folder / "splits.csv", [("video", "split", "animal"), ("a", "train", 1), ("b", "test", 1)])
    labels = write_rows(folder / "labels.csv", [HEADER, *((name, 0.5, 1, "run") for name in "ab")])
    streams = "flow" if (source / "a.mp4").exists() else None
    with pytest.raises(InputError, match="is in both"):
        prepare(source, folder / "data", labels=labels, splits=splits, streams=streams)
    return lambda: Shards.open(prepare(source, folder / "data", labels=labels, streams=streams))


def test_a_repeated_run_takes_a_rate_that_was_corrected_elsewhere(tmp_path):
    source, listing = tmp_path / "project/csv/input_csv", tmp_path / "project/logs/video_info.csv"
    for seed, name in enumerate("ab"):
        write_simba(source / f"{name}.csv", walk(120, 1, seed=seed))
    write_rows(listing, [("Video", "fps"), ("a", 30), ("b", 60)])
    repeat = stop_after_the_features(source, tmp_path)
    write_rows(listing, [("Video", "fps"), ("a", 30), ("b", 30)])
    assert [video.rows for video in repeat().videos] == [40, 40]


def test_a_repeated_run_keeps_the_features_of_the_videos_that_did_not_change(tmp_path, caplog):
    pytest.importorskip("av")
    (source := tmp_path / "videos").mkdir()
    for name, frames in (("a", 60), ("b", 45)):
        write_video(source / f"{name}.mp4", moving_square(frames))
    repeat = stop_after_the_features(source, tmp_path)
    write_video(source / "b.mp4", moving_square(90))
    with caplog.at_level(logging.INFO, "ssm_hf"):
        assert {video.name: video.rows for video in repeat().videos} == {"a": 8, "b": 12}
    assert "1 of 2 recordings were made already" in caplog.text
