"""What `stream` prints: one JSON object a line, each flushed at once."""

import heapq
import json
import os
import time
from dataclasses import asdict, dataclass
from typing import Any, TextIO

from ddsketch import DDSketch

from ssm_hf.live.detector import Reading

MAX_PRINTED_CLASSES = 50


@dataclass(frozen=True)
class Summary:
    """How a stream went. Delays run from the arrival of a row's last frame until the row is scored."""

    frames: int
    dropped_frames: int
    rows: int
    skipped_rows: int
    triggers: int
    median_delay_ms: float | None
    p99_delay_ms: float | None
    max_delay_ms: float | None


class Log:
    """Prints a stream's lines and keeps its totals. `is_closed` once nobody reads them any more."""

    def __init__(self, out: TextIO, rows: bool) -> None:
        self._out, self._prints_rows = out, rows
        self.is_closed = False
        self.frames = self.dropped_frames = 0
        self._rows = self._skipped_rows = self._triggers = 0
        self._last_row: int | None = None
        # Kept to within 1%, so that a run of weeks needs no more memory than a short one.
        self._delays = DDSketch(relative_accuracy=0.005)

    def write(self, kind: str, **fields: Any) -> None:
        try:
            self._out.write(json.dumps({"type": kind, "time": round(time.time(), 4), **fields}) + "\n")
            self._out.flush()
        except BrokenPipeError:
            self.is_closed = True
            # Python flushes once more at exit, and would report the same error.
            with open(os.devnull, "w") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._out.fileno())

    def add(self, reading: Reading, delay_seconds: float) -> None:
        """Print a row's lines, the most urgent first."""
        delay_ms = round(1000 * delay_seconds, 2)
        stamp = {"seconds": round(reading.seconds, 6), "delay_ms": delay_ms}
        for kind, signals in (("trigger", reading.fired), ("offset", reading.offsets), ("onset", reading.onsets)):
            for each in signals:
                ahead_seconds = round(each.ahead_seconds, 6)
                self.write(kind, **stamp, label=each.label, ahead_seconds=ahead_seconds, score=round(each.score, 6))
        if self._prints_rows:
            self.write(
                "row",
                **stamp,
                row=reading.row,
                dropped_frames=self.dropped_frames,
                active=reading.active,
                detection=_printed(reading.detection),
                anticipation={f"{seconds:g}": _printed(scores) for seconds, scores in reading.anticipation.items()},
            )
        self._rows += 1
        self._triggers += len(reading.fired)
        self._skipped_rows += 0 if self._last_row is None else reading.row - self._last_row - 1
        self._last_row = reading.row
        self._delays.add(delay_ms)

    def finish(self) -> Summary:
        quantiles = map(self._delays.get_quantile_value, (0.5, 0.99, 1))
        delays = (None if value is None else float(f"{value:.3g}") for value in quantiles)
        summary = Summary(self.frames, self.dropped_frames, self._rows, self._skipped_rows, self._triggers, *delays)
        self.write("summary", **asdict(summary))
        return summary


def _printed(scores: dict[str, float]) -> dict[str, float]:
    many = len(scores) > MAX_PRINTED_CLASSES
    names = heapq.nlargest(MAX_PRINTED_CLASSES, scores, key=scores.__getitem__) if many else scores
    return {name: round(scores[name], 6) for name in names}
