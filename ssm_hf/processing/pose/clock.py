"""When a pose file's frames were taken. The video beside it knows best, and what else is stated must agree."""

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from ssm_hf.errors import InputError, OptionError
from ssm_hf.formats.folders import video_beside
from ssm_hf.formats.pose.tracks import Tracks
from ssm_hf.formats.tables.timing import require_same_rate, usual_step
from ssm_hf.formats.video import VideoReader, open_video
from ssm_hf.processing.pose.bodies import count_seen
from ssm_hf.processing.rates import nominal_rate

logger = logging.getLogger(__name__)

_SAME_RATE = 0.02  # Lets 30 stand for 29.97, and for a webcam's 29.6.
_SLACK_SECONDS = 0.5  # Trackers and players disagree about a video's last few frames.


def rate_files(path: Path) -> list[Path]:
    """What else may give a pose file its times: its video, sleap-io's metadata, and a SimBA project's list."""
    project = path.resolve().parent.parent.parent
    return [*filter(None, [video_beside(path)]), path.with_suffix(".json"), project / "logs" / "video_info.csv"]


def rate_of_video(path: Path) -> float | None:
    """The frames a second of the video beside a pose file, if there is one that states them."""
    with _video(path, None) as video:
        return video.fps if video else None


def own_rate(tracks: Tracks) -> float | None:
    """The frames a second that a pose file states, or that its times show."""
    timed = None if tracks.fps else _own_times(tracks, None, None)
    return nominal_rate(timed[0]) if timed else tracks.fps


def frame_clock(tracks: Tracks, fps: float | None, usual_fps: float) -> tuple[float, np.ndarray, str]:
    """The frames a second, the time of each frame from number 0 to the recording's end, and what stated the rate.

    Args:
        fps: What the user says of this file.
        usual_fps: What to assume if nothing is stated.
    """
    with _video(tracks.path, fps or tracks.fps) as video:
        if video is not None:
            return _by_video(tracks, video, fps)
    given = _agreed(tracks, fps, tracks.fps, "it states") if tracks.fps else fps
    rate = given or usual_fps
    evenly = rate, np.arange(tracks.frame_count) / rate, "the file" if tracks.fps else ""
    return _own_times(tracks, given, rate) or evenly


def _own_times(tracks: Tracks, given: float | None, expected: float | None) -> tuple[float, np.ndarray, str] | None:
    """As `frame_clock`, by the file's column of times. It must not contradict the `given` rate."""
    timing = tracks.clock and tracks.clock(expected)
    if not timing or not timing.origin or timing.frames is None:
        return None
    frames = timing.frames
    seconds = np.interp(np.arange(frames[0], frames[-1] + 1), frames, timing.seconds)
    step = usual_step(seconds)
    if given:
        require_same_rate(
            tracks.path, seconds, timing.origin, given, "it states" if tracks.fps else "the rate given is"
        )
    start = timing.start_seconds if timing.keeps_zero else frames[0] * step
    seconds = np.append(np.linspace(0, start, frames[0], endpoint=False), start + seconds)
    # Times that were rounded would make an even pace look uneven.
    for rate in filter(None, (expected, nominal_rate(1 / step))):
        even = np.arange(len(seconds)) / rate
        if np.abs(seconds - even).max() < step / 2:
            return rate, even, timing.origin
    return float(f"{1 / step:.4g}"), seconds, timing.origin


def _by_video(tracks: Tracks, video: VideoReader, fps: float | None) -> tuple[float, np.ndarray, str]:
    name = Path(video.name).name
    rate, seconds = _agreed(tracks, fps, video.fps, f"{name} beside it has"), video.frame_seconds()
    if tracks.fps and not math.isclose(tracks.fps, rate, rel_tol=_SAME_RATE):
        raise InputError(
            f"{tracks.path}: states {tracks.fps:.4g} frames a second, but {name} beside it has {rate:.4g}. Mend "
            "the rate where it is stated, or move the video elsewhere if it is not the one that was tracked."
        )
    if timed := _own_times(tracks, None, rate):
        own, shown = (times[: min(len(seconds), len(timed[1]))] for times in (timed[1], seconds))
        for frame in np.flatnonzero(np.abs(own - shown) > _SLACK_SECONDS)[:1]:
            raise InputError(
                f"{tracks.path}: frame {frame} is at {own[frame]:.1f} s by {timed[2]}, but at {shown[frame]:.1f} s in "
                f"{name} beside it. If the labels follow the video, delete that column. If not, move the video."
            )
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
        raise OptionError(
            f"{tracks.path}: the rate given is {fps:g}, but {where} {stated:.4g} frames a second.",
            "--fps",
            "Leave out --fps, or mend the rate where it is stated.",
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
