import json

import numpy as np
import pytest

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.processing.kinds import stored_processor
from tests.recording_builders import (
    KEYPOINTS,
    moving_square,
    processor_for,
    save_tiny_encoder,
    walk,
    write_dlc,
    write_video,
)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return str(save_tiny_encoder(tmp_path_factory.mktemp("encoder")))


def test_a_pose_row_ends_on_its_last_frame_and_a_partial_row_is_left_out(tmp_path):
    points = walk(14)
    path = write_dlc(tmp_path / "a.csv", points)
    processor = processor_for([path], fps=25)
    rows = processor.process(path)
    assert rows.features.shape == (5, processor.width)
    assert (rows.last_frame_seconds * 25).round().tolist() == [2, 4, 7, 9, 12]
    assert (rows.duration_seconds, rows.missing_share) == pytest.approx((0.56, np.isnan(points).mean()))
    assert json.loads(json.dumps(processor.extractor)) == processor.extractor
    assert "identity" not in processor.streams
    assert "identity" in processor_for([path], fps=25, identity=True).streams


def test_keypoints_are_matched_by_name(tmp_path):
    path = write_dlc(tmp_path / "a.csv", walk(30))
    processor = processor_for([path], fps=30)
    backwards = write_dlc(tmp_path / "b.csv", walk(30)[:, :, ::-1], KEYPOINTS[::-1])
    np.testing.assert_array_equal(processor.process(backwards).features, processor.process(path).features)
    with pytest.raises(InputError, match=r"c\.csv.*paw, and lacks tail"):
        processor.process(write_dlc(tmp_path / "c.csv", walk(30), ("nose", "neck", "hip", "paw")))
    with pytest.raises(InputError, match=r"holds 1 animal .* 2 animals"):
        processor.process(write_dlc(tmp_path / "d.csv", walk(30, 1)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "--fps"),
        ({"fps": 0}, "a rate must be"),
        ({"fps": float("nan")}, "a rate must be"),
        ({"fps": 5, "rate": 10}, "too few for 10 rows"),
        ({"fps": 30, "streams": ["rgb"]}, "need its video too"),
        ({"fps": 30, "encoder": "a/b"}, "need its video too"),
    ],
)
def test_options_that_do_not_fit_are_refused(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        processor_for([write_dlc(tmp_path / "a.csv", walk(9))], **options)


def test_what_a_plan_cannot_use_is_refused(tmp_path):
    path = write_dlc(tmp_path / "a.csv", walk(30))
    processor = processor_for([path], fps=30)
    np.save(tmp_path / "narrow.npy", np.ones((5, 3)))
    for other, fps, cause in [
        (write_video(tmp_path / "b.mp4"), None, "is a video, but .* pose tracks"),
        (path, 5, "too few"),
        (write_dlc(tmp_path / "short.csv", walk(2)), None, "less than one row"),
        (tmp_path / "narrow.npy", None, "width 3"),
        (tmp_path / "narrow.npy", 30, "must come at 10"),
        (tmp_path / "absent.csv", None, "no such file"),
    ]:
        with pytest.raises(InputError, match=cause):
            processor.process(other, fps)
    with pytest.raises(InputError, match="version 99"):
        stored_processor(Description(("a",), 10, processor.streams, extractor=processor.extractor | {"version": 99}))


def test_a_sensor_row_sums_up_its_samples_and_fills_from_the_past(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("time,x\n0,1\n0.05,3\n0.1,\n0.15,7\n0.3,2\n0.35,2\n")
    processor = processor_for([path])
    assert (processor.fps, list(processor.streams)) == (10, ["level", "change", "spread", "missing"])
    assert processor.process(path).features.tolist() == [[2, 0, 1, 0], [5, 4, 2, 0.5], [7, 0, 0, 0], [2, -5, 0, 0]]


def test_a_video_row_uses_no_later_frame(tmp_path, encoder):
    pictures = moving_square()
    path = write_video(tmp_path / "a.mp4", pictures, lossless=True)
    processor = processor_for([path], encoder=encoder)
    assert (processor.fps, list(processor.streams), processor.streams["rgb"]) == (4, ["rgb", "flow"], 16)
    pictures[30:] = 255 - pictures[30:]
    rows, changed = processor.process(path), processor.process(write_video(tmp_path / "b.mp4", pictures, lossless=True))
    assert (rows.features != changed.features).any(axis=1).tolist() == [False] * 4 + [True] * 4
    assert (rows.last_frame_seconds * 30).round().tolist() == [7, 14, 22, 29, 37, 44, 52, 59]


def test_a_rotated_video_gives_the_upright_ones_rows(tmp_path, encoder):
    upright = write_video(tmp_path / "a.mp4", lossless=True)
    turned = write_video(tmp_path / "b.mp4", np.rot90(moving_square(), -1, (1, 2)), rotation=90, lossless=True)
    processor = processor_for([upright], encoder=encoder)
    np.testing.assert_array_equal(processor.process(turned).features, processor.process(upright).features)


def test_a_pause_in_a_variable_rate_video_gives_still_rows(tmp_path, encoder):
    seconds = np.r_[0:10, 20:30] * 0.05
    path = write_video(tmp_path / "a.mkv", moving_square(20), seconds=seconds)
    rows = processor_for([path], encoder=encoder).process(path)
    np.testing.assert_allclose(rows.last_frame_seconds[:5], [0.2, 0.45, 0.45, 0.45, 1.2])
    np.testing.assert_allclose(rows.frame_seconds, seconds)
    np.testing.assert_array_equal(rows.features[2, :16], rows.features[1, :16])
    assert rows.features[:5, 16:].any(axis=1).tolist() == [False, True, False, False, True]


@pytest.mark.parametrize("sign", [1, -1])
def test_flow_follows_the_direction_of_motion(tmp_path, sign):
    path = write_video(tmp_path / "a.mp4", moving_square()[::sign])
    cells = processor_for([path], streams=["flow"]).process(path).features[1:, :108].reshape(7, 36, 3).astype(float)
    rightward, downward, _ = cells.mean(axis=1).T
    assert (sign * rightward > np.abs(downward)).all()


def test_an_encoder_with_pickled_weights_is_not_loaded(tmp_path):
    import torch

    folder = save_tiny_encoder(tmp_path / "pickled")
    (folder / "model.safetensors").unlink()
    torch.save({}, folder / "pytorch_model.bin")
    video = write_video(tmp_path / "a.mp4")
    with pytest.raises(InputError, match="cannot be used as the encoder"):
        processor_for([video], encoder=str(folder))
    with pytest.raises(InputError, match="neither a folder nor a Hub id"):
        processor_for([video], encoder=str(tmp_path / "mistyped"))


def test_a_rate_that_a_videos_own_times_contradict_is_refused(tmp_path):
    path = write_video(tmp_path / "a.mp4")
    processor = processor_for([path], streams=["flow"])
    assert processor.process(path, 29.97).duration_seconds == pytest.approx(2)
    with pytest.raises(InputError, match="30 frames a second by its own times, but the rate given is 60"):
        processor.process(path, 60)
