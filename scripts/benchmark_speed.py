"""Speed at THUMOS'14's size on one thread, beside two recurrent baselines: python -m scripts.benchmark_speed"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import typer
from torch import Tensor, nn

from scripts.baselines import RecurrentBaseline, miniroad_shape, small_gru
from ssm_hf.inference.onnx_runtime import OnnxRuntime
from ssm_hf.live.export import export
from ssm_hf.modeling import SSMConfig, SSMModel

Step = Callable[[np.ndarray], object]
WIDTH, CLASSES, WARM_ROWS, TURN_ROWS, MANY_STREAMS = 3072, 22, 600, 250, 32


class BaselineStep(nn.Module):
    def __init__(self, model: RecurrentBaseline) -> None:
        super().__init__()
        self.model = model

    def forward(self, row: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        output = self.model(row[:, None], state=state)
        return output.detection_logits.softmax(-1), output.anticipation_logits.softmax(-1), output.state


def torch_step(model: SSMModel | RecurrentBaseline, streams: int = 1) -> Step:
    if isinstance(model, SSMModel):
        stream = model.stream(streams)
        # Streams that start at different times are due their refits at different steps, which is the slow case.
        for index in range(streams):
            stream.step(torch.zeros(streams, WIDTH))
            stream.reset(index)
        return lambda rows: stream.step(torch.from_numpy(rows))
    state = torch.zeros(1, streams, model.gru.hidden_size)

    @torch.inference_mode()
    def step(rows: np.ndarray) -> None:
        nonlocal state
        state = model(torch.from_numpy(rows)[:, None], state=state).state

    return step


def onnx_step(model: SSMModel | RecurrentBaseline, path: Path) -> Step:
    if isinstance(model, SSMModel):
        exported = OnnxRuntime(export(model, path)).new_batch(1)
        return lambda rows: exported.step(rows, [0])
    state = np.zeros((1, 1, model.gru.hidden_size), np.float32)
    example = torch.zeros(1, WIDTH), torch.from_numpy(state)
    torch.onnx.export(BaselineStep(model).eval(), example, path, input_names=["row", "state"], verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def step(rows: np.ndarray) -> None:
        nonlocal state
        state = session.run(None, {"row": rows, "state": state})[-1]

    return step


def seconds_of(step: Step, inputs: np.ndarray, warm_up: int) -> np.ndarray:
    stamps = [time.perf_counter()]
    for value in inputs:
        step(value)
        stamps.append(time.perf_counter())
    return np.diff(stamps)[warm_up:]


def measure_live(steps: list[Step], rows: np.ndarray, runtime: str) -> list[dict[str, float]]:
    """The models take turns, so that a busy spell of the machine slows them alike."""
    turns = np.split(rows[:, None], range(WARM_ROWS, len(rows), TURN_ROWS))
    times = np.hstack([[seconds_of(step, turn, 0) for step in steps] for turn in turns])[:, WARM_ROWS:]
    return [
        {
            f"Live step in {runtime}, mean ms": 1000 * seconds.mean(),
            f"Live step in {runtime}, median ms": 1000 * np.median(seconds),
            f"Live step in {runtime}, 99th percentile ms": 1000 * np.percentile(seconds, 99),
        }
        for seconds in times
    ]


def measure_batches(model: SSMModel | RecurrentBaseline, rows: np.ndarray, step_ms: float) -> dict[str, float]:
    figures = {}
    many = rows[np.arange(138)[:, None] + np.arange(MANY_STREAMS)]
    seconds = seconds_of(torch_step(model, MANY_STREAMS), many, 10)
    figures[f"{MANY_STREAMS} streams as one batch, rows/s"] = MANY_STREAMS / seconds.mean()
    with torch.inference_mode():
        seconds = seconds_of(lambda video: model(torch.from_numpy(video)), np.stack([rows[None, :2048]] * 3), 1)
    figures["Whole video, rows/s"] = 2048 / seconds.mean()
    figures["Whole video ÷ stepping"] = 2048 / seconds.mean() * step_ms / 1000

    def learn(windows: np.ndarray) -> None:
        model(torch.from_numpy(windows), labels=torch.randint(CLASSES, windows.shape[:2])).loss.backward()

    window_rows = 128 if isinstance(model, RecurrentBaseline) else 512
    model.train()
    seconds = seconds_of(learn, np.stack([rows[:2048].reshape(-1, window_rows, WIDTH)] * 4), 1)
    figures["Training (forward and backward), rows/s"] = 2048 / seconds.mean()
    return figures


def main(steps: int = 3000) -> None:
    """Time `steps` live steps after the memory has filled, on simulated rows and untrained weights."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    rows = np.random.default_rng(0).standard_normal((max(2048, WARM_ROWS + steps), WIDTH), np.float32)
    size = {"feature_size": WIDTH, "num_labels": CLASSES, "fps": 4}
    default, paper = (SSMConfig.from_dict(size | {"preset": p}) for p in ("default", "paper"))
    models: dict[str, SSMModel | RecurrentBaseline] = {
        "default": SSMModel(default),
        "paper": SSMModel(paper),
        "small GRU": small_gru(default),
        "MiniROAD's shape": miniroad_shape(default),
    }
    in_torch = measure_live([torch_step(model.eval()) for model in models.values()], rows, "PyTorch")
    with tempfile.TemporaryDirectory() as folder:
        exported = [onnx_step(model, Path(folder, f"{i}.onnx")) for i, model in enumerate(models.values())]
        in_onnx = measure_live(exported, rows, "ONNX Runtime")
    results = [
        live | onnx | measure_batches(model, rows, live["Live step in PyTorch, mean ms"])
        for model, live, onnx in zip(models.values(), in_torch, in_onnx, strict=True)
    ]
    print("| |", " | ".join(models), "| default ÷ MiniROAD's shape |\n" + "|---" * (len(models) + 2) + "|")
    for name in results[0]:
        values = [*(result[name] for result in results), results[0][name] / results[-1][name]]
        print(f"| {name} |", " | ".join(f"{v:,.0f}" if v >= 100 else f"{v:.2f}" for v in values), "|")


if __name__ == "__main__":
    typer.run(main)
