"""A small simulated lab: sensor tables at 30 samples a second, and annotation tables to go with them."""

import csv

import numpy as np
import openpyxl

from ssm_hf.preparing.prepare import prepare
from ssm_hf.shards.store import Shards
from tests.recording_builders import walk, write_dlc

FPS = 30
HEADER = ("video", "start", "end", "label")


def write_rows(path, rows, delimiter=",", encoding="utf-8"):
    """A CSV file or, if the name says so, a workbook whose cells keep their Python types."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(list(row))
        book.save(path)
    else:
        with path.open("w", newline="", encoding=encoding) as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def write_recordings(folder, seconds):
    """A sensor table for each name in `seconds`, of that length."""
    for seed, (name, length) in enumerate(seconds.items()):
        samples = np.random.default_rng(seed).integers(0, 100, (round(length * FPS), 2))
        write_rows(folder / f"{name}.csv", [("left", "right"), *samples.tolist()])
    return folder


def prepare_lab(folder, rows, seconds=None, **options):
    """Shards at 10 rows a second. `rows` are a segment table's, or the path of any annotations."""
    source = write_recordings(folder / "source", seconds or {"a": 10})
    labels = write_rows(folder / "labels.csv", [HEADER, *rows]) if isinstance(rows, list) else rows
    return Shards.open(prepare(source, folder / "data", labels=labels, **{"fps": FPS} | options))


def prepare_pose_lab(folder, labels=None, splits=None, **options):
    """Shards of two animals' tracks in "m0", "m1" and "m2", of 5 s each. The tables have their headers."""
    (source := folder / "source").mkdir(parents=True, exist_ok=True)
    for seed in range(3):
        if not (source / f"m{seed}.csv").exists():
            write_dlc(source / f"m{seed}.csv", walk(5 * FPS, seed=seed))
    tables = {
        name: write_rows(folder / f"{name}.csv", rows)
        for name, rows in {"labels": labels, "splits": splits}.items()
        if rows
    }
    return Shards.open(prepare(source, folder / "data", **{"fps": FPS} | tables | options))


def marked_rows(shards, video, value=1):
    """For each action that has any: the rows of the video where its target is `value`."""
    targets = shards.targets(next(v for v in shards.recordings if v.name == video))
    found = {name: np.flatnonzero(targets[:, i] == value).tolist() for i, name in enumerate(shards.description.classes)}
    return {name: rows for name, rows in found.items() if rows and name != "background"}
