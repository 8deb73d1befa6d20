from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf import Shards, SSMConfig
from ssm_hf.description import Description
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.writer import LabelledRecording, write_shards
from ssm_hf.training.statistics import Statistics
from ssm_hf.training.windows import Windows
from tests.builders import tiny_model

LENGTHS = (3, 40, 200)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Each row holds its own number, its class and its video's length."""
    recordings = []
    for rows in (*LENGTHS, 9):
        numbers = np.arange(rows)
        features = np.stack([numbers, numbers % 3, np.full(rows, rows)], 1).astype(np.float32)
        labels = RowLabels.from_targets(np.eye(3, dtype=np.int8)[numbers % 3])
        recordings.append(
            LabelledRecording(f"v{rows}", features.copy, labels, "train" if rows in LENGTHS else "validation")
        )
    description = Description(("a", "b", "c"), 4, {"features": 3})
    return Shards.open(write_shards(tmp_path_factory.mktemp("rows") / "data", description, recordings))


def windows(shards, **settings):
    counts = dict.fromkeys(("max_steps", "train_batch_size", "gradient_accumulation_steps", "world_size"), 1)
    plain = {
        "seed": 0,
        "track_copies": 0,
        "guess_share": 0,
        "time_stretch": 0,
        "window_rows": 16,
        "warm_memory": False,
        "long_tail_loss": False,
    }
    args = SimpleNamespace(**counts | plain | settings)
    return Windows(shards, shards.split("train"), SSMConfig(fps=4, memory_rows=7), args)


@given(st.integers(0, 999), st.integers(1, 60), st.sampled_from([0, 0.4]), st.booleans())
def test_labels_stay_with_their_rows_and_end_with_the_video(shards, index, rows, stretch, warm):
    window = windows(shards, window_rows=rows, time_stretch=stretch, warm_memory=warm)[index]
    features, mask, labels = window["features"][7 * warm :], window["attention_mask"], window["labels"]
    assert (len(features), len(labels), bool(mask[0])) == (rows, rows + 8, True)
    assert (labels[:rows].argmax(1)[mask] == features[mask, 1]).all()
    assert (window["features"][:, 0].diff() >= 0).all()
    if not stretch:
        start, length = int(features[0, 0]), int(features[0, 2])
        expected = [row % 3 if row < length else -1 for row in range(start, start + rows + 8)]
        assert np.where(labels[:, 0] < 0, -1, labels.argmax(1)).tolist() == expected


def test_first_and_last_rows_are_seen_at_least_half_as_often_as_the_rest(shards):
    source = windows(shards)
    rows = np.concatenate([source[index]["features"] for index in range(3000)])
    counts = np.bincount(rows[rows[:, 2] == 200, 0].astype(int))
    assert counts.min() > 0.4 * np.median(counts)


def test_a_constant_feature_is_centred_and_not_divided_by_zero(shards):
    model = tiny_model(shards.description)
    Statistics.of(shards, [video for video in shards.videos if video.rows == 200]).apply_to(model)
    assert model.standardiser(torch.tensor([99.5, 0, 203]))[[0, 2]].tolist() == [0, 3]


def test_separability_is_the_share_of_variance_between_classes(shards):
    # The row number says next to nothing of the class, the second feature says all, and the third is constant.
    assert Statistics.of(shards, [video for video in shards.videos if video.rows == 200]).separability == pytest.approx(
        0.5, abs=1e-3
    )
