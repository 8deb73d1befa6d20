"""Does the default video path keep up with a 30 frames/s source, with what delay, and in flat memory?

Runs `ssm-hf stream` on simulated 640×480 H.264 video: once as fast as it can, and twice at the video's real pace, the
second time for ten times as long. The encoder is the real one; the model is untrained, which costs the same.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import av
import numpy as np

import ssm_hf
from ssm_hf.description import Description
from ssm_hf.processing.processor import FeatureOptions
from ssm_hf.processing.video.processor import VideoProcessor

FPS, WIDTH, HEIGHT = 30, 640, 480


def write_video(path: Path, seconds: float) -> Path:
    """A textured scene that drifts sideways."""
    scene = (
        np.random.default_rng(0).integers(0, 255, (HEIGHT // 16, WIDTH // 16, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    )
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options={"preset": "ultrafast"})
        stream.width, stream.height = WIDTH, HEIGHT
        for index in range(round(seconds * FPS)):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(scene, 2 * index, axis=1), format="rgb24")))
        container.mux(stream.encode())
    return path


def measure(name: str, model: Path, video: Path, *options: str) -> float:
    """Print a line of the table, and return the run's peak memory in MB."""
    command = [sys.executable, "-m", "ssm_hf", "stream", str(model), str(video), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        lines = [json.loads(line) for line in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The run '{name}' failed.")
    summary, peak_mb = lines[-1], usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    cells = [
        name,
        f"{summary['frames'] / FPS:.0f} s",
        f"{summary['frames'] / (summary['time'] - lines[0]['time']):.1f}",
        f"{summary['dropped_frames']} of {summary['frames']}",
        " / ".join(f"{summary[f'{which}_delay_ms']:.0f}" for which in ("median", "p99", "max")),
        f"{peak_mb:.0f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return peak_mb


def save_model(folder: Path, video: Path, encoder: str | None, rate: float | None) -> None:
    processor = VideoProcessor.for_recordings([video], FeatureOptions(encoder=encoder, rate=rate))
    description = Description(tuple("abcdef"), processor.fps, processor.streams, extractor=processor.extractor)
    ssm_hf.SSMModel(ssm_hf.SSMConfig(**description.config_fields())).save_pretrained(folder)
    print(f"{processor.encoder} and flow at {processor.fps:g} rows/s, on {os.cpu_count()} cores\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="length of the short stream")
    parser.add_argument("--encoder", help="another image encoder than the default")
    parser.add_argument("--rate", type=float, help="other rows a second than the default")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        short, long = (write_video(Path(scratch, f"{n}.mp4"), n * arguments.seconds) for n in (1, 10))
        # In a process of its own: a child's peak memory is never reported as less than its parent's.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(save_model, model, short, arguments.encoder, arguments.rate).result()
        print("| Run | Video | Frames/s | Dropped | Delay in ms: median / 99% / most | Peak MB |\n" + "|---" * 6 + "|")
        measure("As fast as it can", model, short)
        short_mb = measure("Real pace", model, short, "--realtime")
        long_mb = measure("Real pace, ten times as long", model, long, "--realtime")
    print(f"\nPeak memory of the long stream over the short one: {long_mb / short_mb:.3f}")


if __name__ == "__main__":
    main()
