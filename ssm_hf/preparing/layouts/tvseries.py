"""TVSeries' annotations: `GT-train.txt`, `GT-val.txt` and `GT-test.txt`, with a video, class, start and end a line."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote
from ssm_hf.formats.benchmark_files import NearbyFiles, read_durations, read_lines
from ssm_hf.formats.tables.table import name_key
from ssm_hf.preparing.layouts.lstr import TARGETS
from ssm_hf.preparing.renaming import renamed
from ssm_hf.preparing.segment_targets import VIDEO_OPTIONS, annotated_splits, marked_recordings, open_rows
from ssm_hf.preparing.source import Collection, Layout, Source
from ssm_hf.recipes import load_recipe

# Published work trains on the official training and validation episodes together.
_SPLITS = {"GT-train.txt": "train", "GT-val.txt": "train", "GT-test.txt": "test"}
_SECONDS = r"(\d{1,7}(?:[.,]\d+)?)"
_LINE = re.compile(rf"([^\s;]+)[\s;]+([^\d;]+?)[\s;]+{_SECONDS}[\s;]+{_SECONDS}(?:[\s;].*)?")


def _annotation_files(source: Source) -> NearbyFiles | None:
    return source.benchmark_files(r"gt-(train|val|test)\.txt", lambda files: any(name in files for name in _SPLITS))


def _read_file(path: Path, classes: Sequence[str]) -> Iterator[tuple[str, float, float, int]]:
    ids = {name_key(name): action for action, name in enumerate(classes)}
    for place, (number, line) in enumerate(read_lines(path)):
        if not (match := _LINE.fullmatch(line)):
            if place == 0 and not re.search(r"_ep\d", line):  # A header.
                continue
            raise InputError(f"{path}, line {number}: {quote(line)} is not 'video class start end', in seconds.")
        start, end = (float(seconds.replace(",", ".")) for seconds in match.groups()[2:])
        if name_key(match[2]) not in ids:
            raise InputError(f"{path}, line {number}: {quote(match[2])} is no class of TVSeries.")
        if end < start:
            raise InputError(f"{path}, line {number}: the end, {end:g}, is before the start, {start:g}.")
        yield match[1], start, end, ids[name_key(match[2])]


def _read(source: Source) -> Collection:
    options, notes, files, benchmark = source.options, source.notes, _annotation_files(source), load_recipe("tvseries")
    assert files is not None and benchmark.rate is not None
    classes, lines = ("Background", *benchmark.classes), []
    for name, split in _SPLITS.items():
        if not (own := list(_read_file(path, classes)) if (path := files.find(name)) else []):
            raise InputError(f"{options.labels or source.path}: has no {name}, or an empty one. All three are needed.")
        lines += [(split, *line) for line in own]
    segments = pd.DataFrame(lines, columns=["split", "video", "start", "end", "action"])
    features, row_rate = open_rows(source, segments["video"], options.fps or benchmark.rate)
    splits = annotated_splits(segments, features, notes)
    recordings = marked_recordings(features, splits, segments, row_rate, read_durations(files), notes)
    features.note_unused(splits, "the benchmark does not use", notes)
    return renamed(Collection(features.described(Description(classes, row_rate, {}, 0)), recordings), source)


LAYOUT = Layout(
    "TVSeries' annotation files",
    lambda source: _annotation_files(source) is not None and not (source.path / TARGETS).is_dir(),
    _read,
    ("labels", "streams", "rename", *VIDEO_OPTIONS),
    recipe="tvseries",
)
