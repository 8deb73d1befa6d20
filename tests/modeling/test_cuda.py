"""The invariants on a GPU, in float32 and at full size. Skipped where there is none."""

import copy
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from ssm_hf.modeling import SSMConfig, SSMModel
from ssm_hf.modeling.configuration_ssm import CHOICES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
presets = pytest.mark.parametrize("preset", CHOICES["preset"])
WIDTH, CLASSES = 3072, 22


def on_gpu(preset, **settings):
    torch.manual_seed(0)
    return SSMModel(SSMConfig(preset=preset, feature_size=WIDTH, num_labels=CLASSES, **settings)).cuda().eval()


def rows(length, movement=1.0, batch=2):
    return torch.randn(batch, 1, WIDTH, device="cuda") + movement * torch.randn(batch, length, WIDTH, device="cuda")


def logits(output):
    return torch.cat([output.detection_logits.unsqueeze(-2), output.anticipation_logits], -2).detach()


def assert_nearly_all_rows_agree(actual, expected):
    """Rounding can tip the choice between two critical frames that tie, which then holds until the next refit."""
    share = ((actual - expected).abs().amax((2, 3)) < 1e-3).float().mean().item()
    print(f"{share:.2%} of the rows agree, and the largest gap is {(actual - expected).abs().max():.1e}")
    assert share >= 0.99


@presets
def test_later_rows_change_no_earlier_output(preset):
    model, features = on_gpu(preset, change_input=True), rows(700)
    changed = torch.cat([features[:, :333], 9 * rows(367)], 1)
    assert_close(logits(model(changed))[:, :333], logits(model(features))[:, :333], rtol=0, atol=1e-6)


@presets
@pytest.mark.parametrize("movement", [1.0, 1e-2, 0.0])
def test_row_by_row_the_whole_video_and_the_cpu_agree(preset, movement):
    model, features = on_gpu(preset), rows(700, movement, batch=24)
    whole, stream = logits(model(features)), model.stream()
    assert_nearly_all_rows_agree(torch.stack([logits(stream.step(row)) for row in features.unbind(1)], 1), whole)
    assert_nearly_all_rows_agree(logits(copy.deepcopy(model).cpu()(features.cpu())), whole.cpu())


@presets
def test_streams_that_come_go_and_pause_get_what_they_would_on_the_cpu(preset):
    model, features, results = on_gpu(preset, refit_rows=4, change_input=True), rows(40, batch=3), []
    for each in (model, copy.deepcopy(model).cpu()):
        stream, outputs = each.stream(2), []
        for index, row in enumerate(features.unbind(1)):
            {5: stream.add, 11: partial(stream.reset, 1), 30: partial(stream.remove, 0)}.get(index, int)()
            count = len(stream.rows_seen)
            outputs.append(stream.step(row[:count], [False, True, True] if index == 20 else None))
        results.append([(logits(output), output.state.averages) for output in outputs])
    assert_close(*results, rtol=0, atol=1e-3, equal_nan=True, check_device=False)


@presets
def test_a_long_stream_takes_no_more_memory(preset):
    stream, row, taken = on_gpu(preset).stream(), rows(1)[:, 0], []
    for _ in range(2):
        for _ in range(544):
            stream.step(row)
        taken.append(torch.cuda.memory_allocated())
    assert taken[0] == taken[1]


@presets
@pytest.mark.parametrize("autocast", [False, True])
def test_the_host_never_waits_for_the_gpu(preset, autocast):
    verbs = {"verb": {"names": ["a", "b"], "of_class": [0, 1] * (CLASSES // 2)}}
    model, features = on_gpu(preset, change_input=True, rare_classes=[3], factors=verbs).train(), rows(300)
    model.fit_scaling(features)
    labels, mask = torch.randint(CLASSES, (2, 300), device="cuda"), torch.ones(2, 300, device="cuda")

    def learn():
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            loss = model(features, mask, labels=labels, history=features).loss
        loss.backward()
        return loss

    # The first batches fit the scaling of the changes.
    for _ in range(33):
        learn()
    stream = copy.deepcopy(model).stream(2)
    # The first steps, with and without a refit, are recorded.
    for row in features[:, :32].unbind(1):
        stream.step(row)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = learn()
        stream.step(features[:, 0])
        stream.step(features[:, 1])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
