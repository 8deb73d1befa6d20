"""RULSTM's features: an LMDB per stream, with a float32 vector for every frame."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ssm_hf.errors import InputError, import_extra
from ssm_hf.formats.arrays import MAX_WIDTH

FRAMES_PER_SECOND = 30
MAX_FRAMES = 24 * 3600 * FRAMES_PER_SECOND
_KEY = re.compile(rb"(.+)_frame_(\d{10})\.jpg")


def is_lmdb(folder: Path) -> bool:
    return (folder / "data.mdb").is_file()


@dataclass(frozen=True)
class LmdbFeatures:
    """An LMDB read as rows. A row takes the last frame inside it; frames are counted from 1."""

    path: Path
    rows_per_second: float

    def videos(self) -> set[str]:
        videos = set()
        with self._cursor() as cursor:
            found = cursor.first()
            while found:
                if match := _KEY.fullmatch(cursor.key()):
                    videos.add(match[1].decode(errors="replace"))
                found = cursor.set_range(match[1] + b"_frame_:") if match else cursor.next()  # ":" sorts after "9"
        return videos

    def place(self, video: str) -> str:
        return f"{self.path}, video {video}"

    def shape(self, video: str) -> tuple[int, ...]:
        with self._cursor() as cursor:
            return self._shape(cursor, video)

    def read(self, video: str) -> np.ndarray:
        with self._cursor() as cursor:
            features = np.empty(self._shape(cursor, video), np.float32)
            previous = 0
            for row in range(len(features)):
                last = math.ceil((row + 1) * FRAMES_PER_SECOND / self.rows_per_second - 1e-9)
                frame = _seek(cursor, video, last)
                if frame <= previous:
                    raise InputError(f"{self.place(video)}: has none of the frames {previous + 1} to {last}.")
                if len(value := cursor.value()) != features[row].nbytes:
                    raise InputError(f"{self.place(video)}: frame {frame} is not {features.shape[1]} float32 values.")
                features[row], previous = np.frombuffer(value, "<f4"), last
        return features

    def _shape(self, cursor: Any, video: str) -> tuple[int, int]:
        frames = _seek(cursor, video, 10**10 - 1)
        if not frames:
            raise InputError(f"{self.path}: has no frames of video {video}, whose keys would be {video}_frame_….jpg.")
        if frames > MAX_FRAMES:
            raise InputError(f"{self.place(video)}: has a frame {frames:,}; the limit is {MAX_FRAMES:,}.")
        width, rest = divmod(len(cursor.value()), 4)
        if rest or not 0 < width <= MAX_WIDTH:
            raise InputError(f"{self.place(video)}: frame {frames} is not a vector of up to {MAX_WIDTH:,} float32s.")
        return math.floor(frames * self.rows_per_second / FRAMES_PER_SECOND + 1e-9), width

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        lmdb = import_extra("lmdb", "lmdb")
        damaged = InputError(f"{self.path / 'data.mdb'}: is cut off or damaged. Download or copy it again.")
        try:
            with (
                lmdb.open(str(self.path), readonly=True, lock=False, readahead=False) as store,
                store.begin() as reader,
            ):
                # Reading a mapped page that a cut-off file lacks would kill the process.
                if (self.path / "data.mdb").stat().st_size < (store.info()["last_pgno"] + 1) * store.stat()["psize"]:
                    raise damaged
                yield reader.cursor()
        except lmdb.Error as error:
            raise damaged from error


def _seek(cursor: Any, video: str, frame: int) -> int:
    """Move to the video's newest frame up to `frame`, and return its number; 0 if there is none."""
    key = f"{video}_frame_{frame:010d}.jpg".encode()
    if not cursor.set_range(key):
        cursor.last()
    elif cursor.key() != key:
        cursor.prev()
    match = _KEY.fullmatch(cursor.key())
    return int(match[2]) if match and match[1] == video.encode() and int(match[2]) <= frame else 0
