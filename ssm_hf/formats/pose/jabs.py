"""JABS's pose files, from version 2 on. Their confidences only say which points were found."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.formats.pose.tracks import Skeleton, Tracks, detections_in, require_points
from ssm_hf.formats.spool import BLOCK_VALUES, block_slices

_MIN_CONFIDENCE = 0.3  # JABS's own limit.
# The files do not name them.
_KEYPOINTS = (
    *("NOSE", "LEFT_EAR", "RIGHT_EAR", "BASE_NECK", "LEFT_FRONT_PAW", "RIGHT_FRONT_PAW", "CENTER_SPINE"),
    *("LEFT_REAR_PAW", "RIGHT_REAR_PAW", "BASE_TAIL", "MID_TAIL", "TIP_TAIL"),
)


def read_jabs(path: Path, file: Any) -> Tracks:
    stored, confidence = file["poseest/points"], file["poseest/confidence"]
    version = _version(path, file["poseest"])
    if stored.shape[1 + (version > 2) :] != (len(_KEYPOINTS), 2) or confidence.shape != stored.shape[:-1]:
        raise ValueError(f"its points have the shape {stored.shape}")
    require_points(path, stored.size // 2)
    ids, used = _slots(file["poseest"], version)

    def xy(rows: slice) -> np.ndarray:
        seen = used[rows, :, None] & (confidence[rows] > _MIN_CONFIDENCE).reshape(*used[rows].shape, -1)
        return np.where(seen[..., None], stored[rows].reshape(*seen.shape, 2)[..., ::-1], np.nan)

    # Whole compressed chunks, since each read unpacks all that it touches.
    step = max(BLOCK_VALUES // max(1, stored[:1].size), *(stored.chunks or (1,))[:1])
    frames, slots, points = detections_in(path, map(xy, block_slices(used, step)))
    if not len(frames):
        raise InputError(f"{path}: holds no animal. Track the video again.")
    # In order of their numbers, which from version 4 on are the animals' identities.
    numbers = np.unique(ids[used])
    tracks = np.searchsorted(numbers, ids[frames, slots]).astype(np.int32)
    return Tracks(path, Skeleton(_KEYPOINTS, len(numbers)), len(stored), frames, tracks, points, reaches_end=True)


def _version(path: Path, group: Any) -> int:
    """JABS goes by the name, since the tools that add identities leave the attribute at 3."""
    if named := re.search(r"_pose_est_v(\d+)\.", path.name):
        return int(named[1])
    return 4 if "id_mask" in group else int(np.ravel(group.attrs.get("version", 2))[0])


def _slots(group: Any, version: int) -> tuple[np.ndarray, np.ndarray]:
    """[frames, slots] The track in each of a frame's slots, and whether it is in use."""
    shape = group["points"].shape
    if version == 2:
        return np.ones((shape[0], 1), int), np.ones((shape[0], 1), bool)
    ids = group["instance_track_id" if version == 3 else "instance_embed_id"]
    if ids.shape != shape[:2]:
        raise ValueError(f"its identities have the shape {ids.shape}")
    ids = ids[()]
    if version == 3:
        return ids, np.arange(shape[1]) < group["instance_count"][: shape[0]][:, None]
    return ids, (ids > 0) & (group["id_mask"][: shape[0], : shape[1]] == 0 if "id_mask" in group else True)
