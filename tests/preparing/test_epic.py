import csv
import json

import numpy as np
import pytest

from ssm_hf import InputError, Shards, prepare
from ssm_hf.formats.annotations.epic_kitchens import read_epic
from ssm_hf.formats.benchmark_files import NearbyFiles
from ssm_hf.inference.detector import Detector
from ssm_hf.metrics.segments import predict_segments, segments_of
from ssm_hf.preparing.segment_targets import whole_rows
from tests.benchmark_builders import write_lines, write_lmdb
from tests.shard_builders import save_array

HEADER = "narration_id,video_id,start_timestamp,stop_timestamp,start_frame,verb_class,noun_class"
STARTS = {"P18_01_0": 0.5, "P18_01_1": 3.0, "P18_01_2": 4.2, "P18_01_3": 5.99}


@pytest.fixture(scope="module")
def rulstm(real_data):
    folder = real_data / "formats/ek100/rulstm"
    return read_epic(NearbyFiles(folder), folder)


@pytest.fixture(scope="module")
def official(real_data, tmp_path_factory):
    """The official files alone. The training file is not among the real ones, so RULSTM's stands in for its labels."""
    folder, formats = tmp_path_factory.mktemp("official"), real_data / "formats/ek100"
    rows = csv.reader((formats / "rulstm/training.csv").read_text().splitlines())
    pairs = {(row[4], row[5]): f"{row[0]},{row[1]},00:00:01.00,00:00:02.00,0,{row[4]},{row[5]}" for row in rows}
    write_lines(folder / "EPIC_100_train.csv", [HEADER, *pairs.values()])
    return read_epic(NearbyFiles(folder, formats / "official"), folder)


@pytest.mark.parametrize("source", ["rulstm", "official"])
def test_either_source_gives_the_published_classes_and_subsets(real_data, request, source):
    annotations = request.getfixturevalue(source)
    published = json.loads((real_data / "formats/thumos/data_info.json").read_text())["EK100"]["class_names"]
    assert list(annotations.classes) == published
    assert [len(factor["names"]) for factor in annotations.factors.values()] == [98, 301]
    tested = annotations.segments.query("split == 'test'")
    assert len(tested) == 9_668
    assert tested[["unseen", "tail_verb", "tail_noun", "tail_action"]].sum().tolist() == [1_065, 1_760, 1_900, 3_105]
    assert tested.set_index("id").loc["P01_11_1", ["verb", "noun", "action"]].tolist() == [2, 3, 1_217]


def test_rulstm_allows_an_earlier_row_for_391_segments_and_never_a_later(rulstm, official):
    theirs, ours = (a.segments.query("split == 'test'").sort_values("id")["start"] for a in (official, rulstm))
    earlier = whole_rows(theirs - 1, 4) - whole_rows(ours - 1, 4)
    assert np.bincount(earlier).tolist() == [9_668 - 391, 391]
    assert (official.segments["split"] == "challenge").sum() == 13_092


def write_source(folder, frames):
    """Eight seconds of four videos as an LMDB, with official files whose frame numbers would mislead."""
    write_lmdb(folder / "rgb", dict.fromkeys(["P01_01", "P01_02", "P18_01", "P40_01"], frames))
    training = [
        f"{video}_{i},{video},00:00:0{i}.00,00:00:0{i}.90,999,{i % 2},{i}"
        for video in ("P01_01", "P01_02")
        for i in range(7)
    ]
    write_lines(folder / "EPIC_100_train.csv", [HEADER, *training])
    tested = [f"{name},P18_01,00:00:0{start:.2f},00:00:0{start + 0.5:.2f},999,1,3" for name, start in STARTS.items()]
    write_lines(folder / "EPIC_100_validation.csv", [HEADER, *tested])
    header = "narration_id,video_id,start_timestamp,stop_timestamp"
    write_lines(folder / "EPIC_100_test_timestamps.csv", [header, "P40_01_0,P40_01,00:00:02.00,00:00:03.00"])
    write_lines(folder / "EPIC_100_unseen_participant_ids_validation.csv", ["participant_id", "P18"])
    return folder


@pytest.fixture
def source(tmp_path):
    return write_source(tmp_path / "source", np.ones((240, 4)))


def test_segments_are_placed_by_time_and_follow_their_video_into_validation(source, tmp_path):
    shards = Shards.open(prepare(source, tmp_path / "out"))
    segments = shards.segments.set_index("id")
    assert shards.recipe.name == "ek100"
    assert segments.loc[list(STARTS), "row"].tolist() == [-3, 7, 11, 18]
    assert segments["split"].value_counts().to_dict() == {"train": 7, "validation": 7, "test": 4, "challenge": 1}
    assert segments["unseen"].sum() == 4
    action = segments.loc["P18_01_1", "action"]
    assert shards.description.classes[action] == "verb_1 noun_3"
    assert np.flatnonzero(shards.targets(shards.split("test")[0])[:, action]).tolist() == [
        2,
        3,
        12,
        13,
        16,
        17,
        18,
        23,
        24,
        25,
    ]
    assert segments.loc["P40_01_0", "action"] == -1
    assert (shards.targets(shards.split("challenge")[0]) == -1).all()


def test_rulstms_times_win_where_both_are_given(source, tmp_path):
    write_lines(source / "validation.csv", ["P18_01_1, P18_01, 0000000089, 0000000105, 1, 3, 5"])
    assert Shards.open(prepare(source, tmp_path / "out")).segments.set_index("id").loc["P18_01_1", "row"] == 6


def test_ready_made_targets_are_used_where_they_exist(source, tmp_path):
    for video in ("P01_01", "P01_02", "P18_01"):
        save_array(tmp_path / "lstr" / "rgb_kinetics_bninception" / f"{video}.npy", np.ones((32, 4)))
        save_array(tmp_path / "lstr" / "target_perframe" / f"{video}.npy", np.eye(8)[[5] * 32])
    shards = Shards.open(prepare(tmp_path / "lstr", tmp_path / "out", labels=source, recipe="ek100"))
    assert shards.class_rows(shards.split("test")[0]).tolist() == [0, 0, 0, 0, 0, 32, 0, 0]
    assert "challenge" not in set(shards.segments["split"])


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_no_frame_later_than_a_second_before_a_segment_changes_its_prediction(tmp_path, preset):
    from tests.builders import tiny_model

    frames = np.random.default_rng(0).normal(size=(240, 4))

    def verb_scores(changed_after_seconds):
        folder = tmp_path / str(changed_after_seconds)
        changed = frames + 5 * (np.arange(240) / 30 > changed_after_seconds)[:, None]
        shards = Shards.open(prepare(write_source(folder / "source", changed), folder / "out"))
        model = tiny_model(shards.description, preset=preset, horizon_seconds=shards.recipe.settings["horizon_seconds"])
        table = segments_of(shards, "test")
        made = predict_segments(Detector(model).score_split(shards, "test"), table)
        return dict(zip(table["id"], made["verb"], strict=True))

    unchanged = verb_scores(99)
    for name, start in STARTS.items():
        np.testing.assert_array_equal(verb_scores(start - 1)[name], unchanged[name])
        if start > 2:
            assert (verb_scores(start - 1.3)[name] != unchanged[name]).any()


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("validation.csv", ["a,P18_01,90,60,1,3,5"], r"validation.csv, row 1: .* end before the start"),
        ("validation.csv", ["a,P18_01,30,60,-1,3,5"], r"validation.csv, row 1: .* not a whole number"),
        ("validation.csv", ["a,P18_01,30,60"], r"validation.csv: has 4 columns"),
        ("validation.csv", ["a,P01_01,30,60,1,3,5"], r"P01_01: is annotated in two splits"),
        ("validation.csv", ["P01_01_0,P18_01,30,60,1,3,5"], r"'P01_01_0' is listed twice"),
        ("EPIC_100_validation.csv", [HEADER], r"validation.csv: has no rows"),
        ("actions.csv", ["id,verb,noun,action", "0,0,0,take tap"], r"actions.csv: lacks .* 'P01_01_1'"),
        ("EPIC_100_video_info.csv", ["video_id,duration", "P01_01,4"], r"8.00 rows a second, not 4"),
    ],
)
def test_faulty_annotations_are_named(source, tmp_path, name, lines, message):
    write_lines(source / name, lines)
    with pytest.raises(InputError, match=message):
        prepare(source, tmp_path / "out")


def test_the_training_annotations_are_needed(source, tmp_path):
    (source / "EPIC_100_train.csv").unlink()
    with pytest.raises(InputError, match=r"neither training\.csv nor EPIC_100_train\.csv"):
        prepare(source, tmp_path / "out")
