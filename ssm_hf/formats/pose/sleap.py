"""SLEAP's analysis files and .slp files.

Their scores are not read. They are no probabilities, and SLEAP leaves out the points that it doubts.
"""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ssm_hf.errors import InputError, import_extra
from ssm_hf.formats.pose.tracks import (
    MAX_KEYPOINTS,
    UNTRACKED,
    Skeleton,
    Tracks,
    detections_in,
    require_points,
    without_likelihoods,
)
from ssm_hf.formats.spool import BLOCK_VALUES, Spool, block_slices

_PREDICTED = 1  # The type of an instance that no person placed.
_VALUES_AT_ONCE = 2_000_000
_EMPTY_SHARE = 20  # A file of many short tracks is nearly all NaN, so it may span this many times the limit of points.


def read_analysis(path: Path, file: Any) -> Tracks:
    stored, nodes = file["tracks"], file["node_names"]
    axes = json.loads(stored.attrs["dims"]) if "dims" in stored.attrs else _unnamed_axes(file)
    order = [axes.index(name) for name in ("frame", "track", "node", "xy")]
    if stored.ndim != 4 or stored.shape[order[3]] != 2 or nodes.shape != (stored.shape[order[2]],) or not stored.size:
        raise ValueError(f"its tracks have the shape {stored.shape}")
    require_points(path, stored.size // (2 * _EMPTY_SHARE))
    frame_count = stored.shape[order[0]]
    require_points(path, stored.size // frame_count)
    step, before = max(1, _VALUES_AT_ONCE * frame_count // stored.size), (slice(None),) * order[0]
    parts = (stored[*before, start : start + step].transpose(order) for start in range(0, frame_count, step))
    skeleton = Skeleton(tuple(nodes.asstr("utf-8")[: MAX_KEYPOINTS + 1]), stored.shape[order[1]])
    fps = _stated_rate(json.loads(file.attrs.get("video_backend_metadata", "{}")))
    names = tuple(file["track_names"].asstr("utf-8")) if len(file.get("track_names", ())) else ()
    return Tracks(path, skeleton, frame_count, *detections_in(path, parts), fps=fps, names=names)


def _unnamed_axes(file: Any) -> list[str]:
    """SLEAP transposes for MATLAB unless told not to, and its older files do not say which it did."""
    axes, (first, second, third, last) = ["track", "xy", "node", "frame"], file["tracks"].shape
    # With two nodes the middle axes tell nothing, but there are more frames than tracks.
    is_transposed = second == 2 and (third != 2 or first <= last)
    return axes if file.attrs.get("transpose", is_transposed) else axes[::-1]


def read_slp(path: Path, file: Any) -> Tracks:
    """sleap-io checks the file and reads its names. Its arrays lose frame numbers and detections with no track."""
    require_points(path, sum(len(file[name]) for name in ("points", "pred_points", "instances", "frames")))
    sleap_io, place = import_extra("sleap_io", "pose"), str(path.resolve())
    labels = sleap_io.load_slp(place, open_videos=False, lazy=True)
    skeletons, track_names, videos = labels.skeletons, tuple(track.name for track in labels.tracks), labels.videos
    del labels  # It holds every point.
    read = partial(sleap_io.io.utils.read_hdf5_dataset, place)
    frames = read("frames")
    if len(shown := np.unique(frames["video"])) > 1:
        raise InputError(f"{path}: holds the tracks of {len(shown)} videos. Export an analysis file for each.")
    frames = frames[np.argsort(frames["frame_idx"], kind="stable")]
    places, instances = _detections(frames, read("instances"))
    names = {tuple(skeletons[int(number)].node_names) for number in np.unique(instances["skeleton"])}
    if len(names) != 1:
        raise InputError(f"{path}: holds {'several skeletons' if names else 'no animal'}. Track the video again.")
    skeleton = Skeleton(names.pop(), len(track_names))
    require_points(path, len(instances) * len(skeleton.keypoints))
    # Before format 1.1, a pixel's corner and not its centre had whole coordinates.
    shift = 0.5 if file["metadata"].attrs["format_id"] < 1.1 else 0
    points = _points(instances, (read("points"), read("pred_points")), len(skeleton.keypoints), shift)
    numbers, tracks = frames["frame_idx"].astype(np.int64), instances["track"].astype(np.int32).clip(UNTRACKED)
    if tracks.max() >= len(track_names):
        raise ValueError("a detection is of a track that it does not list")
    fps = _stated_rate(videos[min(int(shown[0]), len(videos) - 1)].backend_metadata)
    return Tracks(path, skeleton, int(numbers[-1]) + 1, numbers[places], tracks, points, fps=fps, names=track_names)


def _detections(frames: np.ndarray, instances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The instances that count, and before them their places among the frames. A person's come first in each."""
    starts, stops = (frames[f"instance_id_{end}"].astype(np.int64) for end in ("start", "end"))
    if ((stops < starts) | (stops > len(instances))).any() or (stops - starts).sum() > len(instances):
        raise ValueError("its frames list detections that it does not hold")
    places = np.repeat(np.arange(len(frames)), stops - starts)
    own = instances[starts[places] + np.arange(len(places)) - np.searchsorted(places, places)]
    predicted, tracks = own["instance_type"] == _PREDICTED, own["track"].astype(np.int64)
    # Where a person has corrected a prediction, the file holds both: with one track or, with none, a link between them.
    is_tracked = np.isin(places, places[tracks >= 0])
    ids, links = (np.where(is_tracked, tracks, own[key]).astype(np.int64) for key in ("instance_id", "from_predicted"))
    offsets = places * (max(ids.max(initial=0), links.max(initial=0)) + 1)  # Only within a frame.
    corrected = (ids >= 0) & np.isin(offsets + ids, (offsets + links)[~predicted & (links >= 0)])
    order = np.lexsort((predicted, places))
    order = order[~(predicted & corrected)[order]]
    return places[order], own[order]


def _points(instances: np.ndarray, tables: Sequence[np.ndarray], keypoints: int, shift: float) -> np.ndarray:
    """[instances, keypoints, 3]. `tables` has the points of each type of instance."""
    if (instances["point_id_end"] - instances["point_id_start"] != keypoints).any():
        raise ValueError("its detections do not fit its skeleton")
    points = Spool()
    for rows in block_slices(instances, max(1, BLOCK_VALUES // keypoints)):
        some = instances[rows]
        xy = np.full((len(some), keypoints, 2), np.nan)
        for kind, table in enumerate(tables):
            if (own := some["instance_type"] == kind).any():
                stored = table[some["point_id_start"][own].astype(np.int64)[:, None] + np.arange(keypoints)]
                xy[own] = np.where(stored["visible"][..., None], np.stack([stored["x"], stored["y"]], -1), np.nan)
        points.add(without_likelihoods(xy - shift))
    return points.array()


def rate_in_metadata(path: Path) -> float | None:
    """From the JSON file that sleap-io can write beside its CSV. Any other of that name says nothing."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        (video,) = json.loads(path.with_suffix(".json").read_bytes())["videos"]
        return _stated_rate(video["backend_metadata"])
    return None


def _stated_rate(video: Mapping[str, Any]) -> float | None:
    fps = float(video.get("fps") or 0)
    return fps if 0 < fps < math.inf else None
