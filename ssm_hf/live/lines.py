"""What `stream` prints: one JSON object a line, each flushed at once."""

import heapq
import json
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, TextIO

from ddsketch import DDSketch

from ssm_hf.live.printing import Printer
from ssm_hf.live.readings import UNNAMED, Event, Reading
from ssm_hf.live.sending import Unsent

MAX_PRINTED_CLASSES = 50


@dataclass(frozen=True)
class Summary:
    """How a stream went, over all its sources. Delays run from a row's last frame until the row is scored."""

    frames: int
    dropped_frames: int
    rows: int
    skipped_rows: int
    triggers: int
    median_delay_ms: float | None
    p99_delay_ms: float | None
    max_delay_ms: float | None
    lost_seconds: float
    unsent_triggers: int


class Log:
    """Prints a stream's lines, from any thread, and keeps its totals."""

    def __init__(self, out: TextIO, rows: bool) -> None:
        self.printer, self._prints_rows, self._lock = Printer(out), rows, threading.Lock()
        self._frames = self._rows = self._skipped_rows = self._triggers = self._unsent = 0
        self._dropped_frames: dict[str, int] = defaultdict(int)
        self._last: dict[str, Reading] = {}
        self._unfamiliar: set[str] = set()
        # Kept to within 1%, so that a run of weeks needs no more memory than a short one.
        self._delays = DDSketch(relative_accuracy=0.005)

    def write(self, kind: str, source: str = UNNAMED, **fields: Any) -> None:
        named = {"source": source} if source else {}
        line = json.dumps({"type": kind, "time": round(time.time(), 4), **named, **fields})
        self.printer.write(f"{line}\n", is_row=kind == "row")

    def count_frames(self, source: str, frames: int, dropped: int) -> None:
        self._frames += frames
        self._dropped_frames[source] += dropped

    def add(self, reading: Reading) -> None:
        """Print a row's lines, the most urgent first."""
        source, last = reading.source, self._last.get(reading.source)
        delay_ms = round(1000 * (time.perf_counter() - reading.arrival_moment), 2)
        stamp = {"seconds": round(reading.seconds, 6), "delay_ms": delay_ms}
        for kind, events in (("trigger", reading.fired), ("offset", reading.offsets), ("onset", reading.onsets)):
            for event in events:
                self.write(kind, source, **stamp | _fields(event))
        if reading.measured and bool(reading.unfamiliar) != (source in self._unfamiliar):
            self._unfamiliar ^= {source}
            self.write("unfamiliar" if reading.unfamiliar else "familiar", source, **stamp, differs=reading.unfamiliar)
        if reading.is_lost != bool(last and last.is_lost):
            self.write("lost" if reading.is_lost else "found", source, **stamp, lost_seconds=reading.lost_seconds)
        if self._prints_rows:
            self.write(
                "row",
                source,
                **stamp,
                row=reading.row,
                dropped_frames=self._dropped_frames[source],
                measured=reading.measured and not reading.unfamiliar,
                active=reading.active,
                detection=_printed(reading.detection),
                anticipation={f"{seconds:g}": _printed(scores) for seconds, scores in reading.anticipation.items()},
            )
        self._rows += 1
        self._triggers += len(reading.fired)
        self._skipped_rows += reading.row - last.row - 1 if last else 0
        self._last[source] = reading
        self._delays.add(delay_ms)

    def add_ends(self, events: Sequence[Event]) -> None:
        """Print triggers that fired between rows."""
        self._triggers += len(events)
        for event in events:
            self.write("trigger", event.source, delay_ms=0.0, **_fields(event))

    def add_unsent(self, unsent: Unsent) -> None:
        with self._lock:
            self._unsent += 1
            self.write("unsent", unsent.event.source, **_fields(unsent.event), output=unsent.output, cause=unsent.cause)

    def finish(self) -> Summary:
        quantiles = map(self._delays.get_quantile_value, (0.5, 0.99, 1))
        median, p99, most = (None if value is None else float(f"{value:.3g}") for value in quantiles)
        counts = self._frames, sum(self._dropped_frames.values()), self._rows, self._skipped_rows, self._triggers
        lost_seconds = round(sum(reading.lost_seconds for reading in self._last.values()), 6)
        summary = Summary(*counts, median, p99, most, lost_seconds, self._unsent)
        self.write("summary", **asdict(summary))
        self.printer.finish()
        return summary


def _fields(event: Event) -> dict[str, Any]:
    numbers = {name: round(getattr(event, name), 6) for name in ("seconds", "ahead_seconds", "score")}
    return {"label": event.label, **numbers}


def _printed(scores: dict[str, float]) -> dict[str, float]:
    many = len(scores) > MAX_PRINTED_CLASSES
    names = heapq.nlargest(MAX_PRINTED_CLASSES, scores, key=scores.__getitem__) if many else scores
    return {name: round(scores[name], 6) for name in names}
