"""How a format of recordings makes itself known to the registry."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Kind = Literal["video", "pose", "table", "features"]


@dataclass(frozen=True)
class RecordingFormat:
    """A kind of file that holds a recording.

    Attributes:
        kind: Which processor takes what `read` gives.
        suffixes: How its files' names end, in lower case.
        read: From a file, and the frames a second to assume if it holds no times, to its content.
        recognises: Whether a file with such a suffix is in this format, judged by its first bytes.
        added_to_name: A pattern for what the tool adds to the name of the video that it worked on.
        looks_ahead: Whether a file went through a filter that uses later frames.
    """

    kind: Kind
    suffixes: tuple[str, ...]
    read: Callable[[Path, float | None], Any]
    recognises: Callable[[Path], bool] | None = None
    added_to_name: str = "(?!)"
    looks_ahead: Callable[[Path], bool] = lambda _: False
