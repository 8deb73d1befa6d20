import json
import statistics

import numpy as np
import pandas as pd
import pytest
from datasets import Dataset
from sklearn.metrics import f1_score
from typer.testing import CliRunner

from ssm_hf.cli import app
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.inference.detector import Detector
from ssm_hf.preparing.as_shards import as_shards
from ssm_hf.shards.folds import make_folds
from ssm_hf.shards.provenance import with_recordings
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Shards
from ssm_hf.shards.writer import LabelledRecording, write_shards
from ssm_hf.workflows import cross_validate as module
from ssm_hf.workflows.cross_validate import cross_validate
from tests.builders import QUICK_TRAINING, tiny_model
from tests.score_builders import one_hot, runs
from tests.shard_builders import TOY_CLASSES, toy_video

SETTINGS = QUICK_TRAINING | {"max_steps": 8, "eval_steps": 8, "save_steps": 8, "learning_rate": 0.03}
DESCRIPTION = Description(TOY_CLASSES, 4, {"features": 8}, background_class=0)


def write_animals(folder, first_seed=0):
    """Six simulated animals with two recordings each, which lie in all three splits."""
    videos = []
    for index in range(12):
        features, targets = toy_video(first_seed + index, rows=60 + index)
        split, labels = ("train", "validation", "test")[index // 4], RowLabels.from_targets(targets)
        videos.append(LabelledRecording(f"v{index:02}", features.copy, labels, split, f"rat {index // 2}"))
    return Shards.open(write_shards(folder, DESCRIPTION, videos))


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return write_animals(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def done(shards, tmp_path_factory):
    """Trained in two processes."""
    return cross_validate(shards, tmp_path_factory.mktemp("cv") / "out", folds=2, settings=SETTINGS, jobs=2)


@pytest.mark.parametrize("count", [2, 4, 6])
def test_each_animal_is_held_out_once_and_is_on_one_side_of_each_fold(shards, count):
    folds = make_folds(shards, count)
    assert sorted(video.name for fold in folds for video in fold.split("test")) == [v.name for v in shards.videos]
    for fold in folds:
        animals = [{video.group for video in fold.split(split)} for split in ("train", "validation", "test")]
        assert all(animals) and sum(map(len, animals)) == 6
        for video, stored in zip(fold.videos, shards.videos, strict=True):
            assert np.shares_memory(fold.features(video), shards.features(stored))
            np.testing.assert_array_equal(fold.labels(video).active, shards.labels(stored).active)


def test_a_rare_class_is_spread_and_copies_of_a_recording_stay_together(tmp_path):
    videos = []
    for index in range(12):
        labels = RowLabels.from_targets(one_hot(runs((0, 10), (1, 18), (2 if index % 3 == 0 else 1, 2)), 4))
        features = np.full((30, 8), float(index))
        videos.append(LabelledRecording(f"v{index:02}", features.copy, labels, fingerprint=str(min(index, 10))))
    folds = make_folds(Shards.open(write_shards(tmp_path, DESCRIPTION, videos)), 4)
    assert [sum(fold.class_rows(video)[2] for video in fold.split("test")) for fold in folds] == [2] * 4
    for fold in make_folds(Shards.open(tmp_path), 11):
        assert len({video.split for video in fold.videos if video.name in ("v10", "v11")}) == 1


def test_copies_in_a_data_set_are_known_by_their_rows():
    features, targets = zip(*map(toy_video, [0, 1, 2, 3, 0, 1]), strict=True)
    columns = {"features": list(features), "labels": list(targets), "group": ["rat", *[None] * 5]}
    shards = as_shards(Dataset.from_dict(columns), fps=4)
    for fold in make_folds(shards, 4):
        splits = {video.name: video.split for video in fold.videos}
        assert (splits["train_0"], splits["train_1"]) == (splits["train_4"], splits["train_5"])


def test_the_command_fine_tunes_part_of_a_model_on_a_saved_data_set(tmp_path):
    features, targets = zip(*map(toy_video, range(2)), strict=True)
    Dataset.from_dict({"features": list(features), "labels": list(targets)}).save_to_disk(tmp_path / "data")
    tiny_model(DESCRIPTION).save_pretrained(tmp_path / "model")
    options = ["--folds=2", "--jobs=1", "--fps=4", f"--from={tmp_path / 'model'}", "--freeze=stem", "--set=max_steps=1"]
    arguments = ["cross-validate", str(tmp_path / "data"), str(tmp_path / "out"), *options]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert json.loads((tmp_path / "out/models/fold-2/training.json").read_text())["frozen"] == ["stem"]
    assert "starting model = model, frozen = stem" in (tmp_path / "out/report.html").read_text()


def test_each_recording_is_scored_by_the_model_that_did_not_see_it(shards, done):
    splits, rows = (pd.read_csv(done.folder / f"{name}.csv") for name in ("splits", "rows"))
    videos = {video.name: video for video in shards.videos}
    for fold, lines in splits.groupby("fold"):
        folder = done.folder / "models" / f"fold-{fold}"
        names = lines.groupby("split")["video"].agg(list)
        seen = json.loads((folder / "training.json").read_text())["rows"]
        assert seen == {split: sum(videos[name].rows for name in names[split]) for split in ("train", "validation")}
        detector = Detector.from_pretrained(folder)
        for name in names["test"]:
            totals = detector(shards.features(videos[name])).totals.set_index("label")["total_seconds"]
            own = rows[rows["video"] == name]
            assert ((own["hindsight"] * own["rows"]).groupby(own["label"]).sum() / 4).to_dict() == totals.to_dict()
    f1 = [f1_score(own["human"], own["hindsight"], sample_weight=own["rows"]) for _, own in rows.groupby("label")]
    assert 0 < done.bouts["hindsight"]["row_f1"] == pytest.approx(np.mean(f1))
    assert "all recordings of a group were held out together" in done.page.read_text()
    assert [path.name for path in done.folder.parent.iterdir()] == ["out"]


def test_an_interrupted_run_trains_only_what_is_left_and_ends_the_same(shards, done, tmp_path, monkeypatch):
    trained, train, out = [], module.train, tmp_path / "out"

    def interrupted_once(fold, folder, **options):
        trained.append(folder.name)
        if len(trained) == 2:
            raise KeyboardInterrupt
        return train(fold, folder, **options)

    monkeypatch.setattr(module, "train", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        cross_validate(shards, out, folds=2, settings=SETTINGS, jobs=1)
    assert not out.exists()
    for data, seed in ((shards, 1), (write_animals(tmp_path / "other", first_seed=1), 0)):
        with pytest.raises(InputError, match="unfinished run with other data or settings"):
            cross_validate(data, out, folds=2, settings=SETTINGS, seed=seed, jobs=1)

    options = ["--folds=2", "--jobs=1", *(f"--set={key}={value}" for key, value in SETTINGS.items())]
    result = CliRunner().invoke(app, ["cross-validate", str(shards.path), str(out), *options], catch_exceptions=False)
    assert trained == ["fold-1", "fold-2", "fold-2"]
    assert f"{100 * done.bouts['live']['row_f1']:.1f}" in result.stdout
    assert (out / "report.html").read_bytes() == done.page.read_bytes()


def test_seeds_give_the_mean_and_spread_of_separate_runs(shards, done, tmp_path):
    other = cross_validate(shards, tmp_path / "other", folds=2, settings=SETTINGS, seed=1, jobs=1)
    options = ["--folds=2", "--jobs=1", "--seeds=2", *(f"--set={key}={value}" for key, value in SETTINGS.items())]
    out = tmp_path / "out"
    result = CliRunner().invoke(app, ["cross-validate", str(shards.path), str(out), *options], catch_exceptions=False)
    table = pd.read_csv(out / "seeds.csv").fillna({"label": ""}).set_index(["scorer", "label"])
    for label, key in (("", "row_f1"), ("", "edit"), ("walk", "row_f1")):
        views = [run.bouts["hindsight"] for run in (done, other)]
        scores = [(view["per_class"][label] if label else view)[key] for view in views]
        written = table.loc[[("hindsight", label)]].set_index("seed")[key].to_dict()
        expected = {"0": scores[0], "1": scores[1], "mean": statistics.mean(scores), "sd": statistics.stdev(scores)}
        assert written == pytest.approx(expected, abs=1e-6)
        mean, spread = (f"{100 * expected[name]:.1f}" for name in ("mean", "sd"))
        assert f"{mean} ± {spread}" in (out / "report.html").read_text()
        assert mean in result.stdout and f"± {spread}" in result.stdout
    assert done.bouts != other.bouts
    assert (out / "classes.csv").read_bytes() == (done.folder / "classes.csv").read_bytes()
    assert json.loads((out / "models/seed-1-fold-2/training.json").read_text())["seed"] == 1
    assert done.spreads is None and not (done.folder / "seeds.csv").exists()


def test_a_starting_model_that_knows_a_recording_is_refused(shards, tmp_path):
    trained_on = with_recordings(None, shards, {"validation": shards.videos[3:4]})
    tiny_model(DESCRIPTION, trained_on=trained_on).save_pretrained(tmp_path / "model")
    with pytest.raises(InputError, match="was trained or validated on v03, so no fold"):
        cross_validate(shards, tmp_path / "out", start_from=tmp_path / "model")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"folds": 7}, "from 2 to 6"),
        ({"folds": 1}, "from 2 to 6"),
        ({"jobs": 0}, "--jobs"),
        ({"seeds": 0}, "--seeds"),
        ({"settings": {"steps": 5}}, "max_steps"),
        ({"preset": "huge", "jobs": 1}, "--preset"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_left(shards, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        cross_validate(shards, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
