"""What a live detector gives."""

from dataclasses import dataclass, field

UNNAMED = ""


@dataclass(frozen=True)
class Event:
    """A class at one moment: `seconds` on the source's clock. `ahead_seconds` is 0 for what is happening now."""

    label: str
    seconds: float
    ahead_seconds: float
    score: float
    source: str = UNNAMED


@dataclass(frozen=True)
class Reading:
    """What the model makes of one row.

    Attributes:
        source: The name of its source.
        row: Its number.
        seconds: Its end, on the source's clock.
        last_frame_seconds: The time of the newest frame that it used.
        measured: Whether it was measured, with no channel dead and no partner long lost. If not, its scores rest on
            older frames, and start nothing.
        unfamiliar: What is unlike the model's training rows: feature groups, and "no KEYPOINT". If anything is, the
            row starts nothing.
        is_lost: Whether nothing familiar has been measured for so long that every behaviour is off.
        lost_seconds: How much time has been lost in this way so far.
        detection: Each class's probability now.
        anticipation: The same for each horizon, by its seconds ahead.
        active: The behaviours whose alarms are on.
        onsets: What switched on at this row, detected or anticipated.
        offsets: What switched off, at this row or in rows that were skipped just before it.
        fired: The triggers that fired.
        arrival_moment: When its last frame came, on `time.perf_counter`.
    """

    source: str
    row: int
    seconds: float
    last_frame_seconds: float
    measured: bool
    unfamiliar: tuple[str, ...]
    is_lost: bool
    lost_seconds: float
    detection: dict[str, float]
    anticipation: dict[float, dict[str, float]]
    active: tuple[str, ...]
    onsets: tuple[Event, ...]
    offsets: tuple[Event, ...]
    fired: tuple[Event, ...]
    arrival_moment: float = field(compare=False, repr=False)
