from functools import partial

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from ssm_hf.modeling.configuration_ssm import CHOICES
from ssm_hf.modeling.losses import consistency_loss
from tests import builders

tiny_model = partial(builders.tiny_model, hindsight_branches=0)
PLAIN = {"horizon_seconds": [0.5], "consistency_weight": 0.0, "propos_weight": 0.0, "stem_layers": 0}
VERBS = {"verb": {"names": ["take", "put"], "of_class": [0, 0, 1, 1]}}
generator = torch.Generator().manual_seed(0)
FEATURES, IDS = torch.randn(2, 30, 6, generator=generator), torch.randint(4, (2, 30), generator=generator)


def cross_entropy(logits, ids):
    return F.cross_entropy(logits.flatten(0, -2), ids.flatten())


def test_detection_is_trained_now_and_anticipation_its_horizon_later():
    output = tiny_model(**PLAIN)(FEATURES, labels=IDS)
    ahead = cross_entropy(output.anticipation_logits[:, :-2], IDS[:, 2:])
    assert_close(output.loss, cross_entropy(output.detection_logits, IDS) + 1.1 * ahead)


@pytest.mark.parametrize("settings", [{}, {"factors": VERBS}, {"multi_label": True}], ids=str)
def test_each_branch_is_trained_alone_and_their_logits_are_averaged(settings):
    model, alone = tiny_model(**settings, memory_rows=0, stem_branches=3), []
    for branch in model.stem.branches:
        single = tiny_model(**settings, memory_rows=0, stem_branches=1)
        single.stem.branches[0] = branch
        alone.append(single(FEATURES, labels=IDS))
    together = model(FEATURES, labels=IDS)
    for name in ("loss", "detection_logits", "anticipation_logits"):
        assert_close(together[name], sum(output[name] for output in alone) / 3)


def test_the_memory_corrects_the_stem_by_its_share_and_sends_it_no_gradient():
    models = [tiny_model(memory_share=share) for share in (0.0, 0.5, 1.0)] + [tiny_model(memory_rows=0)]
    for model in models:
        model.stem.load_state_dict(models[0].stem.state_dict())
    none, half, whole, alone = (model(FEATURES, labels=IDS) for model in models)
    assert_close(none.detection_logits, alone.detection_logits)
    assert_close(half.detection_logits, (none.detection_logits + whole.detection_logits) / 2)
    # The loss is a mean over three branches and the memory, or over the branches alone.
    beside = torch.autograd.grad(4 * half.loss, models[1].stem.parameters())
    assert_close(beside, torch.autograd.grad(3 * alone.loss, models[3].stem.parameters()))


def test_labels_past_the_features_are_targets_of_the_last_rows():
    output = tiny_model(**PLAIN)(FEATURES[:, :20], labels=F.one_hot(IDS[:, :22]))
    ahead = cross_entropy(output.anticipation_logits, IDS[:, 2:22])
    assert_close(output.loss, cross_entropy(output.detection_logits, IDS[:, :20]) + 1.1 * ahead)


@pytest.mark.parametrize("multi_label", [False, True])
def test_padding_unscored_and_ignored_rows_add_no_loss(multi_label):
    model, ids = tiny_model(**PLAIN, multi_label=multi_label, ignored_class=3), IDS % 3
    expected, late = model(FEATURES[:, :20], labels=ids[:, :20]).loss, (torch.arange(30) >= 20).expand(2, -1)
    assert_close(model(FEATURES, ~late, labels=ids).loss, expected)
    assert_close(model(FEATURES, labels=ids.masked_fill(late, -100)).loss, expected)
    assert_close(model(FEATURES, labels=ids.masked_fill(late, 3)).loss, expected)
    assert model(FEATURES, labels=torch.full_like(ids, -100)).loss == 0


@pytest.mark.parametrize("multi_label", [False, True])
def test_an_unscored_class_is_not_trained_as_absent(multi_label):
    model, labels = tiny_model(**PLAIN, multi_label=multi_label), F.one_hot(IDS % 3, 4)
    labels[..., 3] = -1
    model(FEATURES, labels=labels).loss.backward()
    assert (model.memory.classifier.bias.grad != 0).tolist() == [True, True, True, False]


def test_overlapping_labels_take_independent_sigmoids():
    labels = (FEATURES[..., :4] > 0).long()
    output = tiny_model(**PLAIN, multi_label=True, anticipation_weight=0.0)(FEATURES, labels=labels)
    assert_close(output.loss, 4 * F.binary_cross_entropy_with_logits(output.detection_logits, labels.float()))


def test_a_factor_adds_the_loss_of_its_summed_probabilities():
    output = tiny_model(**PLAIN, factors=VERBS, anticipation_weight=0.0)(FEATURES, labels=IDS)
    verbs = output.detection_logits.unflatten(-1, (2, 2)).logsumexp(-1)
    assert_close(output.loss, cross_entropy(output.detection_logits, IDS) + cross_entropy(verbs, IDS // 2))


def test_a_rare_class_is_pushed_down_by_a_twentieth_of_other_rows():
    features, ids, pushes = torch.randn(16, 200, 6), torch.zeros(16, 200, dtype=torch.long), []
    for rare in (None, [3]):
        model = tiny_model(**PLAIN, rare_classes=rare).train()
        model(features, labels=ids).loss.backward()
        pushes.append(model.memory.classifier.bias.grad[3])
    assert pushes[1] / pushes[0] == pytest.approx(0.05, abs=0.015)


def test_consistency_is_the_divergence_from_the_intention():
    intention, future, kl = torch.randn(2, 5, 3, 4), torch.randn(2, 5, 3, 4), torch.distributions.kl_divergence
    one_of, each = torch.distributions.Categorical, torch.distributions.Bernoulli
    expected = kl(one_of(logits=intention), one_of(logits=future)).mean()
    assert_close(consistency_loss(intention, future, None, multi_label=False), expected)
    expected = kl(each(logits=intention), each(logits=future)).sum(-1).mean()
    assert_close(consistency_loss(intention, future, None, multi_label=True), expected)


VARIANTS = [{name: value} for name in ("selection", "edges", "interaction") for value in CHOICES[name]]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"memory_rows": 0},
        *({"preset": "paper", "graph_layers": 2} | v for v in [*VARIANTS, {"shared_classifier": False}]),
    ],
    ids=str,
)
def test_every_trainable_weight_gets_a_gradient(settings):
    model = tiny_model(**settings).train()
    model(FEATURES, labels=IDS).loss.backward()
    trainable = {name: weight.grad for name, weight in model.named_parameters() if weight.requires_grad}
    assert [name for name, grad in trainable.items() if grad is None or not 0 < grad.abs().max() < torch.inf] == []


def test_history_fills_the_memory_as_running_through_it_would():
    model = tiny_model(preset="paper").double()
    expected = model(FEATURES).detection_logits
    for start in (8, 24):
        history = F.pad(FEATURES[:, :start], (0, 0, 30, 0), value=5.0)[:, -23:]
        output = model(FEATURES[:, start:], history=history, history_rows=torch.tensor([start, start]))
        assert_close(output.detection_logits, expected[:, start:])


@pytest.mark.parametrize("preset", CHOICES["preset"])
def test_bfloat16_autocast_stays_near_float32(preset):
    model = tiny_model(preset=preset)
    with torch.autocast("cpu", torch.bfloat16):
        output = model(FEATURES, labels=IDS, output_memory=True)
    output.loss.backward()
    assert output.memory_features.dtype == torch.float32
    assert_close(output.loss, model(FEATURES, labels=IDS).loss, atol=0.05, rtol=0)
