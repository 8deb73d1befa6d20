"""A lab's ordinary slips and habits give the right shards, or a message that names the cause."""

import numpy as np
import openpyxl
import pytest

from ssm_hf.errors import InputError
from ssm_hf.preparing.prepare import prepare
from ssm_hf.shards.store import Shards
from tests.lab_builders import HEADER, marked_rows, prepare_lab, write_rows
from tests.recording_builders import walk


def prepared(folder, rows, **options):
    source = write_rows(folder / "source/a.csv", rows).parent
    labels = write_rows(folder / "labels.csv", [HEADER, ("a", 1, 2, "eat")])
    return Shards.open(prepare(source, folder / "data", labels=labels, **options))


def test_an_actigraphs_counts_and_a_switch_are_channels_and_its_clock_may_count_days(tmp_path):
    counts = np.random.default_rng(0).integers(0, 500, 100)
    rows = [(at / 20 / 86_400, count, at > 90, at // 30) for at, count in enumerate(counts)]
    shards = prepared(tmp_path, [("time (days)", "Activity", "door", "class"), *rows])
    assert shards.description.extractor["channels"] == ["Activity", "door"]
    assert (shards.videos[0].rows, marked_rows(shards, "a")) == (50, {"eat": [*range(10, 20)]})


def test_a_row_of_totals_is_no_track(tmp_path):
    header = ("track", "frame_idx", *(f"{part}.{axis}" for part in ("nose", "tail") for axis in ("x", "y", "score")))
    rows = np.c_[np.arange(90), walk(90, 1, 2, missing=0).reshape(90, -1)]
    shards = prepared(tmp_path, [header, *(("track_0", *row) for row in rows), ("Total", *rows.sum(0))], fps=30)
    assert shards.videos[0].rows == 30


def test_a_misspelt_clock_is_refused(tmp_path):
    with pytest.raises(InputError, match="--column time=clok: neither"):
        prepare_lab(tmp_path, [("a", 1, 2, "eat")], column="time=clok")


def test_names_match_whatever_parts_their_words_and_pads_their_numbers(tmp_path):
    shards = prepare_lab(tmp_path, [("Rat 4", 0, 1, "eat"), ("m1_2", 0, 1, "eat")], {"rat_04": 2, "m12": 2})
    assert [video.name for video in shards.videos] == ["rat_04"]


def test_a_rate_that_cuts_every_recording_short_is_refused_and_one_short_recording_is_not(tmp_path):
    rows = [(name, start, start + 0.5, "eat") for name in "abc" for start in range(10)]
    with pytest.raises(InputError, match=r"as do 15 of the 30 segments.*--fps"):
        prepare_lab(tmp_path, rows, dict.fromkeys("abc", 10), fps=60)
    assert len(prepare_lab(tmp_path, rows, {"a": 2, "b": 10, "c": 10}).videos) == 3


def test_minus_one_in_a_column_of_labels_is_unscored(tmp_path):
    rows = [("frame", "label"), *((at, -1 if at < 30 else "eat") for at in range(300))]
    assert marked_rows(prepare_lab(tmp_path, write_rows(tmp_path / "a.csv", rows)), "a", -1) == {"eat": [*range(10)]}


def test_behaviours_in_front_of_the_keypoints_get_their_cause(tmp_path):
    rows = [("", "Attack", "Nose_x", "Nose_y", "Nose_p"), *((at, at // 5, at, 2.5, 0.9) for at in range(10))]
    project = write_rows(tmp_path / "targets_inserted/a.csv", rows).parent
    with pytest.raises(InputError, match="0/1 columns must come last"):
        prepare(project, tmp_path / "data", labels=project, fps=30)


def test_the_test_videos_on_a_second_sheet_are_not_trained_on(tmp_path):
    book = openpyxl.Workbook()
    for name, split in (("a", "train"), ("b", "test")):
        sheet = book.create_sheet(split)
        sheet.append(["video", "split"])
        sheet.append([name, split])
    book.save(tmp_path / "splits.xlsx")
    with pytest.raises(InputError, match=r"several sheets \(train, test\)"):
        prepare_lab(tmp_path, [(name, 0, 1, "eat") for name in "ab"], {"a": 2, "b": 2}, splits=tmp_path / "splits.xlsx")


def test_recordings_whose_names_sort_first_move_no_earlier_one(tmp_path):
    def splits(folder, names):
        rows = [(name, 0, 0.5, "eat") for name in names]
        return {v.name: v.split for v in prepare_lab(folder, rows, dict.fromkeys(names, 1), overwrite=True).videos}

    before = splits(tmp_path, ["drug1", "drug2", "drug3"])
    everything = ["control1", "control2", *before]
    assert not before.items() <= splits(tmp_path / "afresh", everything).items()
    assert before.items() <= splits(tmp_path, everything).items()
