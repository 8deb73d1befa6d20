"""A model knows its recordings under any name, and never takes them for new ones."""

import json
from dataclasses import replace

import numpy as np
import pytest

import ssm_hf
from ssm_hf import InputError, Shards
from ssm_hf.description import Description
from ssm_hf.shards.folds import with_unseen_validation
from ssm_hf.shards.provenance import with_recordings
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.writer import LabelledRecording, write_shards
from tests.builders import QUICK_TRAINING
from tests.shard_builders import TOY_CLASSES, toy_video

SETTINGS = QUICK_TRAINING | {"max_steps": 1}


def shards_of(folder, **splits):
    """Recordings by their seeds, and named for the folder, so that no name comes twice."""
    videos = [
        LabelledRecording(f"{folder.name}{seed}", features.copy, RowLabels.from_targets(targets), split)
        for split, seeds in splits.items()
        for seed, (features, targets) in zip(seeds, map(toy_video, seeds), strict=True)
    ]
    return Shards.open(write_shards(folder, Description(TOY_CLASSES, 4, {"features": 8}, background_class=0), videos))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    return ssm_hf.train(shards_of(folder / "secret", train=[1, 2], validation=[3]), folder / "m", settings=SETTINGS)


@pytest.mark.parametrize(("split", "seed"), [("test", 1), ("test", 3), ("validation", 2)])
def test_evaluate_refuses_what_the_model_has_seen(model, tmp_path, split, seed):
    with pytest.raises(InputError, match=f"its {split} split holds rat{seed}, which the model"):
        ssm_hf.evaluate(model, shards_of(tmp_path / "rat", **{split: [seed, 9]}), split=split)


def test_new_recordings_are_scored_and_no_name_is_stored(model, tmp_path):
    shards = shards_of(tmp_path / "rat", train=[1], validation=[3], test=[9])
    assert [ssm_hf.evaluate(model, shards, split=split)["videos"] for split in ("train", "validation", "test")] == [
        1
    ] * 3
    assert not any(f"secret{seed}" in path.read_text("latin-1") for path in model.iterdir() for seed in (1, 2, 3))


def test_fine_tuning_validates_on_none_of_them_and_remembers_them_all(model, tmp_path):
    shards = shards_of(tmp_path / "rat", train=[2, 5, 6, 7], validation=[1])
    trained_on = json.loads((model / "config.json").read_text())["trained_on"]
    dealt = with_unseen_validation(shards, trained_on)
    (held_out,) = dealt.split("validation")
    assert held_out.name in {"rat5", "rat6", "rat7"}
    np.testing.assert_allclose(dealt.features(held_out), toy_video(int(held_out.name[-1]))[0], atol=0.01)

    tuned = ssm_hf.train(shards, tmp_path / "tuned", start_from=model, settings={"max_steps": 1, "window_rows": 48})
    assert json.loads((tuned / "training.json").read_text())["videos"] == {"train": 4, "validation": 1}
    with pytest.raises(InputError, match="holds new3, new5, which"):
        ssm_hf.evaluate(tuned, shards_of(tmp_path / "new", test=[3, 5, 9]))


def test_an_animal_leaves_validation_with_all_of_its_recordings(tmp_path):
    shards = shards_of(tmp_path / "rat", train=[5], validation=[1, 6, 7])
    shards.videos = tuple(replace(v, group="twice" if v.name in ("rat1", "rat6") else None) for v in shards.videos)
    trained_on = with_recordings(None, shards, {"train": [video for video in shards.videos if video.name == "rat1"]})
    assert [video.name for video in with_unseen_validation(shards, trained_on).split("validation")] == ["rat7"]
