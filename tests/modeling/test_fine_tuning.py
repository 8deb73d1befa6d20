"""Loading a checkpoint for other data keeps what still holds, and nothing else."""

import pytest
import torch
from transformers import AutoConfig, AutoModel

from ssm_hf.modeling import SSMConfig, configuration_ssm
from tests.builders import tiny_model

OLD = {
    "id2label": dict(enumerate(["nothing", "rear", "walk", "unsure"])),
    "background_class": 0,
    "ignored_class": 3,
    "factors": {"verb": {"names": ["a", "b"], "of_class": [0, 0, 1, 1]}},
    "streams": [["posture", 6]],
    "extractor": {"kind": "pose"},
    "events": {"rear": {"threshold": 0.3}},
    "bout_rules": {"switch_penalty": 2},
    "rare_classes": [2],
    "credit": "A lab",
}
FITTED = {"events", "bout_rules", "rare_classes", "credit"}
OF_CLASSES = {"id2label", "background_class", "ignored_class", "factors"}
CLASSIFIERS = {"heads", "classifier", "head", "hindsight"}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("checkpoint"), tiny_model(**OLD)
    for weight in model.state_dict().values():
        weight += 0.1
    model.save_pretrained(folder)
    return folder


def load(checkpoint, **overrides):
    """The model, its fields that are not as stored, and the layers that are not."""
    old = AutoModel.from_pretrained(checkpoint).state_dict()
    model = AutoModel.from_pretrained(checkpoint, ignore_mismatched_sizes=True, **overrides)
    layers = {name.split(".")[-2] for name, weight in model.state_dict().items() if not weight.equal(old[name])}
    return model, {name for name, value in OLD.items() if getattr(model.config, name) != value}, layers


@pytest.mark.parametrize("names", ["abcde", "abcd"], ids=["another size", "the same size"])
def test_new_classes_keep_nothing_of_the_old(checkpoint, names):
    model, fields, layers = load(checkpoint, num_labels=len(names), id2label=dict(enumerate(names)))
    assert (fields, layers) == (FITTED | OF_CLASSES, CLASSIFIERS | {"standardiser"})
    assert not any(getattr(model.config, name) for name in fields - {"id2label"})
    assert (model.config.background_class, list(model.config.label2id)) == (None, list(names))
    assert (model.standardiser.mean.tolist(), model.standardiser.spread.tolist()) == ([0] * 6, [1] * 6)


@pytest.mark.parametrize(
    ("overrides", "fields", "layers"),
    [
        ({"num_labels": 5}, FITTED | OF_CLASSES, CLASSIFIERS | {"standardiser"}),
        ({"feature_size": 9}, FITTED | {"streams", "extractor"}, {"standardiser", "projection", "linear", "hindsight"}),
        ({"problem_type": "multi_label_classification"}, FITTED, set()),
        ({"fps": 4.1}, FITTED, set()),
        ({"horizon_seconds": [1.0]}, FITTED, {"heads", "horizon_queries"}),
        ({"num_labels": 4, "feature_size": 6, "fps": 4, "horizon_seconds": [0.51, 1, 2]}, set(), set()),
        ({"id2label": {str(i): name for i, name in OLD["id2label"].items()}}, set(), set()),
    ],
)
def test_an_override_outdates_only_what_depends_on_it(checkpoint, overrides, fields, layers):
    assert load(checkpoint, **overrides)[1:] == (fields, layers)


@pytest.mark.parametrize("overrides", [{"fps": 7}, {"horizon_seconds": [1, 2, 3]}], ids=str)
def test_other_horizons_start_anticipation_anew_and_keep_the_stems_detection(checkpoint, overrides):
    (model, fields, layers), old = load(checkpoint, **overrides), AutoModel.from_pretrained(checkpoint)
    assert (fields, layers) == (FITTED, {"heads", "horizon_queries"})
    assert model.config.horizon_seconds == [rows / model.config.fps for rows in model.config.horizon_rows]
    assert model.stem.branches[0].heads.weight[:4].equal(old.stem.branches[0].heads.weight[:4])


def test_a_class_named_background_is_the_background_unless_the_caller_says(checkpoint):
    names = {0: "sniff", 1: "BackGround", 2: "dig"}
    assert AutoConfig.from_pretrained(checkpoint, id2label=names).background_class == 1
    assert SSMConfig(id2label=names).background_class == 1
    for said in (None, 0):
        config = AutoConfig.from_pretrained(checkpoint, background_class=said, credit="A lab", id2label=names)
        assert (config.background_class, config.credit) == (said, "A lab")
        assert SSMConfig.from_dict(config.to_diff_dict()).background_class == said


def test_a_config_changed_by_hand_counts_as_overrides_do(checkpoint):
    config = AutoConfig.from_pretrained(checkpoint)
    config.id2label = dict(enumerate("abcd"))
    assert load(checkpoint, config=config)[1:] == (FITTED | OF_CLASSES, CLASSIFIERS | {"standardiser"})


def test_naming_a_field_as_fitted_is_enough_to_clear_it(checkpoint, monkeypatch):
    monkeypatch.setattr(configuration_ssm, "FITTED_FIELDS", ("extractor",))
    assert AutoConfig.from_pretrained(checkpoint, fps=8).extractor is None


def test_overrides_that_contradict_each_other_are_refused(checkpoint):
    with pytest.raises(ValueError, match="id2label names 2 classes"):
        AutoConfig.from_pretrained(checkpoint, num_labels=3, id2label={0: "a", 1: "b"})
    with pytest.raises(ValueError, match="contradicts"):
        AutoConfig.from_pretrained(checkpoint, multi_label=True, problem_type="single_label_classification")


def test_the_projectors_target_cannot_be_made_trainable(checkpoint):
    model = AutoModel.from_pretrained(checkpoint).requires_grad_(True).train()
    model(torch.randn(1, 9, 6), labels=torch.zeros(1, 9, dtype=torch.long)).loss.backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


def test_a_checkpoint_never_passes_for_the_other_preset(checkpoint):
    assert AutoModel.from_pretrained(checkpoint, preset="default").stem is not None
    with pytest.raises(ValueError, match="is no 'paper' model"):
        AutoModel.from_pretrained(checkpoint, preset="paper")


def test_a_class_keeps_its_weights_by_name(checkpoint):
    (model, *_), old = load(checkpoint, id2label={0: "Walk", 1: "dig"}), AutoModel.from_pretrained(checkpoint)
    assert model.memory.classifier.weight[0].equal(old.memory.classifier.weight[2])
    assert model.standardiser.mean.equal(old.standardiser.mean)
    assert not model.has_hindsight
