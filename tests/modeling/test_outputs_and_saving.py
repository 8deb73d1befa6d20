from pathlib import Path

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from transformers import AutoModel

from ssm_hf.modeling import modeling_ssm
from tests.builders import tiny_model

FEATURES = torch.randn(2, 12, 6, generator=torch.Generator().manual_seed(0))


def test_logits_are_the_detection_logits_and_a_tuple_has_the_same_outputs():
    output = tiny_model()(FEATURES, return_dict=True)
    assert output.logits is output["logits"] is output.detection_logits
    for plain in (tiny_model()(FEATURES, return_dict=False), tiny_model(return_dict=False)(FEATURES)):
        assert type(plain) is tuple
        assert_close(plain, (output.detection_logits, output.anticipation_logits, output.state))


def test_hidden_states_are_what_the_classifiers_read(monkeypatch):
    monkeypatch.setattr(modeling_ssm, "CHUNK_ROWS", 5)
    model = tiny_model()
    output = model(FEATURES, output_hidden_states=True)
    *frames, present = output.hidden_states
    stem = sum(branch.heads(each)[..., :4] for branch, each in zip(model.stem.branches, frames, strict=True)) / 3
    assert_close(output.logits, stem + 0.5 * model.memory.classifier(present))
    assert model(FEATURES).hidden_states is None
    assert len(tiny_model(preset="paper", output_hidden_states=True)(FEATURES).hidden_states) == 1


def test_an_exported_model_is_saved_and_loaded(tmp_path):
    model, mask = tiny_model(stem_branches=1, stem_layers=1, em_steps=1), torch.ones(2, 12)
    torch.export.save(torch.export.export(model, (FEATURES, mask)), tmp_path / "model.pt2")
    loaded = torch.export.load(tmp_path / "model.pt2").module()
    assert_close(loaded(2 * FEATURES, mask).to_tuple(), model(2 * FEATURES, mask).to_tuple())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_compiler_keeps_the_check_for_rows_that_are_not_finite():
    """Inductor folds a product with 0 into 0. Its rewriting of the graph is run here without its C++ compiler."""
    from torch._inductor.fx_passes.joint_graph import constant_fold_uniform_value

    features, standardiser = FEATURES.clone(), tiny_model().standardiser
    features[0, 1, 3], features[1, 2, 0], features[1, 3] = torch.nan, -torch.inf, torch.finfo().max
    trace = make_fx(lambda rows: standardiser.finite_rows(rows, 50)[1])
    graph = trace(features)
    constant_fold_uniform_value(graph)
    graph.recompile()
    assert graph(features).equal(features.isfinite().all(-1, keepdim=True))


@torch.no_grad()
def test_a_large_batch_is_worked_on_in_shorter_chunks_with_the_same_result():
    model, features, lengths = tiny_model().double(), torch.randn(9, 500, 6, dtype=torch.float64), []
    model.stem.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
    assert_close(model(features).logits[:2], model(features[:2]).logits)
    assert lengths == [256, 244, 500]


def test_a_sharded_checkpoint_loads(tmp_path):
    model = tiny_model()
    model.save_pretrained(tmp_path, max_shard_size="10KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_close(AutoModel.from_pretrained(tmp_path).state_dict(), model.state_dict())


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_format_1_checkpoint_has_every_weight_and_no_other(preset):
    _, report = AutoModel.from_pretrained(
        Path(__file__).parents[1] / "stored/format1" / preset, output_loading_info=True
    )
    assert not any(report.values())


def test_activation_checkpointing_is_refused():
    with pytest.raises(ValueError, match="does not support"):
        tiny_model().activation_checkpointing_enable()
