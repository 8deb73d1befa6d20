import os

import numpy as np
import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats.rulstm import LmdbFeatures
from ssm_hf.preparing.feature_folders import open_features
from tests.benchmark_builders import write_lmdb


def numbered(frames):
    return np.arange(1, frames + 1)[:, None] * np.ones(3)


def test_a_row_takes_the_last_frame_inside_it(tmp_path):
    write_lmdb(tmp_path / "rgb", {"P01_10": numbered(44), "P01_101": numbered(60), "P01_1": numbered(15)})
    stream = LmdbFeatures(tmp_path / "rgb", rows_per_second=4)
    assert stream.videos() == {"P01_1", "P01_10", "P01_101"}
    # Frame k is at (k - 1) / 30 s, so frame 16, at 0.5 s, already belongs to the third row.
    assert stream.read("P01_10")[:, 0].tolist() == [8, 15, 23, 30, 38]
    assert stream.read("P01_101")[-1, 0] == 60
    assert stream.shape("P01_1") == (2, 3)


def test_flow_may_be_a_frame_shorter_than_rgb(tmp_path):
    write_lmdb(tmp_path / "rgb", {"v": numbered(30)})
    write_lmdb(tmp_path / "flow", {"v": -numbered(29)})
    assert open_features(tmp_path, (), None, 4).read("v")[:, [0, 3]].tolist() == [[8, -8], [15, -15], [23, -23]]


def test_a_missing_video_is_named(tmp_path):
    write_lmdb(tmp_path / "rgb", {"b": numbered(30)})
    for video in "ac":
        with pytest.raises(InputError, match=f"no frames of video {video}"):
            LmdbFeatures(tmp_path / "rgb", 4).read(video)


@pytest.mark.parametrize("kept_bytes", [0, 100, 20_000])
def test_a_cut_off_download_is_refused(tmp_path, kept_bytes):
    write_lmdb(tmp_path / "rgb", {"v": numbered(3_000)})
    os.truncate(tmp_path / "rgb" / "data.mdb", kept_bytes)
    with pytest.raises(InputError, match=r"data\.mdb: is cut off"):
        LmdbFeatures(tmp_path / "rgb", 4).read("v")
