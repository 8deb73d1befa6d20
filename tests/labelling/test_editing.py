"""A labeller's edits are on disk at once, can be taken back, and outlive `prepare` and other processes."""

import subprocess
import sys

import numpy as np
import pytest
from datasets import load_dataset
from hypothesis import given
from hypothesis import strategies as st

import ssm_hf
from ssm_hf import InputError, Labeller, Shards
from ssm_hf.shards import editing
from tests.lab_builders import HEADER, marked_rows, prepare_pose_lab
from tests.labelling_builders import table
from tests.shard_builders import TOY_CLASSES, write_toy_shards

LABELS = [HEADER, ("m0", 1, 3, "rear"), ("m0", 3, 4, "dig"), ("m1", 1, 2, "rear")]
STRETCH = st.tuples(st.integers(0, 28), st.integers(1, 12), st.sampled_from([*TOY_CLASSES, "unscored", "new"]))
WRITER = """
import os, sys, pandas, ssm_hf
labeller = ssm_hf.Labeller.open(sys.argv[1], rater="Bo")
print(flush=True)
for row in range(25):
    labeller.add(pandas.DataFrame({"video": ["m2"], "start": row / 5, "end": row / 5 + 0.1, "label": "dig"}))
os._exit(0)
"""


@pytest.fixture
def data(tmp_path):
    return prepare_pose_lab(tmp_path, LABELS).path


def prepared_again(data):
    return prepare_pose_lab(data.parent, LABELS, overwrite=True)


@given(st.lists(st.tuples(st.lists(STRETCH, min_size=1, max_size=2), st.booleans()), min_size=1, max_size=4))
def test_undo_goes_back_through_every_state(tmp_path_factory, edits):
    data = write_toy_shards(tmp_path_factory.mktemp("toy"), train=1, validation=0, test=0, rows=30)
    labeller, states = Labeller.open(data), []
    for stretches, spot_check in edits:
        states.append(Shards.open(data))
        lines = (("train_0", start / 4, (start + rows) / 4, label) for start, rows, label in stretches)
        labeller.add(table(*lines), spot_check=spot_check)
    for before in reversed(states):
        assert len(labeller.undo())
        now = Shards.open(data)
        assert (now.lines, now.description) == (before.lines, before.description)
    assert labeller.undo().empty


def test_undo_restores_unwatched_time_and_exclusive_classes(data):
    labeller = Labeller.open(data)
    labeller.add(table(("m2", 1, 3, "rear"), ("m2", 2, 4, "dig")))
    assert labeller.shards.description.multi_label
    assert labeller.labels("m2").to_numpy().tolist() == [[1, 4, "background"], [1, 3, "rear"], [2, 4, "dig"]]
    assert labeller.undo().to_numpy().tolist() == [["m2", 1, 4]]
    assert labeller.labels("m2").empty and not Shards.open(data).description.multi_label


def test_undo_keeps_what_another_rater_said_elsewhere_and_follows_a_new_name(data):
    ann, bo = Labeller.open(data, rater="Ann"), Labeller.open(data, rater="Bo")
    ann.add(table(("m0", 2, 2.5, "background")))
    bo.add(table(("m0", 0, 0.5, "dig")))
    ann.rename("rear", "stand")
    ann.undo()
    assert marked_rows(bo.shards, "m0") == {"dig": [*range(5), *range(30, 40)], "stand": [*range(10, 30)]}
    assert set(bo.shards.label_table.query("added")["rater"]) == {"Bo"}


def test_two_processes_lose_nothing_of_each_other_though_one_never_closes(data):
    labeller = Labeller.open(data, rater="Ann")
    with subprocess.Popen([sys.executable, "-c", WRITER, data], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        for row in range(25):
            labeller.add(table(("m2", row / 5 + 0.1, row / 5 + 0.2, "rear")))
    assert other.returncode == 0
    expected = {"dig": [*range(0, 50, 2)], "rear": [*range(1, 50, 2)]}
    assert marked_rows(labeller.shards, "m2") == marked_rows(prepared_again(data), "m2") == expected


def test_what_a_kill_leaves_behind_does_not_stop_prepare(data):
    Labeller.open(data).add(table(("m2", 0, 1, "dig")))
    (data / ".k3_x9a0b.partial").mkdir()
    (data / ".k3_x9a0b.partial/labels.parquet").write_bytes(b"PAR1")
    assert marked_rows(prepared_again(data), "m2") == {"dig": [*range(10)]}


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_a_kill_during_a_rename_loses_no_bout(data, monkeypatch, writes):
    allowed, write = iter(range(writes)), editing.replace_file
    monkeypatch.setattr(editing, "replace_file", lambda *args, **kwargs: (next(allowed), write(*args, **kwargs)))
    with pytest.raises(StopIteration):
        Labeller.open(data).rename("rear", "stand")
    rows = marked_rows(Shards.open(data), "m0")
    assert rows.get("rear", rows.get("stand")) == [*range(10, 30)]


def test_a_later_behaviour_is_unscored_in_time_that_was_watched_before(data):
    labeller = Labeller.open(data)
    labeller.add(table(("m2", 0, 1, "background")))
    labeller.add_behaviour("groom")
    labeller.add(table(("m0", 0, 0.5, "Groom"), ("m0", 0.5, 1, "background")))
    for shards in (labeller.shards, prepared_again(data)):
        assert shards.description.action_names == ["dig", "rear", "groom"]
        assert marked_rows(shards, "m0") == {"groom": [*range(5)], "rear": [*range(10, 30)], "dig": [*range(30, 40)]}
        assert marked_rows(shards, "m0", -1) == {"groom": [*range(10, 50)]}
        assert marked_rows(shards, "m2", -1)["groom"] == [*range(50)]
    assert "m1" not in set(labeller.suggest(9)["video"])
    assert "m1" in set(labeller.suggest(9, behaviour="groom")["video"])


def test_new_names_and_merges_hold_for_the_users_files_after_preparing_again(data):
    labeller = Labeller.open(data, behaviours="typo,groom")
    labeller.rename("rear", "stand")
    labeller.rename("DIG", "Stand")
    labeller.rename("typo", "stand")
    labeller.rename("stand", "Stand")
    for shards in (labeller.shards, prepared_again(data)):
        assert shards.description.action_names == ["Stand", "groom"]
        assert marked_rows(shards, "m0") == {"Stand": [*range(10, 40)]}
        assert marked_rows(shards, "m0", -1).keys() == {"groom"}
    assert Labeller.open(data, behaviours="typo,groom").behaviours == ["Stand", "groom"]


def test_datasets_and_check_see_the_labels(data):
    with Labeller.open(data) as labeller:
        labeller.add(table(("m2", 0, 1, "dig")))
        assert ssm_hf.check(data)["videos"]["m2"]["split"] == "train"
    rows = load_dataset(str(data), cache_dir=str(data.parent / "cache"))["train"].filter(lambda r: r["video"] == "m2")
    np.testing.assert_array_equal([ids == [1] for ids in rows["labels"]], np.arange(50) < 10)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda labeller: labeller.add_behaviour(" Background"), "cannot be the name"),
        (lambda labeller: labeller.add_behaviour(" "), "cannot be the name"),
        (lambda labeller: labeller.rename("dig", "unscored"), "cannot be the name"),
        (lambda labeller: labeller.rename("fly", "dig"), "is no behaviour here. There are: dig, rear"),
        (lambda labeller: labeller.labels("m9"), "has no recording 'm9'"),
        (lambda labeller: labeller.suggest(-1), "no number of clips"),
        (lambda labeller: labeller.suggest(1, like=("m0", 90, 93)), "no stretch"),
        (lambda labeller: labeller.add(table(("m0", 0, 1, "dig"), ("m9", 0, 1, "dig"))), "has no recording"),
    ],
)
def test_a_wrong_call_changes_nothing(data, call, cause):
    before = Shards.open(data)
    with pytest.raises(InputError, match=cause):
        call(Labeller.open(data))
    assert (Shards.open(data).lines, Shards.open(data).description) == (before.lines, before.description)
