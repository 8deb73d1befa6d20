"""One recording's rows on disk, so that none are made twice. Its files are written whole, and depend on no other's.

A folder of shards, and the unfinished work on one, hold them alike, under a key from `Processor.row_keys`:
`data/*<key>.arrow` has the rows, `times/<key>.npz` the frames' times, and `tracks/<key>.npz` the tracks of pose.
The user's cache holds slow rows that no shards do. Of the others it holds only where they are.
"""

import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self
from zipfile import is_zipfile

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from ssm_hf.formats.pose.tracks import Skeleton, Tracks
from ssm_hf.formats.spool import block_slices, blocks, spooled, unload
from ssm_hf.outputs import output_file
from ssm_hf.processing.cache import KEY_LETTERS, Arrays, Entry, load_arrays, save_arrays
from ssm_hf.processing.rows import Rows

BATCH_BYTES = 64 << 20


@dataclass(frozen=True)
class SavedRows:
    """`file` holds a recording's features, and `times` the rest of its `Rows`."""

    file: Path
    key: str
    times: Rows

    @classmethod
    def write(cls, folder: Path, key: str, rows: Rows, tracks: Tracks | None) -> Self:
        """The file of features comes last, and so shows that the others are there."""
        file, times = folder / "data" / f"{key}.arrow", replace(rows, features=np.empty((len(rows.features), 0)))
        if tracks is not None:
            _save(folder / tracks_file(key), _as_arrays(tracks))
        checks = {"checksum": _checksum(blocks(rows.features)), "has_tracks": tracks is not None}
        _save(folder / times_file(key), _without_none(vars(times)) | checks)
        parts = in_batches(rows.features, rows.features.dtype)
        write_batches(file, (pa.record_batch({"features": as_column(part)}) for part in parts))
        return cls(file, key, times)

    @classmethod
    def open(cls, file: Path, key: str) -> Self | None:
        """None if anything is missing or damaged."""
        folder = file.parents[1]
        with suppress(OSError, ValueError, KeyError, pa.ArrowException):
            arrays = load_arrays(folder / times_file(key))
            lacks_tracks = arrays["has_tracks"] and not is_zipfile(folder / tracks_file(key))
            if arrays["checksum"] == _checksum(read_batches(file)) and not lacks_tracks:
                return cls(file, key, as_rows(arrays))
        return None

    def link_times_and_tracks(self, folder: Path) -> None:
        for name in (times_file(self.key), tracks_file(self.key)):
            # Two copies of one recording share them.
            if (source := self.file.parents[1] / name).exists() and not (folder / name).exists():
                link(source, folder / name)


class RowCache:
    """Where `prepare` keeps each recording's rows as it makes them, and finds those that were made before.

    Attributes:
        found: The keys of the rows that were.
    """

    def __init__(self, work: Path, earlier_shards: Path | None = None) -> None:
        self._work, self._slow, self.found = work, set[str](), set[str]()
        files = (file for folder in (earlier_shards, work) if folder for file in folder.glob("data/*.arrow"))
        self._files = {file.stem[-KEY_LETTERS:]: file for file in files}

    def find(self, key: str, is_slow: bool) -> SavedRows | None:
        found: SavedRows | Rows | None = SavedRows.open(self._files[key], key) if key in self._files else None
        if is_slow:
            self._slow.add(key)
        if not found and (made := SavedRows.open(self._work / "data" / f"{key}.arrow", key)):
            return made  # By this run, perhaps in another process.
        if is_slow:
            found = found or _from_users_cache(key)
        if found:
            self.found.add(key)
        return self.add(key, found, None) if isinstance(found, Rows) else found

    def add(self, key: str, rows: Rows, tracks: Tracks | None) -> SavedRows:
        return SavedRows.write(self._work, key, rows, tracks)

    def hand_over(self, key: str, file: Path) -> None:
        """Finished shards hold these rows now, so the user's cache needs no copy."""
        if key in self._slow:
            Entry(key).write({"file": str(file)})


def cached_rows(key: str) -> Rows | None:
    found = _from_users_cache(key)
    return replace(found.times, features=spooled(read_batches(found.file))) if isinstance(found, SavedRows) else found


def cache_rows(key: str, rows: Rows) -> None:
    Entry(key).write(_without_none(vars(rows)))


def _from_users_cache(key: str) -> Rows | SavedRows | None:
    if (arrays := Entry(key).read()) is None:
        return None
    return SavedRows.open(Path(arrays["file"]), key) if "file" in arrays else as_rows(arrays)


def times_file(key: str) -> str:
    return f"times/{key}.npz"


def tracks_file(key: str) -> str:
    return f"tracks/{key}.npz"


def as_rows(arrays: Arrays) -> Rows:
    return Rows(**{name: arrays[name] for name in Rows.__annotations__ if name in arrays and name != "thumbnails"})


def as_tracks(arrays: Arrays, path: Path) -> Tracks:
    values: dict[str, Any] = {**arrays, "names": tuple(arrays["names"].tolist())}
    keypoints, landmarks = (tuple(values.pop(f"skeleton {name}").tolist()) for name in ("keypoints", "landmarks"))
    return Tracks(path, Skeleton(keypoints, values.pop("skeleton animals"), landmarks), **values)


def _as_arrays(tracks: Tracks) -> dict[str, Any]:
    values = {name: value for name, value in vars(tracks).items() if name not in ("path", "skeleton", "clock")}
    values |= {f"skeleton {name}": value for name, value in asdict(tracks.skeleton).items()}
    return _without_none(values)


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def in_batches(features: np.ndarray, stored_as: DTypeLike) -> Iterator[np.ndarray]:
    row_bytes = np.dtype(stored_as).itemsize * features.shape[1]
    return (features[rows] for rows in block_slices(features, max(1, BATCH_BYTES // row_bytes)))


def as_column(features: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(features.reshape(-1), features.shape[1])


def features_of(batch: pa.RecordBatch) -> np.ndarray:
    """[rows, width], as a view of the batch."""
    batch.validate()
    return batch["features"].flatten().to_numpy().reshape(len(batch), -1)


def write_batches(file: Path, batches: Iterator[pa.RecordBatch]) -> None:
    batch = next(batches)
    with (
        output_file(file, overwrite=True) as stage,
        stage.open("wb") as sink,
        pa.ipc.new_stream(sink, batch.schema) as writer,
    ):
        while batch is not None:
            writer.write_batch(batch)
            del batch  # So that two are never in memory.
            batch = next(batches, None)


def read_batches(file: Path) -> Iterator[np.ndarray]:
    """The features of a file, of which only one batch at a time is in memory."""
    mapped = np.memmap(file, mode="r")
    for batch in pa.ipc.open_stream(pa.py_buffer(mapped)):
        yield features_of(batch)
        unload(mapped)


def link(source: Path, target: Path) -> None:
    """No file is ever changed in place, so two folders can share one, where the disk allows that."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def _save(file: Path, arrays: Arrays) -> None:
    with output_file(file, overwrite=True) as stage:
        save_arrays(stage, arrays)


def _checksum(parts: Iterable[np.ndarray]) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(np.ascontiguousarray(part).data, checksum)
    return checksum
