"""Labels that are added to shards reach training and `datasets` at once, and are never lost."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from datasets import load_dataset
from hypothesis import given
from hypothesis import strategies as st

import ssm_hf
from ssm_hf import InputError, Shards, add_labels
from ssm_hf.outputs import locked, partial_path
from ssm_hf.shards import editing
from tests.lab_builders import HEADER, marked_rows, prepare_pose_lab
from tests.like_windows import forbid_moving_what_is_open
from tests.shard_builders import TOY_CLASSES, write_toy_shards

LABELS = [HEADER, ("m0", 1, 3, "rear"), ("m1", 1, 2, "rear")]
SPLITS = [("video", "split"), ("m0", "train"), ("m1", "validation"), ("m2", "test")]


def table(*lines):
    return pd.DataFrame(lines, columns=list(HEADER))


@pytest.fixture
def shards(tmp_path):
    return prepare_pose_lab(tmp_path, LABELS, SPLITS)


def loaded(shards):
    """The ids of each row's classes as `datasets` gives them, by split."""
    rows = load_dataset(str(shards.path), cache_dir=str(shards.path.parent / "cache"))
    return {name: list(split["labels"]) for name, split in rows.items()}


def active_ids(shards):
    return {
        name: [np.flatnonzero(row > 0).tolist() for video in members for row in shards.targets(video)]
        for name, members in shards.parts.items()
    }


STRETCH = st.tuples(st.integers(0, 28), st.integers(1, 12), st.sampled_from([*TOY_CLASSES, "unscored"]))


@given(st.lists(STRETCH, min_size=1, max_size=5))
def test_each_stretch_has_what_was_last_said_of_it(tmp_path_factory, edits):
    shards = Shards.open(write_toy_shards(tmp_path_factory.mktemp("toy"), train=1, validation=0, test=0, rows=30))
    expected = shards.targets(shards.videos[0])
    for start, rows, label in edits:
        shards = add_labels(shards, table(("train_0", start / 4, (start + rows) / 4, label)))
        expected[start : start + rows] = -1 if label == "unscored" else np.array(TOY_CLASSES) == label
    np.testing.assert_array_equal(shards.targets(shards.recordings[0]), expected)


def test_datasets_gives_the_new_labels_also_after_it_has_cached_the_old(shards, monkeypatch):
    assert list(before := loaded(shards)) == ["train", "validation", "unlabelled"]
    forbid_moving_what_is_open(monkeypatch)
    shards.features(shards.videos[0])
    new = add_labels(shards, table(("m0", 2, 2.5, "Dig"), ("m2", 0, 1, "REAR"), ("m2", 1, 2, "background")), rater="al")
    monkeypatch.undo()
    assert marked_rows(new, "m0") == {"rear": [*range(10, 20), *range(25, 30)], "Dig": [*range(20, 25)]}
    assert new.targets(new.split("test")[0])[5::10, :2].tolist() == [[0, 1], [1, 0], *[[-1, -1]] * 3]
    assert loaded(new) == active_ids(new) != before
    assert set(new.label_table.query("added")["rater"]) == {"al"}
    assert "`Dig`" in (new.path / "README.md").read_text()
    assert marked_rows(shards, "m0") == {"rear": [*range(10, 30)]}


def test_labels_that_overlap_make_the_classes_independent_in_every_recording(tmp_path):
    shards = prepare_pose_lab(
        tmp_path, [HEADER, ("m0", 1, 1.98, "rear"), ("m0", 1.98, 1.99, "dig"), ("m1", 1, 2, "dig")]
    )
    assert marked_rows(shards, "m0") == {"dig": [19], "rear": [*range(10, 19)]}
    new = add_labels(shards, table(("m1", 1, 3, "rear"), ("m1", 2, 4, "dig")))
    assert marked_rows(new, "m0") == {"dig": [19], "rear": [*range(10, 20)]}
    assert marked_rows(new, "m1") == {"dig": [*range(20, 40)], "rear": [*range(10, 30)]}
    assert loaded(new) == active_ids(new)


def test_spot_checks_are_never_trained_on_and_replace_no_label(shards):
    new = add_labels(shards, table(("m0", 2, 4, "rear"), ("m2", 0, 1, "rear")), spot_check=True)
    assert marked_rows(new, "m0") == {"rear": [*range(10, 20)]}
    assert marked_rows(new, "m0", -1) == {"rear": [*range(20, 40)]}
    assert [video.name for video in new.unlabelled] == ["m2"]
    assert set(shards.lines["m0"]) < set(new.lines["m0"])


def test_preparing_again_keeps_added_labels_over_the_files_and_for_a_recording_that_is_gone(shards, tmp_path):
    add_labels(shards, table(("m0", 1, 2, "unscored"), ("m0", 2, 2.5, "dig"), ("m2", 0, 1, "rear")))
    added = add_labels(shards, table(("m1", 4, 5, "rear")), spot_check=True).label_table.query("added")
    (tmp_path / "source/m2.csv").rename(tmp_path / "m2.csv")
    longer = [HEADER, ("m0", 0, 4, "rear"), ("m1", 1, 2, "Dig")]
    again = Shards.open(ssm_hf.prepare(out=shards.path, overwrite=True, **shards.prepare_arguments))
    assert again.label_table.query("added").to_numpy().tolist() == added.to_numpy().tolist()
    (tmp_path / "m2.csv").rename(tmp_path / "source/m2.csv")
    again = prepare_pose_lab(tmp_path, longer, SPLITS, overwrite=True)
    assert marked_rows(again, "m0") == {"rear": [*range(10), *range(25, 40)], "dig": [*range(20, 25)]}
    assert marked_rows(again, "m2") == {"rear": [*range(10)]}
    assert loaded(again) == active_ids(again)


@pytest.mark.parametrize("mishap", ["rows are damaged", "killed between the moves"])
def test_added_labels_outlive_a_mishap(shards, tmp_path, mishap):
    add_labels(shards, table(("m2", 0, 1, "rear")))
    if mishap == "rows are damaged":
        (shards.path / shards.videos[0].files[0]).write_bytes(b"")
    else:
        partial_path(shards.path).mkdir()
        shutil.move(shards.path, partial_path(shards.path) / "ssm-hf-old")
    assert marked_rows(prepare_pose_lab(tmp_path, LABELS, SPLITS, overwrite=True), "m2") == {"rear": [*range(10)]}


def test_a_table_that_cannot_be_read_is_not_replaced(shards, tmp_path):
    (shards.path / "labels.parquet").write_bytes(b"PAR1 half")
    with pytest.raises(InputError, match=r"labels\.parquet: is missing, cut off"):
        prepare_pose_lab(tmp_path, LABELS, SPLITS, overwrite=True)
    assert (shards.path / "labels.parquet").read_bytes() == b"PAR1 half"


def test_after_a_kill_training_has_the_label_and_datasets_gives_no_old_one(shards, monkeypatch):
    def kill(*_):
        raise KeyboardInterrupt

    loaded(shards)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(editing, "write_rows", kill)
        add_labels(shards, table(("m0", 1, 2, "background")))
    assert marked_rows(Shards.open(shards.path), "m0") == {"rear": [*range(20, 30)]}
    with pytest.raises(FileNotFoundError, match="labels-are-being-changed"):
        loaded(shards)
    with pytest.raises(InputError, match="unfinished"):
        ssm_hf.publish(shards.path, "org/name", dry_run=True)
    new = add_labels(shards, table(("m1", 3, 4, "rear")))
    assert loaded(new) == active_ids(new)


def test_an_edited_card_stays_and_an_old_ethogram_goes(shards):
    ssm_hf.check(shards.path)
    (shards.path / "README.md").write_text("mine")
    add_labels(shards, table(("m2", 0, 1, "dig")))
    assert (shards.path / "README.md").read_text() == "mine"
    assert not (shards.path / "ethogram.png").exists()


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (table(("m9", 0, 1, "rear")), "has no recording 'm9'"),
        (table(("m0", 2, 1, "rear")), "2 to 1 is no stretch"),
        (table(("m0", 90, 120, "rear")), "90 to 120 is no stretch"),
        (table(("m0", "soon", 1, "rear")), "nan to 1 is no stretch"),
        (table(("m0", 0, 1, "rear"), ("m0", 1, 2, None)), "has no label"),
        (table(("m0", 0, 1, "rear")).drop(columns="end"), "no column 'end'"),
    ],
)
def test_a_wrong_table_changes_nothing(shards, lines, cause):
    with pytest.raises(InputError, match=cause):
        add_labels(shards, lines)
    assert Shards.open(shards.path).lines == shards.lines


def test_labels_are_refused_where_they_would_be_lost(shards):
    with locked(shards.path), pytest.raises(InputError, match="another command is writing"):
        add_labels(shards, table(("m0", 0, 1, "rear")))
    with pytest.raises(InputError, match="an earlier ssm-hf"):
        add_labels(Path(__file__).parents[1] / "stored/format2/shards", table(("m0", 0, 1, "rear")))
