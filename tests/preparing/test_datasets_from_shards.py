"""Our own shards, after `datasets` has filtered or mapped them."""

import numpy as np
import pytest
from datasets import load_dataset

from ssm_hf.description import Description
from ssm_hf.preparing.as_shards import as_shards
from ssm_hf.recipes import load_recipe
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Shards
from ssm_hf.shards.writer import LabelledRecording, write_shards
from tests.shard_builders import TOY_CLASSES, toy_video


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    videos = []
    for seed, split in enumerate(("train", "train", "validation", "test")):
        features, targets = toy_video(seed, rows=40)
        targets[:2], targets[2:4, 3] = -1, -1
        labels, measured = RowLabels.from_targets(targets), np.arange(40) != 30
        videos.append(LabelledRecording(f"v{seed}", features.copy, labels, split, f"rat {seed}", measured))
    description = Description(TOY_CLASSES, 5, {"pose": 8}, 0, extractor={"kind": "pose"}, credit="A lab")
    folder = tmp_path_factory.mktemp("toy") / "data"
    return Shards.open(write_shards(folder, description, videos, recipe=load_recipe("thumos")))


@pytest.fixture(scope="module")
def rows(shards):
    return load_dataset(str(shards.path), cache_dir=str(shards.path.parent / "cache"))


def test_they_come_back_whole_from_a_shuffle_a_map_and_the_disk(shards, rows, tmp_path):
    rows.shuffle(0).map(lambda row: {"extra": 1}).save_to_disk(tmp_path / "saved")
    again = as_shards(tmp_path / "saved")
    assert (again.description, again.recipe, again.videos) == (shards.description, shards.recipe, shards.videos)
    for video in shards.videos:
        for part in (Shards.features, Shards.targets, Shards.measured):
            assert np.array_equal(part(again, video), part(shards, video))


def test_rows_filtered_out_before_a_map_cut_their_video(shards, rows):
    again = as_shards(rows.filter(lambda row: row["video"] != "v0" or not 10 <= row["row"] < 12).map(dict))
    assert [(v.name, v.rows, v.group) for v in again.split("train")[:2]] == [
        ("v0@0", 10, "rat 0"),
        ("v0@12", 28, "rat 0"),
    ]
    assert again.description == shards.description


def test_mapped_features_are_no_longer_said_to_be_the_extractors(shards, rows):
    again = as_shards(rows.map(lambda row: {"features": row["features"][::-1]}))
    assert (again.description.classes, again.description.extractor) == (TOY_CLASSES, None)
    assert np.array_equal(again.features(again.videos[0]), shards.features(shards.videos[0])[:, ::-1])


def test_they_come_back_whole_when_they_are_streamed(shards):
    again = as_shards(load_dataset(str(shards.path), streaming=True).filter(lambda row: row["video"] != "v1"))
    assert (again.description, again.recipe) == (shards.description, shards.recipe)
    assert [video.name for video in again.videos] == ["v0", "v2", "v3"]
    assert np.array_equal(again.targets(again.videos[0]), shards.targets(shards.videos[0]))


def test_no_column_hides_anything_in_its_type(rows):
    assert rows["train"].features["row"].id is None
    assert "A lab" in rows["train"].info.description
