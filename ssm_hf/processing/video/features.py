"""The paper's RGB and flow features: what a row's last frame shows, and what moved since the row before."""

from collections.abc import Callable, Sequence

import numpy as np

from ssm_hf.formats.video import Picture
from ssm_hf.processing.cutting import RowFrames
from ssm_hf.processing.past import Past
from ssm_hf.processing.video.flow import Flow


class VideoFeatures:
    """Turns pictures into rows one at a time, so that a file and a camera give the same."""

    def __init__(self, feature_groups: Sequence[str], encoder: Callable[[np.ndarray], np.ndarray] | None) -> None:
        self._feature_groups, self._encoder = feature_groups, encoder
        self._past = Past()
        self._flow = Flow(self._past)
        self._encoded: tuple[object, np.ndarray] | None = None

    def __call__(self, cut: RowFrames) -> dict[str, np.ndarray]:
        rows = [self._row(cut.seconds[last], cut.frames[last]) for last in cut.lasts]
        return {name: np.stack([row[name] for row in rows]) for name in self._feature_groups}

    def _row(self, seconds: float, picture: Picture) -> dict[str, np.ndarray]:
        rgb, row = picture.rgb(), {}
        if "flow" in self._feature_groups:
            row["flow"] = self._flow(seconds, rgb)
        if self._encoder:
            if self._encoded is None or self._encoded[0] is not picture:  # A pause repeats the picture.
                self._encoded = picture, self._encoder(rgb)
            row["rgb"] = self._encoded[1]
        return row
