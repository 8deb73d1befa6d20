"""Boxes are compared with where the simulated animals were drawn, and with a real tracker's points."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import ssm_hf
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.formats.registry import require_format
from ssm_hf.formats.video import open_video
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.processing.past import Past
from ssm_hf.processing.pose.bodies import is_seen
from ssm_hf.processing.video.following import Follower
from ssm_hf.processing.video.shapes import measure_shape
from tests.builders import scores_of, tiny_model
from tests.lab_builders import HEADER, write_rows
from tests.recording_builders import arena, circling, processor_for, save_tiny_encoder, write_dlc, write_video

SIDE = 160


def follow(pictures, places=4, fps=4):
    """[pictures, places, 3] in pixels."""
    follower = Follower(places, Past())
    return np.array([follower(i / fps, picture).boxes for i, picture in enumerate(pictures)]) * SIDE


def misses(boxes, centres):
    """[pictures, animals] How far each animal is from the nearest box's centre."""
    return np.fmin.reduce(np.linalg.norm(boxes[:, None, :, :2] - centres[:, :, None], axis=-1), -1)


@pytest.mark.parametrize("levels", [(200, 30), (30, 200)], ids=["dark", "light"])
@pytest.mark.parametrize("animals", [1, 3])
def test_each_animal_gets_a_box_and_the_place_where_it_started_gets_none(animals, levels):
    centres = circling(80, animals)
    boxes = follow(arena(centres, *levels))
    assert misses(boxes, centres)[10:].max() < 2
    assert ((~np.isnan(boxes[60:, :, 0])).sum(1) == animals).all()
    assert np.nanmax(boxes[10:, :, 2]) < SIDE / 3


def test_the_box_holds_still_on_an_animal_that_freezes_for_ten_minutes_while_another_moves():
    centres = circling(320, 2)
    centres[20:, 0] = 80
    boxes = follow(arena(centres), fps=0.5)
    assert misses(boxes, centres)[20:, 0].max() < 0.5


def test_switching_the_light_loses_the_animal_only_until_it_moves_on():
    centres = circling(80, 1)
    pictures = np.concatenate([arena(centres[:40]), arena(centres[40:], 40, 160)])
    boxes = follow(pictures)
    assert misses(boxes, centres)[50:].max() < 2


def test_a_hand_in_the_cage_is_soon_forgotten():
    pictures = arena(circling(60, 1))
    pictures[2:10, 50:110, 50:110] = 90
    assert np.nanmax(follow(pictures)[40:, :, 2]) < SIDE / 4


def test_an_empty_noisy_scene_has_no_box():
    assert np.isnan(follow(arena(np.zeros((20, 0, 2))))).all()


@given(st.floats(0, 180), st.integers(20, 40), st.integers(5, 12))
def test_the_long_axis_of_an_ellipse_is_found_and_its_area(degrees, length, width):
    contrast = cv2.ellipse(np.zeros((100, 100), np.uint8), (50, 50), (length, width), round(degrees), 0, 360, 90, -1)
    shape = measure_shape(contrast, contrast > 255, 100, 1000)
    assert abs(np.angle((shape[0] + 1j * shape[1]) * np.exp(-2j * np.radians(round(degrees))))) < 0.12
    assert (1000 * np.exp(shape[3])) ** 2 == pytest.approx(np.pi * (length + 0.5) * (width + 0.5), rel=0.08)
    assert np.isfinite(shape).all()


def test_the_boxes_hold_three_real_mice_without_their_tracks(real_data):
    video, pose = (real_data / "data" / "mouse_clip" / name for name in ("three_mice.mp4", "three_miceDLC.h5"))
    rows = processor_for([video], follow=True, streams=["subject"]).process(video)
    assert rows.fps == 10
    tracks = require_format(pose).read(pose, None)
    body = [i for i, name in enumerate(tracks.skeleton.keypoints) if name not in ("tail middle", "tail tip")]
    inside = []
    for seconds, boxes in zip(rows.last_frame_seconds, rows.boxes * 512, strict=True):
        points = tracks.points[tracks.frames == round(seconds * 30)][:, body]
        inside += list((np.abs(points[is_seen(points)][:, None, :2] - boxes[:, :2]).max(-1) <= boxes[:, 2] / 2).any(1))
    # Overlaps are counted twice, and so is what lies beyond the picture.
    assert np.mean(inside) > 0.95 and np.nansum(rows.boxes[..., 2] ** 2, 1).mean() < 1 / 3


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return str(save_tiny_encoder(tmp_path_factory.mktemp("encoder")))


CENTRES = circling(60, 2)
PICTURES = arena(CENTRES)
POINTS = np.concatenate([CENTRES[:, :, None] + [[7, 0], [0, 0], [-7, 0]], np.ones((60, 2, 3, 1))], -1).round(2)


def recording(folder, tracked):
    folder.mkdir(exist_ok=True)
    video = write_video(folder / "a.mp4", PICTURES, fps=10, lossless=True)
    return write_dlc(folder / "a.csv", POINTS) if tracked else video


def model_for(processor):
    description = Description(("background", "b"), processor.fps, processor.streams, 0, extractor=processor.extractor)
    assert stored_processor(description) == processor
    return tiny_model(description)


@pytest.mark.parametrize("tracked", [False, True])
def test_live_scores_are_those_of_the_file_also_through_a_saved_state(tmp_path, encoder, tracked):
    path = recording(tmp_path, tracked)
    processor = processor_for([path], follow=True, encoder=encoder, rate=4)
    model, scores = model_for(processor), []
    frames = list(zip(POINTS, PICTURES, strict=True)) if tracked else PICTURES
    for part in (frames[:32], frames[32:]):
        live = ssm_hf.LiveDetector(model, fps=10)
        if scores:
            live.load_state(tmp_path / "state")
        scores += [list(reading.detection.values()) for frame in part for reading in live.step(frame)]
        live.save_state(tmp_path / "state", overwrite=True)
    np.testing.assert_allclose(scores, scores_of(model, processor.process(path).features).detection, atol=1e-5)


def test_no_row_changes_when_later_frames_do(tmp_path, encoder):
    paths = [
        write_video(tmp_path / f"{name}.mp4", pictures, fps=10, lossless=True)
        for name, pictures in (("a", PICTURES), ("b", np.concatenate([PICTURES[:30], PICTURES[:30]])))
    ]
    first, second = (
        processor_for(paths, follow=True, encoder=encoder, rate=4).process(path).features for path in paths
    )
    np.testing.assert_array_equal(first[:12], second[:12])
    assert (first[12] != second[12]).any()


def test_video_and_pose_together_are_the_rows_of_each_side_by_side(tmp_path, encoder):
    path = recording(tmp_path, tracked=True)
    both, pose = processor_for([path], encoder=encoder), processor_for([path])
    video = processor_for([tmp_path / "a.mp4"], encoder=encoder, rate=10)
    assert both.streams == pose.streams | video.streams
    apart = pose.process(path).features, video.process(tmp_path / "a.mp4").features
    np.testing.assert_array_equal(both.process(path).features, np.hstack(apart))


@pytest.mark.parametrize("tracked", [False, True])
def test_a_saved_model_makes_the_rows_that_it_was_trained_on(tmp_path, encoder, tracked):
    path, labels = recording(tmp_path / "v", tracked), write_rows(tmp_path / "t.csv", [HEADER, ("a", 1, 2, "b")])
    data = ssm_hf.Shards.open(
        ssm_hf.prepare(path.parent, tmp_path / "data", labels=labels, follow=True, encoder=encoder)
    )
    tiny_model(data.description).save_pretrained(tmp_path / "model")
    rows = ssm_hf.Detector.from_pretrained(tmp_path / "model").processor.process(path, thumbnails=True)
    np.testing.assert_array_equal(rows.features, data.features(data.videos[0]))


def test_tracks_place_the_boxes_from_the_first_frame(tmp_path):
    path = recording(tmp_path, tracked=True)
    processor = processor_for([path], follow=True, streams=["flow"])
    assert list(processor.streams) == ["flow"]
    np.testing.assert_allclose(processor.process(path).boxes[..., :2] * SIDE, CENTRES, atol=0.01)
    write_dlc(path, POINTS * [1 / SIDE, 1 / SIDE, 1])
    with pytest.raises(InputError, match="not pixels of its 160×160 video"):
        processor.process(path)
    (tmp_path / "a.mp4").unlink()
    with pytest.raises(InputError, match="need its video"):
        processor.process(path)


def has_orange(rgb):
    """The arena is grey."""
    return (np.subtract(np.asarray(rgb)[..., 0], np.asarray(rgb)[..., 2], dtype=int) > 60).any()


@pytest.mark.parametrize("tracked", [False, True])
def test_check_and_the_labelled_video_show_the_boxes(tmp_path, tracked):
    path = recording(tmp_path / "videos", tracked)
    labels = write_rows(tmp_path / "labels.csv", [HEADER, ("a", 1, 2, "b")])
    data = ssm_hf.prepare(path.parent, tmp_path / "data", labels=labels, follow=True, streams="flow")
    assert has_orange(Image.open(ssm_hf.check(data)["boxes"]))
    model = ssm_hf.train(data, tmp_path / "model", settings={"max_steps": 1, "window_rows": 4})
    ssm_hf.predict(model, path, tmp_path / "out", video=True)
    with open_video(tmp_path / "out" / "videos" / "a.mp4") as video:
        last = list(video.frames())[-1].rgb()
    for x, y in CENTRES[-1].round().astype(int):
        assert has_orange(last[y, max(0, x - 25) : x]) and not has_orange(last[y - 4 : y + 4, x - 4 : x + 4])
    ssm_hf.prepare(path.parent, data, labels=labels, streams="flow", overwrite=True)
    assert ssm_hf.check(data)["boxes"] is None


@pytest.mark.parametrize(
    ("size", "follows", "is_told", "rate"),
    [(1, False, True, 4), (1, True, False, 10), (4, False, False, 4), (4, True, False, 4)],
)
def test_a_small_subject_is_told_of_or_followed_at_a_higher_rate(tmp_path, caplog, size, follows, is_told, rate):
    path = write_video(tmp_path / "a.mp4", arena(circling(60, 1), size=size), fps=10)
    assert processor_for([path], streams=["flow"], follow=follows).fps == rate
    assert ("pass --follow" in caplog.text) == is_told
