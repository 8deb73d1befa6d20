"""The default rate of the rows suits every recording, wherever the slowest comes."""

import numpy as np
import pandas as pd
import pytest

from ssm_hf import InputError, Shards, prepare
from tests.recording_builders import walk, write_dlc

NAMES = "abcdefg"


def sensors(folder, slow):
    for name in NAMES:
        seconds = np.arange(0, 8, 1 / (5 if name == slow else 50))
        pd.DataFrame({"time": seconds, "level": np.sin(seconds + ord(name))}).to_csv(
            folder / f"{name}.csv", index=False
        )
    return {}


def pose_that_skips_frames(folder, slow):
    for name in NAMES:
        lines = write_dlc(folder / f"{name}.csv", walk(241, 1, seed=ord(name), missing=0)).read_text().splitlines()
        (folder / f"{name}.csv").write_text("\n".join(lines[:3] + lines[3 :: 6 if name == slow else 1]))
    return {"fps": 30}


@pytest.mark.parametrize("slow", "ab")
@pytest.mark.parametrize("write", [sensors, pose_that_skips_frames])
def test_every_row_of_every_recording_is_measured(write, slow, tmp_path):
    (folder := tmp_path / "source").mkdir()
    shards = Shards.open(prepare(folder, tmp_path / "data", **write(folder, slow)))
    assert shards.description.fps == 5
    assert [shards.measured(each).tolist() for each in shards.recordings] == [[True] * 40] * len(NAMES)


def test_a_rate_that_was_asked_for_is_kept_or_refused(tmp_path):
    sensors(tmp_path, "b")
    with pytest.raises(InputError, match=r"b\.csv: has 5 frames a second"):
        prepare(tmp_path, tmp_path.with_name(f"{tmp_path.name}-data"), rate=10)
