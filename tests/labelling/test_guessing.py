"""What a labeller guesses and suggests, on simulated recordings."""

import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import ssm_hf
from ssm_hf import InputError, Labeller
from ssm_hf.guessing import summaries
from ssm_hf.guessing.trees import Trees
from tests.builders import tiny_model
from tests.labelling_builders import BEHAVIOURS, Study, table


def opened(study, **options):
    return Labeller.open(study.data, **{"behaviours": BEHAVIOURS, "seed": 0} | options)


def share_of(study, clips, behaviour):
    return np.mean([study.within(*clip)[:, BEHAVIOURS.index(behaviour)].mean() for clip in clips.to_numpy()])


@pytest.mark.parametrize("options", [{}, {"overlap": True}, {"width": 300, "noise": 3}])
def test_guesses_from_a_few_clips_hold_for_a_new_recording(tmp_path, options):
    labeller = opened(study := Study(tmp_path, **options))
    labeller.refit()
    assert labeller.guesses("r3") is None and labeller.guessed_bouts("r3").empty
    study.label(labeller, 4)
    assert average_precision_score(study.truth["r3"], labeller.guesses("r3")) > 0.8
    walks = labeller.guessed_bouts("r3").query("label == 'walk'")
    assert (walks["end"] - walks["start"]).sum() == pytest.approx(study.truth["r3"][:, 0].sum() / 4, rel=0.2)


def test_one_example_of_one_behaviour_in_one_short_recording_is_enough(tmp_path):
    labeller = Labeller.open(Study(tmp_path, ["train"], seconds=2).data)
    assert labeller.behaviours == [] and labeller.quality().scores.empty
    assert labeller.suggest(5).to_numpy().tolist() == [["r0", 0, 2]]
    labeller.add(table(("r0", 0, 1, "walk")))
    labeller.refit()
    assert labeller.guesses("r0").shape == (8, 1) and labeller.suggest(5).empty


def test_every_open_clip_is_suggested_once_and_no_other(tmp_path):
    labeller = opened(Study(tmp_path, ["train", "test"], seconds=30))
    labeller.add(table(("r0", 2.5, 6, "walk"), ("r0", 27, 28, "unscored")))
    labeller.add(table(("r0", 9, 12, "background")), spot_check=True)
    labeller.refit()
    clips = [labeller.suggest(2), labeller.suggest(1, behaviour="rear"), labeller.suggest(1, like=("r1", 0, 1))]
    clips = pd.concat([*clips, labeller.suggest(99)])
    assert set(clips["video"]) == {"r0"} and sorted(clips["start"]) == [6, 12, 15, 18, 21, 24]


def test_suggestions_find_the_rare_behaviour(tmp_path):
    labeller = opened(study := Study(tmp_path, seconds=900))
    study.label(labeller, 2)
    usual = np.mean([truth[:, 1].mean() for truth in study.truth.values()])
    start = int(np.convolve(study.truth["r3"][:, 1], np.ones(12), "valid").argmax()) / 4
    assert share_of(study, labeller.suggest(8, like=("r3", start, start + 3)), "rear") > 0.6
    assert share_of(study, labeller.suggest(8, behaviour="rear"), "rear") > 0.6
    assert share_of(study, pd.concat(labeller.suggest(1) for _ in range(60)), "rear") > 1.5 * usual


def test_neither_spot_checks_nor_the_test_split_change_a_guess(tmp_path):
    labeller = opened(study := Study(tmp_path))
    study.label(labeller, 1)
    before = labeller.guesses("r0")
    labeller.add(table(("r3", 0, 300, "rear")))
    labeller.add(labeller.suggest(30).assign(label="rear"), spot_check=True)
    labeller.refit()
    np.testing.assert_array_equal(labeller.guesses("r0"), before)


def test_other_calls_go_on_during_a_refit_and_its_guesses_follow_a_merge(tmp_path, monkeypatch):
    labeller = opened(study := Study(tmp_path))
    study.label(labeller, 2)
    before, guess, started, released = labeller.guesses("r0"), Trees.guesses, threading.Event(), threading.Event()
    monkeypatch.setattr(Trees, "guesses", lambda *args: (started.set(), released.wait(60), guess(*args))[-1])
    (thread := threading.Thread(target=labeller.refit)).start()
    started.wait(60)
    labeller.add(study.annotated(labeller.suggest(1, like=("r0", 0, 3))))
    labeller.rename("rear", "walk")
    labeller.add_behaviour("dig")
    assert list(labeller.quality().scores["behaviour"]) == ["walk", "dig"] and thread.is_alive()
    released.set()
    thread.join()
    np.testing.assert_allclose(labeller.guesses("r0"), np.c_[before.sum(axis=1).clip(max=1), 0 * before[:, 0]], 1e-5)


def test_an_earlier_model_gives_the_first_guesses_and_labels_overrule_it(tmp_path):
    earlier, study = opened(Study(tmp_path / "earlier")), Study(tmp_path / "new")
    tiny_model(earlier.shards.description).save_pretrained(tmp_path / "model")
    labeller = Labeller.open(study.data, behaviours=["rear"], model=tmp_path / "model", seed=0)
    assert labeller.behaviours == ["rear", "walk"]
    labeller.refit()
    result = ssm_hf.Detector.from_pretrained(tmp_path / "model")(study.source / "r3.npy")
    np.testing.assert_allclose(labeller.guesses("r3"), result.bout_scores.values[:, 0, :0:-1], atol=1e-3)
    study.label(labeller, 1, clips=100)
    assert average_precision_score(study.truth["r3"][:, 0], labeller.guesses("r3")[:, 1]) > 0.9
    with pytest.raises(InputError, match="rows have width 9"):
        Labeller.open(Study(tmp_path / "other", width=9).data, model=tmp_path / "model")


def test_summaries_of_a_long_recording_are_those_made_in_one_piece(tmp_path, monkeypatch):
    shards = ssm_hf.Shards.open(Study(tmp_path).data)
    monkeypatch.setattr(summaries, "MOST_POINTS", 2000)
    whole = summaries.Summaries(shards, shards.recordings)
    monkeypatch.setattr(summaries, "_BLOCK_VALUES", 600)
    assert whole.step_rows == 3
    np.testing.assert_allclose(summaries.Summaries(shards, shards.recordings).values, whole.values, atol=1e-4)
