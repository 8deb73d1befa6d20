"""Video files and stream URLs, through PyAV: upright frames, each with its own time."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ssm_hf.errors import InputError, OptionError, import_extra
from ssm_hf.formats.recording_format import RecordingFormat

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
)
MAX_FRAME_PIXELS = 8192 * 8192
URL_TIMEOUT_SECONDS = 10.0

# A file is opened only as a container that holds its own frames: a playlist under a video's name could fetch others.
_FILE_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,avi,matroska,asf,flv,ogg,mpeg,mpegts,mpegvideo,m4v,h264,hevc,mjpeg,jpeg_pipe",
}
_URL_OPTIONS = {"protocol_whitelist": "http,https,tcp,tls,udp,rtp,rtsp,rtsps,rtmp,rtmps,srt,crypto,httpproxy"}
_WITHOUT_TIMES = ("h264", "hevc", "m4v", "mjpeg", "jpeg_pipe", "mpjpeg")
_RATE_OF_NONE = 25  # What FFmpeg reports for a raw stream that states no rate.
_SHORTFALL_SECONDS = 0.25  # How much shorter than it says a whole file may be.
_RESTART_SECONDS = 1.0  # A time this far before the last one is from a clock that has started again.
_SOUND_LEAD_SECONDS = 0.15  # Encoders start the sound a little before the picture, which is no time that passes.


@dataclass(frozen=True)
class VideoFrame:
    """A decoded frame. Most are never looked at, so pixels are converted only on request.

    Attributes:
        seconds: Its time, as a player shows it. For a URL, from the first frame.
        until_seconds: When the next frame comes, or the video ends. For a URL that is not known, and it is `seconds`.
    """

    seconds: float
    until_seconds: float
    decoded: Any

    def rgb(self) -> np.ndarray:
        """[height, width, 3] uint8, turned and mirrored as a player shows it."""
        pixels = self.decoded.to_ndarray(format="rgb24")
        matrix = self.decoded.side_data.get("DISPLAYMATRIX")
        if matrix is not None:
            # It shows the pixel (x, y) at (ax + cy, bx + dy).
            (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
            if abs(b) > abs(a):
                pixels, a, d = pixels.swapaxes(0, 1), c, b
            pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
        return np.ascontiguousarray(pixels)


class VideoReader:
    """An open file or URL, whose frames can be read once."""

    def __init__(self, container: Any, name: str, remote: bool, fps: float | None) -> None:
        self._av = av = import_extra("av", "video")
        self.name, self._container, self._is_url = name, container, remote
        pictures = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not pictures or pictures[0].codec_context is None:
            raise InputError(f"{name}: holds no video that can be decoded. Convert it to H.264 in .mp4.")
        self._track = track = pictures[0]
        require_frame_size(track.width, track.height, name)
        track.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        # Decoding several frames at once is faster, but holds each one back.
        track.thread_type = "SLICE" if remote else "AUTO"
        self.has_times = container.format.name not in _WITHOUT_TIMES
        if not (self.has_times or fps or remote):
            raise OptionError(
                f"{name}: is a raw stream with no times.", "--fps", "Pass its frame rate with --fps, such as --fps 30."
            )
        if fps and not (self.has_times or remote):
            self._require_coded_rate(fps)
        own_fps = self._usual_rate()
        self.fps = float((own_fps or fps if self.has_times else fps or own_fps) or 30)
        self._ends: dict[int, float] = {}
        self._packets = self._first_dts = 0
        # These keep only the order of decoding: with B-frames their presentation times come out shuffled.
        self._by_decoding = container.format.name in ("avi", "asf")
        self.stated_seconds = (container.duration or 0) / av.time_base

    @property
    def is_recorded(self) -> bool:
        """Whether frames come as fast as they are asked for, and not as they are filmed."""
        has_end = bool(self.stated_seconds) or (self._container.size or 0) > 0
        return not self._is_url or has_end or self._container.format.name == "hls"

    def packets(self, from_ticks: int | None = None) -> Iterator[Any]:
        """A file's coded frames, from the start or from a key frame near this time stamp. In place of `frames`."""
        try:
            if from_ticks is not None:
                self._container.seek(from_ticks, stream=self._track)
            yield from (packet for packet in self._container.demux(self._track) if packet.size)
        except self._av.FFmpegError as error:
            raise InputError(f"{self.name}: is cut off or damaged ({error.strerror}). Copy it again.") from None

    @property
    def decoder(self) -> Any:
        return self._track.codec_context

    def frame_seconds(self) -> np.ndarray:
        """The time of each frame of a file, without decoding any. In place of `frames`."""
        ticks = np.array([(packet.dts, packet.pts) for packet in self.packets() if not packet.is_discard], float)
        seconds = self.stamped_seconds(ticks)
        return np.arange(len(ticks)) / self.fps if seconds is None else seconds

    def stamped_seconds(self, ticks: np.ndarray) -> np.ndarray | None:
        """Each frame's time from the packets' [frames, (dts, pts)], or None if those do not tell it."""
        if not len(ticks):
            raise InputError(f"{self.name}: holds no frame. Copy or convert it again.")
        decoded_at, shown_at = ticks.T * float(self._track.time_base)
        stamps = decoded_at if self._by_decoding else shown_at
        if np.isnan(stamps).any() or (np.diff(decoded_at) < 0).any():
            return None
        return np.sort(stamps) - stamps.min() + self._lead_seconds(stamps.min())

    def frames(self) -> Iterator[VideoFrame]:
        if self._is_url:
            yield from (VideoFrame(seconds, seconds, frame) for seconds, frame in self._timed())
            return
        before = None
        for seconds, frame in self._timed():
            if before:
                yield VideoFrame(before[0], seconds, before[1])
            before = seconds, frame
        if before is None:
            raise InputError(f"{self.name}: holds no frame that can be decoded. Copy or convert it again.")
        self._require_whole(before[0])
        yield VideoFrame(before[0], before[0] + 1 / self.fps, before[1])

    def _require_coded_rate(self, fps: float) -> None:
        """A raw stream's header may name a rate. Cameras are careless with it, so it is only compared."""
        coded = float(self._track.codec_context.framerate or _RATE_OF_NONE)
        if coded != _RATE_OF_NONE and not math.isclose(coded, fps, rel_tol=0.02):
            raise OptionError(
                f"{self.name}: states {coded:.4g} frames a second, but is taken to have {fps:g}.",
                "--fps",
                f"Pass --fps {coded:.4g} or, if the file is wrong, time it with: ffmpeg -r {fps:g} -i IN OUT.mp4.",
            )

    def _usual_rate(self) -> float | None:
        """The rate that the file states, unless its index shows that stalls or empty frames have changed that."""
        track = self._track
        stated = track.average_rate or track.guessed_rate
        if self._is_url or not stated or not self._container.format.name.startswith(("mov", "avi")):
            return stated
        steps = np.diff([entry.timestamp for entry in track.index_entries]) * float(track.time_base)
        running = steps[(steps > 0) & (steps < 10 * np.median(steps))] if len(steps) else steps
        return stated if not len(running) or abs(stated * running.mean() - 1) < 0.02 else 1 / running.mean()

    def _lead_seconds(self, first_stamp: float) -> float:
        """When a player shows the first picture. A copy that was cut between key frames has sound before it."""
        if self._is_url or not self._container.streams.audio or self._container.start_time is None:
            return 0
        lead = first_stamp - self._container.start_time / self._av.time_base
        return lead if lead > _SOUND_LEAD_SECONDS else 0

    def _timed(self) -> Iterator[tuple[float, Any]]:
        origin, seconds = None, -1 / self.fps
        for frame in self._decoded():
            ticks = frame.dts if self._by_decoding else frame.pts
            if ticks is None or not self.has_times:
                seconds += 1 / self.fps
            else:
                stamp = float(ticks * self._track.time_base)
                if origin is None:
                    first_stamp = float(self._first_dts * self._track.time_base) if self._by_decoding else stamp
                    origin = stamp - (seconds + 1 / self.fps) - self._lead_seconds(first_stamp)
                # A clock that starts again, as in joined recordings, carries on from the last frame.
                elif stamp - origin < seconds - _RESTART_SECONDS:
                    origin = stamp - (seconds + 1 / self.fps)
                seconds = max(seconds, stamp - origin)
            yield seconds, frame

    def _decoded(self) -> Iterator[Any]:
        count = 0
        try:
            for packet in self._container.demux():
                if packet.pts is not None:
                    end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    self._ends[packet.stream.index] = max(end, self._ends.get(packet.stream.index, end))
                for frame in self._decode(packet) if packet.stream.index == self._track.index else ():
                    count += 1
                    yield frame
        except self._av.FFmpegError as error:
            fault = "the stream broke off" if self._is_url else "is cut off or damaged"
            fix = "Check the camera and the network" if self._is_url else "Copy or convert it again"
            raise InputError(f"{self.name}: {fault} after {count} frames ({error.strerror}). {fix}.") from None

    def _decode(self, packet: Any) -> list[Any]:
        if self._is_url:
            with suppress(self._av.InvalidDataError):
                return packet.decode()
            return []  # A network loses packets; the picture returns with the next key frame.
        if packet.is_corrupt:
            raise self._av.InvalidDataError(1, "a frame is incomplete")
        if not self._packets:
            self._first_dts = packet.dts or 0
        self._packets += bool(packet.size)
        return packet.decode()

    def _require_whole(self, last_seconds: float) -> None:
        """Some formats end without an error when they are cut off, so compare what was read with what they state."""
        kind, track = self._container.format.name, self._track
        read = self._ends.get(track.index, last_seconds)
        if kind == "avi":
            stated = float(track.frames * track.time_base)
        elif kind.startswith("mov"):
            stated = float((track.duration or 0) * track.time_base) if self._packets < track.frames else 0
        elif kind.startswith(("matroska", "flv", "asf")):
            # These state one duration for all their streams, and the sound may outlast the picture.
            stated, read = self.stated_seconds, max([read, *self._ends.values()])
        else:
            return
        if stated - read > max(_SHORTFALL_SECONDS, 2 / self.fps):
            raise InputError(
                f"{self.name}: is cut off: it states {stated:.1f} s but ends at {read:.1f} s. Copy it again, "
                "or keep what is left with: ffmpeg -i IN -c copy OUT."
            )


def require_frame_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise InputError(f"{name}: has frames of {width}×{height}, and the limit is 8192×8192. Scale the video down.")


@contextmanager
def open_video(source: Path | str, fps: float | None = None) -> Iterator[VideoReader]:
    """Open a file or a URL. `fps` is used only if it holds no times."""
    av, remote = import_extra("av", "video"), is_url(source)
    # A camera's address often holds its password.
    name = re.sub(r"(?<=://)[^/]*@|\?.*", "", str(source)) if remote else str(source)
    try:
        if remote:
            # A firewall drops RTSP's UDP without a word, so that is used only for a camera that refuses TCP.
            options = _URL_OPTIONS | {"analyzeduration": "1000000", "rtsp_flags": "prefer_tcp"}
            container = av.open(source, options=options, timeout=URL_TIMEOUT_SECONDS)
        else:
            container = av.open(str(Path(source).resolve()), options=_FILE_OPTIONS)
    except av.FFmpegError as error:
        if remote:
            cause = f"cannot be opened ({error.strerror}). Check the address and the camera"
        elif isinstance(error, OSError):
            cause = str(error.strerror)
        else:
            cause = f"is cut off or is not a video ({error.strerror}). Copy or convert it again"
        raise InputError(f"{name}: {cause}.") from None
    with container:
        yield VideoReader(container, name, remote, fps)


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(re.match(r"[A-Za-z][\w+.-]+://", source))


FORMAT = RecordingFormat("video", VIDEO_SUFFIXES, lambda path, options: open_video(path, options.fps))


@dataclass(frozen=True)
class Picture:
    """A frame that is already pixels, used like a `VideoFrame`."""

    pixels: np.ndarray

    @classmethod
    def copied_from(cls, frame: object, source: str) -> Self:
        """From RGB [height, width, 3] or grey [height, width]. A copy, because cameras reuse their buffers."""
        pixels = np.asarray(frame)
        if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,)) or not pixels.size:
            raise InputError(
                f"{source}: a frame has shape {pixels.shape} and type {pixels.dtype}. "
                "Give uint8 RGB [height, width, 3] or grey [height, width]."
            )
        require_frame_size(pixels.shape[1], pixels.shape[0], source)
        return cls(np.array(np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3)), order="C"))

    def rgb(self) -> np.ndarray:
        return self.pixels
