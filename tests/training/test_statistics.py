import numpy as np
import pytest

from ssm_hf import Shards
from ssm_hf.description import Description
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.writer import LabelledRecording, write_shards
from ssm_hf.training.statistics import Statistics

NOISE = np.random.default_rng(0).normal(size=(5000, 1))


def statistics_of(folder, features, measured=None):
    labels = RowLabels.from_spans(len(features), [(0, 50, 0)])
    video = LabelledRecording("v", features.astype(np.float32).copy, labels, measured=measured)
    description = Description(("a",), 10, {"features": features.shape[1]}, precision="float32")
    shards = Shards.open(write_shards(folder, description, [video]))
    return Statistics.of(shards, shards.videos)


def test_a_saturated_sample_does_not_drown_the_signal(tmp_path):
    features = NOISE.copy()
    features[100] = 32767
    assert statistics_of(tmp_path, features).spread == pytest.approx(1, abs=0.3)


def test_a_small_signal_on_a_large_offset_keeps_its_spread(tmp_path):
    statistics = statistics_of(tmp_path, 101_325 + 0.05 * NOISE)
    assert statistics.spread == pytest.approx(0.05, rel=0.02)
    assert statistics.mean == pytest.approx(101_325, abs=0.01)


def test_rows_that_were_not_measured_do_not_count(tmp_path):
    measured = np.arange(len(NOISE)) < 2000
    statistics = statistics_of(tmp_path, np.where(measured[:, None], NOISE, 7), measured)
    assert (statistics.mean, statistics.spread) == pytest.approx((NOISE[:2000].mean(), NOISE[:2000].std()), abs=1e-3)


@pytest.mark.parametrize(
    ("signal", "smoothness"), [(NOISE, -0.5), (NOISE.cumsum(0), 0), (np.sin(np.arange(5000) / 20)[:, None], 1)]
)
def test_smoothness_tells_noise_from_a_random_walk_and_from_motion(tmp_path, signal, smoothness):
    assert statistics_of(tmp_path, signal).smoothness == pytest.approx(smoothness, abs=0.05)
