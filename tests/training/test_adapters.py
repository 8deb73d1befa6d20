"""A LoRA adapter gives after loading what it gave before saving."""

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModel

from tests.builders import tiny_model

NEW_CLASSES = {"id2label": dict(enumerate("abc")), "ignore_mismatched_sizes": True}
ROWS, LABELS = 50 + 9 * torch.randn(2, 30, 6, generator=torch.Generator().manual_seed(0)), torch.zeros(2, 30).long()


@pytest.fixture
def base(tmp_path):
    model = tiny_model(change_input=True, hindsight_branches=0)
    model.save_pretrained(tmp_path / "base")
    return lambda: AutoModel.from_pretrained(tmp_path / "base", **NEW_CLASSES)


def adapted(model, *saved):
    config = LoraConfig(target_modules=["value", "gate"], modules_to_save=["heads", "classifier", *saved])
    return get_peft_model(model, config).train()


@pytest.mark.parametrize("fitted_first", [False, True])
def test_an_adapter_keeps_the_scaling_or_refuses_to_train(base, fitted_first, tmp_path):
    forgetful, whole = base(), base()
    for model in (forgetful, whole) * fitted_first:
        model.fit_scaling(ROWS)
    with pytest.raises(ValueError, match=r"\['standardiser', 'change'\] in modules_to_save"):
        adapted(forgetful)(ROWS, labels=LABELS)

    model = adapted(whole, "standardiser", "change")
    model(ROWS, labels=LABELS).loss.backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    model.eval().save_pretrained(tmp_path / "adapter")
    loaded = PeftModel.from_pretrained(base(), tmp_path / "adapter")
    torch.testing.assert_close(loaded(ROWS).logits, model(ROWS).logits)
    assert loaded.scaling[0].mean() == pytest.approx(50, abs=2)
