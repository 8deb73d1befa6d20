"""What `stream` can read: a file, a camera, a URL or standard input."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ssm_hf.errors import InputError, import_extra, quote
from ssm_hf.formats.tables.numbers import MISSING
from ssm_hf.formats.video import Picture, is_url, open_video
from ssm_hf.processing.processor import KIND_NAMES, Processor
from ssm_hf.processing.recording import Frames

STANDARD_INPUT = "-"
MAX_LINE_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class Feed:
    """An open source.

    Attributes:
        name: For messages; it holds no password.
        frames: One at a time.
        is_live: Whether they come at their own pace, so that some must be dropped if they are not taken in time.
        paced_fps: If they are recorded and are to be played at their real pace, their usual rate.
    """

    name: str
    frames: Iterator[Frames]
    is_live: bool
    paced_fps: float | None = None


def open_feed(
    source: Path | str | int, processor: Processor, fps: float | None, realtime: bool
) -> AbstractContextManager[Feed]:
    text = str(source)
    if text == STANDARD_INPUT:
        return nullcontext(_standard_input(processor, fps, realtime))
    if camera := re.fullmatch(r"(?:/dev/video)?([0-9]{1,3})", text):
        _require_video_model(processor, f"Camera {camera[1]}")
        return _camera(int(camera[1]), processor)
    if is_url(text):
        _require_video_model(processor, "The URL")
        return _url(text, processor, fps)
    return _file(Path(text), processor, fps, realtime)


def gives_rows(source: Path | str | int, processor: Processor) -> bool:
    """Whether the source gives rows that were made already. Pictures cannot be sent as lines, so those are rows."""
    return str(source).lower().endswith(".npy") or (source == STANDARD_INPUT and processor.takes_pictures)


def parse_line(line: str, place: str) -> np.ndarray:
    """The numbers in a line of CSV, of numbers between spaces, or of a JSON list. Lost values are NaN."""
    text = re.sub(r'[\[\]"]', "", line).strip(" \r\n")
    separator = next((mark for mark in ";\t," if mark in text), None)
    values = []
    for cell in text.split(separator):
        try:
            values.append(np.nan if cell.strip().lower() in MISSING else float(cell.replace(",", ".")))
        except ValueError:
            raise InputError(f"{place}: {quote(cell)} is not a number. Send only numbers, with no header.") from None
    return np.array(values)


def _require_video_model(processor: Processor, name: str) -> None:
    if not processor.takes_pictures:
        raise InputError(
            f"{name} gives video, but the model uses {KIND_NAMES[processor.kind]}. "
            "Give a file of that kind, or send a line for each frame to standard input with the source '-'."
        )


@contextmanager
def _file(path: Path, processor: Processor, fps: float | None, realtime: bool) -> Iterator[Feed]:
    with processor.for_file(path).open(path, fps) as recording:
        frames = (frame for piece in recording.pieces for frame in piece.split(1))
        yield Feed(str(path), frames, realtime, recording.fps if realtime else None)


@contextmanager
def _url(url: str, processor: Processor, fps: float | None) -> Iterator[Feed]:
    with open_video(url, fps) as video:
        if video.has_times or fps:
            processor.require_source_rate(video.fps, video.name)
            frames: Iterator[Frames] = (processor.frames([f.seconds], [f], f.until_seconds) for f in video.frames())
        else:
            frames = _timed_by_arrival(video.frames(), processor)
        yield Feed(video.name, frames, True, video.fps if video.is_recorded else None)


@contextmanager
def _camera(number: int, processor: Processor) -> Iterator[Feed]:
    cv2, name = import_extra("cv2", "video"), f"Camera {number}"
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(number)

    def pictures() -> Iterator[Picture]:
        while True:
            delivered, bgr = capture.read()
            if not delivered:
                raise InputError(f"{name}: stopped giving frames. Check its cable, and that no other program uses it.")
            yield Picture(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))

    try:
        if not capture.isOpened():
            raise InputError(
                f"{name}: cannot be opened. Check that it is plugged in and that no other program uses it."
            )
        if (stated_fps := capture.get(cv2.CAP_PROP_FPS)) > 0:
            processor.require_source_rate(stated_fps, name)
        yield Feed(name, _timed_by_arrival(pictures(), processor), is_live=True)
    finally:
        capture.release()


def _standard_input(processor: Processor, fps: float | None, realtime: bool) -> Feed:
    name = "Standard input"
    # A reader of our own: Python aborts at exit if another thread is still waiting inside sys.stdin.
    lines = open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
    frames = _frames_in_lines(lines, processor, name)
    if realtime:
        return Feed(name, _timed_by_arrival(frames, processor), is_live=True)
    rate = processor.source_rate(fps, name) or processor.fps
    return Feed(
        name, (processor.frames([i / rate], [frame], (i + 1) / rate) for i, frame in enumerate(frames)), is_live=False
    )


def _frames_in_lines(lines: TextIO, processor: Processor, name: str) -> Iterator[np.ndarray]:
    for number, line in enumerate(iter(lambda: lines.readline(MAX_LINE_CHARACTERS), ""), 1):
        place = f"{name}, line {number}"
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(f"{place}: is over {MAX_LINE_CHARACTERS:,} characters long. Send one frame a line.")
        if line.strip(" \r\n"):
            yield processor.as_frame(parse_line(line, place), place)


def _timed_by_arrival(frames: Iterator[Any], processor: Processor) -> Iterator[Frames]:
    start = None
    for frame in frames:
        now = time.monotonic()
        start = now if start is None else start
        yield processor.frames([now - start], [frame], now - start)
