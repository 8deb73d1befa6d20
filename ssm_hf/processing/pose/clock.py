"""When a pose file's frames were taken. The video beside it knows best, and what else is stated must agree."""

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.formats.folders import video_beside
from ssm_hf.formats.pose.tracks import Tracks
from ssm_hf.formats.video import VideoReader, open_video
from ssm_hf.processing.pose.bodies import count_seen

logger = logging.getLogger(__name__)

_SAME_RATE = 0.02  # Lets 30 stand for 29.97, and for a webcam's 29.6.
_SLACK_SECONDS = 0.5  # Trackers and players disagree about a video's last few frames.


def rate_of_video(path: Path) -> float | None:
    """The frames a second of the video beside a pose file, if there is one that states them."""
    with _video(path, None) as video:
        return video.fps if video else None


def frame_clock(tracks: Tracks, fps: float | None, usual_fps: float) -> tuple[float, np.ndarray, str]:
    """The frames a second, the time of each frame from number 0 to the recording's end, and what stated the rate.

    Args:
        fps: What the user says of this file.
        usual_fps: What to assume if nothing is stated.
    """
    with _video(tracks.path, fps or tracks.fps) as video:
        if video is None:
            rate = _agreed(tracks, fps, tracks.fps, "it states") if tracks.fps else fps or usual_fps
            return rate, np.arange(tracks.frame_count) / rate, "the file" if tracks.fps else ""
        name = Path(video.name).name
        rate, seconds = _agreed(tracks, fps, video.fps, f"{name} beside it has"), video.frame_seconds()
    needed = int(tracks.frames[count_seen(tracks.points) > 0].max(initial=0)) + 1
    slack = _SLACK_SECONDS * rate
    if needed > len(seconds) + slack or (tracks.reaches_end and tracks.frame_count < len(seconds) - slack):
        raise InputError(
            f"{tracks.path}: has {tracks.frame_count:,} frames ({tracks.frame_count / rate:.1f} s), but {name} beside "
            f"it has {len(seconds):,} ({len(seconds) / rate:.1f} s). Track it again, or move the video elsewhere if it "
            "is not the one that was tracked."
        )
    even = np.arange(max(needed, len(seconds))) / rate
    # Some containers round their times to the millisecond.
    if np.abs(seconds - even[: len(seconds)]).max() < 0.002:
        return rate, even, "the video beside it"
    # Rows start at 0, also where the first picture comes late.
    return (
        rate,
        np.concatenate([[0], seconds[1:], seconds[-1] + even[1 : len(even) - len(seconds) + 1]]),
        "the video beside it",
    )


def _agreed(tracks: Tracks, fps: float | None, stated: float, where: str) -> float:
    if fps and not math.isclose(fps, stated, rel_tol=_SAME_RATE):
        raise InputError(
            f"{tracks.path}: --fps is {fps:g}, but {where} {stated:.4g} frames a second. Leave out --fps, or mend "
            "the rate where it is stated."
        )
    return stated


@contextmanager
def _video(path: Path, fps: float | None) -> Iterator[VideoReader | None]:
    """The video beside a pose file. One that cannot be opened, as without the extra, is spared if `fps` is known."""
    beside = video_beside(path)
    with ExitStack() as stack:
        try:
            video = stack.enter_context(open_video(beside, fps)) if beside else None
        except InputError as error:
            if not fps:
                raise InputError(f"{path}: its rate is in the video beside it. {error} Or pass --fps.") from None
            logger.warning("%s: its rate and length are not compared with the video beside it. %s", path, error)
            video = None
        yield video if video and video.has_times else None
