"""Two animals with the shipped rat model's keypoints. Tracks go in `recordings/`, beside `labels.csv`."""

import pickle
from itertools import product
from pathlib import Path

import numpy as np

from scripts.speed.simulate import labels
from scripts.speed.simulate.tables import write_csv

FPS = 30
ANIMALS, KEYPOINTS = ("rat1", "rat2"), ("top", "body", "tail", "tail-m", "tail-e")
LEVELS = ("scorer", "individuals", "bodyparts", "coords")
COLUMNS = list(product(["DLC_resnet50"], ANIMALS, KEYPOINTS, ("x", "y", "likelihood")))
SHORT_SECONDS, STUDY_RECORDINGS = 10, 10
CAGE_PIXELS, LOST_SHARE, LOST_FRAMES = 400, 0.2, 5


def tracks(seconds: float, seed: int = 0) -> np.ndarray:
    """[frames, animals, keypoints, (x, y, likelihood)] of animals that wander in a cage, with some points lost."""
    rng, shape = np.random.default_rng(seed), (round(seconds * FPS), len(ANIMALS))
    heading = np.exp(1j * rng.normal(0, 0.2, shape).cumsum(0))
    path = rng.uniform(0, CAGE_PIXELS, len(ANIMALS)) * (1 + 1j) + (heading * rng.uniform(0, 4, shape)).cumsum(0)
    body = path[..., None] + heading[..., None] * np.linspace(30, -30, len(KEYPOINTS))
    # Folded back at the walls.
    xy = np.abs(np.stack([body.real, body.imag], -1) % (2 * CAGE_PIXELS) - CAGE_PIXELS)
    points = np.concatenate([xy + rng.normal(0, 1, xy.shape), rng.uniform(0.5, 1, (*body.shape, 1))], -1)
    points[rng.random(body.shape)[np.arange(len(body)) // LOST_FRAMES] < LOST_SHARE] = np.nan
    return points.round(3)


def one_recording(folder: Path, seconds: float) -> None:
    _write_recordings(folder, 1, seconds)


def short_recordings(folder: Path, count: float) -> None:
    _write_recordings(folder, max(2, round(count)), SHORT_SECONDS)


def study(folder: Path, seconds: float) -> None:
    _write_recordings(folder, STUDY_RECORDINGS, max(SHORT_SECONDS, seconds))


def frame_labels(folder: Path, seconds: float) -> None:
    """The labels of `one_recording`, as a per-frame table."""
    labels.write_frames(folder / "rat0.csv", seconds, FPS)


def deeplabcut_hdf5(folder: Path, seconds: float) -> None:
    """The tracks of `one_recording`, in the parts of pandas' table layout that hold names and values."""
    import h5py

    values = tracks(seconds).reshape(-1, len(COLUMNS))
    rows = np.empty(len(values), [("index", "i8"), ("values_block_0", "f8", len(COLUMNS))])
    rows["index"], rows["values_block_0"] = np.arange(len(values)), values
    with h5py.File(folder / "rat0.h5", "w") as file:
        group = file.create_group("df_with_missing")
        table = group.create_dataset("table", data=rows, chunks=True)
        table.attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(COLUMNS, 0))
        group.attrs["pandas_type"] = np.bytes_(b"frame_table")
        group.attrs["non_index_axes"] = np.bytes_(pickle.dumps([(1, COLUMNS)], 0))
        group.attrs["info"] = np.bytes_(pickle.dumps({1: {"names": list(LEVELS)}}, 0))


def sleap_analysis(folder: Path, seconds: float) -> None:
    """The tracks of `one_recording`."""
    import h5py

    with h5py.File(folder / "rat0.analysis.h5", "w") as file:
        file.create_dataset("tracks", data=tracks(seconds)[..., :2].transpose(1, 3, 2, 0), compression="gzip")
        file["node_names"] = [name.encode() for name in KEYPOINTS]


def jabs(folder: Path, seconds: float) -> None:
    """The tracks of `one_recording`, with the keypoints repeated to make JABS's twelve."""
    import h5py

    points = np.nan_to_num(tracks(seconds)[:, :, np.arange(12) % len(KEYPOINTS)])
    with h5py.File(folder / "rat0_pose_est_v4.h5", "w") as file:
        file["poseest/points"], file["poseest/confidence"] = points[..., 1::-1].astype(np.uint16), points[..., 2]
        file["poseest/instance_embed_id"] = np.tile(np.arange(1, 1 + len(ANIMALS)), (len(points), 1))
        file["poseest"].attrs["version"] = [4, 0]


def sleap_project(folder: Path, seconds: float) -> None:
    """The tracks of `one_recording`."""
    import sleap_io

    video, skeleton = sleap_io.Video("rat0.mp4", open_backend=False), sleap_io.Skeleton(list(KEYPOINTS))
    animals = [sleap_io.Track(name) for name in ANIMALS]

    def instance(body: np.ndarray, track: sleap_io.Track) -> sleap_io.PredictedInstance:
        return sleap_io.PredictedInstance.from_numpy(body[:, :2], skeleton, body[:, 2], score=0.9, track=track)

    frames = [
        sleap_io.LabeledFrame(video, number, list(map(instance, bodies, animals)))
        for number, bodies in enumerate(tracks(seconds))
    ]
    sleap_io.save_slp(sleap_io.Labels(frames), str(folder / "rat0.slp"))


def _write_recordings(folder: Path, count: int, seconds: float) -> None:
    """As DeepLabCut's CSV files."""
    names, header = [f"rat{index}" for index in range(count)], list(zip(LEVELS, *COLUMNS, strict=True))
    for seed, name in enumerate(names):
        values = tracks(seconds, seed).reshape(-1, len(COLUMNS))
        write_csv(folder / "recordings" / f"{name}.csv", header, [np.arange(len(values)), *values.T])
    labels.write_segments(folder, dict.fromkeys(names, seconds))
