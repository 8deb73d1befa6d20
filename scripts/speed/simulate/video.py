"""A textured scene that drifts sideways, at 640×480 and 30 frames a second."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

FPS, WIDTH, HEIGHT = 30, 640, 480
LEAST_SECONDS = 2


def pictures(count: int) -> Iterator[np.ndarray]:
    blocks = np.random.default_rng(0).integers(0, 255, (HEIGHT // 16, WIDTH // 16, 3), np.uint8)
    scene = blocks.repeat(16, 0).repeat(16, 1)
    return (np.roll(scene, 2 * index, axis=1) for index in range(count))


def clip(folder: Path, seconds: float) -> None:
    """H.264, as `recordings/clip.mp4` beside `labels.csv`."""
    import av

    from scripts.speed.simulate import labels

    seconds = max(LEAST_SECONDS, seconds)
    (folder / "recordings").mkdir()
    with av.open(str(folder / "recordings" / "clip.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options={"preset": "ultrafast"})
        stream.width, stream.height = WIDTH, HEIGHT
        for picture in pictures(round(seconds * FPS)):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    labels.write_segments(folder, {"clip": seconds})
