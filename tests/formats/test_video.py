import av
import numpy as np
import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats import video
from ssm_hf.formats.video import open_video
from tests.recording_builders import moving_square, write_video


def read(path, fps=None):
    with open_video(path, fps) as opened:
        return list(opened.frames())


def left_edge(frame):
    return int((frame.rgb()[8:32].mean((0, 2)) > 60).argmax())


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi", ".ts", ".flv", ".wmv", ".mpg"])
def test_every_container_gives_frames_in_order_from_time_zero(tmp_path, suffix):
    frames = read(write_video(tmp_path / f"cage 1{suffix}"))
    assert [left_edge(frame) for frame in frames] == list(range(60))
    np.testing.assert_allclose([frame.seconds for frame in frames], np.arange(60) / 30, atol=2e-3)
    assert frames[-1].until_seconds == pytest.approx(2, abs=5e-3)


def test_a_raw_stream_needs_its_rate(tmp_path):
    path = write_video(tmp_path / "raw.h264")
    with pytest.raises(InputError, match=r"raw\.h264.*--fps"):
        read(path)
    np.testing.assert_allclose([frame.seconds for frame in read(path, fps=20)], np.arange(60) / 20, atol=1e-9)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_variable_rate_keeps_each_frames_own_time(tmp_path, suffix):
    seconds = np.cumsum([0, *np.random.default_rng(0).choice([0.02, 0.033, 0.1, 0.6], 59)])
    frames = read(write_video(tmp_path / f"phone{suffix}", seconds=seconds + 3), fps=99)
    np.testing.assert_allclose([frame.seconds for frame in frames], seconds, atol=1e-6)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_phones_rotation_is_applied(tmp_path, degrees):
    upright = moving_square(3)
    # FFmpeg's display rotation is the counter-clockwise turn that a player makes.
    stored = np.rot90(upright, -degrees // 90, axes=(1, 2))
    frames = read(write_video(tmp_path / "phone.mp4", stored, rotation=degrees, lossless=True))
    np.testing.assert_array_equal([frame.rgb() for frame in frames], upright)


@pytest.mark.parametrize("share", [0.02, 0.6, 0.85])
@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.flv", "a.mp4", "faststart.mp4"])
def test_a_cut_off_file_is_refused(tmp_path, name, share):
    noise = np.random.default_rng(0).integers(0, 255, (120, 48, 64, 3), np.uint8)
    path = write_video(tmp_path / name, noise, options={"movflags": "faststart"} if "fast" in name else None)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=f"{name}: (is cut off|holds no)"):
        read(path)


def test_an_mp4_that_is_cut_between_two_frames_is_refused(tmp_path):
    path = write_video(tmp_path / "a.mp4", options={"movflags": "faststart"})
    with av.open(str(path)) as container:
        position = [packet.pos for packet in container.demux()][30]
    path.write_bytes(path.read_bytes()[:position])
    with pytest.raises(InputError, match="cut off"):
        read(path)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_sound_that_outlasts_the_picture_is_not_taken_for_a_cut(tmp_path, suffix):
    assert len(read(write_video(tmp_path / f"a{suffix}", sound_seconds=5))) == 60


def test_joined_recordings_carry_on_in_time(tmp_path):
    part = write_video(tmp_path / "part.mpg").read_bytes()
    (tmp_path / "joined.mpg").write_bytes(part + part)
    np.testing.assert_allclose([f.seconds for f in read(tmp_path / "joined.mpg")], np.arange(120) / 30, atol=2e-3)


@pytest.mark.parametrize("content", [b"", b"not a video" * 50, b"ffconcat version 1.0\nfile other.mp4\n"])
def test_other_content_under_a_videos_name_is_refused(tmp_path, content):
    write_video(tmp_path / "other.mp4")
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.mp4: is cut off or is not a video"):
        read(tmp_path / "a.mp4")


def test_huge_frames_are_refused_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "MAX_FRAME_PIXELS", 1000)
    with pytest.raises(InputError, match="96×64"), open_video(write_video(tmp_path / "a.mp4")):
        pass
