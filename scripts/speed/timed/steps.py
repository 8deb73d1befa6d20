"""Untrained models at THUMOS'14's size, in PyTorch. A `name` is a preset, or a class of `scripts.baselines`."""

from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scripts.speed.timed import thumos
from scripts.speed.timed.clock import clock_for, each, summary
from scripts.speed.timed.thumos import Step
from ssm_hf.modeling import SSMConfig, SSMModel, SSMPreTrainedModel, build_model

_PRESETS = ("default", "paper")
_VIDEO_ROWS, _WINDOWS, _WINDOW_ROWS = 2048, 16, 128


def live_step(name: str, steps: int, device: str) -> dict[str, float]:
    model = _model(name, device)
    step = _stream_step(model) if isinstance(model, SSMModel) else _recurrent_step(model)
    return thumos.one_stream(step, steps, clock_for(device))


def many_streams(turns: int, device: str) -> dict[str, float]:
    model = _model("default", device)
    assert isinstance(model, SSMModel)
    in_phase, out_of_phase = (_stream_step(model, thumos.STREAMS, starts) for starts in (1, thumos.REFIT_ROWS))
    return thumos.both_phases(in_phase, out_of_phase, turns, clock_for(device))


@torch.inference_mode()
def whole_video(name: str, repeats: int, device: str) -> dict[str, float]:
    model = _model(name, device)
    videos = (torch.from_numpy(video).to(device) for video in thumos.rows(1 + repeats, 1, _VIDEO_ROWS))
    return summary(each(model, videos, clock_for(device))[1:])


def training_step(name: str, steps: int, device: str) -> dict[str, float]:
    """In a bare loop, on as many windows and rows as the `thumos` recipe scores in a step."""
    torch.set_flush_denormal(True)
    model = _model(name, device).train()
    model.fit_scaling(thumos.rows(1, _WINDOW_ROWS))
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)

    def learn(windows: np.ndarray) -> None:
        labels = torch.randint(thumos.CLASSES, windows.shape[:2], device=device)
        model(torch.from_numpy(windows).to(device), labels=labels).loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return summary(each(learn, thumos.rows(1 + steps, _WINDOWS, _WINDOW_ROWS), clock_for(device))[1:])


def save_default(out: str) -> None:
    _model("default", "cpu").save_pretrained(out)


def export_baselines(*names: str) -> None:
    """Each as NAME.onnx, with inputs and outputs in the order of our export's."""
    for name in names:
        step = _BaselineStep(_model(name, "cpu"))
        example = torch.zeros(1, thumos.WIDTH), torch.zeros(1, 1, step.network.gru.hidden_size)
        torch.onnx.export(step.eval(), example, f"{name}.onnx", input_names=["row", "state"])


class _BaselineStep(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.standardiser, self.network = model.standardiser, model.network

    def forward(self, row: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, state = self.network.advance(self.standardiser(row[:, None]), state)
        scores = logits.unflatten(-1, (-1, thumos.CLASSES)).softmax(-1)
        return scores[:, :, 0], scores[:, :, 1:], state


def _config(preset: str) -> SSMConfig:
    size = {"feature_size": thumos.WIDTH, "num_labels": thumos.CLASSES, "fps": thumos.FPS}
    return SSMConfig.from_dict(size | {"preset": preset})


def _model(name: str, device: str) -> SSMPreTrainedModel:
    torch.manual_seed(0)
    # The baselines' libraries must not count in our model's peak memory.
    architecture = None if name in _PRESETS else getattr(import_module("scripts.baselines"), name)
    return build_model(_config(name if name in _PRESETS else "default"), architecture).to(device).eval()


def _stream_step(model: SSMModel, streams: int = 1, starts: int = 1) -> Step:
    """The streams start at `starts` different steps, and so are due their refits at different steps."""
    stream = model.stream(streams)
    for start in range(1, starts):
        stream.step(torch.zeros(streams, thumos.WIDTH))
        for index in range(start, streams, starts):
            stream.reset(index)
    return lambda rows: stream.step(torch.from_numpy(rows))


def _recurrent_step(model: Any) -> Step:
    state, network = None, model.network

    @torch.inference_mode()
    def step(rows: np.ndarray) -> None:
        nonlocal state
        _, state = network.advance(model.standardiser(torch.from_numpy(rows).to(model.device)[:, None]), state)

    return step
