"""Spot checks are a fair sample, and their intervals hold the true score. All recordings here are simulated."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from ssm_hf import Labeller
from ssm_hf.labelling.quality import f1_interval
from tests.lab_builders import prepare_lab
from tests.labelling_builders import BEHAVIOURS, FPS, Study, table


def test_all_measured_time_is_drawn_once_whatever_is_labelled_there(tmp_path):
    labeller = Labeller.open(prepare_lab(tmp_path, [("a", 1, 2, "eat")], {"a": 10, "b": 61}), seed=0)
    first = labeller.spot_checks(5)
    labeller.add(first.assign(label="eat"), spot_check=True)
    assert labeller.labels("b").empty and len(labeller.labels("b", spot_check=True))
    clips = pd.concat([first, Labeller.open(labeller.shards.path).spot_checks(99)])
    assert not clips.duplicated().any()
    assert (clips["end"] - clips["start"]).groupby(clips["video"]).sum().to_dict() == {"a": 10, "b": 61}
    drawn = pd.concat(Labeller.open(labeller.shards.path, seed=seed).spot_checks(2) for seed in range(100))
    assert (drawn["video"] == "a").mean() == pytest.approx((clips[5:]["video"] == "a").mean(), abs=0.07)


@pytest.mark.parametrize(
    ("checks", "share", "errs"), [(20, 0.4, 0.3), (40, 0.08, 0.4), (40, 0.3, 0.03), (300, 0.3, 0.3)]
)
def test_intervals_hold_the_true_score_though_a_clips_rows_err_together(checks, share, errs):
    rng = np.random.default_rng(0)
    rows = (rng.random(20_000) < share) * rng.uniform(1, 60, 20_000).clip(max=30)
    wrong = rows * np.where(rng.random(20_000) < errs, 1, rng.uniform(0, 0.1, 20_000))
    right = rows - wrong
    drawn = (rng.choice(20_000, checks, replace=False) for _ in range(200))
    _, low, high = np.array([f1_interval(right[own], wrong[own]) for own in drawn]).T
    truth, given = 2 * right.sum() / (2 * right.sum() + wrong.sum()), ~np.isnan(low)
    assert given.sum() > 100 and ((low <= truth) & (truth <= high))[given].mean() >= 0.9
    assert np.nanmean(high - low) < 2 / np.sqrt(checks * share)


def test_the_score_is_that_of_the_guessed_bouts_in_the_checked_time(tmp_path):
    study = Study(tmp_path, noise=1.5)
    labeller = Labeller.open(study.data, behaviours=BEHAVIOURS, seed=0)
    study.label(labeller, 2)
    assert labeller.quality().scores["score"].isna().all() and "10 more spot checks" in labeller.quality().advice
    labeller.add(study.annotated(clips := labeller.spot_checks(150)), spot_check=True)
    assert labeller.quality().scores["checks"].max() < 150, "those that were taught wait for a refit"
    labeller.refit()
    guessed = {name: np.zeros_like(truth) for name, truth in study.truth.items()}
    for name, own in guessed.items():
        for start, end, label in labeller.guessed_bouts(name).to_numpy():
            own[round(start * FPS) : round(end * FPS), BEHAVIOURS.index(label)] = True
    pairs = [(study.within(n, a, b), guessed[n][round(a * FPS) : round(b * FPS)]) for n, a, b in clips.to_numpy()]
    scores = labeller.quality().scores
    assert scores["score"].tolist() == pytest.approx(
        f1_score(*map(np.concatenate, zip(*pairs, strict=True)), average=None)
    )
    assert scores["checks"].tolist() == [150, 150]
    labeller.add_behaviour("dig")
    labeller.add(table(("r0", 0, 300, "background")))
    assert labeller.quality().scores["checks"].tolist() == [150, 150, 0]


@pytest.mark.parametrize(("noise", "clips", "advice"), [(0.3, 24, "still help"), (50, 900, "help little")])
def test_the_advice_tells_whether_labels_still_help(tmp_path, noise, clips, advice):
    study = Study(tmp_path, noise=noise, seconds=1500)
    labeller = Labeller.open(study.data, behaviours=BEHAVIOURS, seed=0)
    labeller.add(study.annotated(labeller.spot_checks(300)), spot_check=True)
    study.label(labeller, 1, clips)
    assert advice in labeller.quality().advice
