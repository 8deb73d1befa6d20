"""The default image encoder, as plain transformers runs it."""

import torch
from transformers import AutoModel

from scripts.speed.timed.clock import each, summary

NAME, PIXELS = "facebook/dinov2-small", 224


@torch.inference_mode()
def float32(frames: int) -> dict[str, float]:
    """The forward pass alone, with no decoding, resizing or flow."""
    model = AutoModel.from_pretrained(NAME, dtype=torch.float32)
    pictures = torch.randn(1 + frames, 1, 3, PIXELS, PIXELS, generator=torch.Generator().manual_seed(0))
    return summary(each(model, pictures)[1:])
