"""What is held out stays apart from what is trained on: labels from inputs, and groups and copies across splits."""

import shutil

import numpy as np
import pytest
from datasets import Dataset, DatasetDict

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.preparing.prepare import prepare
from ssm_hf.shards.folds import make_folds
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Shards
from ssm_hf.shards.writer import LabelledRecording, write_shards
from tests.lab_builders import FPS, HEADER, prepare_lab, write_recordings, write_rows
from tests.shard_builders import TOY_CLASSES, toy_video, write_lstr_source

NAMES = [f"r{number}" for number in range(8)]


def channels_kept(folder, rounding=0.001, **options):
    """Of noise, a column that codes the labels, and a switch that has nothing to do with them."""
    rng, seconds, lines = np.random.default_rng(0), np.arange(1600) / 20, []
    for name in "abc":
        bouts, codes = (2 + rng.uniform(1.5, 3.5, 24).cumsum()).reshape(-1, 2), rng.permutation(12) % 3
        truth = sum(
            (code + 1) * ((start <= seconds) & (seconds < end)) for (start, end), code in zip(bouts, codes, strict=True)
        )
        door = np.searchsorted(rng.uniform(1.5, 3.5, 24).cumsum(), seconds) % 2
        samples = np.column_stack([seconds, rng.normal(size=len(seconds)), truth, door]).round(3)
        write_rows(folder / f"rec/{name}.csv", [("time", "noise", "ground_truth", "door"), *samples.tolist()])
        written = ((bouts / rounding).round() * rounding).tolist()
        lines += [
            (name, *span, ("shake", "walk", "sit")[c], ("ann", "bo")[c // 2])
            for span, c in zip(written, codes, strict=True)
        ]
    labels = write_rows(folder / "labels.csv", [(*HEADER, "subject"), *lines])
    return Shards.open(prepare(folder / "rec", folder / "data", labels=labels, **options)).description.extractor[
        "channels"
    ]


@pytest.mark.parametrize("rounding", [0.001, 0.5, 1])
@pytest.mark.parametrize("options", [{}, {"rename": ["shake=active", "walk=active", "sit="]}, {"subject": "ann"}])
def test_a_label_column_is_no_input_however_the_labels_were_rounded_merged_or_chosen(tmp_path, rounding, options):
    assert channels_kept(tmp_path, rounding, **options) == ["noise", "door"]


def with_splits(folder, columns, **options):
    rows = [("video", *columns), *zip(NAMES, *columns.values(), strict=True)]
    options = {"splits": write_rows(folder / "splits.csv", rows)} | options
    return prepare_lab(folder, [(name, 0, 0.5, "eat") for name in NAMES], dict.fromkeys(NAMES, 1), **options)


SPLIT = ["train"] * 5 + ["test"] * 3
PAIRS = [f"p{number // 2}" for number in range(8)]


@pytest.mark.parametrize("column", ["cage", "Litter no.", "pair_id", "Home cage"])
def test_a_column_that_looks_like_a_grouping_is_not_divided_unless_the_user_says_that_it_is_none(tmp_path, column):
    columns = {"split": SPLIT, column: PAIRS}
    with pytest.raises(InputError, match=r"'p2' is in both train \(r4\) and test \(r5\).*--column group=NAME"):
        with_splits(tmp_path, columns)
    with pytest.raises(InputError, match=r"'p2' is in both.*one split\.$"):
        with_splits(tmp_path, columns, column=f"group={column}")
    assert len(with_splits(tmp_path, columns, column="group=none").split("test")) == 3


@pytest.mark.parametrize(("column", "option"), [("cage", None), ("Wurf", "group=wurf")])
def test_a_cage_stays_on_one_side_of_validation_and_of_every_fold(tmp_path, column, option):
    shards = with_splits(tmp_path, {column: PAIRS}, column=option)
    for each in (shards, *make_folds(shards, 2)):
        splits = {video.name: video.split for video in each.videos}
        assert [splits[name] for name in NAMES[::2]] == [splits[name] for name in NAMES[1::2]]
        assert len(set(splits.values())) > 1


def test_further_columns_are_plain_facts(tmp_path):
    facts = {"treatment": ["saline", "drug"] * 4, "age": [8] * 8, "age group": ["old", "young"] * 4, "cage": ["A"] * 8}
    assert {video.group for video in with_splits(tmp_path, {"split": SPLIT} | facts).videos} == {None}


@pytest.mark.parametrize("arms", [["Control"] * 2 + ["1 mg", "5 mg"] * 3, ["A", "B"] * 4, ["cno", "water"] * 4])
def test_a_studys_arms_are_not_taken_for_groups_unless_the_user_says_so(tmp_path, arms):
    columns = {"group": arms, "animal": NAMES}
    with pytest.raises(InputError, match="look like a study's arms"):
        with_splits(tmp_path, columns)
    assert {video.group for video in with_splits(tmp_path, columns, column="group=none").videos} == set(NAMES)
    confirmed = with_splits(tmp_path, {"group": arms}, column="group=group", overwrite=True)
    assert {video.group for video in confirmed.videos} == set(arms)


def test_two_animals_with_many_recordings_are_groups(tmp_path):
    assert {video.group for video in with_splits(tmp_path, {"group": ["rat1", "rat2"] * 4}).videos} == {"rat1", "rat2"}


def recordings(names, **columns):
    features = [np.random.default_rng(int(name[1])).normal(size=(8, 2)) for name in names]
    return Dataset.from_dict({"video": names, "features": features, "labels": [[0, 1] * 4] * len(names), **columns})


def test_every_column_of_a_data_set_that_groups_it_counts(tmp_path):
    train, test = recordings(NAMES[:2], cage=["c1", "c2"]), recordings(NAMES[2:3], cage=["c2"])
    with pytest.raises(InputError, match=r"the cage 'c2' is in both train \(r1\) and test \(r2\)"):
        prepare(DatasetDict(train=train, test=test), tmp_path / "data", fps=4)
    with pytest.raises(InputError, match="look like a study's arms"):
        prepare(recordings(NAMES[:2], group=["sham", "lesion"]), tmp_path / "data", fps=4)


def test_a_file_that_was_saved_twice_is_on_one_side_whatever_groups_it_was_given(tmp_path):
    source = write_recordings(tmp_path / "source", dict.fromkeys(NAMES, 1))
    shutil.copy(source / "r0.csv", source / "r5.csv")
    labels = write_rows(tmp_path / "t.csv", [HEADER, *((name, 0, 0.5, "eat") for name in NAMES)])
    splits = write_rows(tmp_path / "splits.csv", [("video", "split"), ("r0", "train"), ("r5", "validation")])
    with pytest.raises(InputError, match=r"twice-saved recording 'r0' is in both train \(r0\) and validation \(r5\)"):
        prepare(source, tmp_path / "data", labels=labels, splits=splits, fps=FPS)
    write_rows(splits, [("video", "group"), *((name, f"animal {name}") for name in NAMES)])
    shards = Shards.open(prepare(source, tmp_path / "data", labels=labels, splits=splits, fps=FPS))
    for each in (shards, *make_folds(shards, 2), *make_folds(shards, 7)):
        assert len({video.split for video in each.videos if video.name in ("r0", "r5")}) == 1


def test_copies_in_stored_shards_tie_their_groups_together_in_every_fold(tmp_path):
    videos = []
    for number, seed in enumerate([0, 1, 2, 0, 4, 5, 6, 7]):
        features, targets = toy_video(seed)
        videos.append(
            LabelledRecording(NAMES[number], features.copy, RowLabels.from_targets(targets), group=PAIRS[number])
        )
    shards = Shards.open(write_shards(tmp_path, Description(TOY_CLASSES, 4, {"features": 8}, 0), videos))
    for fold in make_folds(shards, 3):
        assert len({video.split for video in fold.videos if video.name in NAMES[:4]}) == 1


@pytest.mark.parametrize(
    ("columns", "message"), [({"split": SPLIT}, "test on r5, r6, r7"), ({"animal": PAIRS}, "give groups to r")]
)
def test_overwriting_without_the_earlier_splits_is_refused(tmp_path, columns, message):
    before = with_splits(tmp_path, columns).videos
    with pytest.raises(InputError, match=f"--overwrite: the earlier shards {message}"):
        with_splits(tmp_path, columns, splits=None, overwrite=True)
    assert Shards.open(tmp_path / "data").videos == before


def test_a_test_video_leaves_the_test_split_only_if_the_table_says_so(tmp_path):
    with_splits(tmp_path, {"split": SPLIT})
    with pytest.raises(InputError, match="test on r7,"):
        with_splits(tmp_path, {"split": [*SPLIT[:-1], ""]}, overwrite=True)
    assert len(with_splits(tmp_path, {"split": [*SPLIT[:-1], "train"]}, overwrite=True).split("test")) == 2


def test_a_published_layout_is_not_overwritten_without_the_earlier_splits(tmp_path):
    source = write_lstr_source(tmp_path / "source")
    name = Shards.open(prepare(source, tmp_path / "data")).split("train")[0].name
    splits = write_rows(tmp_path / "splits.csv", [("video", "split"), (name, "test")])
    prepare(source, tmp_path / "data", splits=splits, overwrite=True)
    with pytest.raises(InputError, match=f"test on {name}"):
        prepare(source, tmp_path / "data", overwrite=True)
