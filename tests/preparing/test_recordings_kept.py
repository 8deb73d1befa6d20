"""What shards keep of each recording, with or without labels, and that its rows are made only once."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from datasets import load_dataset

import ssm_hf
from ssm_hf import InputError, Shards
from ssm_hf.preparing.as_shards import as_shards
from ssm_hf.processing.cache import load_arrays
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.processing.processor import Processor
from ssm_hf.processing.saved_rows import SavedRows, as_tracks, tracks_file
from ssm_hf.shards.folds import make_folds
from tests.builders import tiny_model
from tests.lab_builders import FPS, HEADER, marked_rows, prepare_lab, prepare_pose_lab, write_recordings, write_rows
from tests.recording_builders import KEYPOINTS, moving_square, walk, write_dlc, write_video

LABELS = [HEADER, ("m0", 1, 3, "rear"), ("m1", 1, 2, "rear")]


@pytest.fixture
def made(monkeypatch):
    """Gets a file's name whenever rows are made from it."""
    names, make = [], Processor.rows_of
    monkeypatch.setattr(
        Processor,
        "rows_of",
        lambda self, opened, path, *a, **k: names.append(path.name) or make(self, opened, path, *a, **k),
    )
    return names


def test_recordings_are_prepared_without_labels_and_labelled_later_with_no_row_made_again(tmp_path, made):
    shards = prepare_pose_lab(tmp_path)
    assert (shards.videos, [video.rows for video in shards.unlabelled]) == ((), [50] * 3)
    assert ssm_hf.check(shards.path)["warnings"] == [
        "No recording has labels yet. Prepare again with --labels, or make some with 'ssm-hf label'."
    ]
    for command in (ssm_hf.train, ssm_hf.cross_validate):
        with pytest.raises(InputError, match="data: has no labels"):
            command(shards, tmp_path / "out")
    with pytest.raises(InputError, match="--rename: has no meaning for recordings without --labels"):
        prepare_pose_lab(tmp_path, rename=["a=b"], overwrite=True)
    assert marked_rows(prepare_pose_lab(tmp_path, LABELS, overwrite=True, fps=30.0), "m1") == {"rear": [*range(10, 20)]}
    assert made == ["m0.csv", "m1.csv", "m2.csv"]


def test_unlabelled_recordings_are_in_no_split_or_fold_and_wait_with_their_group(tmp_path):
    names = [f"{animal}{day}" for animal in "abcdef" for day in (1, 2)]
    places = [("video", "animal", "split"), *((name, name[0], "test" * (name[0] == "f")) for name in names)]
    labels = [(name, 1, 2, "eat") for name in names[::2]]
    shards = prepare_lab(tmp_path, labels, dict.fromkeys(names, 3), splits=write_rows(tmp_path / "s.csv", places))
    splits = {video.name: video.split for video in shards.recordings}
    assert [splits[name] for name in names[::2]] == [splits[name] for name in names[1::2]]
    assert set(splits.values()) == {"train", "validation", "test"}
    rows = load_dataset(str(shards.path), cache_dir=str(tmp_path / "cache"))
    assert set(rows["unlabelled"]["video"]) == set(names[1::2])
    for each in (shards, as_shards(rows), *make_folds(shards, 2)):
        assert sorted(v.name for split in ("train", "validation", "test") for v in each.split(split)) == names[::2]
    assert ssm_hf.evaluate(tiny_model(shards.description), shards)["videos"] == 1
    assert ssm_hf.check(shards)["splits"]["unlabelled"]["videos"] == 6


def test_an_unlabelled_file_that_does_not_fit_is_named_and_changes_no_row(tmp_path):
    alone = prepare_pose_lab(tmp_path / "alone", LABELS)
    (tmp_path / "source").mkdir()
    write_dlc(tmp_path / "source/another.csv", walk(90, animals=1, keypoints=2))
    shards = prepare_pose_lab(tmp_path, LABELS)
    assert (shards.recordings, shards.description) == (alone.recordings, alone.description)
    assert "cannot be read as the others are: another.csv." in shards.notes.messages[-1]


def test_tracks_are_kept_as_read_and_give_the_rows_again(tmp_path):
    shards = prepare_pose_lab(tmp_path, LABELS, keypoints="tail,nose")
    shutil.rmtree(tmp_path / "source")
    video = next(video for video in shards.recordings if video.name == "m1")
    tracks, times, processor = shards.tracks(video), shards.times(video), stored_processor(shards.description)
    assert (tracks.skeleton.keypoints, tracks.names) == (KEYPOINTS, ("animal0", "animal1"))
    np.testing.assert_array_equal(tracks.points.reshape(150, 2, 4, 3), walk(150, seed=1))
    again = processor.rows_of_tracks(tracks, times.frame_seconds, times.source_fps)
    np.testing.assert_array_equal(again.features, shards.features(video))

    in_3d = replace(tracks, points=np.random.default_rng(0).normal(size=(300, 4, 4)))
    SavedRows.write(tmp_path, "key", again, in_3d)
    np.testing.assert_equal(vars(as_tracks(load_arrays(tmp_path / tracks_file("key")), tracks.path)), vars(in_3d))


def test_each_recording_keeps_its_files_and_its_further_columns(tmp_path, monkeypatch):
    pytest.importorskip("av")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "source").mkdir()
    write_video(tmp_path / "source/m0.mp4", moving_square(150))
    splits = [("video", "split", "rat", "Treatment"), ("m0", "test", "r1", "saline"), ("m0", "test", "r2", "saline")]
    shards = prepare_pose_lab(Path(), LABELS, splits, recipe="pdmb", rename=["rear=sniff"], column="subject=rat")
    origin = shards.origin(shards.split("test")[0])
    assert (origin.path, origin.video) == (str(tmp_path / "source/m0.csv"), str(tmp_path / "source/m0.mp4"))
    assert origin.columns == {"rat": "r1 + r2", "Treatment": "saline"}
    monkeypatch.chdir(tmp_path / "source")
    again = Shards.open(ssm_hf.prepare(out=tmp_path / "again", **shards.prepare_arguments))
    assert (again.description, again.recordings, again.lines) == (shards.description, shards.recordings, shards.lines)


def test_a_videos_frame_times_are_kept_and_its_rows_are_stored_once(tmp_path, assets_cache, made):
    pytest.importorskip("av")
    (source := tmp_path / "videos").mkdir()
    seconds = np.r_[np.arange(20) / 20, 1 + np.arange(30) / 10]
    path = write_video(source / "v.mp4", moving_square(50), seconds=seconds)
    first = Shards.open(ssm_hf.prepare(source, tmp_path / "first", streams="flow"))
    (video,), processor = first.recordings, stored_processor(first.description)
    np.testing.assert_allclose(first.times(video).frame_seconds, seconds, atol=1e-3)
    rows = first.features(video).copy()

    def copies():
        return sum(rows.tobytes() in file.read_bytes() for f in (tmp_path, assets_cache) for file in f.rglob("*.*"))

    np.testing.assert_array_equal(processor.process(path).features, rows)
    assert (copies(), made) == (1, ["v.mp4"])
    shutil.rmtree(first.path)
    processor.process(path)
    ssm_hf.prepare(source, tmp_path / "second", streams="flow")
    assert (copies(), made) == (1, ["v.mp4"] * 2)


@pytest.mark.parametrize("change", ["source", "data", "times", "tracks"])
def test_only_a_recording_that_changed_or_whose_files_are_damaged_is_made_again(tmp_path, made, change):
    shards = prepare_pose_lab(tmp_path, LABELS)
    video = next(video for video in shards.recordings if video.name == "m1")
    if change == "source":
        write_dlc(tmp_path / "source/m1.csv", walk(150, seed=7))
    else:
        (file,) = shards.path.glob(f"{change}/*{video.key}.*")
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content[:500] if change == "tracks" else content)
    made.clear()
    again = prepare_pose_lab(tmp_path, [*LABELS, ("m0", 4, 5, "dig")], overwrite=True)
    assert made == ["m1.csv"]
    assert marked_rows(again, "m0")["dig"] == [*range(40, 50)]


def test_sensor_rows_outlive_a_failure(tmp_path, made):
    source = write_recordings(tmp_path / "source", {"a": 3, "b": 3})
    with pytest.raises(InputError, match="after the end"):
        ssm_hf.prepare(
            source, tmp_path / "data", labels=write_rows(tmp_path / "t.csv", [HEADER, ("a", 90.5, 91, "eat")]), fps=FPS
        )
    ssm_hf.prepare(
        source, tmp_path / "data", labels=write_rows(tmp_path / "t.csv", [HEADER, ("a", 1, 2, "eat")]), fps=FPS
    )
    assert made == ["a.csv", "b.csv"]
