import copy
import gc
import weakref

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from tests.builders import tiny_model
from tests.modeling.test_invariants import assert_same, logits, presets, rows, stepped


@presets
@pytest.mark.parametrize("bad", [torch.nan, -torch.inf])
def test_a_row_that_is_not_finite_scores_nan_and_counts_as_the_mean(preset, bad):
    model, features = tiny_model(preset=preset).double(), rows(2, 30)
    model.fit_scaling(features + 1)
    features[0, 8] = model.standardiser.mean
    expected = logits(model(features)).detach()
    expected[0, 8], features[0, 8, 2] = torch.nan, bad
    for actual in (logits(model(features)), stepped(model, features)):
        assert_close(actual, expected, rtol=0, atol=1e-9, equal_nan=True)


def test_a_row_that_is_not_finite_is_not_scored_and_spoils_no_gradient():
    model, features, ids = tiny_model(anticipation_weight=0.0), rows(1, 30), torch.zeros(1, 30, dtype=torch.long)
    features[0, 8, 2] = torch.nan
    loss = model(features, labels=ids).loss
    assert loss == model(features, labels=ids.index_fill(1, torch.tensor(8), 1)).loss
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(loss, model.parameters()))


@presets
def test_an_assigned_state_goes_on_as_its_stream_did(preset):
    model, features = tiny_model(preset=preset).double(), rows(2, 30)
    first, second = model.stream(), model.stream()
    for row in features[:, :13].unbind(1):
        first.step(row)
    saved = first.state
    expected = [logits(first.step(row)) for row in features[:, 13:].unbind(1)]
    for stream in (first, second):
        stream.state = saved
        assert_same([logits(stream.step(row)) for row in features[:, 13:].unbind(1)], expected)


@presets
@settings(max_examples=8)
@given(st.randoms(use_true_random=True))
def test_streams_that_pause_come_and_go_each_equal_their_video_alone(preset, random):
    model, videos = tiny_model(preset=preset).double(), rows(12, 40)
    whole, stream, places = logits(model(videos)).detach(), model.stream(), []
    for turn in range(36):
        if turn % 3 == 0:
            assert stream.add() == len(places)
            places.append([turn // 3, 0])
        if turn % 7 == 6:
            stream.remove(index := random.randrange(len(places)))
            del places[index]
        active = [random.random() < 0.7 for _ in places]
        output = logits(stream.step(torch.stack([videos[video, row] for video, row in places]), active))
        for place, scores, moved in zip(places, output, active, strict=True):
            expected = whole[tuple(place)] if moved else torch.full_like(scores, torch.nan)
            assert_close(scores, expected, rtol=0, atol=1e-9, equal_nan=True)
            place[1] += moved


def test_indices_in_place_of_a_mask_are_refused():
    with pytest.raises(ValueError, match="True or False for each of the 2"):
        tiny_model().stream().step(torch.zeros(2, 6), [0, 1])


def test_streams_out_of_phase_take_no_more_arithmetic_than_in_phase():
    model, costs = tiny_model(), []
    for seen in (torch.zeros(8, dtype=torch.long), torch.arange(8)):
        stream = model.stream()
        stream.state = model.initial_state(8)._replace(rows_seen=seen)
        for _ in range(model.config.refit_rows):  # The step is traced in the first round.
            stream.step(torch.zeros(8, 6))
        with FlopCounterMode(display=False) as counter:
            for _ in range(model.config.refit_rows):
                stream.step(torch.zeros(8, 6))
        costs.append(counter.get_total_flops())
    assert costs[0] == costs[1]


@presets
@pytest.mark.parametrize("saturated", [2.0**23, -3e38])
def test_a_saturated_sample_is_scored_and_soon_forgotten(preset, saturated):
    model, features = tiny_model(preset=preset, change_input=True, contrast_rows=8), rows(1, 400).float()
    clean = logits(model(features))
    features[0, 5, 2] = saturated
    spoiled = logits(model(features))
    assert spoiled.isfinite().all()
    assert_close(spoiled[:, -20:], clean[:, -20:], rtol=0, atol=0.02)


def test_a_stream_that_is_under_way_follows_its_models_weights_and_can_be_copied():
    model, row = tiny_model(), torch.randn(3, 6)
    stream = model.stream()
    for _ in range(2):
        stream.step(row)
    model.load_state_dict(tiny_model(seed=1).state_dict())
    expected = model.step(row, stream.state, refit=False).logits
    for each in (copy.deepcopy(stream), stream):
        torch.testing.assert_close(each.step(row).logits, expected)


def test_a_new_stream_follows_a_changed_config_and_runs_hooks():
    model, rows, calls = tiny_model(), torch.randn(1, 3, 6), []

    def last_logits():
        stream = model.stream()
        return [stream.step(row) for row in rows.unbind(1)][-1].logits

    last_logits()
    model.config.memory_share = 1.0
    assert_close(last_logits(), model(rows).logits[:, -1])
    model.stem.register_forward_hook(lambda *_: calls.append(1))
    last_logits()
    assert len(calls) == 3


def test_a_model_that_has_streamed_can_be_freed():
    stream = tiny_model().stream()
    for _ in range(2):
        stream.step(torch.zeros(1, 6))
    model = weakref.ref(stream.model)
    del stream
    gc.collect()
    assert model() is None
