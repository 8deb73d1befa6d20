"""A textured scene that drifts sideways, or an arena with three animals, at 640×480 and 30 frames a second."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

FPS, WIDTH, HEIGHT = 30, 640, 480
LEAST_SECONDS = 2

Scene = Callable[[int], Iterator[np.ndarray]]


def pictures(count: int) -> Iterator[np.ndarray]:
    blocks = np.random.default_rng(0).integers(0, 255, (HEIGHT // 16, WIDTH // 16, 3), np.uint8)
    scene = blocks.repeat(16, 0).repeat(16, 1)
    return (np.roll(scene, 2 * index, axis=1) for index in range(count))


def animals(count: int) -> Iterator[np.ndarray]:
    import cv2

    floor = next(pictures(1)) // 8 + 180
    for index in range(count):
        picture = floor.copy()
        for degrees in 2 * index + np.array([0, 120, 240]):
            x, y = 170 * np.cos(np.radians(degrees)) + WIDTH / 2, 170 * np.sin(np.radians(degrees)) + HEIGHT / 2
            cv2.ellipse(picture, (round(x), round(y)), (12, 30), float(degrees), 0, 360, (30, 30, 30), cv2.FILLED)
        yield picture


def clip(folder: Path, seconds: float, scene: Scene = pictures, copies: int = 1) -> None:
    """H.264, as `recordings/clip.mp4` and any others, each a frame longer, beside `labels.csv`."""
    from scripts.speed.simulate import labels

    (folder / "recordings").mkdir()
    lengths = {f"clip{number or ''}": max(LEAST_SECONDS, seconds) + number / FPS for number in range(copies)}
    for name, length in lengths.items():
        _write(folder / "recordings" / f"{name}.mp4", scene(round(length * FPS)))
    labels.write_segments(folder, lengths)


def _write(path: Path, frames: Iterator[np.ndarray]) -> None:
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options={"preset": "ultrafast"})
        stream.width, stream.height = WIDTH, HEIGHT
        for picture in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
