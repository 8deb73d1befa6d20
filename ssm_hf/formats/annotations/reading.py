"""A lab's annotations, from one table or a folder of them, in any of the layouts that this package knows."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations import ANNOTATION_FORMATS
from ssm_hf.formats.annotations.frame_table import with_absent_columns_unscored
from ssm_hf.formats.annotations.segment import (
    BACKGROUND_LABEL,
    NO_SUBJECT,
    UNSCORED_LABEL,
    Segment,
    class_names,
    label_key,
)
from ssm_hf.formats.registry import is_tracker_output
from ssm_hf.formats.tables.columns import LABEL_COLUMNS
from ssm_hf.formats.tables.sheets import TABLE_SUFFIXES, TOP_ROWS
from ssm_hf.formats.tables.table import Table, first_rows, name_key, read_tables

logger = logging.getLogger(__name__)

MAX_EVENT_TABLE_BYTES = 50_000_000
MAX_FRAME_TABLE_BYTES = 500_000_000
MAX_EVENT_ROWS = 500_000
MAX_CLASSES = 1_000
MAX_LABEL_CHARACTERS = 200


@dataclass(frozen=True)
class Annotations:
    """`videos` are all that were watched, named as in the tables, even if none of their segments was kept."""

    videos: tuple[str, ...]
    segments: tuple[Segment, ...]


def read_annotations(
    path: Path | str,
    *,
    rename: Mapping[str, str] | None = None,
    subject: str | None = None,
    times: str | None = None,
    ignore: Sequence[Path] = (),
) -> Annotations:
    """Read segment tables, per-frame tables and BORIS exports.

    Args:
        path: A table, or a folder of tables.
        rename: A new name for each old one. Labels given one name are merged, and an empty name drops the label.
        subject: Keep only this subject's events.
        times: "seconds" or "frames", for a segment table that does not say which its numbers are.
        ignore: Tables in the folder that are known to be something else.
    """
    path = Path(path)
    files = [file for file in annotation_files(path) if file == path or not any(map(file.samefile, ignore))]
    segments = [segment for file in files for table in _tables(file) for segment in _read(table, times)]
    if not segments:
        raise InputError(f"{path}: has no rows below its header.")
    for segment in segments:
        if segment.start < 0:
            raise segment.error(f"starts at {segment.start:g}, before its recording does.")
        if len(segment.label) > MAX_LABEL_CHARACTERS:
            raise segment.error(f"the label {quote(segment.label)} is over {MAX_LABEL_CHARACTERS} characters long.")
    videos = dict.fromkeys(video for s in segments for video in (s.playlist.videos if s.playlist else [s.video]))

    names = class_names(path, Counter(segment.label for segment in segments), rename or {})
    renamed = [s if names[s.label] == s.label else replace(s, label=names[s.label]) for s in segments]
    kept = [segment for segment in _of_subject(path, renamed, subject) if segment.label]
    classes = {segment.label for segment in kept} - {BACKGROUND_LABEL, UNSCORED_LABEL}
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{path}: has {len(classes):,} different labels ({some(sorted(classes), 4)}), and the limit is "
            f"{MAX_CLASSES:,}. Is the label column the right one?"
        )
    return Annotations(tuple(videos), tuple(with_absent_columns_unscored(kept)))


def annotation_files(path: Path) -> list[Path]:
    """`path`, or the tables in and below it, without pose tracks, hidden files and an open workbook's lock file."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.name.lower().endswith(TABLE_SUFFIXES)
        and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
        and not is_tracker_output(file)
    ]
    if not files:
        raise InputError(f"{path}: holds no CSV, TSV or xlsx table.")
    return files


def _is_event_header(keys: list[str]) -> bool:
    """A title such as "From, To" names no labels, and so is no header."""
    is_events = any(each.is_header(keys) for each in ANNOTATION_FORMATS if not each.per_frame)
    return is_events and not set(keys).isdisjoint(LABEL_COLUMNS)


def _is_frame_header(keys: list[str]) -> bool:
    return any(each.is_header(keys) for each in ANNOTATION_FORMATS if each.per_frame)


def _tables(path: Path) -> list[Table]:
    if any(_is_event_header([name_key(cell) for cell in row]) for row in first_rows(path, TOP_ROWS)):
        return read_tables(path, _is_event_header, max_bytes=MAX_EVENT_TABLE_BYTES)
    return read_tables(path, _is_frame_header, max_bytes=MAX_FRAME_TABLE_BYTES)


def _read(table: Table, times: str | None) -> list[Segment]:
    keys = [name_key(name) for name in table.header]
    if table.cells.empty:
        logger.warning("%s: has no rows, so it labels no video.", table.source)
        return []
    found = next((each for each in ANNOTATION_FORMATS if each.is_header(keys)), ANNOTATION_FORMATS[-1])
    if not found.per_frame and len(table.cells) > MAX_EVENT_ROWS:
        raise InputError(
            f"{table.source}: has {len(table.cells):,} rows of events, and the limit is {MAX_EVENT_ROWS:,}."
        )
    return found.read(table, times)


def _of_subject(path: Path, segments: list[Segment], subject: str | None) -> list[Segment]:
    subjects = {label_key(name): name for name in sorted({segment.subject for segment in segments}) if name}
    if subject is None:
        if len(subjects) > 1:
            logger.info(
                "%s: using the events of every subject (%s); --subject keeps one.", path, some(subjects.values())
            )
        return segments
    if label_key(subject) not in subjects:
        raise InputError(f"--subject {quote(subject)}: {path} names {some(subjects.values()) or 'no subjects'}.")
    # A stretch that nobody could score needs no subject.
    return [
        segment
        for segment in segments
        if label_key(segment.subject) == label_key(subject)
        or (segment.label == UNSCORED_LABEL and segment.subject in ("", NO_SUBJECT))
    ]
