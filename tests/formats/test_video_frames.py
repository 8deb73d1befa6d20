from fractions import Fraction

import av
import numpy as np
import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats.video import VideoReader, open_video
from ssm_hf.formats.video_frames import FrameReader
from tests.formats.test_video import stream_copy
from tests.recording_builders import moving_square, write_video

FRAMES = 120
H264 = "libx264", {"g": "20", "bf": "3", "b_strategy": "0", "sc_threshold": "0"}
OPEN_H264 = "libx264", H264[1] | {"g": "19", "x264-params": "open-gop=1"}
OPEN_HEVC = "libx265", {"preset": "ultrafast", "x265-params": "keyint=19:b-adapt=0:pools=none:log-level=0"}
MPEG2, MPEG4, MJPEG = ("mpeg2video", {"g": "12", "bf": "2"}), ("mpeg4", {"g": "12", "bf": "2"}), ("mjpeg", {})
SEEKABLE = {
    **{f"h264{suffix}": H264 for suffix in (".mp4", ".mkv", ".avi", ".ts", ".flv", ".h264")},
    **{f"open{suffix}": OPEN_H264 for suffix in (".mp4", ".mkv", ".avi", ".ts", ".h264")},
    **{f"hevc{suffix}": OPEN_HEVC for suffix in (".mp4", ".hevc")},
    **{"mpeg2.mpg": MPEG2, "mpeg2.ts": MPEG2, "mpeg4.avi": MPEG4, "jpeg.avi": MJPEG, "jpeg.mjpeg": MJPEG},
    **{"ffv1.mkv": ("ffv1", {}), "wmv2.wmv": ("wmv2", {"g": "12"})},
}


def encode(path, codec, options, milliseconds=None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options=options)
        stream.width, stream.height, stream.pix_fmt = 160, 64, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if milliseconds is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        for index, picture in enumerate(moving_square(FRAMES, width=160)):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts = index if milliseconds is None else int(milliseconds[index])
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def assert_like_decoding_in_turn(path):
    with open_video(path, 25) as video:
        expected = [(frame.seconds, frame.until_seconds, frame.rgb()) for frame in video.frames()]
    with FrameReader(path, 25) as reader:
        np.testing.assert_allclose(reader.seconds, [each[0] for each in expected], atol=1e-6)
        order = np.random.default_rng(0).permutation(len(expected)).tolist()
        for first, count in [*((first, 1 + first % 3) for first in order), (0, 50), (50, 1000), (len(expected), 1)]:
            for frame, (seconds, until, pixels) in zip(
                reader.frames(first, count), expected[first : first + count], strict=True
            ):
                assert (frame.seconds, frame.until_seconds) == pytest.approx((seconds, until), abs=1e-6)
                assert np.array_equal(frame.rgb(), pixels), first


@pytest.mark.parametrize("name", SEEKABLE)
def test_any_frame_is_the_one_that_decoding_in_turn_gives(tmp_path, name):
    assert_like_decoding_in_turn(encode(tmp_path / name, *SEEKABLE[name]))


@pytest.mark.parametrize("name", SEEKABLE)
def test_a_late_frame_is_found_without_decoding_from_the_start(tmp_path, monkeypatch, name):
    monkeypatch.setattr(VideoReader, "frames", None)
    with FrameReader(encode(tmp_path / name, *SEEKABLE[name]), 25) as reader:
        for first in (110, 56, 75, 94, 119):
            (frame,) = reader.frames(first, 1)
            assert (frame.rgb()[8:32].mean((0, 2)) > 70).argmax() == first


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_a_variable_rate(tmp_path, suffix):
    milliseconds = np.cumsum(np.random.default_rng(0).choice([20, 33, 100, 600], FRAMES))
    assert_like_decoding_in_turn(encode(tmp_path / f"a{suffix}", *OPEN_H264, milliseconds))


def test_frames_that_an_edit_list_hides(tmp_path):
    assert_like_decoding_in_turn(stream_copy(encode(tmp_path / "a.mp4", *H264), tmp_path / "cut.mp4", -1))


def test_a_stream_that_starts_between_key_frames(tmp_path):
    content = encode(tmp_path / "a.ts", *OPEN_H264).read_bytes()
    (tmp_path / "cut.ts").write_bytes(content[len(content) // 188 // 4 * 188 :])
    assert_like_decoding_in_turn(tmp_path / "cut.ts")


def test_joined_recordings(tmp_path):
    (tmp_path / "joined.mpg").write_bytes(2 * write_video(tmp_path / "part.mpg").read_bytes())
    assert_like_decoding_in_turn(tmp_path / "joined.mpg")


def test_a_picture_that_is_renewed_bit_by_bit_in_place_of_key_frames(tmp_path):
    assert_like_decoding_in_turn(encode(tmp_path / "a.mp4", "libx264", {"g": "20", "intra-refresh": "1"}))


def test_a_file_that_is_no_video_is_refused(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"not a video" * 50)
    with pytest.raises(InputError, match=r"a\.mp4: is cut off or is not a video"), FrameReader(tmp_path / "a.mp4"):
        pass
