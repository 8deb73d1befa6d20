"""ELAN's tab-delimited text: with a column for each tier, or with a row for each annotation, which has no header."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ssm_hf.errors import InputError, some
from ssm_hf.formats.annotations.segment import AnnotationFormat, Labelling, Playlist, label_key
from ssm_hf.formats.annotations.segment_table import read_segment_table
from ssm_hf.formats.annotations.stated import recordings_of
from ssm_hf.formats.tables.columns import VIDEO_COLUMNS
from ssm_hf.formats.tables.table import Table, read_tables

logger = logging.getLogger(__name__)

# ELAN's name for each way to write a time, and the unit that a segment table would give.
_UNITS = {"ss msec": "s", "hh mm ss ms": "s", "msec": "ms"}
_NO_TIER = re.compile("(begin time|end time|duration)( |$)|(note|comment|remark)s?$")
_TIME_FORMS = {"hh:mm:ss.ms": r"\d+:\d\d:\d\d[.,]\d+", "ss.msec": r"\d+[.,]\d+", "msec": r"\d+"}
_MEDIA = re.compile(r"#file:.* -- offset: (?P<offset>\d+), ?duration: \S+ / \S+ / (?P<ms>\d+)")
_YES, _NO = ("1", "x", "yes", "true"), ("", "0", "no", "false")


def is_elan_header(keys: list[str]) -> bool:
    return any(f"begin time {unit}" in keys for unit in _UNITS)


def read_elan(table: Table) -> list[Labelling]:
    """A labelling for each tier and recording, since tiers may be raters."""
    keys = table.keys
    unit = next(unit for unit in _UNITS if f"begin time {unit}" in keys)
    for column in (column for column, key in enumerate(keys) if key.startswith("begin time")):
        table.texts(column)  # A row of totals lacks the forms that cannot be summed.
    end = table.require(f"end time {unit}", f"duration {unit}")
    end_name = "duration" if keys[end].startswith("duration") else "end"
    facts = {
        f"start ({_UNITS[unit]})": table.cells[table.require(f"begin time {unit}")],
        f"{end_name} ({_UNITS[unit]})": table.cells[end],
        "video": recordings_of(table).str.replace(r"(?i)\.eaf$", "", regex=True),
        **{role: table.optional(table.column(role)) for role in ("subject", "rater")},
    }
    labellings = []
    for tier, labels in _tiers(table):
        cells = pd.DataFrame(dict(enumerate([*facts.values(), labels])), index=labels.index)
        # ELAN writes no marks between thousands.
        plain = replace(table, header=(*facts, "label"), cells=cells, roles={}, decimal_comma=True)
        topics = frozenset(map(label_key, labels.unique()))
        labellings += [replace(labelling, part=tier, topics=topics) for labelling in read_segment_table(plain)]
    quiet = set(facts["video"]) - {labelling.playlist.recordings[0] for labelling in labellings}
    labellings += [Labelling(Playlist((recording,)), (), table.source) for recording in sorted(quiet)]
    names_recording, seconds = table.column("video") is not None, _media_seconds(table)
    return [
        replace(each, names_recording=names_recording, playlist=replace(each.playlist, seconds=seconds))
        for each in labellings
    ]


def _media_seconds(table: Table) -> tuple[float] | None:
    """The length of the first media file, if the export lists those above its rows."""
    lines = (_MEDIA.match(",".join(row)) for row in table.above)
    if (media := next(filter(None, lines), None)) is None or table.find("file", "file path") is not None:
        return None
    if int(media["offset"]):
        raise InputError(
            f"{table.source}: its media start {media['offset']} ms before ELAN's clock, and the times may or may not "
            "include that. Export them with the master media's offset added, and without the lines that name the media."
        )
    return (int(media["ms"]) / 1000,) if int(media["ms"]) else None


def _tiers(table: Table) -> Iterator[tuple[str, pd.Series]]:
    """Each tier's labels by row. A tier whose annotations are blank, or only say yes or no, is itself the label."""
    label, tier = table.column("label"), table.find("tier")
    if label is not None and tier is not None:
        tiers = list(table.cells[label].groupby(table.texts(tier), sort=False))
        tiers = [(name, texts if (texts != "").any() else texts + "x") for name, texts in tiers]
    else:
        taken = set(map(table.column, ("video", "subject", "rater")))
        others = [i for i, key in enumerate(table.keys) if key and key not in VIDEO_COLUMNS and not _NO_TIER.match(key)]
        columns = [column for column in others if column not in taken]
        if label is not None and (unread := [table.header[column] for column in columns if column != label]):
            logger.info(
                "%s: these tiers are not read, but --column label=NAME reads one: %s.", table.source, some(unread)
            )
        tiers = [(table.header[column], table.cells[column]) for column in (columns if label is None else [label])]
    if not tiers:
        raise InputError(f"{table.source}: has times but no tier. Export it again with a tier selected.")
    for name, texts in tiers:
        marks = texts.str.lower()
        is_label = marks.isin(_YES + _NO).all()
        yield name, pd.Series(name, texts.index[marks.isin(_YES)], "str") if is_label else texts[texts != ""]


def read_without_header(path: Path, top: list[list[str]], max_bytes: int) -> list[Table]:
    """The table under ELAN's names for its columns, if its first rows are: tier, participant, times, annotation."""
    at = next((at for at, row in enumerate(top) if sum(map(bool, row)) > 2 and not row[0].startswith("#")), None)
    if at is None or (header := _header_for(top[at])) is None:
        return []
    table = read_tables(path, has_header=False, max_bytes=max_bytes)[0]
    cells = table.cells.iloc[at:]
    # An export of several documents ends each row with the document's name.
    if len(header) in cells and cells[len(header)].str.lower().str.endswith(".eaf").all():
        header = (*header, "File")
    cells = cells.reindex(columns=range(len(header)), fill_value="")
    return [replace(table, header=header, cells=cells, above=tuple(map(tuple, top[:at])))]


def _header_for(row: list[str]) -> tuple[str, ...] | None:
    """Each time comes in the same forms, so the count of forms shows where the times stop and the annotation is."""
    forms = [next((name for name, form in _TIME_FORMS.items() if re.fullmatch(form, cell)), "") for cell in row]
    first = 1 if forms[1] else 2
    own = forms[first : (*forms, forms[first]).index(forms[first], first + 1)]
    has_duration = forms[first : first + 3 * len(own)] == own * 3
    # With neither a duration nor an empty participant, it could be anyone's table that lacks its header.
    if forms[0] or not all(own) or forms[first : first + 2 * len(own)] != own * 2 or not (has_duration or not row[1]):
        return None
    times = ("Begin Time", "End Time", "Duration")[: 2 + has_duration]
    return (*("Tier", "Participant")[:first], *(f"{time} - {form}" for time in times for form in own), "Annotation")


FORMAT = AnnotationFormat(is_elan_header, lambda table, _: read_elan(table))
