import numpy as np
import pytest
import torch
from transformers import AutoModel

from ssm_hf.modeling import embedding
from tests.builders import tiny_model

ROWS = np.random.default_rng(0).normal(size=(5000, 6)) * [1, 1e-2, 50, 0, 1, 1] + [0, 1e7, -3, 0.1, 0, 0]


def assert_fitted_to(model, rows):
    np.testing.assert_allclose(model.standardiser.mean, rows.mean(0), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(model.standardiser.spread, np.where(np.ptp(rows, axis=0), rows.std(0), 1), rtol=1e-5)


@pytest.mark.parametrize(
    "given",
    [ROWS, torch.tensor(ROWS), [ROWS[:1], ROWS[1:1], torch.tensor(ROWS[1:])], [ROWS.tolist(), np.full((2, 6), np.nan)]],
    ids=["array", "tensor", "pieces", "lists and missing rows"],
)
def test_fitting_finds_a_small_signal_on_a_large_offset(given):
    model = tiny_model()
    model.fit_scaling(given)
    assert_fitted_to(model, ROWS)


@pytest.mark.parametrize(("given", "message"), [(ROWS[:, :5], r"\[rows, 6\]"), ([], "no finite row")])
def test_features_that_cannot_be_fitted_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        tiny_model().fit_scaling(given)


def test_unfitted_scaling_follows_the_real_rows_of_the_first_batches_and_then_stays(monkeypatch, tmp_path):
    monkeypatch.setattr(embedding, "FITTING_BATCHES", 3)
    tiny_model().save_pretrained(tmp_path)
    model, batches = AutoModel.from_pretrained(tmp_path), torch.tensor(ROWS[:100]).view(5, 2, 10, 6)
    model(batches[4])
    model.train()
    for batch in batches:
        model(batch, (torch.arange(10) < 7).expand(2, -1))
    assert_fitted_to(model, batches[:3, :, :7].reshape(-1, 6).numpy())


@pytest.mark.parametrize("batches_before", [0, 1])
def test_training_leaves_scaling_that_was_copied_in(batches_before):
    model = tiny_model().train()
    for _ in range(batches_before):
        model(torch.randn(2, 10, 6))
    model.standardiser.mean.zero_()
    model.standardiser.spread.fill_(2)
    model(torch.randn(2, 10, 6))
    assert (model.standardiser.mean.tolist(), model.standardiser.spread.tolist()) == ([0] * 6, [2] * 6)
