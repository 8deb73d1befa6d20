"""The paper's RGB and flow features: what a row's last frame shows, and what moved since the row before.

Where subjects are followed, both are of their boxes, as a mean over those.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from ssm_hf.processing.cutting import RowFrames
from ssm_hf.processing.past import Past
from ssm_hf.processing.video.flow import Flow
from ssm_hf.processing.video.following import cut_out
from ssm_hf.processing.video.subjects import subject_features

if TYPE_CHECKING:
    from ssm_hf.processing.video.encoder import Encoder


class VideoFeatures:
    """No row depends on how many are made at a time, so that a file and a camera give the same."""

    def __init__(self, feature_groups: Sequence[str], encoder: "Encoder | None", past: Past) -> None:
        self._feature_groups, self._encoder, self._past, self._flow = feature_groups, encoder, past, Flow(past)

    def __call__(self, cut: RowFrames) -> dict[str, np.ndarray]:
        rows, flows, numbers, fresh = list[int](), list[np.ndarray](), list[int](), count()

        def new_clips() -> Iterator[np.ndarray]:
            last: dict[str, tuple[np.ndarray, int]] = {}
            for row, view, rgb in self._views(cut):
                rows.append(row)
                if "flow" in self._feature_groups:
                    flows.append(self._flow(cut.seconds[cut.lasts[row]], rgb, view))
                if self._encoder:
                    clip = self._clip(view, self._encoder.resized(rgb), self._encoder.frames)
                    if view not in last or not np.array_equal(clip, last[view][0]):  # A pause repeats the picture.
                        last[view] = clip, next(fresh)
                        yield clip
                    numbers.append(last[view][1])

        vectors = np.array(list(self._encoder(new_clips()) if self._encoder else new_clips()))
        by_view = {"flow": np.array(flows), "rgb": vectors[numbers]}
        _, starts, counts = np.unique(rows, return_index=True, return_counts=True)
        return {
            name: np.add.reduceat(by_view[name], starts) / counts[:, None]
            if name in by_view
            else subject_features(cut, self._past)
            for name in self._feature_groups
        }

    def _views(self, cut: RowFrames) -> Iterator[tuple[int, str, np.ndarray]]:
        """Each row's number with the name and pixels of each box, or of the whole picture if it has none."""
        for row, last in enumerate(cut.lasts):
            rgb, views = cut.frames[last].rgb(), {}
            for place, box in enumerate(() if cut.boxes is None else cut.boxes[row]):
                if np.isnan(box[0]):
                    self._past.forget(f"box {place} ")
                else:
                    views[f"box {place} "] = cut_out(rgb, box)
            yield from ((row, view, pixels) for view, pixels in (views or {"": rgb}).items())

    def _clip(self, view: str, picture: np.ndarray, frames: int) -> np.ndarray:
        """The pictures of the last rows. The first stands in for those before it."""
        if frames == 1:
            return picture[None]
        before = self._past.get(f"{view}clip")
        clip = np.stack([picture] * frames if before is None else [*before[1:], picture])
        self._past.swap(f"{view}clip", clip)
        return clip
