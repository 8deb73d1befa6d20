"""`evaluate` on a folder of NAME.npy."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import average_precision_score, f1_score
from typer.testing import CliRunner

from ssm_hf import Detector, InputError, Shards, evaluate
from ssm_hf.cli import app
from ssm_hf.events.fitting import fit_events
from ssm_hf.inference import saved
from ssm_hf.metrics.segmentation import edit_score
from tests.builders import scores_of, tiny_model
from tests.shard_builders import write_toy_shards


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return Shards.open(write_toy_shards(tmp_path_factory.mktemp("data"), rows=60))


def save(folder, arrays):
    folder.mkdir(exist_ok=True)
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    return folder


def logits_for(shards):
    """Simulated, with an offset in each row that only a softmax removes."""
    rng, targets = np.random.default_rng(0), {each.name: shards.targets(each) for each in shards.split("test")}
    return {name: rng.normal(2.0 * own) + rng.normal(0, 3, (len(own), 1)) for name, own in targets.items()}


def test_a_models_saved_scores_give_its_own_scores_of_rows_and_alarms(shards, tmp_path, monkeypatch):
    monkeypatch.setattr(saved, "CHUNK_VALUES", 200)
    model = tiny_model(shards.description)
    model.config.events = fit_events(Detector(model).score_split(shards, "validation"))
    save(tmp_path, {each.name: scores_of(model, shards.features(each)).stacked() for each in shards.videos})
    horizons = [f"--horizon={seconds}" for seconds in model.config.horizon_seconds]
    printed = CliRunner().invoke(app, ["evaluate", str(tmp_path), str(shards.path), "--json", *horizons])
    ours, theirs = evaluate(model, shards), json.loads(printed.stdout)
    assert (list(ours.pop("bouts")), list(theirs.pop("bouts"))) == (["hindsight", "live"], ["saved"])
    assert ours == theirs and ours["events"]["per_class"]["walk"]["trade_off"]


@pytest.mark.parametrize("kind", ["logits", "log probabilities", "probabilities", "class ids", "one-hot"])
def test_each_kind_is_scored_row_by_row_as_it_was_saved(shards, tmp_path, kind):
    logits = logits_for(shards)
    forms = {
        "logits": lambda each: each,
        "log probabilities": lambda each: np.log(softmax(each, 1)),
        "probabilities": lambda each: softmax(each, 1),
        "class ids": lambda each: each.argmax(1),
        "one-hot": lambda each: np.eye(4, dtype=bool)[each.argmax(1)],
    }
    report = evaluate(save(tmp_path, {name: forms[kind](each) for name, each in logits.items()}), shards)
    said, true = [each.argmax(1) for each in logits.values()], [shards.targets(v) for v in shards.split("test")]
    scores = softmax(np.vstack(list(logits.values())), 1)
    scores = np.eye(4)[scores.argmax(1)] if kind in ("class ids", "one-hot") else scores
    assert report["detection"]["map"] == pytest.approx(average_precision_score(np.vstack(true)[:, 1:], scores[:, 1:]))
    true, bouts = [each.argmax(1) for each in true], report["bouts"]["saved"]
    expected = f1_score(np.hstack(true), np.hstack(said), labels=[1, 2, 3], average="macro")
    assert (bouts["row_f1"], bouts["edit"]) == pytest.approx((expected, edit_score(said, true, background_class=0)))
    assert report["anticipation"] == [] and report["score"] == report["detection"]["map"]


def test_the_logits_of_classes_that_may_overlap_go_through_a_sigmoid(tmp_path):
    shards = Shards.open(write_toy_shards(tmp_path / "data", multi_label=True))
    logits, true = logits_for(shards), np.vstack([shards.targets(each) for each in shards.split("test")])[:, 1:]
    report, scores = evaluate(save(tmp_path / "saved", logits), shards), expit(np.vstack(list(logits.values())))[:, 1:]
    assert report["detection"]["map"] == pytest.approx(average_precision_score(true, scores))
    assert report["bouts"]["saved"]["row_f1"] == pytest.approx(f1_score(true, scores >= 0.5, average="macro"))


def test_the_tables_and_the_page_claim_no_model_of_ours_and_a_stray_file_is_named(shards, tmp_path):
    folder = save(tmp_path / "saved", logits_for(shards) | {"Test_9": np.ones(3)})
    arguments = ["evaluate", str(folder), str(shards.path), "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    summary, page = pd.read_csv(tmp_path / "out/summary.csv"), (tmp_path / "out/report.html").read_text()
    assert summary["scorer"].tolist() == ["saved"] and "no such recordings: Test_9" in result.stderr
    assert all(f"{100 * summary['f1_25'][0]:.1f}" in text for text in (result.stdout, page))
    text = page.partition("<body>")[2].lower()
    assert "saved predictions" in text and "hindsight" not in text and "state-specific" not in text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda each: each[:-1], r"shape \(59, 4\), but \(60, 4\) or \(60,\) is needed"),
        (lambda each: each.T, "60 rows first"),
        (lambda each: each[:, 1:], "background included"),
        (lambda each: np.stack([each, each], 1), "--horizon SECONDS"),
        (lambda each: 100 * softmax(each, 1), "logits, percentages or counts"),
        (lambda each: softmax(each, 1), "test_0.npy holds logits and test_1.npy holds probabilities"),
        (lambda each: each * np.nan, "NaN"),
        (lambda each: each.argmax(1) + 1, "class id from 0 to 3"),
        (lambda each: expit(each[:, 0]), "class id from 0 to 3"),
        (lambda each: each.astype(str), "as numbers"),
        (lambda each: each.astype(object), "no plain array"),
    ],
)
def test_a_file_that_is_ambiguous_or_does_not_fit_is_named(shards, tmp_path, change, cause):
    logits = logits_for(shards)
    with pytest.raises(InputError, match=cause) as refusal:
        evaluate(save(tmp_path, logits | {"test_1": change(logits["test_1"])}), shards)
    assert "test_1.npy" in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"split": "train"}, "no NAME.npy for train_0"),
        ({"horizon_seconds": [1]}, r"\(60, 2, 4\) is needed"),
        ({"horizon_seconds": [1, 0.5]}, "rising"),
        ({"horizon_seconds": [0.01]}, "rising"),
        ({"device": "cpu"}, "do not apply"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(shards, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(save(tmp_path, logits_for(shards)), shards, **options)


def test_a_model_takes_no_horizon(shards):
    with pytest.raises(InputError, match="a model has its own"):
        evaluate(tiny_model(shards.description), shards, horizon_seconds=[1])
