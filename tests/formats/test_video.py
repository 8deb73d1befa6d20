import av
import numpy as np
import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats import video
from ssm_hf.formats.video import open_video
from ssm_hf.shards.gaps import in_gaps
from tests.recording_builders import moving_square, processor_for, write_video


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
    path = write_video(tmp_path / "raw.h264", fps=20)
    with pytest.raises(InputError, match=r"raw\.h264.*--fps"):
        read(path)
    with pytest.raises(InputError, match=r"raw\.h264: states 20 frames a second, but is taken to have 30"):
        read(path, fps=30)
    np.testing.assert_allclose([frame.seconds for frame in read(path, fps=20)], np.arange(60) / 20, atol=1e-9)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_variable_rate_keeps_each_frames_own_time(tmp_path, suffix):
    seconds = np.cumsum([0, *np.random.default_rng(0).choice([0.02, 0.033, 0.1, 0.6], 59)])
    frames = read(write_video(tmp_path / f"phone{suffix}", seconds=seconds + 3), fps=99)
    np.testing.assert_allclose([frame.seconds for frame in frames], seconds, atol=1e-6)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_phones_rotation_and_mirroring_are_applied(tmp_path, degrees, mirrored):
    upright = moving_square(3)
    # A player turns counter-clockwise by FFmpeg's display rotation, and then mirrors.
    stored = np.rot90(upright[:, :, :: -1 if mirrored else 1], -degrees // 90, axes=(1, 2))
    frames = read(write_video(tmp_path / "phone.mp4", stored, rotation=degrees, lossless=True, mirrored=mirrored))
    np.testing.assert_array_equal([frame.rgb() for frame in frames], upright)


def stream_copy(source, path, shift_seconds):
    """The video's packets, moved in time as a cut without encoding moves them, and the sound as it is."""
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        copies = [new.add_stream_from_template(stream) for stream in old.streams]
        for packet in old.demux():
            if packet.size:
                shift = round(shift_seconds / packet.time_base) if packet.stream.type == "video" else 0
                packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                packet.stream = copies[packet.stream.index]
                new.mux(packet)
    return path


def test_frames_that_an_edit_list_hides_take_no_time(tmp_path):
    path = stream_copy(write_video(tmp_path / "a.mp4"), tmp_path / "cut.mp4", -0.5)
    assert [left_edge(frame) for frame in read(path)] == list(range(15, 60))
    with open_video(path) as opened:
        np.testing.assert_allclose(opened.frame_seconds(), np.arange(45) / 30, atol=1e-6)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_picture_that_starts_after_the_sound_keeps_its_time(tmp_path, suffix):
    path = stream_copy(write_video(tmp_path / "a.mp4", sound_seconds=3), tmp_path / f"cut{suffix}", 1)
    seconds = [frame.seconds for frame in read(path)]
    np.testing.assert_allclose(seconds, 1 + np.arange(60) / 30, atol=0.13)  # Matroska keeps the sound's priming.
    with open_video(path) as opened:
        np.testing.assert_allclose(opened.frame_seconds(), seconds, atol=1e-6)
    rows = processor_for([path], streams=["flow"]).process(path)
    assert rows.measured.tolist() == [False] * 4 + [True] * 8


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_stall_is_a_gap_and_does_not_lower_the_rate(tmp_path, suffix):
    path = write_video(tmp_path / f"a{suffix}", moving_square(20), fps=10, seconds=np.r_[0:10, 100:110] / 10)
    rows = processor_for([path], streams=["flow"]).process(path)
    assert (rows.fps, rows.source_fps) == (4, pytest.approx(10))
    assert np.flatnonzero(in_gaps(rows.measured, rows.fps)).tolist() == list(range(4, 40))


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
