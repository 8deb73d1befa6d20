"""The table that puts videos in splits, in groups (a person or an animal), or both."""

from dataclasses import dataclass
from pathlib import Path

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import label_key
from ssm_hf.formats.tables.columns import SUBJECT_COLUMNS, VIDEO_COLUMNS, optional_texts
from ssm_hf.formats.tables.table import read_table

MAX_SPLITS_BYTES = 50_000_000

_SPLIT_COLUMNS = ("split", "set", "subset", "partition")
_GROUP_COLUMNS = ("group", "group id", *SUBJECT_COLUMNS)
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "validate", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Placement:
    split: str | None = None
    group: str | None = None


def read_splits(path: Path | str) -> dict[str, Placement]:
    """Each video's place, by its name as written. A video with no split takes its group's, if that has one."""
    table = read_table(path, _is_header, max_bytes=MAX_SPLITS_BYTES)
    videos = table.texts(table.require(*VIDEO_COLUMNS))
    if table.find(*_SPLIT_COLUMNS, *_GROUP_COLUMNS) is None:
        raise InputError(f"{table.source}: has no column called 'split' or 'group' (found {some(table.header)}).")
    if videos.empty:
        raise InputError(f"{table.source}: has no rows below its header.")

    given: dict[str, tuple[str, str]] = {}
    group_names: dict[str, str] = {}
    group_splits: dict[str, str] = {}
    columns = videos, optional_texts(table, *_SPLIT_COLUMNS), optional_texts(table, *_GROUP_COLUMNS)
    for row, video, split, group in zip(videos.index, *columns, strict=True):
        if split and split.lower() not in _SPLITS:
            raise table.error(row, f"the split {quote(split)} should be train, validation or test.")
        split = _SPLITS.get(split.lower(), "")
        group = group_names.setdefault(label_key(group), group)
        if given.setdefault(video, (split, group)) != (split, group):
            raise table.error(row, f"{quote(video)} is listed above in another split or group. Keep one of its rows.")
        if group and split and group_splits.setdefault(group, split) != split:
            raise table.error(
                row, f"the group {quote(group)} is in both {group_splits[group]} and {split}. Keep it in one split."
            )
    return {
        video: Placement(split or group_splits.get(group), group or None) for video, (split, group) in given.items()
    }


def _is_header(keys: list[str]) -> bool:
    return not set(keys).isdisjoint(VIDEO_COLUMNS) and not set(keys).isdisjoint(_SPLIT_COLUMNS + _GROUP_COLUMNS)
