"""Frames a second: the figure that a recording is taken to have, and telling the user."""

import logging
import math
from collections import defaultdict
from pathlib import Path

from ssm_hf.processing.recording import Recording

logger = logging.getLogger(__name__)


def nominal_rate(fps: float) -> float:
    """The rate that a device was set to, so that its clock's jitter does not make like recordings differ."""
    plain = float(f"{fps:.2g}")
    return plain if abs(plain - fps) < 0.01 * fps else float(f"{fps:.3g}")


class RateLog:
    """Says which rate a recording is taken to have, and why, unless an earlier one had the same."""

    def __init__(self, usual_fps: float | None) -> None:
        self._usual_fps = usual_fps
        self._logged: dict[str, list[float]] = defaultdict(list)

    def add(self, recording: Recording, path: Path, given_fps: float | None) -> None:
        if recording.fps_origin:
            origin = f"by {recording.fps_origin}"
        elif given_fps:
            origin = "by --fps"
        elif recording.fps == self._usual_fps:
            origin = "as in the training files; --fps gives another rate"
        else:
            origin = "by the recording"
        if not any(math.isclose(recording.fps, fps, rel_tol=0.02) for fps in self._logged[origin]):
            self._logged[origin].append(recording.fps)
            logger.info("%s: taking %g frames a second, %s.", path.name, nominal_rate(recording.fps), origin)
