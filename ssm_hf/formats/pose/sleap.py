"""SLEAP's analysis files, and through sleap-io its .slp files and those of JABS.

Their scores are not read. They are no probabilities, and these trackers leave out the points that they doubt.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ssm_hf.errors import InputError, import_extra
from ssm_hf.formats.pose.tracks import MAX_KEYPOINTS, UNTRACKED, Skeleton, Tracks, require_points
from ssm_hf.formats.spool import Spool

HDF5_SUFFIXES = (".h5", ".hdf5")
_VALUES_AT_ONCE = 2_000_000
_EMPTY_SHARE = 20  # A file of many short tracks is nearly all NaN, so it may span this many times the limit of points.


def read_analysis(path: Path, file: Any) -> Tracks:
    stored, nodes = file["tracks"], file["node_names"]
    # SLEAP's own order is the default; sleap-io can write others, and names them in this attribute.
    axes = json.loads(stored.attrs.get("dims", '["track", "xy", "node", "frame"]'))
    order = [axes.index(name) for name in ("frame", "track", "node", "xy")]
    if stored.ndim != 4 or stored.shape[order[3]] != 2 or nodes.shape != (stored.shape[order[2]],) or not stored.size:
        raise ValueError(f"its tracks have the shape {stored.shape}")
    require_points(path, stored.size // (2 * _EMPTY_SHARE))
    frame_count, found, count = stored.shape[order[0]], [], 0
    points = Spool()
    require_points(path, stored.size // frame_count)
    step = max(1, _VALUES_AT_ONCE * frame_count // stored.size)
    for start in range(0, frame_count, step):
        block = stored[(slice(None),) * order[0] + (slice(start, start + step),)].transpose(order)
        frames, tracks = np.nonzero(~np.isnan(block).all((2, 3)))
        require_points(path, (count := count + len(frames)) * len(nodes))
        found.append(((start + frames).astype(np.int32), tracks.astype(np.int32)))
        points.add(_without_likelihoods(block[frames, tracks]))
    frames, tracks = map(np.concatenate, zip(*found, strict=True))
    skeleton = Skeleton(tuple(nodes.asstr("utf-8")[: MAX_KEYPOINTS + 1]), stored.shape[order[1]])
    fps = _stated_rate(json.loads(file.attrs.get("video_backend_metadata", "{}")))
    return Tracks(path, skeleton, frame_count, frames, tracks, points.array(), fps=fps)


def read_slp(path: Path, file: Any) -> Tracks:
    require_points(path, sum(len(file[name]) for name in ("points", "pred_points", "instances", "frames")))
    labels = import_extra("sleap_io", "pose").load_slp(str(path.resolve()), open_videos=False)
    videos = {id(frame.video): frame.video for frame in labels.labeled_frames}
    if len(videos) > 1:
        raise InputError(f"{path}: holds the tracks of {len(videos)} videos. Export an analysis file for each.")
    return replace(_tracks(path, labels, labels.tracks), fps=_stated_rate(videos.popitem()[1].backend_metadata))


def read_jabs(path: Path, file: Any) -> Tracks:
    import h5py

    sleap_io, stored = import_extra("sleap_io", "pose"), file["poseest"]
    # sleap-io unpacks a whole compressed block for each frame, so it gets a plain copy. No video lies beside that.
    with TemporaryDirectory() as folder:
        with h5py.File(Path(folder, "copy.h5"), "w") as copy:
            for name in ("points", "confidence", "instance_count", "instance_track_id", "instance_embed_id"):
                if name in stored:
                    require_points(path, stored[name].size // 2)
                    copy[f"poseest/{name}"] = stored[name][()]
            copy["poseest"].attrs.update(stored.attrs)
        labels = sleap_io.load_jabs(str(Path(folder, "copy.h5")))
    # In order of their numbers, which from version 4 on are the animals' identities.
    return replace(_tracks(path, labels, sorted(labels.tracks, key=lambda track: int(track.name))), reaches_end=True)


def _tracks(path: Path, labels: Any, tracks: list[Any]) -> Tracks:
    frames = sorted(labels.labeled_frames, key=lambda frame: frame.frame_idx)
    # Where a person has corrected a prediction, the file holds both.
    found = [
        (frame.frame_idx, instance)
        for frame in frames
        for instance in (frame.user_instances + frame.unused_predictions if frame.user_instances else frame.instances)
    ]
    names = {tuple(instance.skeleton.node_names) for _, instance in found}
    if len(names) != 1:
        raise InputError(f"{path}: holds {'several skeletons' if names else 'no animal'}. Track the video again.")
    numbers = {id(track): number for number, track in enumerate(tracks)}
    return Tracks(
        path,
        Skeleton(names.pop(), len(tracks)),
        int(frames[-1].frame_idx) + 1,
        frames=np.array([frame for frame, _ in found], np.int64),
        tracks=np.array([numbers.get(id(instance.track), UNTRACKED) for _, instance in found]),
        points=_without_likelihoods(np.stack([instance.numpy() for _, instance in found])),
    )


def _without_likelihoods(xy: np.ndarray) -> np.ndarray:
    return np.concatenate([xy, np.full((*xy.shape[:-1], 1), np.nan)], axis=-1)


def _stated_rate(video: Mapping[str, Any]) -> float | None:
    fps = float(video.get("fps") or 0)
    return fps if 0 < fps < math.inf else None
