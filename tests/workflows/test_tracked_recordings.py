"""Pose files as labs have them, through `prepare` and `predict`."""

import numpy as np
import pandas as pd

import ssm_hf
from ssm_hf.description import Description
from tests.builders import tiny_model
from tests.recording_builders import processor_for, walk, write_dlc, write_simba


def test_tracks_that_start_late_stay_in_step_with_their_labels(tmp_path):
    frames = np.arange(60, 300)
    x = np.clip(frames - 119, 0, 60) * 3.0  # It moves from 4 s to 6 s.
    points = {"nose.x": x + 20, "nose.y": 5, "nose.score": 0.9, "rump.x": x, "rump.y": 5, "rump.score": 0.9}
    (tmp_path / "pose").mkdir()
    for name in ("m1", "m2"):
        table = pd.DataFrame({"track": "track_0", "frame_idx": frames, "instance.score": 0.9, **points})
        table.to_csv(tmp_path / "pose" / f"labels.v001.000_{name}.analysis.csv", index=False)
    (tmp_path / "labels.csv").write_text("video,start,end,label\nm1,4.0,6.0,walk\nm2,4.0,6.0,walk\n")
    ssm_hf.prepare(tmp_path / "pose", tmp_path / "out", labels=tmp_path / "labels.csv", fps=30, streams=["motion"])
    shards = ssm_hf.Shards.open(tmp_path / "out")
    speeds, targets = shards.features(shards.videos[0])[:, 0], shards.targets(shards.videos[0])
    assert len(speeds) == 100
    # A speed is measured over two rows.
    assert np.flatnonzero(speeds > 1).tolist() == [*np.flatnonzero(targets[:, 1] == 1), 60] == list(range(40, 61))


def test_no_bout_outlasts_the_animals(tmp_path):
    points = walk(300)
    points[120:, ..., :2] = np.nan
    path = write_dlc(tmp_path / "lost.csv", points)
    processor = processor_for([path], fps=30)
    description = Description(("background", "social"), 10, processor.streams, 0, extractor=processor.extractor)
    model = tiny_model(description)
    always = {"threshold": 1e-6, "anticipation_thresholds": [1e-6] * len(model.config.horizon_seconds)}
    model.config.events = {"social": always | {"on_rows": 1, "off_rows": 1}}
    assert ssm_hf.Detector(model)(path, live=True).bouts["end"].max() == 4


def test_simbas_labelled_tables_give_only_their_points_as_inputs(tmp_path):
    attack = np.arange(90) // 30 % 2
    for name in ("a", "b"):
        write_simba(tmp_path / "targets_inserted" / f"{name}.csv", walk(90, 1), Movement=0.5, Attack=attack)
    ssm_hf.prepare(tmp_path / "targets_inserted", tmp_path / "out", labels=tmp_path / "targets_inserted", fps=30)
    shards, plain = ssm_hf.Shards.open(tmp_path / "out"), write_dlc(tmp_path / "plain.csv", walk(90, 1))
    assert shards.description.classes == ("background", "Attack")
    expected = processor_for([plain], fps=30).process(plain).features
    np.testing.assert_array_equal(shards.features(shards.videos[0]), expected)
