# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""A linear layer that is quick on every processor."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_ONEDNN_HAS_AVX512 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
# oneDNN takes about a millisecond to prepare for a new shape, which a smaller product does not earn back.
_LEAST_ROWS, _LEAST_MULTIPLICATIONS = 256, 2**23


class Linear(nn.Linear):
    """Runs a large float32 product as a 1 × 1 convolution.

    PyTorch gives products to MKL, which leaves AVX-512 unused on AMD's processors and so takes twice as long as oneDNN.
    It gives oneDNN the convolutions that are dilated, which changes nothing in a kernel of this size.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not self._suits_onednn(input):
            return F.linear(input, self.weight, self.bias)
        rows = input.reshape(-1, self.in_features)
        # Training repeats its shapes, but each recording has a length of its own, and oneDNN keeps what it prepares.
        if odd := 0 if torch.is_grad_enabled() else len(rows) % _LEAST_ROWS:
            output = torch.cat([self._convolve(rows[:-odd]), F.linear(rows[-odd:], self.weight, self.bias)])
        else:
            output = self._convolve(rows)
        return output.reshape(*input.shape[:-1], self.out_features)

    def _convolve(self, rows: Tensor) -> Tensor:
        picture = rows.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        output = F.conv2d(picture, self.weight[..., None, None], self.bias, dilation=2)
        return output.permute(0, 2, 3, 1).reshape(-1, self.out_features)

    def _suits_onednn(self, input: Tensor) -> bool:
        return (
            _ONEDNN_HAS_AVX512
            and not torch.compiler.is_compiling()
            and input.numel() >= max(_LEAST_ROWS * self.in_features, _LEAST_MULTIPLICATIONS // self.out_features)
            and input.is_cpu
            and input.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
        )
