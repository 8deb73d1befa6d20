import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.events.fitting import fit_events
from ssm_hf.inference import torch_runtime
from ssm_hf.inference.detector import Detector
from ssm_hf.inference.evaluation import score_split
from ssm_hf.metrics import split
from ssm_hf.recipes import Recipe
from ssm_hf.reports.score_tables import print_scores
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Shards
from ssm_hf.shards.writer import LabelledRecording, write_shards
from ssm_hf.workflows.evaluate import evaluate
from ssm_hf.workflows.predict import predict
from tests.builders import tiny_model
from tests.score_builders import echo_case, one_hot

VERBS, NOUNS, ROWS = 10, 12, 40
CLASSES = 1 + VERBS * NOUNS
VERB_OF = np.array([0, *(1 + np.arange(CLASSES - 1) // NOUNS)])
NOUN_OF = np.array([0, *(1 + np.arange(CLASSES - 1) % NOUNS)])
FACTORS = {
    name: {"names": [f"{name} {i}" for i in range(ids.max() + 1)], "of_class": ids.tolist()}
    for name, ids in (("verb", VERB_OF), ("noun", NOUN_OF))
}


def segment_table(rows, actions):
    actions, index = np.asarray(actions), np.arange(len(rows))
    labels = {"action": actions, "verb": VERB_OF[actions], "noun": NOUN_OF[actions]}
    subsets = {"unseen": index % 2 == 0, "tail_verb": index % 3 == 0, "tail_noun": index > 9, "tail_action": index < 9}
    return pd.DataFrame({"id": [f"P01_{i}" for i in index], "video": "v0", "row": rows} | labels | subsets)


def kitchen(folder, scores, table, horizon_rows=(5,), **options):
    videos = [(scores, one_hot(np.arange(ROWS), CLASSES))]
    recipe = Recipe(name="kitchen", metric="top5_recall")
    return echo_case(folder, videos, horizon_rows, recipe=recipe, segments=table, factors=FACTORS, **options)


@pytest.fixture
def scores():
    """Distinct scores that float16 holds exactly. Background is always the likeliest."""
    rng = np.random.default_rng(0)
    scores = rng.permuted(np.tile(np.arange(1024) / 2048, (ROWS, 2, 1)), axis=-1)[..., :CLASSES]
    scores[..., 0] = 1
    return scores


def test_every_table_agrees_with_a_plain_count(tmp_path, scores, monkeypatch, capsys):
    monkeypatch.setattr(torch_runtime, "MAX_CHUNK_ROWS", 7)
    rows = np.arange(ROWS)
    ranked = np.argsort(-scores[:, 1, 1:]) + 1
    table = segment_table(rows, ranked[rows, rows % 8])
    report = evaluate(*kitchen(tmp_path, scores, table))
    for name, ids in (("verb", VERB_OF), ("noun", NOUN_OF), ("action", np.arange(CLASSES))):
        best = [pd.Series(scores[row, 1, 1:]).groupby(ids[1:]).sum().nlargest(5).index for row in rows]
        hits = pd.Series([label in five for label, five in zip(table[name], best, strict=True)])
        for subset, chosen in (("overall", rows >= 0), ("unseen", table["unseen"]), ("tail", table[f"tail_{name}"])):
            assert report["segments"][subset][name] == pytest.approx(hits[chosen].groupby(table[name]).mean().mean())
            assert report["segments"]["sizes"][subset][name] == chosen.sum()
    assert 0 < report["score"] == report["segments"]["overall"]["action"] < 1
    print_scores(report)
    assert "14 / 30 / 9" in capsys.readouterr().out


def test_saved_predictions_are_scored_by_segment_as_the_model_is(tmp_path, scores):
    model, shards = kitchen(tmp_path / "data", scores, segment_table(np.arange(ROWS), 1 + np.arange(ROWS) % 3))
    np.save(tmp_path / "v0.npy", scores)
    assert evaluate(tmp_path, shards, horizon_seconds=[1.25]) == evaluate(model, shards)
    with pytest.raises(InputError, match="scored by what is anticipated"):
        evaluate(tmp_path, shards)


def test_segments_with_no_history_past_the_end_or_of_an_unknown_action_all_count(tmp_path, scores):
    scores[[0, ROWS - 1], 1, 7] = 0.9
    table = segment_table([-3, 0, ROWS + 5, 0], [7, 7, 7, 9])
    table.loc[3, "action"] = -1
    segments = score_split(*kitchen(tmp_path, scores, table), "test")["segments"]
    assert segments["sizes"]["overall"]["action"] == 4
    assert segments["overall"]["action"] == pytest.approx((2 / 3 + 0) / 2)


def test_the_shortest_horizon_that_reaches_the_segment_is_used(tmp_path):
    scores = np.zeros((ROWS, 4, CLASSES))
    scores[:, 2, 7] = 1
    report = score_split(*kitchen(tmp_path, scores, segment_table([3], [7]), (4, 5, 8)), "test")
    assert (report["score"], report["segments"]["horizon_seconds"]) == (1, 1.25)


def test_no_row_after_the_newest_allowed_changes_a_prediction(tmp_path, scores):
    def submit(name, features):
        _, shards = kitchen(tmp_path / name, features, segment_table([-1, 20, 21], [1, 2, 3]))
        evaluate(tiny_model(shards.description), shards, submission=tmp_path / f"{name}.json")
        return list(json.loads((tmp_path / f"{name}.json").read_text())["results"].values())

    changed = scores.copy()
    changed[21:] = 1 - changed[21:]
    same = [a == b for a, b in zip(submit("a", scores), submit("b", changed), strict=True)]
    assert same == [True, True, False]


def test_the_submission_has_the_challenges_form(tmp_path, scores):
    scores[4, 1, 1 + 3 * NOUNS + 5] = 50
    table = segment_table([-2, 4], [0, 0]).assign(action=-1, verb=-1, noun=-1)
    case, path = kitchen(tmp_path / "data", scores, table, split="challenge"), tmp_path / "test.json"
    assert evaluate(*case, submission=path, supervision_levels=(2, 4, 3))["score"] is None
    written = json.loads(path.read_text())
    results = written.pop("results")
    assert written == {"version": "0.2", "challenge": "action_anticipation", "sls_pt": 2, "sls_tl": 4, "sls_td": 3}
    assert list(results) == ["P01_0", "P01_1"]
    for entry in results.values():
        assert list(entry["verb"]) == [str(i) for i in range(97)]
        assert list(entry["noun"]) == [str(i) for i in range(300)]
        assert len(entry["action"]) == 100
    assert [max(values, key=values.get) for values in results["P01_1"].values()] == ["3", "5", "3,5"]


def test_a_submission_replaces_only_a_submission_and_only_when_asked(tmp_path, scores):
    case, path = kitchen(tmp_path / "data", scores, segment_table([4], [7])), tmp_path / "test.json"
    evaluate(*case, submission=path)
    with pytest.raises(InputError, match="already exists"):
        evaluate(*case, submission=path)
    evaluate(*case, submission=path, overwrite=True)
    with pytest.raises(InputError, match="not a submission"):
        evaluate(*case, submission=tmp_path / "data" / "shards.json", overwrite=True)


def test_data_with_segments_has_no_bout_scores_and_no_page(tmp_path, scores):
    case = kitchen(tmp_path / "data", scores, segment_table([4], [7]))
    assert "bouts" not in evaluate(*case)
    with pytest.raises(InputError, match="is scored by segment"):
        evaluate(*case, out=tmp_path / "report")


def test_a_submission_needs_segments(tmp_path, scores):
    with pytest.raises(InputError, match="nothing to submit"):
        evaluate(*kitchen(tmp_path / "data", scores, None), submission=tmp_path / "test.json")


@pytest.mark.parametrize("job", ["score", "fit", "predict"])
def test_thousands_of_classes_never_take_rows_by_classes_of_memory(tmp_path, monkeypatch, job):
    monkeypatch.setattr(torch_runtime, "MAX_CHUNK_ROWS", 50)
    monkeypatch.setattr(split, "MAX_KEPT_SCORES", 0)
    rows, classes = 3000, 3807
    description = Description(tuple(map(str, range(classes))), 4, {"features": 4}, background_class=0)
    features = np.random.default_rng(0).normal(size=(rows, 4))
    labels = RowLabels.from_targets(one_hot(np.arange(rows) // 100, classes))
    shards = Shards.open(
        write_shards(tmp_path / "data", description, [LabelledRecording("v", features.copy, labels, "test")])
    )
    np.save(tmp_path / "v.npy", features)
    model = tiny_model(description, horizon_seconds=[1.0], memory_rows=0)
    tracemalloc.start()
    try:
        if job == "score":
            assert len(evaluate(model, shards, split="test")["detection"]["per_class"]) == 29
        elif job == "fit":
            assert len(fit_events(Detector(model).score_split(shards, "test"))) == 29
        else:
            predict(model, tmp_path / "v.npy", tmp_path / "out")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < rows * classes * 4 / 2
