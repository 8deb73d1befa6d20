"""What `stream` can read, and what each source is called: a file, a camera, a URL, a pipe or standard input."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

from ssm_hf.errors import InputError
from ssm_hf.formats.folders import recording_name
from ssm_hf.formats.video import VIDEO_SUFFIXES, is_url
from ssm_hf.live.cameras import connect_camera, connect_url, reconnecting
from ssm_hf.live.detector import SOURCE_NAME
from ssm_hf.live.feeds import Arrival, Feed, at_real_pace
from ssm_hf.live.pipes import open_pipe
from ssm_hf.live.readings import UNNAMED
from ssm_hf.processing.processor import Processor
from ssm_hf.processing.recording import require_rate

STANDARD_INPUT = "-"

Address: TypeAlias = Path | str | int
Addresses: TypeAlias = Address | Sequence[Address] | Mapping[str, Address]


@dataclass(frozen=True)
class FeedOptions:
    """The arguments of `stream` that say how a source is read."""

    fps: float | None = None
    realtime: bool = False
    reconnect_seconds: float | None = None

    def __post_init__(self) -> None:
        require_rate(self.fps, "--fps")
        if self.reconnect_seconds is not None and not self.reconnect_seconds >= 0:
            raise InputError(f"--reconnect {self.reconnect_seconds:g}: must be 0 seconds or more.")


@dataclass(frozen=True)
class Source:
    name: str
    address: str

    def gives_rows(self, processor: Processor) -> bool:
        """Whether it gives rows that were made already."""
        return self.address.lower().endswith(".npy") or (self._is_pipe and processor.for_lines() is not processor)

    def open(self, processor: Processor, options: FeedOptions) -> AbstractContextManager[Feed]:
        address, fps = self.address, options.fps
        processor = processor.ready_made() if self.gives_rows(processor) else processor
        if self._is_pipe:
            path = None if address == STANDARD_INPUT else Path(address)
            return nullcontext(open_pipe(path, processor, fps, options.realtime))
        if (number := _camera_number(address)) is not None:
            return reconnecting(partial(connect_camera, number, processor, fps), options.reconnect_seconds)
        if is_url(address):
            return reconnecting(partial(connect_url, address, processor, fps), options.reconnect_seconds)
        return _file(Path(address), processor, options)

    @property
    def can_reconnect(self) -> bool:
        return _camera_number(self.address) is not None or is_url(self.address)

    @property
    def _is_pipe(self) -> bool:
        if self.address == STANDARD_INPUT:
            return True
        path = Path(self.address)
        return not is_url(self.address) and path.suffix.lower() not in VIDEO_SUFFIXES and path.is_fifo()


def name_sources(given: Addresses) -> list[Source]:
    """From one address, a list in which each may be "NAME=ADDRESS", or addresses by name. A lone one needs no name."""
    if isinstance(given, Mapping):
        sources = [Source(name, str(address)) for name, address in given.items()]
    else:
        addresses = [given] if isinstance(given, Address) else given
        sources = [_named(str(each), place, len(addresses) > 1) for place, each in enumerate(addresses, 1)]
    if not sources:
        raise InputError("There is no source. Give a file, a camera's number, a URL, or - for standard input.")
    name, count = Counter(source.name for source in sources).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} sources are called {name!r}. Name each, as in cage1=SOURCE cage2=SOURCE.")
    if sum(source.address == STANDARD_INPUT for source in sources) > 1:
        raise InputError("Standard input can be only one source. Give each of the others a named pipe.")
    return sources


def _named(text: str, place: int, needs_name: bool) -> Source:
    named = re.fullmatch(f"({SOURCE_NAME})=(.+)", text)
    if named and (is_url(named[2]) or not Path(text).exists()):
        return Source(named[1], named[2])
    if not needs_name:
        return Source(UNNAMED, text)
    if (number := _camera_number(text)) is not None:
        return Source(f"camera{number}", text)
    if is_url(text) or text == STANDARD_INPUT:
        return Source(f"source{place}", text)
    return Source("_".join(re.findall(SOURCE_NAME, recording_name(text))) or f"source{place}", text)


def _camera_number(address: str) -> int | None:
    camera = re.fullmatch(r"(?:/dev/video)?([0-9]{1,3})", address)
    return int(camera[1]) if camera else None


@contextmanager
def _file(path: Path, processor: Processor, options: FeedOptions) -> Iterator[Feed]:
    with processor.for_file(path).open(path, options.fps) as recording:
        size = 1 if options.realtime else max(1, round(recording.fps / processor.fps))
        frames = (part for piece in recording.pieces for part in piece.split(size))
        if options.realtime:
            yield Feed(str(path), at_real_pace(frames, recording.fps), recording.fps, "source", "live")
        else:
            yield Feed(str(path), map(Arrival.now, frames), recording.fps, "source", "file")
