import subprocess
import sys
from functools import partial

import evaluate
import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score

from ssm_hf.errors import InputError
from ssm_hf.metrics.modules import MeanAveragePrecision, MeanCalibratedAveragePrecision, MeanTop5Recall, write_metric
from tests.hub_server import Repo, running_hub

ROWS = np.linspace(0.9, 0.2, 8)[:, None], np.array([1, 0, 1, 0, 0, 0, 1, 0])[:, None]
SEGMENTS = (
    np.array([list(row) for row in ["87654321", "12345678", "38172645", "51827364", "24681357", "75318642"]], float),
    np.array([0, 0, 0, 3, 3, 5]),
)


@pytest.mark.parametrize(
    ("kind", "inputs", "key", "expected"),
    [
        (MeanAveragePrecision, ROWS, "map", 0.6984127),
        (MeanCalibratedAveragePrecision, ROWS, "mcap", 0.7749288),
        (MeanTop5Recall, SEGMENTS, "top5_recall", 0.611111),
    ],
)
def test_worked_values_at_once_and_batch_by_batch(tmp_path, kind, inputs, key, expected):
    metric, (scores, labels) = kind(cache_dir=str(tmp_path)), inputs
    assert isinstance(metric, evaluate.Metric)
    assert metric.compute(predictions=scores, references=labels)[key] == pytest.approx(expected)
    metric.add_batch(predictions=scores[:3], references=labels[:3])
    assert metric.compute(predictions=scores[3:], references=labels[3:])[key] == pytest.approx(expected)
    metric.add_batch(predictions=scores, references=labels)
    assert metric.compute()[key] == pytest.approx(expected)


def test_options_reach_the_score(tmp_path):
    metric = MeanAveragePrecision(cache_dir=str(tmp_path))
    result = metric.compute(predictions=[[0, 0.2], [1, 0.8]], references=[[1, 0], [0, 1]], background_class=0)
    assert result == {"map": 1.0, "per_class": {1: 1.0}}


@pytest.fixture(scope="module")
def trainers():
    """Logits and class ids as a Trainer joins them, and the mAP of their real rows by scikit-learn."""
    rng = np.random.default_rng(0)
    logits, ids = 3 * rng.normal(size=(3, 20, 4)), rng.integers(4, size=(3, 24))
    # The second example came in a shorter batch, so labels that ran on now lie beside padded logits.
    logits[1, 12:], ids[1, 16:], ids[2, :5] = -100, -100, -100
    real = np.ones((3, 20), bool)
    real[1, 12:] = real[2, :5] = False
    shares = torch.tensor(logits[real]).softmax(-1).numpy()
    return logits, ids, average_precision_score(np.eye(4)[ids[:, :20][real]], shares)


def test_what_a_trainer_hands_over_is_scored_on_its_real_rows(tmp_path, trainers):
    (logits, ids, expected), metric = trainers, MeanAveragePrecision(cache_dir=str(tmp_path))
    assert metric.compute(predictions=logits, references=ids)["map"] == pytest.approx(expected)
    ragged = {
        "predictions": [logits[0], logits[1, :12], logits[2]],
        "references": [ids[0, :20], ids[1, :12], ids[2, :20]],
    }
    assert metric.compute(**ragged)["map"] == pytest.approx(expected)
    metric.add_batch(predictions=torch.tensor(logits[:2], requires_grad=True), references=torch.tensor(ids[:2]))
    metric.add(prediction=logits[2], reference=ids[2, :20])
    assert metric.compute()["map"] == pytest.approx(expected)


def test_logits_beside_one_hot_references_go_through_a_softmax_however_they_are_batched(tmp_path, trainers):
    (logits, ids, expected), metric = trainers, MeanAveragePrecision(cache_dir=str(tmp_path))
    targets = np.where(ids[..., None] < 0, -100, np.eye(4)[ids.clip(0)])
    assert metric.compute(predictions=logits, references=targets)["map"] == pytest.approx(expected)

    # The first batch could pass for probabilities.
    logits, targets = np.vstack([[[0.9, 0.8, 1, 0.9]], logits[0]]), np.vstack([[[1, 0, 0, 0]], targets[0, :20]])
    metric.add_batch(predictions=logits[:1], references=targets[:1])
    expected = average_precision_score(targets, torch.tensor(logits).softmax(-1))
    assert metric.compute(predictions=logits[1:], references=targets[1:])["map"] == pytest.approx(expected)


def test_the_logits_of_classes_that_overlap_are_ranked_as_their_sigmoids_are(tmp_path, trainers):
    logits, targets = trainers[0][0], np.eye(4)[trainers[1][0, :20]]
    score = partial(MeanAveragePrecision(cache_dir=str(tmp_path)).compute, predictions=logits)
    assert score(references=targets, multi_label=True)["map"] == pytest.approx(average_precision_score(targets, logits))
    targets[0] = 1
    assert score(references=targets)["map"] == pytest.approx(average_precision_score(targets, logits))
    expected = average_precision_score(targets, torch.tensor(logits).softmax(-1))
    assert score(references=targets, multi_label=False)["map"] == pytest.approx(expected)


def test_padding_is_left_out_of_targets_and_of_recall(tmp_path):
    scores, targets = (
        np.concatenate([part, np.full((1, 1), fill)])[None] for part, fill in zip(ROWS, (1, -100), strict=True)
    )
    metric = MeanAveragePrecision(cache_dir=str(tmp_path))
    assert metric.compute(predictions=scores, references=targets)["map"] == pytest.approx(0.6984127)
    scores, ids = np.stack([SEGMENTS[0]] * 2), np.stack([SEGMENTS[1], np.full(6, -100)])
    metric = MeanTop5Recall(cache_dir=str(tmp_path))
    assert metric.compute(predictions=scores, references=ids)["top5_recall"] == pytest.approx(0.611111)


@pytest.mark.parametrize(
    ("references", "cause"), [([0, 2], "from 0 to 1"), ([0], "not .2, 2. and .1,."), ([[0.5, 0], [0, 1]], "Targets")]
)
def test_labels_that_do_not_fit_are_named(tmp_path, references, cause):
    with pytest.raises(InputError, match=cause):
        MeanAveragePrecision(cache_dir=str(tmp_path)).compute(predictions=np.eye(2), references=references)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """`evaluate` has its own settings for the Hub and its caches, and would report each load to a counter."""
    home = tmp_path_factory.mktemp("hf-home")
    with running_hub(home) as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluate.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        patch.setattr(evaluate.config, "HUB_EVALUATE_URL", server.url + "/spaces/{path}/resolve/{revision}/{name}")
        for cache in ("HF_MODULES_CACHE", "HF_METRICS_CACHE", "HF_EVALUATE_CACHE", "DOWNLOADED_EVALUATE_PATH"):
            patch.setattr(evaluate.config, cache, home / cache)
        yield server


@pytest.mark.parametrize(
    ("name", "inputs", "key", "expected"),
    [
        ("map", ROWS, "map", 0.6984127),
        ("tv-mcap", ROWS, "mcap", 0.7749288),
        ("top5-recall", SEGMENTS, "top5_recall", 0.611111),
    ],
)
def test_a_written_metric_opens_from_its_folder_and_from_the_hub(hub, tmp_path, name, inputs, key, expected):
    folder = write_metric(name, tmp_path / name)
    assert "ssm_hf" not in (folder / f"{name}.py").read_text()
    undefined_names = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=F821", folder]
    assert subprocess.run(undefined_names).returncode == 0
    hub.repos["space", f"org/{name}"] = Repo(False, {path.name: path.read_bytes() for path in folder.iterdir()})
    for place in (str(folder), f"org/{name}"):
        assert evaluate.load(place).compute(predictions=inputs[0], references=inputs[1])[key] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["accuracy", "../map", "heatmap"])
def test_an_unknown_metric_is_refused_with_the_choices(tmp_path, name):
    with pytest.raises(InputError, match="map, mcap, top5_recall"):
        write_metric(name, tmp_path / "metric")
    assert not any(tmp_path.iterdir())
