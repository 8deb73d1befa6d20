"""Tables with columns such as `nose_x`, `nose_y` and `nose_p` or `nose_z`, as SimBA, SLEAP and Anipose write."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote
from ssm_hf.formats.pose.columns import CONFIDENCES, frame_numbers, point_columns, read_clock, read_points, time_column
from ssm_hf.formats.pose.sleap import rate_in_metadata
from ssm_hf.formats.pose.tracks import UNTRACKED, Skeleton, Tracks
from ssm_hf.formats.recording_format import ReadOptions, RecordingFormat
from ssm_hf.formats.spool import blanked, taken
from ssm_hf.formats.tables.columns import FRAME_COLUMNS, VIDEO_COLUMNS
from ssm_hf.formats.tables.flags import find_flags
from ssm_hf.formats.tables.sheets import TABLE_SUFFIXES
from ssm_hf.formats.tables.table import Table, first_rows, name_key, read_table
from ssm_hf.formats.tables.times import is_time_name
from ssm_hf.formats.tables.timing import rate_columns, rate_in_column, stated_rate

_INDEX_COLUMNS = ("", "unnamed 0", "index", "coords", "scorer")  # What pandas, and SimBA through it, call the index.
_FRAME_COLUMNS = (*FRAME_COLUMNS, "fnum")
_ANIMAL_COLUMNS = ("track", "track id", "id", "animal", "animal id", "individual", "particle")
_SENSOR = r"acc(el\w*)?\b|gyr|\b(mag|grav|rot|orient|quat|euler|angular|vel|force|torque|moment|imu|linear)|^[agmqw]$"
_BODY_END = r"\b(nose|snout|beak|neck|tail)"
_SUMMARY = r"(?:grand )?(?:totals?|sum|mean|average|median|min|max):?"  # A spreadsheet's last rows, and no tracks.


def _points(keys: Sequence[str]) -> set[str]:
    """What has an x, a y and a likelihood or score. A sensor's axes have neither. SLEAP may leave its scores out.

    3D points often have none either. They are told from a sensor's axes by their names, and by counting frames.
    """
    present = set(keys)
    names = {key[:-2] for key in keys if key.endswith(" x") and f"{key[:-2]} y" in present}
    in_3d = {name for name in names if f"{name} z" in present}
    with_confidence = {name for name in names if any(f"{name} {word}" in present for word in CONFIDENCES)}
    is_sleaps = "frame idx" in present and not present.isdisjoint(("track", "inst0 track"))
    is_tracked = not present.isdisjoint(_FRAME_COLUMNS) or any(re.search(_BODY_END, name) for name in in_3d)
    sensors = [name for name in in_3d if re.search(_SENSOR, name)]
    if 2 * len(sensors) < len(in_3d) and (is_tracked or in_3d <= with_confidence):
        return in_3d
    return (names if is_sleaps else with_confidence) - in_3d


def _with_centres(keys: Sequence[str]) -> list[str]:
    """A tracker of one point for each animal writes a frame, an animal, x and y. Those get SLEAP's names."""
    frame, animal = (next((key for key in known if key in keys), None) for known in (_FRAME_COLUMNS, _ANIMAL_COLUMNS))
    if not (frame and animal and {"x", "y"} <= set(keys)):
        return list(keys)
    names = {frame: "frame idx", animal: "track"} | {axis: f"centre {axis}" for axis in "xyz"}
    return [names.get(key, key) for key in keys]


def _is_header(keys: Sequence[str]) -> bool:
    keys = _with_centres(keys)
    points = _points(keys)
    is_3d = any(f"{name} z" in keys for name in points)
    is_body = len(points) > 2 and "track" not in keys and (is_3d or any(map(is_time_name, keys)))
    return is_body or (bool(points) and not set(keys).isdisjoint((*_INDEX_COLUMNS, *_FRAME_COLUMNS)))


@dataclass(frozen=True)
class _Detection:
    """The columns of one animal in a row. Its track is in `track_column`, or else is always `track`."""

    points: Mapping[str, Mapping[int, int]]
    track_column: int | None
    track: str = "0"


def read_point_table(path: Path, _: ReadOptions) -> Tracks:
    table = read_table(path, _is_header, compact=True)
    if (keys := _with_centres(table.keys)) != list(table.keys):
        table = replace(table, header=tuple(keys))
    detections = _detections(table)
    keypoints, track_column = tuple(detections[0].points), detections[0].track_column
    if track_column is not None and (is_summary := table.text(track_column).str.fullmatch(_SUMMARY, case=False)).any():
        table = table.select(~is_summary)
    if (videos := table.optional(table.find("video path", "video idx")).nunique()) > 1:
        raise InputError(f"{path}: holds the tracks of {videos} videos. Export a file for each.")
    frames = frame_numbers(table, _frame_column(table), one_row_each=track_column is None)
    points = read_points(table, [own for each in detections for own in each.points.values()])
    points = blanked(points, find_flags(table, range(len(table.header)))[1])
    clock = read_clock(table, time_column(table), frames)
    tracks, names = _track_numbers(table, detections)
    order = _in_order(frames.repeat(len(detections)), tracks)
    return Tracks(
        path,
        Skeleton(keypoints, int(tracks.max()) + 1),
        int(frames.max()) + 1,
        frames[order // len(detections)],
        tracks[order],
        taken(points.reshape(-1, len(keypoints), points.shape[-1]), order),
        reaches_end=track_column is None and len(detections) == 1,
        fps=_stated_rate(table, has_times=clock is not None),
        clock=clock,
        names=names,
    )


def _frame_column(table: Table) -> int | None:
    if (named := table.find(*_FRAME_COLUMNS)) is not None:
        return named
    unnamed = [column for column, key in enumerate(table.keys) if key in _INDEX_COLUMNS]
    return min(unnamed, key=lambda column: table.first_filled(column).empty, default=None)


def _detections(table: Table) -> list[_Detection]:
    """One, unless the table has SLEAP's layout of a row for each frame: inst0.track, inst0.nose.x, inst1.track."""
    names = _points(table.keys)
    split = (re.fullmatch(r"(.+?)[\W_]+([^\W_]+)[\W_]*", name) for name in table.header)
    points = point_columns(table.path, ((m[1], m[2]) if m and name_key(m[1]) in names else ("", "") for m in split))
    prefixes = dict.fromkeys(m[1] for name in table.header if (m := re.fullmatch(r"(?i)(.+\.)track(?:_score)?", name)))
    detections: list[_Detection] = []
    for prefix in prefixes:
        own = {name.removeprefix(prefix): axes for name, axes in points.items() if name.startswith(prefix)}
        if not own or (detections and list(own) != list(detections[0].points)):
            raise InputError(f"{table.source}: the columns of {quote(prefix)} lack some points. Export them again.")
        detections.append(_Detection(own, table.find(f"{prefix}track"), prefix))
    return detections or [_Detection(points, table.find("track"))]


def _in_order(frames: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """The detections by frame. Of two of one track and frame, such as a correction and its prediction, the first."""
    repeated = pd.Index(frames * np.int64(tracks.max() + 2) + tracks).duplicated() & (tracks != UNTRACKED)
    order = np.argsort(frames, kind="stable")
    return order[~repeated[order]]


def _track_numbers(table: Table, detections: Sequence[_Detection]) -> tuple[np.ndarray, tuple[str, ...]]:
    """[rows × detections], and the names, in whose order an animal has the same number in every file."""
    each = [
        (np.zeros(len(table.cells), np.int8), [own.track])
        if own.track_column is None
        else pd.factorize(table.text(own.track_column))
        for own in detections
    ]
    names = {name for _, found in each for name in found} - {""}
    ordered = pd.Index(sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(12), name)), dtype="str")
    numbers = np.column_stack([ordered.get_indexer(found).astype(np.int32)[codes] for codes, found in each])
    return numbers.ravel(), tuple(ordered)


def _stated_rate(table: Table, has_times: bool) -> float | None:
    in_table = rate_in_column(table, rate_columns(table), has_times) or stated_rate(table)
    return _rate_in_project(table.path) or in_table or rate_in_metadata(table.path)


def _rate_in_project(path: Path) -> float | None:
    """A SimBA project keeps its tables in csv/<step>/, and lists each video's rate in logs/video_info.csv."""
    listing = path.resolve().parent.parent.parent / "logs" / "video_info.csv"
    if not listing.is_file():
        return None
    table = read_table(listing)
    own = table.select(table.cells[table.require(*VIDEO_COLUMNS)] == path.stem)
    return next((float(fps) for fps in own.numbers([table.require("fps")])[:, 0]), None)


FORMAT = RecordingFormat(
    "pose",
    TABLE_SUFFIXES,
    read_point_table,
    recognises=lambda path: any(_is_header([name_key(cell) for cell in row]) for row in first_rows(path)),
)
