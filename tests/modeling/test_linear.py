from unittest.mock import patch

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from ssm_hf.modeling import linear


@pytest.mark.parametrize("bias", [True, False])
def test_a_large_product_and_its_gradients_are_those_of_a_plain_layer(bias, monkeypatch):
    monkeypatch.setattr(linear, "_ONEDNN_HAS_AVX512", True)
    torch.manual_seed(0)
    layer, rows = linear.Linear(200, 96, bias=bias), torch.randn(3, 400, 200, requires_grad=True)
    weights, inputs = torch.randn(3, 299, 96), (rows, *layer.parameters())
    actual, expected = layer(rows[:, 101:]), F.linear(rows[:, 101:], layer.weight, layer.bias)
    assert layer._suits_onednn(rows[:, 101:])
    assert_close(actual, expected)
    gradients = (torch.autograd.grad(output, inputs, weights) for output in (actual, expected))
    assert_close(*gradients, rtol=1e-4, atol=1e-3)


@torch.no_grad()
def test_recordings_of_many_lengths_share_a_few_shapes(monkeypatch):
    monkeypatch.setattr(linear, "_ONEDNN_HAS_AVX512", True)
    layer, rows = linear.Linear(400, 96), torch.randn(1, 700, 400)
    with patch.object(F, "conv2d", wraps=F.conv2d) as convolve:
        for length in (256, 257, 300, 511, 512, 700):
            assert_close(layer(rows[:, :length]), F.linear(rows[:, :length], layer.weight, layer.bias))
    assert {call.args[0].shape[2] for call in convolve.call_args_list} == {256, 512}
