from dataclasses import replace

import pytest
import torch

import ssm_hf
from ssm_hf.description import Description
from ssm_hf.training.fine_tuning import take_over
from tests.builders import QUICK_TRAINING, tiny_model
from tests.shard_builders import write_toy_shards

OLD = Description(("rest", "walk", "run"), 4, {"features": 6})
FEATURES = torch.arange(240.0).sin().view(1, 40, 6)
presets = pytest.mark.parametrize("preset", ["default", "paper"])


def transferred(description, preset="default", **settings):
    source, model = tiny_model(OLD, preset=preset), tiny_model(description, seed=1, preset=preset, **settings)
    return source, model, take_over(source, model)


@presets
def test_reordered_classes_keep_their_weights_by_name(preset):
    source, model, report = transferred(replace(OLD, classes=("Run", "rest", "walk")), preset)
    torch.testing.assert_close(model(FEATURES).detection_logits, source(FEATURES).detection_logits[..., [2, 0, 1]])
    assert report.new == ()


def test_a_renamed_class_of_a_set_of_the_same_size_starts_anew():
    renamed = replace(OLD, classes=("rest", "groom", "run"))
    source, model, report = transferred(renamed)
    ours, theirs = (m(FEATURES).anticipation_logits for m in (model, source))
    torch.testing.assert_close(ours[..., [0, 2]], theirs[..., [0, 2]])
    assert not torch.allclose(ours[..., 1], theirs[..., 1], atol=0.1)
    assert report.new == ("classes groom",)
    assert "classes rest, run" in report.kept


def test_a_classifier_that_is_no_longer_shared_is_reported_as_new():
    assert transferred(OLD, shared_classifier=False)[2].new == ("the classifier for what comes next",)


@pytest.mark.parametrize("settings", [{"hidden_size": 24}, {"stem_layers": 0}])
def test_classes_start_anew_when_another_part_scores_them(settings):
    _, model, report = transferred(OLD, **settings)
    assert report.new[-2:] == ("classes rest, walk, run", "horizons 0.5 s, 1 s, 2 s")
    assert torch.equal(model.memory.classifier.bias, tiny_model(OLD, seed=1, **settings).memory.classifier.bias)


@pytest.mark.parametrize(
    ("settings", "ending"),
    [
        ({"stem_branches": 5}, "Made anew: part of the input layer; part of the stem."),
        ({"stem_branches": 1}, "Made anew: nothing. Dropped: part of the input layer; part of the stem."),
        ({"memory_rows": 0}, "Made anew: nothing. Dropped: part of the input layer; the memory."),
    ],
)
def test_the_report_names_parts_that_are_added_or_dropped(settings, ending):
    assert str(transferred(OLD, **settings)[2]).endswith(ending)


@presets
def test_horizons_are_matched_by_their_seconds(preset):
    source, model, report = transferred(replace(OLD, fps=10), preset, horizon_seconds=[2.0, 5.0])
    queries = [m.memory.patterns.horizon_queries.weight for m in (source, model)]
    assert torch.equal(queries[1][0], queries[0][2])
    assert report.new == ("horizons 5 s",)


def test_the_stem_keeps_its_scores_when_classes_and_horizons_both_move():
    source = tiny_model(OLD, memory_rows=0)
    model = tiny_model(
        replace(OLD, classes=("run", "sit", "rest", "walk")), 1, memory_rows=0, horizon_seconds=[2.0, 5.0]
    )
    assert take_over(source, model).new == ("classes sit", "horizons 5 s")
    ours, theirs = model(FEATURES), source(FEATURES)
    torch.testing.assert_close(ours.detection_logits[..., [2, 3, 0]], theirs.detection_logits)
    torch.testing.assert_close(ours.anticipation_logits[:, :, 0, [2, 3, 0]], theirs.anticipation_logits[:, :, 2])


@pytest.mark.parametrize("width", [6, 9])
def test_the_input_layer_is_kept_only_for_features_of_the_same_meaning(width):
    old = replace(OLD, extractor={"kind": "pose", "keypoints": ["nose"]})
    source = tiny_model(old)
    model = tiny_model(replace(old, streams={"features": width}, extractor={"kind": "table"}), seed=1)
    assert take_over(source, model).new == ("the input layer",)
    assert not torch.equal(model.memory.embedding.linear.bias, source.memory.embedding.linear.bias)
    for ours, theirs in zip(model.stem.branches, source.stem.branches, strict=True):
        assert not torch.equal(ours.projection.bias, theirs.projection.bias)
        torch.testing.assert_close(ours.layers.state_dict(), theirs.layers.state_dict())


@pytest.mark.parametrize(
    ("change", "new"),
    [
        ({"version": 2}, ()),
        ({"version": 3, "pixels": 126}, ()),
        ({"version": 3, "follow": 4}, ("the input layer",)),
        ({"version": 2, "encoder": "b"}, ("the input layer",)),
    ],
)
def test_a_model_of_the_first_video_features_keeps_what_it_learned_on_later_ones(change, new):
    old = replace(OLD, extractor={"kind": "video", "version": 1, "encoder": "a"})
    source, model = tiny_model(old), tiny_model(replace(old, extractor=old.extractor | change), seed=1)
    source.fit_scaling(FEATURES + 5)
    assert take_over(source, model).new == new
    assert torch.equal(model(FEATURES).detection_logits, source(FEATURES).detection_logits) == (not new)


def test_fine_tuning_takes_the_checkpoints_shape_and_the_datas_description(tmp_path):
    tiny_model(OLD, preset="paper", clusters=2).save_pretrained(tmp_path / "base")
    data = write_toy_shards(tmp_path / "data", classes=("run", "sit", "rest"), fps=10)
    settings = {"max_steps": 2, "window_rows": QUICK_TRAINING["window_rows"]}
    tuned = ssm_hf.train(data, tmp_path / "tuned", start_from=tmp_path / "base", settings=settings)
    config = ssm_hf.SSMConfig.from_pretrained(tuned)
    assert (config.preset, config.clusters, config.feature_size, config.horizon_rows) == ("paper", 2, 8, [5, 10, 20])
    assert config.label2id == {"run": 0, "sit": 1, "rest": 2}
    with pytest.raises(ssm_hf.InputError, match="--preset default"):
        ssm_hf.train(data, tmp_path / "other", start_from=tmp_path / "base", preset="default")


@pytest.mark.parametrize(("classes", "kept"), [(("walk", "hop"), True), (("skip", "hop"), False)])
def test_scaling_is_kept_only_for_data_that_shares_a_class(classes, kept):
    source, model = tiny_model(OLD), tiny_model(replace(OLD, classes=classes))
    source.fit_scaling(FEATURES + 5)
    model.fit_scaling(FEATURES + 900)
    assert ("the input scaling" not in take_over(source, model).new) == kept
    assert float(model.standardiser.mean[0]) == pytest.approx(5 if kept else 900, abs=0.5)
