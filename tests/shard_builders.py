"""Small simulated shards and source folders, with a signal planted in the features."""

import json
from pathlib import Path

import numpy as np

from ssm_hf.description import Description
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.writer import LabelledRecording, write_shards

TOY_CLASSES = ("Background", "walk", "run", "sit")


def toy_video(seed, rows=120, width=8, classes=4, noise=0.3):
    """Features [rows, width] and one-hot targets. Classes follow each other in turn, in runs of 6 to 12 rows."""
    rng = np.random.default_rng(seed)
    runs = rows // 6 + 1
    labels = np.repeat((np.arange(runs) + seed) % classes, rng.integers(6, 13, runs))[:rows]
    means = np.random.default_rng(0).normal(size=(classes, width))
    features = means[labels] + noise * rng.normal(size=(rows, width))
    return features.astype(np.float32), np.eye(classes, dtype=np.int8)[labels]


def write_toy_shards(
    folder, *, train=4, validation=2, test=2, rows=120, width=8, classes=TOY_CLASSES, fps=4, recipe=None, **description
) -> Path:
    """Shards of `toy_video`s named like "train_0". Other keywords are `Description` fields."""
    defaults = {"streams": {"features": width}, "background_class": 0 if classes[0] == "Background" else None}
    recordings = []
    for split, count in (("train", train), ("validation", validation), ("test", test)):
        for index in range(count):
            features, targets = toy_video(len(recordings) + 1, rows, width, len(classes))
            recordings.append(
                LabelledRecording(f"{split}_{index}", features.copy, RowLabels.from_targets(targets), split)
            )
    return write_shards(
        Path(folder), Description(tuple(classes), fps, **defaults | description), recordings, recipe=recipe
    )


def write_lstr_source(folder, *, streams=None, train=5, test=2, rows=60, classes=TOY_CLASSES, **info) -> Path:
    """A source folder in the LSTR layout, with videos "v0", "v1"... Other keywords go into `data_info.json`."""
    folder, streams = Path(folder), streams or {"features": 8}
    names = [f"v{index}" for index in range(train + test)]
    for seed, name in enumerate(names, 1):
        features, targets = toy_video(seed, rows, sum(streams.values()), len(classes))
        parts = np.split(features, np.cumsum(list(streams.values()))[:-1], axis=1)
        for stream, array in (*zip(streams, parts, strict=True), ("target_perframe", targets)):
            save_array(folder / stream / f"{name}.npy", array)
    entry = {"class_names": list(classes), "num_classes": len(classes), "ignore_index": -100, "metrics": "AP", "fps": 4}
    entry |= {"train_session_set": names[:train], "test_session_set": names[train:]}
    (folder / "data_info.json").write_text(json.dumps({"Toy": entry | info}))
    return folder


def save_array(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)
