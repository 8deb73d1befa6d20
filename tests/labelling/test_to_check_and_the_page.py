"""Labels from to_check.csv join those that were made on the page."""

import pandas as pd
import pytest

import ssm_hf
from tests.lab_builders import HEADER, write_rows
from tests.recording_builders import walk, write_dlc


@pytest.fixture
def options(tmp_path):
    (tmp_path / "pose").mkdir()
    for seed, name in enumerate("abc"):
        write_dlc(tmp_path / "pose" / f"{name}.csv", walk(900, seed=seed, missing=0))
    options = {"fps": 30, "splits": write_rows(tmp_path / "splits.csv", [("video", "split"), ("c", "test")])}
    ssm_hf.prepare(tmp_path / "pose", tmp_path / "data", **options)
    with ssm_hf.Labeller.open(tmp_path / "data", behaviours=["social", "aggression"]) as labeller:
        lines = [("a", 0, 9, "background"), ("a", 1, 3, "social"), ("a", 5, 7, "aggression")]
        labeller.add(pd.DataFrame(lines, columns=list(HEADER)))
    return options


def test_no_stretch_of_a_test_recording_is_offered(tmp_path, options):
    model = ssm_hf.train(tmp_path / "data", tmp_path / "model", settings={"max_steps": 2, "track_copies": 0})
    offered = set(ssm_hf.predict(model, tmp_path / "pose", tmp_path / "results").to_check["video"])
    assert "b" in offered and "c" not in offered
    assert any("No test video has labels yet" in text for text in ssm_hf.check(tmp_path / "data")["warnings"])


def test_the_behaviours_keep_their_keys_and_spelling(tmp_path, options):
    labels = write_rows(tmp_path / "more.csv", [HEADER, ("b", 1, 2, "Aggression"), ("b", 3, 4, "allogrooming")])
    shards = ssm_hf.Shards.open(
        ssm_hf.prepare(tmp_path / "pose", tmp_path / "data", labels=labels, overwrite=True, **options)
    )
    assert shards.description.action_names == ["social", "aggression", "allogrooming"]
    first, second = (shards.targets(each) for each in sorted(shards.videos, key=lambda each: each.name))
    assert [first[20].argmax(), first[60].argmax(), second[15].argmax(), second[35].argmax()] == [1, 2, 2, 3]
