"""How a format of recordings makes itself known to the registry."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Kind = Literal["video", "pose", "table", "features"]


@dataclass(frozen=True)
class ReadOptions:
    """What the user, or a stored processor, says of a file. What is left empty is told from the file.

    Attributes:
        fps: The frames a second to assume if it holds no times.
        columns: The name of the column that has each role, such as "time" or "frame".
        channels: The columns of a table that are measurements.
        keypoints: The points of a pose file that belong to the animals' bodies.
        animals: How many animals a pose file holds.
    """

    fps: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)
    channels: tuple[str, ...] = ()
    keypoints: tuple[str, ...] = ()
    animals: int | None = None


@dataclass(frozen=True)
class RecordingFormat:
    """A kind of file that holds a recording.

    Attributes:
        kind: Which processor takes what `read` gives.
        suffixes: How its files' names end, in lower case.
        read: From a file to its content.
        recognises: Whether a file with such a suffix is in this format, judged by its first bytes.
        added_to_name: A pattern for what the tool adds to the name of the video that it worked on.
        looks_ahead: Whether a file went through a filter that uses later frames.
    """

    kind: Kind
    suffixes: tuple[str, ...]
    read: Callable[[Path, ReadOptions], Any]
    recognises: Callable[[Path], bool] | None = None
    added_to_name: str = "(?!)"
    looks_ahead: Callable[[Path], bool] = lambda _: False
