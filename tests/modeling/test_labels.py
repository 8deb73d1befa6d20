import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from ssm_hf.modeling import SSMConfig
from tests.builders import tiny_model

DETECTION = {"anticipation_weight": 0.0, "propos_weight": 0.0, "stem_layers": 0, "hindsight_branches": 0}
generator = torch.Generator().manual_seed(0)
FEATURES, IDS = torch.randn(2, 10, 6, generator=generator), torch.randint(4, (2, 10), generator=generator)
SOFT = torch.randn(2, 10, 4, generator=generator).softmax(-1)


def test_soft_labels_give_the_cross_entropy():
    output = tiny_model(**DETECTION)(FEATURES, labels=SOFT)
    assert_close(output.loss, F.cross_entropy(output.logits.flatten(0, 1), SOFT.flatten(0, 1)))


@pytest.mark.parametrize(
    ("labels", "padding"), [(SOFT, -100), (SOFT, -0.5), (F.one_hot(IDS), -100), (F.one_hot(IDS), -256)]
)
def test_a_multi_label_problem_takes_soft_labels_and_skips_any_negative(labels, padding):
    padded = F.pad(labels[:, :7], (0, 0, 0, 3), value=padding)
    output = tiny_model(**DETECTION, problem_type="multi_label_classification")(FEATURES, labels=padded)
    assert_close(output.loss, 4 * F.binary_cross_entropy_with_logits(output.logits[:, :7], labels[:, :7].float()))


def test_problem_type_and_multi_label_always_agree():
    config = SSMConfig(multi_label=True)
    assert config.problem_type == "multi_label_classification"
    config.problem_type = "single_label_classification"
    assert config.multi_label is False
    with pytest.raises(ValueError, match="problem_type must be one of"):
        SSMConfig(problem_type="regression")


@pytest.mark.parametrize("labels", [IDS.int(), IDS.to(torch.uint8), F.one_hot(IDS).bool(), F.one_hot(IDS).half()])
def test_the_type_of_the_labels_changes_nothing(labels):
    model = tiny_model()
    assert_close(model(FEATURES, labels=labels).loss, model(FEATURES, labels=IDS).loss)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"labels": IDS[:, :9]}, r"must be \[2, 10\]"),
        ({"labels": F.pad(IDS, (0, 9))}, "longest horizon, 8 rows"),
        ({"labels": IDS[:1]}, r"not \[1, 10\]"),
        ({"labels": IDS[:, 0]}, r"not \[2\]"),
        ({"labels": SOFT[..., :3]}, r"not \[2, 10, 3\]"),
        ({"labels": IDS + 1}, "below num_labels, 4"),
        ({"labels": IDS.float()}, "must be integers"),
        ({"labels": SOFT * 100}, "from 0 to 1"),
        ({"labels": SOFT * torch.nan}, "from 0 to 1"),
        ({"attention_mask": torch.ones(2, 9)}, r"must be \[2, 10\]"),
        ({"attention_mask": (torch.arange(10) > 2).expand(2, -1)}, "Pad on the right"),
    ],
)
def test_labels_and_masks_that_cannot_be_right_are_refused(inputs, message):
    with pytest.raises(ValueError, match=message):
        tiny_model()(FEATURES, **inputs)
