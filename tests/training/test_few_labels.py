"""Training on a few clips of simulated recordings."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import ssm_hf
from ssm_hf import Labeller, Shards, SSMModel
from ssm_hf.shards.folds import make_folds
from ssm_hf.training.defaults import few_label_settings
from ssm_hf.training.few_labels import Teacher
from ssm_hf.training.plan import Plan
from ssm_hf.training.settings import build_arguments
from ssm_hf.training.windows import Windows
from tests.labelling_builders import BEHAVIOURS, Study, table
from tests.shard_builders import write_toy_shards

SMALL = {"max_steps": 80, "hidden_size": 16, "hindsight_size": 16, "memory_rows": 0, "stem_branches": 1}
SMALL |= {"window_rows": 64, "per_device_train_batch_size": 8, "learning_rate": 0.02, "disable_tqdm": True}


def labelled(study, rounds=3):
    labeller = Labeller.open(study.data, behaviours=BEHAVIOURS, seed=0)
    study.label(labeller, rounds)
    return labeller


def windows_of(shards, folder, **settings):
    plan = Plan.of(shards, None, None, SMALL | {"max_steps": 25} | settings, None, (), 0)
    windows = Windows(shards, shards.split("train"), plan.model.config, build_arguments(folder, 0, plan.settings))
    return [windows[index] for index in range(len(windows))]


def test_whole_labels_train_as_they_always_did(tmp_path):
    shards = Shards.open(write_toy_shards(tmp_path))
    assert few_label_settings(shards, shards.split("train")) == {}


def test_every_window_holds_labels(tmp_path):
    labeller = Labeller.open(Study(tmp_path).data)
    labeller.add(table(("r0", 0, 1, "walk"), ("r1", 100, 103, "background"), ("r2", 299, 300, "rear")))
    labels = np.stack([window["labels"] for window in windows_of(labeller.shards, tmp_path, guess_share=0)])
    assert (labels == 1).any(axis=(1, 2)).all() and (labels == 1).any(axis=(0, 1)).all()


def test_nothing_that_is_held_out_reaches_a_window(tmp_path):
    study = Study(tmp_path, ["train", "train", "validation", "test"])
    labeller = labelled(study, 2)
    labeller.add(table(("r0", 30, 200, "background")), spot_check=True)
    before = windows_of(labeller.shards, tmp_path)
    labeller.add(table(("r2", 0, 300, "rear"), ("r3", 0, 300, "rear")))
    labeller.add(table(("r0", 30, 200, "rear")), spot_check=True)
    for name in ("r2", "r3"):
        np.save(study.source / f"{name}.npy", 5 + np.load(study.source / f"{name}.npy")[:900])
    after = windows_of(Shards.open(study.prepare()), tmp_path)
    order = [Shards.open(study.data).description.classes.index(name) for name in ("background", *BEHAVIOURS)]
    for old, new in zip(before, after, strict=True):
        np.testing.assert_array_equal(old["features"], new["features"])
        np.testing.assert_array_equal(old["labels"], new["labels"][:, order])


def test_the_teacher_fills_in_only_what_nobody_has_spoken_of(tmp_path):
    labeller = labelled(Study(tmp_path), 1)
    labeller.add(table(("r0", 0, 10, "background"), ("r0", 10, 20, "walk"), ("r0", 20, 30, "unscored")))
    labeller.add(table(("r0", 30, 40, "walk")), spot_check=True)
    labeller.add_behaviour("dig")
    labeller.add(table(("r1", 0, 10, "dig")))
    shards = labeller.shards
    recording = shards.split("train")[0]
    filled = Teacher(shards, shards.split("train"), 0).filled(recording, np.arange(1200), shards.targets(recording))
    assert (filled[:40, 1:3] == 0).all() and filled[:40, 0].min() > 0.5
    assert (filled[40:80] == [0, 1, 0, 0]).all() and (filled[80:160] == -1).all()
    assert filled[160:].min() >= 0 and filled[160:].sum(axis=1) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("splits", "overlap"), [(["train", "test"], False), (["train", "train", "validation", "test"], True)]
)
def test_clips_train_a_model_that_never_asks_for_them_again(tmp_path, splits, overlap):
    study = Study(tmp_path, splits, overlap=overlap)
    shards, tested = labelled(study).shards, f"r{len(splits) - 1}"
    model = SSMModel.from_pretrained(ssm_hf.train(study.data, tmp_path / "model", settings=SMALL))
    assert json.loads((tmp_path / "model/training.json").read_text())["best_step"] == 80 and not model.config.events
    result = ssm_hf.Detector(model)(study.source / f"{tested}.npy")
    assert average_precision_score(study.truth[tested], result.hindsight.values[:, 0, 1:]) > 0.75
    assert result.totals["total_seconds"][0] == pytest.approx(study.truth[tested][:, 0].sum() / 4, rel=0.2)

    (study.source / "r0.npy").rename(tmp_path / "copy.npy")
    asked = ssm_hf.predict(model, tmp_path / "copy.npy", tmp_path / "results").to_check
    known = pd.DataFrame(shards.lines["r0"])
    assert len(asked) > 20
    assert not any(
        ((known["start"] < end) & (known["end"] > start)).any() for start, end in asked[["start", "end"]].values
    )


def test_clips_are_never_chosen_for_validation_and_no_fold_learns_from_what_it_tests(tmp_path):
    study = Study(tmp_path, ["train"] * 6, seconds=100)
    labelled(study)
    shards = Shards.open(study.prepare())
    assert len(shards.split("train")) == 6 and not any(fold.split("validation") for fold in make_folds(shards, 2))
    result = ssm_hf.cross_validate(study.data, tmp_path / "folds", folds=2, jobs=1, settings=SMALL)
    assert result.bouts["hindsight"]["row_f1"] > 0.6
    records = [json.loads(path.read_text()) for path in result.folder.glob("models/*/training.json")]
    assert sum(record["videos"]["train"] for record in records) == 6
