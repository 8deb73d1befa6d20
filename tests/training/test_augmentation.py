import pytest
import torch
from torch.testing import assert_close

from ssm_hf.training.arguments import SSMTrainingArguments
from ssm_hf.training.augmentation import augment

MEAN, SPREAD = torch.tensor([0.0, 1000.0, -3.0]), torch.tensor([1.0, 50.0, 0.01])


def disturbed(scaled, mean, spread, folder, **settings):
    """In spreads, whatever the units that the rows are stored in."""
    stored = mean + spread * scaled
    args = SSMTrainingArguments(folder, use_cpu=True, **settings)
    torch.manual_seed(0)
    rows = augment(stored, mean, spread, args)
    return (rows - mean) / spread


def test_the_features_units_change_nothing(tmp_path):
    scaled, settings = torch.randn(4, 100, 3), {"input_mix": 0.7, "input_noise": 0.6, "input_offset": 0.6}
    plain = disturbed(scaled, torch.zeros(3), torch.ones(3), tmp_path, **settings)
    assert_close(disturbed(scaled, MEAN, SPREAD, tmp_path, **settings), plain, rtol=0, atol=1e-3)
    assert (plain - scaled).std() > 0.6


def test_noise_has_the_spread_asked_for_and_differs_between_windows(tmp_path):
    noise = disturbed(torch.zeros(8, 4000, 3), MEAN, SPREAD, tmp_path, input_noise=0.5)
    assert noise.std(1).flatten().tolist() == pytest.approx([0.5] * 24, abs=0.02)
    assert noise.mean(1).abs().max() < 0.04
    assert (noise.flatten(1).corrcoef() - torch.eye(8)).abs().max() < 0.05
