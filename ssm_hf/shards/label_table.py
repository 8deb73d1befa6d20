"""The table of labels. It is in seconds, and time is background only where a line says that it was watched."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from ssm_hf.errors import damaged
from ssm_hf.shards.validation import in_counting_order

LABELS = "labels.parquet"
# Times are usually written to the millisecond: frame 1397 at 30 a second is at 46.5666… s, and is written 46.567.
ROUNDING_SECONDS = 0.00051
WATCHED, BOUT, UNSCORED = "watched", "bout", "unscored"
TRUTH, SPOT_CHECK, OTHER_RATER = "truth", "spot check", "other rater"


class Line(NamedTuple):
    """What is known of a recording from `start` up to `end`, which are equal for a point event.

    Attributes:
        kind: That it was `WATCHED`, that it is a `BOUT` of `label`, or that it is `UNSCORED` for `label`.
        label: A class's name. None stands for all.
        use: `TRUTH` is trained on and scored against. A `SPOT_CHECK` keeps its time out of both. An `OTHER_RATER` is
            only compared with the truth.
        added: Whether it came from `add_labels`, and so is in none of the user's files.
    """

    video: str
    start: float
    end: float
    kind: str
    label: str | None = None
    rater: str = ""
    use: str = TRUTH
    added: bool = False


Lines = Mapping[str, Sequence[Line]]
_Time = TypeVar("_Time", int, float)

_TYPES = {"start": pa.float64(), "end": pa.float64(), "added": pa.bool_()}
_SCHEMA = pa.schema(pa.field(name, _TYPES.get(name, pa.string()), name == "label") for name in Line._fields)


def read_lines(folder: Path) -> dict[str, list[Line]]:
    """By recording."""
    try:
        with pq.ParquetFile(folder / LABELS) as file:
            table = file.read(Line._fields).cast(_SCHEMA)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise damaged(folder / LABELS) from error
    return by_recording(map(Line._make, zip(*table.to_pydict().values(), strict=True)))


def as_table(lines: Lines) -> pa.Table:
    columns = list(zip(*(line for own in lines.values() for line in own), strict=True))
    return pa.table(columns, schema=_SCHEMA) if columns else _SCHEMA.empty_table()


def as_file(lines: Lines) -> bytes:
    file = pa.BufferOutputStream()
    pq.write_table(as_table(lines), file)
    return file.getvalue().to_pybytes()


def by_recording(lines: Iterable[Line]) -> dict[str, list[Line]]:
    grouped = defaultdict(list)
    for line in lines:
        grouped[line.video].append(line)
    return dict(grouped)


def is_labelled(lines: Iterable[Line]) -> bool:
    return any(line.use == TRUTH and line.kind != UNSCORED for line in lines)


def without_names(lines: Lines) -> dict[str, list[Line]]:
    """As reports and the Hub show raters: the others are "rater 2" and up, and the rest are nameless."""
    others = {line.rater for own in lines.values() for line in own if line.use == OTHER_RATER}
    numbers = {(OTHER_RATER, name): f"rater {i}" for i, name in enumerate(sorted(others, key=in_counting_order), 2)}
    return {
        name: [line._replace(rater=numbers.get((line.use, line.rater), "")) for line in own]
        for name, own in lines.items()
    }


def overlaid(lines: Sequence[Line], added: Sequence[Line]) -> list[Line]:
    """One recording's lines, where the added ones replace all that had the same use in their time."""
    covered = defaultdict(list)
    for line in sorted(added, key=lambda line: line.start):
        if line.end > line.start:
            covered[line.use].append((line.start, line.end))
    return [*(part for line in lines for part in _outside(line, covered[line.use])), *added]


def taken_back(lines: Sequence[Line], added: Sequence[Line], before: Sequence[Line]) -> list[Line]:
    """One recording's lines, with the time of the `added` ones, which all have one use, as it was `before` them."""
    if set(lines) == set(overlaid(before, added)):
        return list(before)
    use, spans = added[0].use, joined_spans(added)
    elsewhere, points = list(uncovered(0.0, math.inf, spans)), {line for line in added if line.start == line.end}
    kept = (part for line in lines if line not in points for part in _outside(line, spans if line.use == use else ()))
    return [*kept, *(part for line in before if line.use == use for part in _outside(line, elsewhere))]


def joined_spans(lines: Iterable[Line]) -> list[tuple[float, float]]:
    """The time that the lines cover, in order."""
    spans = sorted((line.start, line.end) for line in lines if line.end > line.start)
    return list(uncovered(0.0, math.inf, list(uncovered(0.0, math.inf, spans))))


def _outside(line: Line, spans: Sequence[tuple[float, float]]) -> list[Line]:
    if line.start == line.end:
        return [] if any(start <= line.start < end for start, end in spans) else [line]
    # A sliver that only rounding left of a bout would still mark a row.
    shortest = min(2 * ROUNDING_SECONDS, line.end - line.start)
    parts = uncovered(line.start, line.end, spans)
    return [line._replace(start=start, end=end) for start, end in parts if end - start >= shortest]


def uncovered(start: _Time, end: _Time, spans: Iterable[tuple[_Time, _Time]]) -> Iterator[tuple[_Time, _Time]]:
    """The parts of the time from `start` to `end` that lie in none of the spans, which are in order of their starts."""
    for first, stop in spans:
        if start < first < end:
            yield start, first
        if first < end:
            start = max(start, stop)
    if start < end:
        yield start, end


def first_overlap(lines: Iterable[Line], margin_seconds: float = 3 * ROUNDING_SECONDS) -> tuple[Line, Line] | None:
    """Two true bouts of one recording, with different labels, that hold at once. Those that merely touch do not."""
    bouts, longest = (line for line in lines if (line.kind, line.use) == (BOUT, TRUTH)), None
    for bout in sorted(bouts, key=lambda line: (line.start, line.end, line.label)):
        if longest is not None and bout.label != longest.label and bout.start < longest.end - margin_seconds:
            return longest, bout
        if longest is None or bout.end > longest.end:
            longest = bout
    return None
