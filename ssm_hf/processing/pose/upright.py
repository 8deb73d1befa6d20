"""Which axis of 3D tracks is the height. Rigs for animals mostly call it z, and MediaPipe calls it y."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ssm_hf.formats.pose.tracks import Tracks, coordinates
from ssm_hf.processing.past import known_mean
from ssm_hf.processing.pose.bodies import is_seen

Axis = Literal["", "x", "y", "z"]
# For each axis, the order of a point's values that puts it in the place of z.
AS_HEIGHT = {"x": [3, 1, 2, 0], "y": [0, 3, 2, 1], "z": [0, 1, 2, 3]}
_STEADY_SHARE = 0.8
_DETECTIONS_LOOKED_AT = 5000


def find_height_axis(samples: Sequence[Tracks]) -> Axis:
    """A body turns about the vertical, so only along that do its points keep their offsets from its centre.

    So does a body that keeps its heading, as on a treadmill. So z is the height unless only other axes are steady.
    """
    if not samples[0].is_3d:
        return ""
    points = np.concatenate([each.points[:: 1 + len(each.points) // _DETECTIONS_LOOKED_AT] for each in samples])
    places = np.where(is_seen(points)[..., None], points[..., coordinates(points)], np.nan)
    offsets = places - known_mean(places, 1)[:, None]
    lasting, whole = np.nansum(known_mean(offsets, 0) ** 2, 0), np.nansum(known_mean(offsets**2, 0), 0)
    steady = np.where(lasting > _STEADY_SHARE * whole, lasting, 0)
    axes: list[Axis] = ["x", "y", "z"]
    return axes[steady.argmax()] if steady.any() and not steady[2] else "z"
