"""Any frame of a video file, by the number that it has when the file is decoded from the start.

Time stamps cannot tell which frame a seek has reached: AVI and raw streams do not keep the order of showing. So frames
are counted by their packets, and a file in which a packet need not be one frame is always decoded from the start.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np

from ssm_hf.errors import InputError, import_extra
from ssm_hf.formats.video import VideoFrame, VideoReader, open_video

_REORDERED_FRAMES = 17  # No codec shows more than 16 frames before one that was decoded earlier.
_PROBED_PACKETS = 12
_STUB_BYTES = 9  # An MPEG-4 packet this small may only stand in for a frame.
_PACKET = np.dtype([("dts", float), ("pts", float), ("position", float), ("size", int), ("key", bool), ("shown", bool)])


class FrameReader:
    """Open it with `with`. It is for one thread at a time, and reading on from the last frame needs no seek.

    Attributes:
        seconds: [frames] Each frame's time.
        fps: The usual frames a second. The argument is used only if the file holds no times.
    """

    def __init__(self, path: Path | str, fps: float | None = None) -> None:
        self._path, self._given_fps, self._files = Path(path), fps, ExitStack()
        self._ahead: Iterator[Any] = iter(())
        self._next: int | None = None

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.callback(self._files.close)
            video = self._reopen()
            self.fps = video.fps
            self._packets = packets = np.fromiter(map(_facts, video.packets()), _PACKET)
            self._shown_before = np.cumsum(packets["shown"]) - packets["shown"]
            shown = packets[packets["shown"]]
            seconds = video.stamped_seconds(np.stack([shown["dts"], shown["pts"]], -1))
            if not video.has_times:
                seconds = np.arange(len(shown)) / self.fps
            if seconds is not None and self._is_a_frame_a_packet():
                self.seconds, self._keys = seconds, np.flatnonzero(packets["key"] & packets["shown"])
            else:
                self.seconds = np.array([frame.seconds for frame in self._reopen().frames()])
                self._keys = np.empty(0, int)
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._ahead, self._next = iter(()), None
        self._files.close()

    def frames(self, first: int, count: int) -> list[VideoFrame]:
        """So many frames from number `first`, or fewer at the video's end."""
        if first < 0:
            raise IndexError(f"frames are counted from 0, not from {first}")
        numbers = range(len(self.seconds))[first : first + max(count, 0)]
        if not numbers:
            return []
        at, self._next = self._next, None
        keys = self._keys[: np.searchsorted(self._shown_before[self._keys], first, "right")]
        if at is None or at > first or (len(keys) and self._shown_before[keys[-1]] > at + _REORDERED_FRAMES):
            at, self._ahead = self._start_by(first, keys)
        decoded = list(islice(self._ahead, first - at, numbers.stop - at))
        if len(decoded) < len(numbers):
            raise InputError(f"{self._path}: is cut off or damaged near frame {first}. Copy or convert it again.")
        self._next = numbers.stop
        times = np.append(self.seconds[first : numbers.stop + 1], self.seconds[-1] + 1 / self.fps).tolist()
        return [VideoFrame(times[index], times[index + 1], frame) for index, frame in enumerate(decoded)]

    def _reopen(self) -> VideoReader:
        self._ahead = iter(())
        self._files.close()
        self._video = self._files.enter_context(open_video(self._path, self._given_fps))
        return self._video

    def _is_a_frame_a_packet(self) -> bool:
        """Not so if the file starts between key frames, keeps a frame's two fields apart, or has hidden frames."""
        video, packets = self._reopen(), self._packets
        if video.decoder.name == "vp8" or (video.decoder.name == "mpeg4" and (packets["size"] <= _STUB_BYTES).any()):
            return False
        count = int(packets["shown"].argmax()) + _PROBED_PACKETS
        decoded = sorted(frame.pts for frame in self._decode(islice(enumerate(video.packets()), count)))
        return decoded == np.flatnonzero(packets["shown"][:count]).tolist()

    def _start_by(self, number: int, keys: np.ndarray) -> tuple[int, Iterator[Any]]:
        """The frames from this one or an earlier one on, and the number of their first."""
        # In an open group of pictures, the frames that are shown just before a key frame need the group before.
        for key in keys[keys > 0][:-3:-1].tolist():
            with suppress(InputError):
                if (found := self._from_key(key)) and found[0] <= number:
                    return found
        return 0, (frame.decoded for frame in self._reopen().frames())

    def _from_key(self, key: int) -> tuple[int, Iterator[Any]] | None:
        """The number of this packet's frame and the frames from it on, if decoding can start there."""
        decoded = self._decode(self._packets_from(key))
        first = next((frame for frame in islice(decoded, _REORDERED_FRAMES) if frame.pts == key), None)
        if first is None or not first.key_frame:
            return None
        later: list[Any] = []
        for frame in islice(decoded, _REORDERED_FRAMES):
            later.append(frame)
            if frame.pts == key + 1:
                break
        # The packets of the frames that are shown before a key frame all come before those of the later frames.
        numbers = self._shown_before[[frame.pts for frame in later]].tolist()
        return min([*numbers, len(self.seconds)]) - 1, chain([first], later, decoded)

    def _packets_from(self, key: int) -> Iterator[tuple[int, Any]]:
        """The packets from this one on, each with its number. Where no seek finds it, they are counted."""
        position, size = self._packets[key]["position"], self._packets[key]["size"]
        is_unique = np.count_nonzero((self._packets["position"] == position) & (self._packets["size"] == size)) == 1
        earlier = self._keys[max(int(np.searchsorted(self._keys, key)) - 2, 0)]
        for start in self._packets[[key, earlier]] if is_unique and self._video.has_times else ():
            with suppress(ValueError):  # The packet has no time stamp, or the file cannot be sought in.
                packets = self._video.packets(int(np.fmin(start["dts"], start["pts"])))
                for packet in takewhile(lambda packet: (packet.pos or 0) <= position, packets):
                    if (packet.pos, packet.size) == (position, size):
                        return enumerate(chain([packet], packets), key)
        return islice(enumerate(self._reopen().packets()), key, None)

    def _decode(self, packets: Iterable[tuple[int, Any]]) -> Iterator[Any]:
        """Frames in the order of showing. Each one's `pts` is the number of its packet."""
        decoder = self._video.decoder
        try:
            for number, packet in packets:
                packet.pts = number
                yield from decoder.decode(packet)
            yield from decoder.decode(None)
        except import_extra("av", "video").FFmpegError as error:
            raise InputError(f"{self._path}: is cut off or damaged ({error.strerror}). Copy it again.") from None


def _facts(packet: Any) -> tuple[Any, ...]:
    return packet.dts, packet.pts, packet.pos, packet.size, packet.is_keyframe, not packet.is_discard
