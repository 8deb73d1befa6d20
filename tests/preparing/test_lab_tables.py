"""Every way of saving or typing the same annotations gives the same shards."""

import datetime

import pandas as pd
import pytest

from ssm_hf.formats.tables.table import write_table
from ssm_hf.preparing.prepare import prepare
from ssm_hf.shards.store import Shards
from tests.lab_builders import FPS, HEADER, marked_rows, write_recordings, write_rows

SECONDS = {"007": 70, "rat two": 8}
CLEAN = [
    ("007", 1.2, 3.5, "groom"),
    ("007", 3.5, 4.0, "NA"),
    ("007", 5.3, 5.3, "None"),
    ("007", 61.5, 65.1, "groom"),
    ("rat two", 0.5, 2.0, "groom"),
    ("rat two", 6.0, 7.7, "NA"),
]


def timed(spell, header=HEADER):
    return [header, *((video, spell(start), spell(end), label) for video, start, end, label in CLEAN)]


def frame(seconds):
    return round(seconds * FPS)


def per_frame(folder, name, header, lead):
    """A table for each video, whose rows start with `lead(frame, marks)`."""
    for video, seconds in SECONDS.items():
        own = [(frame(start), max(frame(end), frame(start) + 1), label) for v, start, end, label in CLEAN if v == video]
        rows = []
        for at in range(frame(seconds)):
            marks = [int(any(a <= at < b and c == label for a, b, c in own)) for label in ("groom", "NA", "None")]
            rows.append([*lead(at, marks), *marks])
        write_rows(folder / "labels" / name.format(video), [[*header, "groom", "NA", "None"], *rows])
    return folder / "labels"


def boris(folder):
    header = ["Observation id", "Source", "Time offset (s)", "Subject", "Behavior", "Behavior type", "Time"]
    rows = []
    for video, start, end, label in CLEAN:
        marks = [("POINT", start)] if start == end else [("START", start), ("STOP", end)]
        rows += [[video, f"player #1:D:/cage/{video}.mp4", 10, "", label, mark, f"{t + 10:.3f}"] for mark, t in marks]
    return write_rows(folder / "boris.csv", [header, *rows])


def one_table_each(folder):
    for video in SECONDS:
        write_rows(folder / "labels" / f"{video}.csv", [HEADER[1:], *(row[1:] for row in CLEAN if row[0] == video)])
    return folder / "labels"


def like_predict(folder):
    table = pd.DataFrame(CLEAN, columns=HEADER).assign(duration=99.0, score=0.9)
    write_table(table, folder / "bouts.csv")
    return folder / "bouts.csv"


def saved(rows, name="t.csv", **options):
    return lambda folder: write_rows(folder / name, rows, **options)


def time_cell(seconds):
    return (datetime.datetime.min + datetime.timedelta(seconds=seconds)).time()


TYPED = {
    "tsv": saved(timed(str), "t.tsv", delimiter="\t"),
    "bom": saved(timed(str), encoding="utf-8-sig"),
    "decimal commas": saved(timed(lambda s: f"{s:.3f}".replace(".", ",")), delimiter=";"),
    "mm:ss.f": saved(timed(lambda s: f"{s // 60:02.0f}:{s % 60:04.1f}")),
    "hh:mm:ss,f": saved(timed(lambda s: f"00:{s // 60:02.0f}:{s % 60:06.3f}".replace(".", ",")), delimiter=";"),
    "milliseconds": saved(timed(lambda s: round(s * 1000), ("File", "Onset (ms)", "Offset (ms)", "Behaviour"))),
    "frames": saved(timed(frame, ("video_name", "StartFrame", "EndFrame", "action"))),
    "other headers": saved(timed(str, (" Video ID ", "START_TIME", "Stop [s]", "Behavior"))),
    "durations": saved([("video", "start", "duration", "label"), *((v, a, b - a, c) for v, a, b, c in CLEAN)]),
    "points with no end": saved([HEADER, *((v, a, b if b > a else "", c) for v, a, b, c in CLEAN)]),
    "title and gaps": saved([["Start", "9:00", "End", "10:00"], [], HEADER, *CLEAN[:2], [""] * 4, HEADER, *CLEAN[2:]]),
    "reversed": saved([row[::-1] for row in [HEADER, *CLEAN[::-1]]]),
    "case and spaces": saved([HEADER, (*CLEAN[0][:3], " Groom "), *CLEAN[1:5], ("RAT  TWO", *CLEAN[5][1:])]),
    "paths": saved([HEADER, *((rf"C:\videos\{row[0]}.MP4", *row[1:]) for row in CLEAN)]),
    "xlsx": saved([["Cage 4"], [], *timed(float)], "t.xlsx"),
    "xlsx without zeros": saved([HEADER, *((7 if v == "007" else v, *rest) for v, *rest in CLEAN)], "t.xlsx"),
    "xlsx time cells": saved(timed(time_cell), "t.xlsx"),
    "xlsx duration cells": saved(timed(lambda s: datetime.timedelta(seconds=s)), "t.xlsx"),
    "a table each": one_table_each,
    "corrected bouts": like_predict,
    "BORIS": boris,
    "DeepEthogram": lambda f: per_frame(f, "{}_labels.csv", ["", "background"], lambda i, m: [i, int(not any(m))]),
    "SimBA": lambda f: per_frame(f, "{}.csv", ["", "Nose_x", "Speed"], lambda i, _: [i, i + 0.5, i % 7]),
    "bare marks": lambda f: per_frame(f, "{}.csv", [], lambda *_: []),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_recordings(tmp_path_factory.mktemp("source"), SECONDS)


@pytest.fixture(scope="module")
def clean(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return prepare(source, folder / "data", labels=write_rows(folder / "t.csv", [HEADER, *CLEAN]), fps=FPS)


def contents(folder):
    """The rows with their labels. The table in seconds is as exact as its source, and so may differ."""
    return {path.name: path.read_bytes() for path in (folder / "shards.json", *folder.glob("data/*"))}


def test_the_clean_table_marks_the_right_rows(clean):
    shards = Shards.open(clean)
    assert shards.description.classes == ("background", "groom", "NA", "None")
    assert not shards.description.multi_label
    expected = {"groom": [*range(12, 35), *range(615, 651)], "NA": [*range(35, 40)], "None": [53]}
    assert marked_rows(shards, "007") == expected


@pytest.mark.parametrize("way", TYPED)
def test_the_shards_are_the_same_byte_for_byte(source, clean, tmp_path, way):
    assert contents(prepare(source, tmp_path / "data", labels=TYPED[way](tmp_path), fps=FPS)) == contents(clean)


def test_frames_under_a_plain_header_are_refused_until_the_unit_is_given(source, clean, tmp_path):
    labels = write_rows(tmp_path / "t.csv", timed(frame))
    with pytest.raises(ValueError, match=r"t.csv, row \d: the unit of the times is in doubt.*--times frames"):
        prepare(source, tmp_path / "data", labels=labels, fps=FPS)
    assert contents(prepare(source, tmp_path / "data", labels=labels, fps=FPS, times="frames")) == contents(clean)
