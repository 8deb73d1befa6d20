"""Frames of keypoints as small pictures."""

from collections.abc import Sequence

import numpy as np

from ssm_hf.formats.pose.tracks import Skeleton
from ssm_hf.processing.pose.bodies import is_seen

LANDMARK_COLOR = "#9aa5b1"


def draw_sketches(frames: np.ndarray, skeleton: Skeleton, palette: Sequence[str]) -> list[tuple[str, bytes]]:
    """Keypoints [frames, points, 3] as dots, in a colour for each animal, on one scale for the whole recording."""
    seen = is_seen(frames)
    known = frames[seen][:, :2] if seen.any() else np.zeros((1, 2))
    # Trackers throw the odd point far out of the arena.
    low, high = np.percentile(known, [0.5, 99.5], axis=0)
    scale = 900 / max((high - low).max(), 1e-9)
    width, height = (high - low) * scale + 100
    colors = [palette[animal % len(palette)] for animal in range(skeleton.animals) for _ in skeleton.keypoints]
    colors += [LANDMARK_COLOR] * len(skeleton.landmarks)
    sketches = []
    for points, is_shown in zip((frames[..., :2] - low) * scale + 50, seen, strict=True):
        dots = "".join(
            f'<circle cx="{points[i, 0]:.0f}" cy="{points[i, 1]:.0f}" r="14" fill="{colors[i]}"/>'
            for i in np.flatnonzero(is_shown)
        )
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height:.0f}">{dots}</svg>'
        sketches.append(("image/svg+xml", svg.encode()))
    return sketches
