# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""A running average with a rate of its own at every row, computed for all rows at once."""

from typing import Any

import torch
from torch import Tensor


def running_average(rates: Tensor, values: Tensor, before: Tensor) -> Tensor:
    """h[t] = h[t - 1] + rates[t] · (values[t] - h[t - 1]) over [batch, rows, size], from `before` [batch, 1, size].

    Rates may be shared by the batch and the channels.
    """
    if rates.shape[1] == 1:
        return before + rates * (values - before)
    return _Recurrence.apply(1 - rates, rates * values, before)


class _Recurrence(torch.autograd.Function):
    """h[t] = decay[t] · h[t - 1] + inflow[t]. Its gradient is the same recurrence, run backwards."""

    @staticmethod
    def forward(ctx: Any, decay: Tensor, inflow: Tensor, before: Tensor) -> Tensor:
        line = torch.cat([before, inflow], 1)
        _accumulate(decay, line)
        ctx.save_for_backward(decay, line)
        return line[:, 1:]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        decay, line = ctx.saved_tensors
        total = gradient.flip(1)
        _accumulate(decay[:, 1:].flip(1), total)
        total = total.flip(1)
        return total * line[:, :-1], total, total[:, :1] * decay[:, :1]


def _accumulate(decay: Tensor, line: Tensor) -> None:
    """line[t + 1] += decay[t] · line[t] for each t in turn, in place: solve for the odd rows, then fill in the even."""
    if line.shape[1] < 2:
        return
    even, odd = line[:, ::2], line[:, 1::2]
    into_odd, into_even = decay[:, ::2], decay[:, 1::2]
    odd.addcmul_(into_odd, even[:, : odd.shape[1]])
    _accumulate(into_odd[:, 1:] * into_even[:, : odd.shape[1] - 1], odd)
    even[:, 1:].addcmul_(into_even, odd[:, : into_even.shape[1]])
