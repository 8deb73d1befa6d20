"""A lab's annotations, from one table or a folder of them, in any of the layouts that this package knows."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations import ANNOTATION_FORMATS, event_log, segment_table
from ssm_hf.formats.annotations.elan import read_without_header
from ssm_hf.formats.annotations.frame_table import ends_in_behaviours
from ssm_hf.formats.annotations.segment import (
    BACKGROUND_LABEL,
    NO_SUBJECT,
    UNSCORED_LABEL,
    AnnotationFormat,
    Labelling,
    Segment,
    class_names,
    label_key,
)
from ssm_hf.formats.registry import is_tracker_output
from ssm_hf.formats.tables.columns import LABEL_COLUMNS, with_roles
from ssm_hf.formats.tables.sheets import TABLE_SUFFIXES, TOP_ROWS
from ssm_hf.formats.tables.table import Table, first_rows, name_key, read_tables
from ssm_hf.formats.unread import refuse_unread

logger = logging.getLogger(__name__)

MAX_EVENT_TABLE_BYTES = 50_000_000
MAX_FRAME_TABLE_BYTES = 500_000_000
MAX_EVENT_ROWS = 500_000
MAX_CLASSES = 1_000
MAX_LABEL_CHARACTERS = 200

# DeepEthogram and SimBA keep their models' output beside what people scored.
_MODEL_OUTPUT = re.compile(r"_predictions\.\w+$|(^|/)machine_results/", re.IGNORECASE)


@dataclass(frozen=True)
class Annotations:
    """A labelling stays even if none of its segments was kept, since its recording was watched.

    Attributes:
        as_written: The labellings before any label was renamed, or any subject left out.
        columns: Each role and name of --column that some table was read by.
    """

    labellings: tuple[Labelling, ...]
    as_written: tuple[Labelling, ...]
    columns: frozenset[tuple[str, str]]


def read_annotations(
    path: Path | str,
    *,
    rename: Mapping[str, str] | None = None,
    subject: str | None = None,
    times: str | None = None,
    column: Mapping[str, str] | None = None,
    label_columns: Sequence[str] = (),
    ignore: Sequence[Path] = (),
) -> Annotations:
    """Read segment tables, per-frame tables, logs of starts and stops, and the exports of BORIS and ELAN.

    Args:
        path: A table, or a folder of tables.
        rename: A new name for each old one. Labels given one name are merged, and an empty name drops the label.
        subject: Keep only this subject's events.
        times: "seconds" or "frames", for a segment table that does not say which its numbers are; or "rows",
            for per-frame tables that are the recordings themselves.
        column: The name of the column that has each role, in tables that have such a column.
        label_columns: The names of the columns of labels, where there are several.
        ignore: Tables in the folder that are known to be something else.
    """
    path, column = Path(path), column or {}
    labellings, used = list[Labelling](), set[tuple[str, str]]()
    for file in annotation_files(path):
        for table in _tables(file, column) if file == path or not any(map(file.samefile, ignore)) else ():
            place = "/".join(filter(None, (file.relative_to(path).as_posix().strip("."), table.sheet)))
            keys = [name_key(name) for name in (*table.header, *(row[0] for row in table.above))]
            for part, found in _by_label_column(table, label_columns):
                labellings += _with_place(_read(part, found, times), place)
                roles = part.roles.keys() & {"video", "label", "subject", "rater", *found.roles}
                used |= {(role, part.roles[role]) for role in roles if name_key(part.roles[role]) in keys}
    if not labellings:
        raise InputError(f"{path}: has no rows with a label below its header.")
    as_written = _with_subjects(labellings, subject)
    labellings = _of_subject(path, _renamed(path, as_written, rename or {}), subject)
    return Annotations(tuple(labellings), tuple(as_written), frozenset(used))


def annotation_files(path: Path) -> list[Path]:
    """`path`, or the tables in and below it, without tracks, models' output, hidden files and workbooks' locks."""
    below = {file: file.relative_to(path) for file in sorted(path.rglob("*"))} if path.is_dir() else {}
    files = [
        file
        for file, within in below.items()
        if file.name.lower().endswith(TABLE_SUFFIXES)
        and not any(part.startswith((".", "~$")) for part in within.parts)
        and not _MODEL_OUTPUT.search(within.as_posix())
        and (not is_tracker_output(file) or ends_in_behaviours(first_rows(file, TOP_ROWS)))
    ]
    if path.is_dir() and not files:
        refuse_unread(below)
        raise InputError(
            f"{path}: holds no CSV, TSV or xlsx table of labels. Tracks and predictions are none. "
            "In a table of keypoints, such as SimBA's, the behaviours' 0/1 columns must come last."
        )
    return files or [path]


def _tables(path: Path, roles: Mapping[str, str]) -> list[Table]:
    def is_header(keys: list[str], per_frame: bool) -> bool:
        keys = with_roles(keys, roles)
        has_labels = not set(keys).isdisjoint(LABEL_COLUMNS)
        return any(
            each.is_header(keys) and (has_labels or not each.needs_label_column)
            for each in ANNOTATION_FORMATS
            if each.per_frame == per_frame
        )

    is_event_header = partial(is_header, per_frame=False)

    def is_any_header(keys: list[str]) -> bool:
        """A workbook's events may lie behind a long sheet of something else, as EthoVision's do behind its tracks."""
        return is_header(keys, per_frame=True) or (path.suffix.lower() == ".xlsx" and is_event_header(keys))

    top = first_rows(path, TOP_ROWS)
    if any(is_event_header([name_key(cell) for cell in row]) for row in top if roles or _has_letters(row)):
        tables = read_tables(path, is_event_header, max_bytes=MAX_EVENT_TABLE_BYTES)
    else:
        tables = read_without_header(path, top, MAX_EVENT_TABLE_BYTES) or read_tables(
            path, is_any_header, max_bytes=MAX_FRAME_TABLE_BYTES
        )
    return [replace(table, roles=roles) for table in tables]


def _has_letters(row: list[str]) -> bool:
    return bool(re.search(r"[^\W\d_]", "".join(row)))


def _format(table: Table) -> AnnotationFormat:
    keys = with_roles(table.keys, table.roles)
    found = next((each for each in ANNOTATION_FORMATS if each.is_header(keys)), ANNOTATION_FORMATS[-1])
    is_plain = found.per_frame or found is segment_table.FORMAT
    return event_log.FORMAT if is_plain and event_log.has_stops(table) else found


def _by_label_column(table: Table, names: Sequence[str]) -> Iterator[tuple[Table, AnnotationFormat]]:
    """The table once for each of these columns that it has, without the events that only the others label."""
    found, columns = _format(table), {name: at for name in names if (at := table.find(name)) is not None}
    if not columns:
        yield table, found
    for name, column in columns.items():
        part = replace(table, roles={**table.roles, "label": name})
        is_own = (table.cells[column] != "") | (table.cells[list(columns.values())] == "").all(axis=1)
        yield part if found.per_frame else part.select(is_own), found


def _read(table: Table, found: AnnotationFormat, times: str | None) -> list[Labelling]:
    if table.cells.empty:
        logger.warning("%s: has no rows, so it labels no video.", table.source)
        return []
    if not found.per_frame and len(table.cells) > MAX_EVENT_ROWS:
        raise InputError(
            f"{table.source}: has {len(table.cells):,} rows of events, and the limit is {MAX_EVENT_ROWS:,}."
        )
    labellings = found.read(table, times)
    for segment in (segment for labelling in labellings for segment in labelling.segments):
        if segment.start < 0:
            raise segment.error(f"starts at {segment.start:g}, before its recording does.")
        if len(segment.label) > MAX_LABEL_CHARACTERS:
            raise segment.error(f"the label {quote(segment.label)} is over {MAX_LABEL_CHARACTERS} characters long.")
    return labellings


def _with_place(labellings: list[Labelling], place: str) -> list[Labelling]:
    """A table that is named after its labels, such as groom.csv, says nothing of other labels."""
    labels = {segment.label for labelling in labellings for segment in labelling.segments if segment.is_action}
    is_named = all(f" {name_key(label)} " in f" {name_key(place)} " for label in labels)
    topics = frozenset(map(label_key, labels if is_named else ()))
    return [replace(labelling, place=place, topics=labelling.topics or topics) for labelling in labellings]


def _with_subjects(labellings: list[Labelling], subject: str | None) -> list[Labelling]:
    """BORIS saves a table for each subject as VIDEO_SUBJECT. One subject that is known shows what the others are."""
    stems = [Path(labelling.playlist.recordings[0]).stem for labelling in labellings]
    known = "|".join(re.escape(name) for name in (NO_SUBJECT, subject) if name)
    recordings = {found[1] for stem in stems if (found := re.fullmatch(f"(.+)_(?:{known})", stem, re.IGNORECASE))}
    named = []
    for labelling, stem in zip(labellings, stems, strict=True):
        name = max((name for name in recordings if stem.startswith(f"{name}_")), key=len, default=None)
        if name and not labelling.names_recording and not any(segment.subject for segment in labelling.segments):
            segments = tuple(replace(s, recording=name, subject=stem[len(name) + 1 :]) for s in labelling.segments)
            labelling = replace(labelling, playlist=replace(labelling.playlist, recordings=(name,)), segments=segments)
        named.append(replace(labelling, subjects=frozenset(segment.subject for segment in labelling.segments) - {""}))
    return named


def _renamed(path: Path, labellings: list[Labelling], rename: Mapping[str, str]) -> list[Labelling]:
    names = class_names(path, Counter(segment.label for each in labellings for segment in each.segments), rename)
    classes = set(names.values()) - {"", BACKGROUND_LABEL, UNSCORED_LABEL}
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{path}: has {len(classes):,} different labels ({some(sorted(classes), 4)}), and the limit is "
            f"{MAX_CLASSES:,}. Is the label column the right one?"
        )

    def segments(labelling: Labelling) -> tuple[Segment, ...]:
        # Where only the bouts were scored, a dropped label's time must stay among them.
        dropped = BACKGROUND_LABEL if labelling.coverage == "bouts" else ""
        pairs = ((segment, names[segment.label] or dropped) for segment in labelling.segments)
        return tuple(old if new == old.label else replace(old, label=new) for old, new in pairs if new)

    return [replace(labelling, segments=segments(labelling)) for labelling in labellings]


def _of_subject(path: Path, labellings: list[Labelling], subject: str | None) -> list[Labelling]:
    subjects = {label_key(name): name for name in sorted(set[str]().union(*(each.subjects for each in labellings)))}
    if subject is None:
        if len(subjects) > 1:
            logger.info(
                "%s: using the events of every subject (%s); --subject keeps one.", path, some(subjects.values())
            )
        return labellings
    if label_key(subject) not in subjects:
        raise InputError(f"--subject {quote(subject)}: {path} names {some(subjects.values()) or 'no subjects'}.")

    def is_kept(segment: Segment) -> bool:
        """A stretch that nobody could score needs no subject."""
        is_general = segment.label == UNSCORED_LABEL and segment.subject in ("", NO_SUBJECT)
        return is_general or label_key(segment.subject) == label_key(subject)

    return [replace(labelling, segments=tuple(filter(is_kept, labelling.segments))) for labelling in labellings]
