"""Noticing that a video's subject is too small for the encoder to see in the whole picture."""

from pathlib import Path

import numpy as np

from ssm_hf.formats.video import open_video
from ssm_hf.processing.past import Past
from ssm_hf.processing.video.following import Follower

_SECONDS_LOOKED_AT, _STEP_SECONDS = 15.0, 0.5
# A box's side, as a share of the picture's. It lies between those of a mouse in an arena and a person in a room.
_SMALL_SIDE = 0.42


def has_small_subject(path: Path, fps: float | None) -> bool:
    """Judged by its first seconds, of which the later half counts."""
    follower, sides = Follower(1, Past()), list[float]()
    with open_video(path, fps) as video:
        for frame in video.frames():
            if frame.seconds > _SECONDS_LOOKED_AT:
                break
            if frame.seconds >= len(sides) * _STEP_SECONDS:
                sides.append(follower(frame.seconds, frame.rgb()).boxes[0, 2])
    return bool(sides) and bool(np.mean(np.less(sides[len(sides) // 2 :], _SMALL_SIDE)) > 0.75)
