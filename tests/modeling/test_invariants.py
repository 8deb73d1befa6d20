"""The three invariants: causal, one answer, bounded."""

from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from ssm_hf.modeling import modeling_ssm, timeline
from ssm_hf.modeling.configuration_ssm import CHOICES
from tests.builders import tiny_model

presets = pytest.mark.parametrize("preset", CHOICES["preset"])
SIZES = {
    "seed": st.integers(0, 99),
    "memory_rows": st.integers(1, 20),
    "refit_rows": st.integers(1, 9),
    "clusters": st.integers(1, 5),
    "stem_branches": st.integers(1, 3),
    "contrast_rows": st.integers(1, 40),
    "change_input": st.booleans(),
    "attention_heads": st.sampled_from([1, 2, 4]),
}
VARIANTS = {name: st.sampled_from(CHOICES[name]) for name in ("selection", "edges", "interaction", "graph", "readout")}
VARIANTS |= {"temporal_weighting": st.sampled_from(CHOICES["temporal_weighting"]), "graph_layers": st.integers(1, 2)}
settings = st.fixed_dictionaries(SIZES, optional=VARIANTS)
lengths = st.integers(1, 70)


def rows(batch, length, seed=0):
    """Noise, with a run of identical rows in it, as a resting animal gives."""
    features = torch.randn(batch, length, 6, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    features[:, length // 3 : length // 2] = features[:, :1]
    return features


def logits(output):
    return torch.cat([output.detection_logits.unsqueeze(-2), output.anticipation_logits], -2)


def stepped(model, features):
    stream = model.stream()
    return torch.stack([logits(stream.step(row)) for row in features.unbind(1)], 1)


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=0, atol=1e-9)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@presets
@given(settings, lengths, st.data())
def test_later_rows_change_no_earlier_output(preset, settings, length, data):
    model, features = tiny_model(preset=preset, **settings).double(), rows(2, length)
    cut = data.draw(st.integers(1, length))
    changed = torch.cat([features[:, :cut], 9 * rows(2, length, seed=1)[:, cut:]], 1)
    expected = logits(model(features))[:, :cut]
    assert_same(logits(model(changed))[:, :cut], expected)
    assert_same(logits(model(features[:, :cut])), expected)


@presets
@given(settings, lengths)
def test_row_by_row_equals_the_whole_video(preset, settings, length):
    model, features = tiny_model(preset=preset, **settings).double(), rows(2, length)
    assert_same(stepped(model, features), logits(model(features)))


@presets
@given(settings, st.lists(st.tuples(st.integers(0, 25), st.integers(1, 25)), min_size=1, max_size=4))
def test_padded_chunks_of_any_lengths_equal_each_video_alone(preset, settings, chunks):
    model, features = tiny_model(preset=preset, **settings).double(), rows(2, 100)
    whole = [logits(model(video[None]))[0] for video in features]
    state, done = None, [0, 0]
    for sizes in chunks:
        mask = torch.arange(max(sizes)) < torch.tensor(sizes)[:, None]
        batch = torch.full((2, max(sizes), 6), torch.nan, dtype=torch.float64)
        for i, size in enumerate(sizes):
            batch[i, :size] = features[i, done[i] : done[i] + size]
        output = model(batch, attention_mask=mask, state=state)
        state = output.state
        for i, size in enumerate(sizes):
            assert_same(logits(output)[i, :size], whole[i][done[i] : done[i] + size])
            done[i] += size
    assert state.rows_seen.tolist() == done


@presets
@given(settings, st.integers(1, 90), st.integers(1, 30), st.integers(0, 40))
def test_chunks_and_pieces_inside_change_nothing(preset, settings, chunk_rows, piece_rows, earlier):
    model, features = tiny_model(preset=preset, **settings).double(), rows(2, 90)
    # The second stream is out of phase with the first.
    state = model(rows(2, 40, seed=1), torch.arange(40) < torch.tensor([[0], [earlier]])).state
    calls = [{"state": state, "output_memory": True}, {"attention_mask": torch.arange(90) < torch.tensor([[90], [61]])}]
    expected = [model(features, **call) for call in calls]
    with patch.object(modeling_ssm, "CHUNK_ROWS", chunk_rows), patch.object(timeline, "PIECE_ROWS", piece_rows):
        actual = [model(features, **call) for call in calls]
    assert_same(dict(actual[0]), dict(expected[0]))
    assert_same(logits(actual[1])[:, :61], logits(expected[1])[:, :61])
    assert_same(actual[1].state, expected[1].state)


@presets
@pytest.mark.parametrize("movement", [1.0, 1e-2, 1e-4, 0.0])
def test_float32_agrees_live_and_in_batch_at_full_size(preset, movement):
    model = tiny_model(preset=preset, memory_rows=511, refit_rows=16, memory_size=32, projection_size=16)
    features = (rows(1, 1) + movement * rows(1, 1200, seed=1)).float()
    gaps = (stepped(model, features) - logits(model(features))).abs().amax((0, 2, 3))
    assert (gaps < 1e-3).float().mean() >= 0.99


@presets
@given(settings)
def test_a_step_costs_the_same_however_long_the_stream(preset, settings):
    model = tiny_model(preset=preset, **settings)
    row, costs = rows(1, 1)[:, 0], []
    for state in (model.initial_state(1), model(rows(1, 200)).state):
        with FlopCounterMode(display=False) as counter:
            after = model.step(row, state).state
        costs.append((counter.get_total_flops(), [part.untyped_storage().nbytes() for part in after]))
    assert costs[0] == costs[1]


@presets
def test_one_stream_of_a_batch_resets_alone(preset):
    model, features = tiny_model(preset=preset).double(), rows(2, 50)
    stream = model.stream()
    for row in features[:, :13].unbind(1):
        stream.step(row)
    stream.reset(1)
    after = torch.stack([logits(stream.step(row)) for row in features[:, 13:].unbind(1)], 1)
    assert_same(after[0], logits(model(features[:1]))[0, 13:])
    assert_same(after[1], logits(model(features[1:, 13:]))[0])


@presets
def test_forward_reads_no_value_on_the_host(preset):
    """Fake tensors hold no values, so anything that would wait for a GPU fails on them."""
    model = tiny_model(preset=preset)
    with FakeTensorMode(allow_non_fake_inputs=True):
        output = model(torch.empty(2, 9, 6), torch.ones(2, 9), labels=torch.zeros(2, 9, dtype=torch.long))
    assert output.detection_logits.shape == (2, 9, 4)
