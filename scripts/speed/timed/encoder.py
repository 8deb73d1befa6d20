"""The default encoder as plain transformers runs it, and encoders as we do."""

from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

import ssm_hf
from scripts.speed.simulate import video
from scripts.speed.timed.clock import each, summary
from ssm_hf.processing.video.encoder import Encoder
from ssm_hf.processing.video.pinning import PinnedEncoder
from ssm_hf.processing.video.processor import VideoProcessor

NAME, PIXELS = "facebook/dinov2-small", 224


@torch.inference_mode()
def float32(frames: int) -> dict[str, float]:
    """The forward pass alone, with no decoding, resizing or flow."""
    model = AutoModel.from_pretrained(NAME, dtype=torch.float32)
    pictures = torch.randn(1 + frames, 1, 3, PIXELS, PIXELS, generator=torch.Generator().manual_seed(0))
    return summary(each(model, pictures)[1:])


def prepare_without_vnni(folder: str) -> None:
    """The processor keeps its other instructions, and ssm-hf is told that it has none for integers."""
    torch.cpu.get_capabilities = dict  # type: ignore[assignment]
    ssm_hf.prepare(Path(folder, "recordings"), "out", labels=Path(folder, "labels.csv"))


def row(name: str, rows: int) -> dict[str, float]:
    """Of an encoder as `prepare --encoder` runs it."""
    encoder = Encoder(PinnedEncoder.find(name), VideoProcessor.newest_version)
    clip = np.stack(list(map(encoder.resized, video.pictures(encoder.frames))))
    return summary(each(lambda _: list(encoder([clip])), range(rows)))
