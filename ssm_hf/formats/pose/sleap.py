"""SLEAP's analysis files."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.formats.pose.tracks import MAX_KEYPOINTS, Pose, Skeleton, require_limits
from ssm_hf.formats.recording_format import RecordingFormat

HDF5_SUFFIXES = (".h5", ".hdf5")


def read_sleap(path: Path) -> Pose:
    import h5py

    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    try:
        with h5py.File(path, "r") as file:
            if "tracks" not in file or "node_names" not in file:
                raise InputError(
                    f"{path}: is not a SLEAP analysis file. DeepLabCut's .h5 files hold pickles, which are never "
                    "opened: convert them with deeplabcut.analyze_videos_converth5_to_csv(FOLDER) and use the CSV."
                )
            return _sleap_pose(path, file)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path}: is cut off or is not a SLEAP analysis file ({error}). Export it again.") from None


def _sleap_pose(path: Path, file: Any) -> Pose:
    tracks, nodes = file["tracks"], file["node_names"]
    # SLEAP's own order is the default; sleap-io can write others, and names them in this attribute.
    axes = json.loads(tracks.attrs.get("dims", '["track", "xy", "node", "frame"]'))
    order = [axes.index(name) for name in ("frame", "track", "node", "xy")]
    if tracks.ndim != 4 or tracks.shape[order[3]] != 2 or nodes.shape != (tracks.shape[order[2]],) or not tracks.size:
        raise ValueError(f"its tracks have the shape {tracks.shape}")
    skeleton = Skeleton(tuple(nodes.asstr("utf-8")[: MAX_KEYPOINTS + 1]), tracks.shape[order[1]])
    require_limits(path, skeleton, tracks.shape[order[0]])
    if len(set(skeleton.keypoints)) < len(skeleton.keypoints):
        raise ValueError("two nodes have one name")
    points = np.full((tracks.shape[order[0]], skeleton.points, 3), np.nan)
    points[..., :2] = tracks[()].transpose(order).reshape(-1, skeleton.points, 2)
    # SLEAP leaves out the points that it doubts, and its scores are not probabilities, so they are not read.
    return Pose(path, skeleton, points)


# As in labels.v001.000_<video>.analysis and <video>.mp4.predictions.slp.
_ADDED = r"^.+?\.\d{3}_(?=.+\.analysis$)|(\.predictions)?(\.slp)?(\.analysis)?$"
FORMAT = RecordingFormat("pose", HDF5_SUFFIXES, lambda path, _: read_sleap(path), added_to_name=_ADDED)
