"""The bouts to compare: from a folder that `predict` wrote, or from annotations in any format that `prepare` reads."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.boris import place_on_recordings
from ssm_hf.formats.annotations.reading import read_annotations
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL, UNSCORED_LABEL, Labelling, Segment, class_names
from ssm_hf.formats.folders import recording_name
from ssm_hf.formats.tables.table import read_table
from ssm_hf.formats.tables.times import read_times, require_ordered
from ssm_hf.metrics.ethograms import Ethograms, for_each_label, joined, outside
from ssm_hf.preparing.label_timing import with_absent_columns_unscored
from ssm_hf.preparing.matching import file_name, match_labellings
from ssm_hf.preparing.options import PrepareOptions
from ssm_hf.preparing.raters import choose_raters
from ssm_hf.shards.label_table import ROUNDING_SECONDS, uncovered
from ssm_hf.shards.store import MANIFEST, Notes

# Seconds become whole rows at this rate, so that bouts which touch still do after any arithmetic.
RATE = 100_000
MAX_DAYS = 120
# Lines that cover this much of the time come from scoring without a pause, which ends with the last of them.
CONTINUOUS_SHARE = 0.9
QUALITY = ["seconds", "missing_share", "unfamiliar_seconds", "distance"]


@dataclass(frozen=True)
class Results:
    """
    Attributes:
        lines: Has `video`, `start`, `end`, `label` and `scored`, which is False where the label may or may not apply.
        seconds: By recording, its length, or NaN where the files do not say.
        quality: By recording, what `predict` says of its tracking. Annotations have none.
    """

    path: Path
    lines: pd.DataFrame
    labels: list[str]
    seconds: pd.Series
    quality: pd.DataFrame | None = None

    def last_ends(self, stated: pd.Series) -> pd.Series:
        """The lengths of those recordings of `stated` that are taken to end with their last line."""
        ends = self._ends_of_scoring(stated)
        limits = stated[ends.index]
        return ends["end"][limits.isna() | (ends["is_certain"] & (ends["end"] < limits))]

    def notes_on(self, stated: pd.Series) -> Iterator[str]:
        """What the stated lengths cut off, and where they add time that may not have been watched."""
        is_late = self.lines["start"] >= self.lines["video"].map(stated)
        if late := (is_late & self.lines["scored"] & self.lines["label"].isin(self.labels)).sum():
            yield f"Bouts left out, as they start after their recording's stated length: {late:,}."
        ends = self._ends_of_scoring(stated)
        if len(early := ends.index[~ends["is_certain"] & (ends["end"] < CONTINUOUS_SHARE * stated[ends.index])]):
            yield (
                f"The annotations of {some(early, 4)} stop well before the stated length, and the rest counts as time "
                "in which nothing happened. If they ended sooner, give their own lengths in a column 'seconds'."
            )

    def ethograms(self, stated: pd.Series) -> Ethograms:
        """Of the recordings of `stated`, which has the length that each is cut to, or NaN."""
        seconds = np.fmin(np.fmin(self.seconds[stated.index], stated), self.last_ends(stated).reindex(stated.index))
        if seconds.hasnans:
            raise InputError(
                f"{self.path}: does not say for how long {some(seconds.index[seconds.isna()], 4)} went on, which "
                "shares and rates need. Pass --seconds, or give the table of conditions a column 'seconds'."
            )
        if seconds.max() > MAX_DAYS * 86_400:
            raise InputError(
                f"{self.path}: {quote(str(seconds.idxmax()))} lasts over {MAX_DAYS} days. Check its times."
            )
        if not seconds.any():
            raise InputError(f"{self.path}: its recordings have no length. Pass --seconds.")
        return as_ethograms(self.lines, seconds, self.labels)

    def _ends_of_scoring(self, stated: pd.Series) -> pd.DataFrame:
        """For those recordings of unknown length whose last line may be their `end`, and whether that `is_certain`.

        An animal may have done nothing for long after its last bout. But whoever writes down even the background
        between bouts, without a pause, did not watch the time after the last line.
        """
        lines = self.lines[self.lines["video"].isin(stated.index[self.seconds[stated.index].isna()])]
        lines = lines.sort_values("end", kind="stable")
        videos, names = pd.factorize(lines["video"])
        spans = joined(as_rows(lines["start"]), as_rows(lines["end"]), videos)
        covered, end = np.bincount(spans.class_id, spans.rows, len(names)) / RATE, lines["end"].groupby(videos).last()
        is_background = (lines["label"] == BACKGROUND_LABEL).groupby(videos)
        is_certain = (is_background.nunique() > 1) & (covered >= CONTINUOUS_SHARE * end)
        may_end = is_certain | is_background.last() | (covered.sum() >= CONTINUOUS_SHARE * end.sum())
        return pd.DataFrame({"end": end, "is_certain": is_certain}).set_axis(names)[(may_end & (end > 0)).to_numpy()]


def as_rows(seconds: pd.Series) -> np.ndarray:
    return np.round(seconds.to_numpy(float).clip(0, MAX_DAYS * 86_400) * RATE).astype(np.int64)


def as_ethograms(lines: pd.DataFrame, seconds: pd.Series, labels: list[str]) -> Ethograms:
    """Of the recordings that `seconds` gives the lengths of. A point event lasts one row."""
    video, label = seconds.index.get_indexer(lines["video"]), pd.Index(labels).get_indexer(lines["label"])
    start, stop, lengths = as_rows(lines["start"]), as_rows(lines["end"]), as_rows(seconds)
    ids, is_own, is_scored = video * len(labels) + label, (video >= 0) & (label >= 0), lines["scored"].to_numpy(bool)

    is_gap = (video >= 0) & (lines["label"] == UNSCORED_LABEL).to_numpy() & (stop > start)
    scored = for_each_label(outside(joined(start[is_gap], stop[is_gap], video[is_gap]), lengths), len(labels))
    is_gap = is_own & ~is_scored & (stop > start)
    scored = scored.within(outside(joined(start[is_gap], stop[is_gap], ids[is_gap]), lengths.repeat(len(labels))))
    # A length and the end of a last gap may be rounded differently.
    lasts = scored.rows > ROUNDING_SECONDS * RATE
    scored = joined(scored.start[lasts], scored.stop[lasts], scored.class_id[lasts])

    is_bout = is_own & is_scored
    bouts = joined(start[is_bout], np.maximum(stop, start + 1)[is_bout], ids[is_bout])
    return Ethograms(seconds.index.tolist(), labels, RATE, lengths, bouts.within(scored), scored)


def is_prediction(path: Path) -> bool:
    return (path / "bouts.csv").is_file() and (path / "totals.csv").is_file()


def read_prediction(folder: Path) -> Results:
    """totals.csv also names the recordings and behaviours that have no bout."""
    totals, bouts = (read_table(folder / name, lambda keys: "label" in keys) for name in ("totals.csv", "bouts.csv"))
    if bouts.find("scorer") is not None:
        raise InputError(
            f"{folder}: is a report, but the results of predict are needed. A report goes to --validation."
        )
    seconds = totals.numbers([totals.require("measured seconds"), totals.require("unmeasured seconds")]).sum(axis=1)
    lengths = pd.Series(seconds, totals.texts(totals.require("video")).to_numpy()).groupby(level=0).first()
    columns, video_column = (bouts.require("start"), bouts.require("end")), bouts.require("video")
    require_ordered(bouts, times := read_times(bouts, columns), *columns)
    videos, labels = bouts.texts(video_column), bouts.texts(bouts.require("label"))
    bouts.refuse(~videos.isin(lengths.index), video_column, "is no recording of totals.csv")

    known = totals.texts(totals.require("label"))
    names = class_names(bouts.source, Counter(pd.concat([known, labels]).value_counts().to_dict()), {})
    behaviours = dict.fromkeys(names[name] for name in (*known.unique(), *labels.unique()))
    lines = pd.DataFrame({"video": videos, "start": times[:, 0], "end": times[:, 1], "label": labels.map(names)})
    table = read_table(folder / "recordings.csv", lambda keys: "video" in keys)
    values = table.numbers([table.require(name) for name in QUALITY], missing=True, infinite=True)
    quality = pd.DataFrame(values, table.texts(table.require("video")).to_numpy(), QUALITY).groupby(level=0).first()
    return Results(folder, lines.assign(scored=True), _behaviours(folder, list(behaviours)), lengths, quality)


def read_annotated(path: Path, options: PrepareOptions, ignore: Sequence[Path] = ()) -> Results:
    if (path / MANIFEST).is_file():
        raise InputError(f"{path}: holds shards, but the results of predict or annotations are needed.")
    how: dict[str, Any] = {"rename": options.rename, "subject": options.subject, "times": options.times}
    tables = read_annotations(
        path, column=options.roles, label_columns=options.columns_of("label"), ignore=ignore, **how
    )
    for role, name in (pair for pair in options.column if pair not in tables.columns):
        raise InputError(f"--column {role}={name}: {path} has no such column, or is of a kind that needs none.")
    labellings = tables.labellings
    names = _recording_names(labellings, path)
    by_recording = defaultdict(list)
    for each in labellings:
        if each.is_spot_check:
            raise InputError(f"{each.source}: is a list to check, which is no fair sample of the time. Leave it out.")
        for name in dict.fromkeys(names[written] for written in each.playlist.recordings):
            by_recording[name].append(each)
    chosen = {name: choice.chosen for name, choice in choose_raters(by_recording, options.rater, Notes()).items()}
    segments = {name: list(_in_seconds(name, own, names, options.fps)) for name, own in chosen.items()}
    segments = with_absent_columns_unscored(segments, Notes())

    facts = [(name, s.start, s.end, s.label, s.scored) for name, own in segments.items() for s in own]
    lines = pd.DataFrame(facts, columns=["video", "start", "end", "label", "scored"])
    ends = lines[(lines["label"] == UNSCORED_LABEL) & (lines["end"] == math.inf)].groupby("video")["start"].min()
    stated = pd.Series({name: _stated_seconds(name, own, names) for name, own in chosen.items()}, dtype=float)
    return Results(path, lines, _behaviours(path, sorted(set(lines["label"]))), stated.fillna(ends))


def _behaviours(path: Path, labels: list[str]) -> list[str]:
    if not (behaviours := [label for label in labels if label not in (BACKGROUND_LABEL, UNSCORED_LABEL)]):
        raise InputError(f"{path}: names no behaviour, so there is nothing to compare.")
    return behaviours


def _recording_names(labellings: Sequence[Labelling], path: Path) -> dict[str, str]:
    """For each name as written. Rat01.mp4 is rat01, and so is a second table that is called rat01_groom.csv."""
    spellings: dict[str, str] = {}
    for written in (name for each in labellings for name in each.playlist.recordings):
        name = recording_name(file_name(written))
        spellings.setdefault(" ".join(name.casefold().split()), name)
    return match_labellings(labellings, list(spellings.values()), path)


def _in_seconds(name: str, own: Sequence[Labelling], names: Mapping[str, str], fps: float | None) -> Iterator[Segment]:
    spans = []
    for labelling in own:
        playlist = labelling.playlist
        rate = playlist.fps[0] if playlist.fps else fps
        for segment in place_on_recordings(labelling, dict.fromkeys(playlist.recordings, math.inf)):
            if segment.unit == "unstated" and fps:
                raise InputError(f"{segment.source}: may count frames or seconds. Say which with --times.")
            if segment.unit == "frames":
                if rate is None:
                    raise InputError(f"{segment.source}: counts frames, and does not say their rate. Pass --fps.")
                segment = replace(segment, start=segment.start / rate, end=segment.end / rate)
            if names[segment.recording] == name:
                spans.append((segment.start, segment.end))
                yield segment
    if all(each.coverage == "bouts" for each in own):
        yield from (
            Segment(name, *span, UNSCORED_LABEL, own[0].source, 0) for span in uncovered(0, math.inf, sorted(spans))
        )


def _stated_seconds(name: str, own: Sequence[Labelling], names: Mapping[str, str]) -> float:
    for playlist in (each.playlist for each in own):
        if playlist.seconds:
            return playlist.seconds[[names[written] for written in playlist.recordings].index(name)]
        if playlist.total_seconds and len(playlist.recordings) == 1:
            return playlist.total_seconds
        if playlist.frames and playlist.fps:
            return playlist.frames[0] / playlist.fps[0]
    return math.nan
