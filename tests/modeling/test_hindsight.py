import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from ssm_hf.modeling import SSMConfig
from tests.builders import tiny_model

generator = torch.Generator().manual_seed(0)
FEATURES, IDS = torch.randn(2, 30, 6, generator=generator), torch.randint(4, (2, 30), generator=generator)
ALONE = {"anticipation_weight": 0.0, "memory_rows": 0, "stem_branches": 1, "hindsight_branches": 1}


def test_hindsight_sees_later_rows_but_no_padding():
    model, changed = tiny_model(change_input=True), torch.cat([FEATURES[:, :20], 9 + FEATURES[:, 20:]], 1)
    assert not model.hindsight_logits(changed)[:, 19].allclose(model.hindsight_logits(FEATURES)[:, 19], atol=1e-3)
    padded = model.hindsight_logits(changed, (torch.arange(30) < 20).expand(2, -1))
    assert_close(padded[:, :20], model.hindsight_logits(FEATURES[:, :20]))


@pytest.mark.parametrize("multi_label", [False, True])
def test_hindsight_learns_the_labels_and_teaches_live_detection_in_scored_rows(multi_label):
    model, labels = tiny_model(**ALONE, multi_label=multi_label, teacher_weight=0.7), F.one_hot(IDS, 4).float()
    labels[:, 25:] = -1
    output = model(FEATURES, labels=labels)
    live, hindsight, labels = (
        x[:, :25].flatten(0, 1) for x in (output.logits, model.hindsight_logits(FEATURES), labels)
    )

    def loss(logits, targets):
        return (
            4 * F.binary_cross_entropy_with_logits(logits, targets) if multi_label else F.cross_entropy(logits, targets)
        )

    expected = loss(live, labels) + loss(hindsight, labels) + 0.7 * loss(live, model.probabilities(hindsight).detach())
    assert_close(output.loss, expected)
    weights = list(model.hindsight.parameters())
    assert_close(torch.autograd.grad(output.loss, weights), torch.autograd.grad(loss(hindsight, labels), weights))


def test_live_scores_never_run_hindsight():
    model = tiny_model()
    model.hindsight.register_forward_pre_hook(lambda *_: pytest.fail("hindsight ran"))
    assert model(FEATURES).logits.isfinite().all()
    assert model.stream().step(FEATURES[:, 0]).logits.isfinite().all()


def test_hindsight_counts_as_trained_only_once_it_could_learn_from_labels():
    model = tiny_model().train()
    model(FEATURES)
    model.hindsight.requires_grad_(False)
    model(FEATURES, labels=IDS)
    assert not model.hindsight.trained
    model.requires_grad_(True)(FEATURES, labels=IDS)
    assert model.hindsight.trained


def test_the_paper_and_format_1_have_no_hindsight():
    configs = [SSMConfig.from_dict(each) for each in ({}, {"preset": "paper"}, {"format_version": 1})]
    assert [config.hindsight_branches for config in configs] == [2, 0, 0]


def test_the_change_is_in_units_of_the_usual_change_whatever_loop_trains():
    model = tiny_model(change_input=True).train()
    ramps = torch.arange(30.0)[None, :, None] * torch.tensor([1, -5, 0.01, 300, 2, 2])
    model(ramps)
    inputs = model.change(model.standardiser(ramps), model.standardiser(ramps[:, :1]))
    expected = torch.tensor([1.0, -1, 1, 1, 1, 1]).asinh().expand(29, -1)
    assert_close(inputs[0, :, 6:], F.pad(expected, (0, 0, 1, 0)), rtol=0, atol=1e-4)
