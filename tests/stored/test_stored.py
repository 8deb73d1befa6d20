"""What each released format stored must open whole, and give the scores that it gave then. Never rewrite the files."""

import json
import shutil
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest

import ssm_hf
from ssm_hf.description import Description
from ssm_hf.inference.loading import load_model
from ssm_hf.preparing.as_shards import as_shards
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.shards.folds import Fold
from ssm_hf.shards.provenance import seen_recordings
from tests.builders import scores_of

VERSIONS = sorted(Path(__file__).parent.glob("format*"))


def holding(name):
    """Runs a test on each format that has this fixture."""
    return pytest.mark.parametrize("stored", [v for v in VERSIONS if (v / name).exists()], ids=lambda v: v.name)


@holding("shards")
def test_shards_hold_their_rows_and_labels(stored, tmp_path):
    shards, expected = ssm_hf.Shards.open(stored / "shards"), np.load(stored / "expected.npz")
    assert shards.description.classes == ("background", "rear", "walk")
    assert np.array_equal(np.concatenate([shards.features(video) for video in shards.videos]), expected["features"])
    assert np.array_equal(np.concatenate([shards.targets(video) for video in shards.videos]), expected["targets"])
    plain = datasets.load_dataset(str(shutil.copytree(shards.path, tmp_path / "copy")), cache_dir=str(tmp_path))
    labels = [ids for split in ("train", "validation", "test") for ids in plain[split]["labels"]]
    assert labels == [np.flatnonzero(row > 0).tolist() for row in expected["targets"]]
    if stored.name != "format1":
        assert as_shards(plain.filter(lambda row: row["video"] != "m1")).description == shards.description


@holding("shards")
def test_a_recording_still_gives_the_features_that_were_trained_on(stored):
    shards = ssm_hf.Shards.open(stored / "shards")
    rows = stored_processor(shards.description).process(stored / "mouse.csv")
    np.testing.assert_allclose(rows.features, shards.features(shards.split("test")[0]), rtol=2e-3, atol=1e-3)


@holding("default")
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_checkpoint_gives_its_scores(stored, preset):
    expected = np.load(stored / "expected.npz")
    scores = scores_of(load_model(stored / preset), expected["features"]).stacked()
    np.testing.assert_allclose(scores, expected[preset], atol=1e-3)


@holding("default.onnx")
def test_an_export_gives_its_scores(stored):
    expected, detector = np.load(stored / "expected.npz"), ssm_hf.LiveDetector(stored / "default.onnx", ready_made=True)
    scores = [list(reading.detection.values()) for row in expected["features"] for reading in detector.step(row)]
    np.testing.assert_allclose(scores, expected["default"][:, 0], atol=1e-3)


@holding("default")
def test_a_checkpoint_cuts_the_bouts_that_it_cut_then(stored):
    expected = np.load(stored / "expected.npz")
    result = ssm_hf.Detector.from_pretrained(stored / "default")(expected["features"])
    if stored.name == "format1":
        assert result.hindsight is None
        return
    np.testing.assert_allclose(result.hindsight.values[:, 0], expected["hindsight"], atol=1e-3)
    for name, bouts in (("bouts", result.detected), ("live_bouts", result.live_bouts)):
        assert np.column_stack([bouts.class_id, bouts.start, bouts.stop]).tolist() == expected[name].tolist()


@holding("shards")
def test_shards_keep_what_format_2_added(stored):
    shards, is_new = ssm_hf.Shards.open(stored / "shards"), stored.name != "format1"
    assert [int((~shards.measured(video)).sum()) for video in shards.split("train")] == [10 * is_new, 0]
    others = [labels.spans().tolist() for video in shards.videos for labels in shards.other_raters(video).values()]
    assert others == [[[5, 13, 1]]] * is_new


@holding("shards/labels.parquet")
def test_shards_keep_what_format_3_added(stored, tmp_path):
    shards = ssm_hf.Shards.open(shutil.copytree(stored / "shards", tmp_path / "copy"))
    (video,), (unlabelled,) = shards.split("test"), shards.unlabelled
    assert (unlabelled.name, unlabelled.split) == ("m4", "test")
    assert (shards.origin(video).path, shards.origin(video).columns) == ("/tmp/lab/pose/m3.csv", {"treatment": "drug"})
    assert shards.prepare_arguments["rater"] == "ann"
    assert shards.label_table.query("added")[["rater", "use"]].drop_duplicates().to_numpy().tolist() == [
        ["cy", "truth"],
        ["cy", "spot check"],
    ]
    times = shards.times(video)
    np.testing.assert_allclose(times.frame_seconds, np.arange(120) / 30)
    rows = stored_processor(shards.description).rows_of_tracks(shards.tracks(video), times.frame_seconds, 30)
    np.testing.assert_allclose(rows.features, shards.features(video), rtol=2e-3, atol=1e-3)
    labelled = ssm_hf.add_labels(shards, pd.DataFrame({"video": ["m4"], "start": [0], "end": [1], "label": ["rear"]}))
    assert labelled.class_rows(labelled.split("test")[1]).tolist() == [0, 10, 0]


@holding("default")
def test_a_checkpoint_knows_what_it_was_trained_on(stored):
    shards, is_new = ssm_hf.Shards.open(stored / "shards"), stored.name != "format1"
    seen = seen_recordings(load_model(stored / "default").config.trained_on, Fold(shards, {"m0": "test"}), "test")
    assert len(seen) == is_new


@pytest.mark.parametrize("name", ["2d", "3d"])
def test_version_2_of_the_pose_features_gives_the_rows_that_it_gave(name):
    stored = Path(__file__).parent / "pose" / name
    processor = stored_processor(Description.from_dict(json.loads(stored.with_suffix(".json").read_bytes())))
    rows = processor.process(stored.with_suffix(".csv")).features
    np.testing.assert_allclose(rows, np.load(stored.with_suffix(".npy")), rtol=2e-3, atol=1e-3)
