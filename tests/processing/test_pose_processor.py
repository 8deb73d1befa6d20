import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.formats.pose.tracks import Skeleton
from ssm_hf.processing.kinds import stored_processor
from tests.recording_builders import (
    KEYPOINTS,
    moving_square,
    processor_for,
    walk,
    write_dlc,
    write_simba,
    write_sleap,
    write_video,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
CORNERS = np.array([[0, 0, 1], [900, 0, 1], [900, 900, 1]])


def stored(paths, **options):
    """A processor as a checkpoint gives it back."""
    made = processor_for(paths, **({"fps": 30} | options))
    extractor = json.loads(json.dumps(made.extractor))
    return stored_processor(Description(("a",), made.fps, made.streams, extractor=extractor))


def live_rows(processor, frames):
    maker, made = processor.new_maker("test"), []
    for number, frame in enumerate(frames):
        maker.add(processor.frames([number / 30], [processor.as_frame(frame, "test")], (number + 1) / 30))
        made += maker.rows_until((number + 1) / 30)
    return np.concatenate([each.features for each in made])


def in_fragments(points, cuts):
    """A new track for each animal in turn, at each cut."""
    frames, animals = points.shape[:2]
    tracks, current = np.full((frames, animals + len(cuts), *points.shape[2:]), np.nan), list(range(animals))
    for frame in range(frames):
        if frame in cuts:
            current[cuts.index(frame) % animals] = animals + cuts.index(frame)
        tracks[frame, current] = points[frame]
    return tracks


def with_corners(points):
    corners = CORNERS + np.random.default_rng(0).normal(0, 1, (len(points), 1, 3, 3)) * [1, 1, 0]
    corners[::17, 0, 1] = points[::17, 0, 0]  # Tracking errors.
    return np.concatenate([corners, points], axis=2)


def test_fragments_and_stray_detections_are_not_animals(tmp_path):
    points = walk(missing=0)
    tracks = in_fragments(points, list(range(5, 300, 7)))
    strays = np.full((300, 1, 4, 3), np.nan)
    strays[100:200, 0, 0] = 5
    path = write_sleap(tmp_path / "fragments.h5", np.concatenate([tracks, strays], axis=1))
    processor = stored([path], identity=True)
    assert processor.animals == 2
    whole = write_sleap(tmp_path / "whole.h5", points)
    np.testing.assert_array_equal(processor.process(path).features, processor.process(whole).features)


@given(seed=st.integers(0, 99), end=st.integers(3, 59))
def test_later_frames_do_not_change_who_is_who(tmp_path_factory, seed, end):
    folder, tracks = tmp_path_factory.mktemp("tracks"), in_fragments(walk(60, 3, seed=seed, missing=0.6), [9, 20, 41])
    whole = write_sleap(folder / "whole.h5", tracks)
    processor = stored([whole], animals=2, identity=True)
    early = processor.process(write_sleap(folder / "early.h5", tracks[:end])).features
    np.testing.assert_array_equal(early, processor.process(whole).features[: len(early)])


def test_another_number_of_animals_is_refused_unless_the_user_gave_it(tmp_path):
    two, three = write_dlc(tmp_path / "two.csv", walk(30)), write_dlc(tmp_path / "three.csv", walk(30, 3))
    with pytest.raises(InputError, match=r"holds 3 animals.*--animals"):
        stored([two]).process(three)
    assert len(stored([two], animals=2).process(three).features) == 10
    with pytest.raises(InputError, match="--animals from 1 to 32"):
        stored([two], animals=0)


def test_individuals_that_are_never_found_are_not_animals(tmp_path):
    points = np.concatenate([walk(30, 1), np.full((30, 9, 4, 3), -1)], axis=1)
    assert stored([write_dlc(tmp_path / "a.csv", points)]).animals == 1


def test_arena_markers_are_landmarks_in_files_and_live(tmp_path):
    points = walk(animals=1, missing=0)
    path = write_dlc(tmp_path / "maze.csv", with_corners(points), ("a", "b", "c", *KEYPOINTS))
    processor, plain = stored([path]), write_dlc(tmp_path / "plain.csv", points)
    assert processor.skeleton == Skeleton(KEYPOINTS, 1, ("a", "b", "c"))
    rows, body = processor.process(path).features, processor.streams["posture"] + processor.streams["motion"]
    np.testing.assert_array_equal(rows[:, :body], stored([plain]).process(plain).features[:, :body])
    np.testing.assert_array_equal(live_rows(processor, with_corners(points)[:60]), rows[:20])
    assert stored([path], keypoints=("Tail", "a")).skeleton == Skeleton(("tail", "a"), 1, ("b", "c"))
    with pytest.raises(InputError, match="no keypoint 'paw'"):
        stored([path], keypoints=("paw",))


def test_a_still_head_is_part_of_the_body(tmp_path):
    points = np.tile([[0.0, 0, 1], [10, 0, 1], [30, 20, 1], [30, -20, 1]], (100, 1, 1, 1))
    points[:, 0, 2:, :2] += np.random.default_rng(0).normal(0, 5, (100, 2, 2))
    assert stored([write_dlc(tmp_path / "a.csv", points)]).skeleton == Skeleton(KEYPOINTS)


@pytest.mark.parametrize("prefixes", [("", ""), ("resident_", "intruder_")])
def test_numbered_points_are_several_animals(tmp_path, prefixes):
    names = [f"{prefix}{part}_{number}" for number, prefix in enumerate(prefixes, 1) for part in KEYPOINTS]
    path, plain = write_simba(tmp_path / "a.csv", walk(60), names), write_dlc(tmp_path / "b.csv", walk(60))
    processor, expected = stored([path]), stored([plain]).process(plain).features
    np.testing.assert_array_equal(processor.process(path).features, expected)
    np.testing.assert_array_equal(live_rows(processor, walk(60)), expected)
    assert stored([path], animals=1).keypoints == tuple(names)


def test_scores_that_training_did_not_use_are_not_used_live(tmp_path):
    points = walk(60) * [1, 1, 0.15]
    path = write_sleap(tmp_path / "a.h5", points)
    processor = stored([path])
    for frames in (points, points[..., :2], np.nan_to_num(points, nan=-1), np.nan_to_num(points)):
        np.testing.assert_array_equal(live_rows(processor, frames), processor.process(path).features)


def test_a_model_that_reads_likelihoods_is_not_run_without_them(tmp_path):
    path = write_dlc(tmp_path / "a.csv", walk(30))
    stored([path]).as_frame(walk(1)[0, ..., :2], "test")
    processor = stored([path], streams=["motion", "visibility"])
    for each in (processor, replace(processor, likelihoods=None)):
        with pytest.raises(InputError, match="x and y only"):
            each.as_frame(walk(1)[0, ..., :2], "test")
    with pytest.raises(InputError, match="x and y only"):
        processor.process(write_sleap(tmp_path / "a.h5", walk(30)))


def test_deeplabcut_live_may_leave_animals_out_or_add_values(tmp_path):
    points = walk(90, missing=0)
    points[20:40, 0] = points[50:55] = points[60:70, 1] = np.nan
    path = write_dlc(tmp_path / "a.csv", points)
    processor = stored([path], identity=True)
    top_down = [frame[~np.isnan(frame).all((1, 2))] for frame in points]
    bottom_up = np.nan_to_num(np.concatenate([points, points[..., :2]], axis=-1), nan=-1)
    with_spare = np.concatenate([bottom_up, np.full((90, 1, 4, 5), -1)], axis=1)
    for frames in (top_down, bottom_up, with_spare):
        np.testing.assert_array_equal(live_rows(processor, frames), processor.process(path).features)


def test_frames_without_an_animal_are_not_measured_though_the_arena_is_seen(tmp_path):
    points = walk(animals=1, missing=0)
    points[240:, ..., 2] = 0.01
    path = write_dlc(tmp_path / "a.csv", with_corners(points), ("a", "b", "c", *KEYPOINTS))
    assert stored([path]).process(path).measured.tolist() == [True] * 80 + [False] * 20


@pytest.fixture
def filmed(tmp_path):
    """A second of tracks, beside their video at 60 frames a second."""
    write_video(tmp_path / "cage.mp4", fps=60)
    return write_dlc(tmp_path / "cageDLC_resnet50_cageJan1shuffle1_100.csv", walk(60))


def test_the_video_beside_the_tracks_gives_their_rate(tmp_path, filmed):
    processor = stored([write_dlc(tmp_path / "other.csv", walk(30))])
    assert processor.process(filmed).duration_seconds == pytest.approx(1)
    assert stored([filmed], fps=None).source_fps == 60
    with pytest.raises(InputError, match=r"other\.csv: does not hold its frame rate"):
        stored([filmed, tmp_path / "other.csv"], fps=None)
    with pytest.raises(InputError, match=r"the rate given is 30, but cage\.mp4 beside it has 60"):
        processor.process(filmed, 30)


@pytest.mark.parametrize("frames", [20, 120])
def test_tracks_of_another_length_than_their_video_are_refused(filmed, frames):
    with pytest.raises(InputError, match=rf"has {frames} frames.*cage\.mp4 beside it has 60"):
        stored([filmed], fps=60).process(write_dlc(filmed, walk(frames)))


def test_tracks_that_end_with_the_last_detection_last_as_long_as_their_video(filmed):
    path = write_sleap(filmed.with_name("cage.analysis.h5"), walk(18))
    assert stored([path], fps=None).process(path).measured.tolist() == [True] * 3 + [False] * 7


def test_tracks_take_the_times_of_a_video_that_stalled(tmp_path):
    seconds = np.r_[0:30, 90:120] / 20
    write_video(tmp_path / "a.mp4", moving_square(), fps=20, seconds=seconds)
    path = write_dlc(tmp_path / "a.csv", walk(60))
    np.testing.assert_allclose(stored([path], fps=20).process(path, 20).frame_seconds, seconds, atol=1e-6)


def test_without_the_video_extra_the_rate_is_asked_for(filmed, monkeypatch):
    processor = stored([filmed], fps=30)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match=r"'video' extra.*--fps"):
        processor.process(filmed)
    assert processor.process(filmed, 60).duration_seconds == pytest.approx(1)


def test_a_rate_that_sleap_or_a_simba_project_states_is_used(tmp_path):
    simba = write_simba(tmp_path / "csv/input_csv/a.csv", walk(50, 1))
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/video_info.csv").write_text("Video,fps\nb,10\na,25\n")
    for path in (simba, write_sleap(tmp_path / "a.h5", walk(50), video_backend_metadata='{"fps": 25}')):
        assert stored([path], fps=None).process(path).duration_seconds == pytest.approx(2)
        with pytest.raises(InputError, match=r"the rate given is 30, but .* 25"):
            stored([path]).process(path, 30)


@pytest.mark.parametrize(
    ("file", "frames", "animals", "keypoints", "landmarks"),
    [
        ("two_flies.slp", 1350, 2, 13, 0),
        ("mice_pose_est_v3.h5", 1800, 4, 12, 0),
        ("two_flies_in_27_tracks.analysis.h5", 1100, 2, 24, 0),
        ("maze_with_corners_dlc.csv", 962, 1, 13, 12),
        ("two_animals_dlc.csv", 600, 2, 5, 0),
    ],
)
def test_real_files(real_data, file, frames, animals, keypoints, landmarks):
    path = real_data / "formats/pose" / file
    processor = stored([path])
    assert (processor.animals, len(processor.keypoints), len(processor.landmarks)) == (animals, keypoints, landmarks)
    assert len(processor.process(path).frame_seconds) == frames


LYING = [[100, 100], [120, 100], [160, 100], [220, 100]]


def standing(places, swings=()):
    """[600, 1, points, 3] of points that only jitter, but for those in `swings`, which go up and down."""
    points = np.tile(np.c_[places, np.ones(len(places))], (600, 1, 1, 1))
    points[..., :2] += np.random.default_rng(0).normal(0, 0.3, points[..., :2].shape)
    points[:, 0, list(swings), 1] += 20 * np.sin(np.arange(600) / 5)[:, None]
    return points


@pytest.mark.parametrize(
    ("places", "swings", "walked_frames"),
    [
        (LYING, [3], 0),
        (LYING, [3], 60),
        (LYING, [2, 3], 60),
        ([[100, 100], [120, 80], [130, 180], [150, 185]], [2, 3], 0),
    ],
    ids=["wagging tail", "sleeper", "scratching sleeper", "head-fixed"],
)
def test_the_still_parts_of_an_animal_that_sleeps_or_is_held_are_no_markers(tmp_path, places, swings, walked_frames):
    points = standing(places, swings)
    points[600 - walked_frames :, ..., 0] += 5 * np.arange(walked_frames)[:, None, None]
    assert stored([write_dlc(tmp_path / "a.csv", points)]).skeleton == Skeleton(KEYPOINTS)


@pytest.mark.parametrize(("keypoints", "walked_frames"), [(4, 60), (1, 600)], ids=["resting", "one point"])
def test_corners_are_markers_around_an_animal_that_rests_or_has_one_point(tmp_path, keypoints, walked_frames):
    points = standing(np.array(LYING[:keypoints]) + 200)
    points[:walked_frames, ..., :2] += 250 * np.sin(np.arange(walked_frames) / 7)[:, None, None, None]
    corners, names = standing([[0, 0], [600, 0], [0, 600], [600, 600]]), KEYPOINTS[:keypoints]
    path = write_dlc(tmp_path / "a.csv", np.concatenate([points, corners], 2), (*names, *"abcd"))
    assert stored([path]).skeleton == Skeleton(names, 1, tuple("abcd"))
