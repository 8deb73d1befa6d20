"""THUMOS'14's annotations: `<Class>_val.txt` and `<Class>_test.txt`, with a video, a start and an end a line."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.benchmark_files import NearbyFiles, read_durations, read_lines
from ssm_hf.preparing.data_info import optional_info
from ssm_hf.preparing.layouts.lstr import TARGETS, read_lstr, suggest_recipe
from ssm_hf.preparing.renaming import renamed
from ssm_hf.preparing.segment_targets import VIDEO_OPTIONS, annotated_splits, marked_recordings, open_rows
from ssm_hf.preparing.source import Collection, Layout, Source
from ssm_hf.recipes import load_recipe

AMBIGUOUS = "Ambiguous"
# The official training videos are trimmed clips, so everyone trains on the validation videos.
SPLIT_SUFFIXES = {"train": "_val.txt", "test": "_test.txt"}
_LINE = re.compile(r"([^\s;]+)[\s;]+(\d{1,7}(?:[.,]\d+)?)[\s;]+(\d{1,7}(?:[.,]\d+)?)")


def _annotation_files(source: Source) -> NearbyFiles | None:
    names = [f"{name}{suffix}" for name in load_recipe("thumos").classes for suffix in SPLIT_SUFFIXES.values()]
    return source.benchmark_files(r".*_(val|test)\.txt", lambda files: any(name in files for name in names))


def read_thumos_segments(files: NearbyFiles, classes: Sequence[str]) -> pd.DataFrame:
    """Columns video, split, start and end (seconds), and action (an index into `classes`)."""
    segments = [
        (video, split, start, end, action)
        for split, suffix in SPLIT_SUFFIXES.items()
        for action, name in enumerate(classes)
        if (path := files.find(f"{name}{suffix}"))
        for video, start, end in _read_file(path)
    ]
    return pd.DataFrame(segments, columns=["video", "split", "start", "end", "action"])


def _read_file(path: Path) -> list[tuple[str, float, float]]:
    segments = []
    for number, line in read_lines(path):
        match = _LINE.fullmatch(line)
        if not match:
            raise InputError(f"{path}, line {number}: {quote(line)} is not 'video start end', in seconds.")
        start, end = (float(seconds.replace(",", ".")) for seconds in match.groups()[1:])
        if end < start:
            raise InputError(f"{path}, line {number}: the end, {end:g}, is before the start, {start:g}.")
        segments.append((match[1], start, end))
    return segments


def _read(source: Source) -> Collection:
    folder, options, notes, files = source.path, source.options, source.notes, _annotation_files(source)
    assert files is not None
    if (folder / TARGETS).is_dir() and source.has_features:
        options.refuse("ready-made features", *VIDEO_OPTIONS)
        notes.add(f"Used the ready-made {TARGETS}, as published work does, and not the annotation files.")
        return read_lstr(source)
    benchmark = load_recipe("thumos")
    classes = ("Background", *benchmark.classes, AMBIGUOUS)
    info = optional_info(folder, benchmark.data_set) if source.has_features else None
    row_rate = options.fps or (info.fps if info else None) or benchmark.rate
    assert row_rate is not None
    segments = read_thumos_segments(files, classes)
    if segments.empty:
        raise InputError(f"{options.labels or folder}: the THUMOS'14 annotation files are empty.")

    suggest_recipe("THUMOS", options, notes)
    # Before hours are spent on videos.
    _require_all_files(source, files, segments, classes, set(segments["split"]))
    features, row_rate = open_rows(source, segments["video"], row_rate)
    splits = info.splits() if info else annotated_splits(segments, features, notes)
    _require_all_files(source, files, segments, classes, set(splits.values()))
    recordings = marked_recordings(features, splits, segments, row_rate, read_durations(files), notes)
    features.note_unused(splits, "the benchmark does not use", notes)
    description = Description(classes, row_rate, {}, 0, len(classes) - 1, credit=benchmark.credit)
    return renamed(Collection(features.described(description), recordings), source)


def _require_all_files(
    source: Source, files: NearbyFiles, segments: pd.DataFrame, classes: Sequence[str], splits: set[str]
) -> None:
    options, folder = source.options, source.path
    for split, suffix in SPLIT_SUFFIXES.items():
        if split not in splits:
            continue
        if not (segments["split"] == split).any():
            raise InputError(f"{options.labels or folder}: has no *{suffix} files, which label the {split} videos.")
        if absent := [f"{name}{suffix}" for name in classes[1:] if f"{name}{suffix}" not in files]:
            raise InputError(
                f"{options.labels or folder}: lacks {some(absent)}, whose actions would be taught and scored as "
                "background. Add every class's file; an empty one says that its action never happens."
            )


LAYOUT = Layout(
    "THUMOS'14's annotation files",
    lambda source: _annotation_files(source) is not None,
    _read,
    ("labels", "streams", "rename", *VIDEO_OPTIONS),
)
