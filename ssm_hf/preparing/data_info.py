"""`data_info.json`, which names the classes and splits of the LSTR layout and of the benchmarks."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.tables.table import name_key

INFO = "data_info.json"
MAX_INFO_BYTES = 100_000_000
BACKGROUND_NAMES = ("background", "bg", "sil", "no action")


class DataInfo(BaseModel):
    """One data set of a `data_info.json`. The last four fields are ours, and optional."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, str_strip_whitespace=True)

    path: Path
    name: str
    class_names: tuple[str, ...] = Field(min_length=1)
    num_classes: int | None = None
    ignore_index: int | None = None
    fps: float | None = Field(None, gt=0)
    train_session_set: tuple[str, ...] = ()
    test_session_set: tuple[str, ...] = ()
    validation_session_set: tuple[str, ...] = ()
    background_index: int | None = Field(None, ge=0)
    groups: dict[str, str] = {}
    credit: str = ""

    @property
    def background_class(self) -> int | None:
        if "background_index" in self.model_fields_set:
            return self.background_index
        return 0 if name_key(self.class_names[0]) in BACKGROUND_NAMES else None

    @property
    def ignored_class(self) -> int | None:
        """EPIC-Kitchens ignores its background only in the loss: those rows are still scored."""
        index = self.ignore_index
        return index if index in range(len(self.class_names)) and index != self.background_class else None

    def splits(self) -> dict[str, str]:
        """The split of each video."""
        lists = {"train": self.train_session_set, "validation": self.validation_session_set}
        splits: dict[str, str] = {}
        for split, videos in (lists | {"test": self.test_session_set}).items():
            for video in videos:
                if splits.setdefault(video, split) != split:
                    raise InputError(
                        f"{self.path}: video {quote(video)} is in both the {splits[video]} and the {split} split. "
                        "Keep it in one."
                    )
        if not splits:
            raise InputError(f"{self.path}: lists no video. Fill in train_session_set and test_session_set.")
        return splits


def optional_info(source: Path, data_set: str | None) -> DataInfo | None:
    """The entry of `data_info.json` called `data_set`, or else the one called as the folder `source` is.

    The file lies in the folder or, in the peers' checkouts, beside it (where the folder is often a link).
    """
    folders = (source, source.absolute().parent, source.resolve().parent)
    path = next((folder / INFO for folder in folders if (folder / INFO).is_file()), None)
    if path is None:
        return None
    entries = _read_json(path)
    name = _choose_entry(path, source, entries, data_set)
    try:
        info = DataInfo.model_validate(entries[name] | {"path": path, "name": name})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {name}: {first['loc'][0]}: {first['msg']}.") from error
    classes = len(info.class_names)
    if info.num_classes not in (None, classes):
        raise InputError(f"{path}: {name} has {classes} class_names, but num_classes is {info.num_classes}.")
    if (info.background_index or 0) >= classes:
        raise InputError(f"{path}: {name} has {classes} classes, so background_index must be below that.")
    if twice := [label for label, count in Counter(info.class_names).items() if count > 1]:
        raise InputError(f"{path}: {name} lists the class {quote(twice[0])} twice. Give each its own name.")
    return info


def _read_json(path: Path) -> dict[str, dict[str, Any]]:
    if path.stat().st_size > MAX_INFO_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_INFO_BYTES:,} bytes.")
    try:
        entries = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON, or is cut off: {error}.") from error
    if not (isinstance(entries, dict) and entries and all(isinstance(entry, dict) for entry in entries.values())):
        raise InputError(f'{path}: must map a data set\'s name to its fields: {{"Name": {{"class_names": [...]}}}}.')
    return entries


def _choose_entry(path: Path, source: Path, entries: dict[str, dict[str, Any]], data_set: str | None) -> str:
    def plain(name: str) -> str:
        return name_key(name).replace(" ", "")

    names = {plain(name): name for name in entries}
    for wanted in [data_set] if data_set else [source.absolute().name, source.resolve().name]:
        if plain(wanted) in names:
            return names[plain(wanted)]
    if len(entries) == 1:
        return next(iter(entries))
    if data_set:
        raise InputError(f"{path}: has no data set {quote(data_set)}, which the recipe needs, only {some(entries)}.")
    raise InputError(f"{path}: holds {some(entries)}. Pick one with --recipe, or give the folder its name.")
