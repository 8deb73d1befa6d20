import sys

import numpy as np
import pytest

from ssm_hf import InputError
from ssm_hf.outputs import output_folder
from tests.like_windows import forbid_moving_what_is_open
from tests.test_outputs import write


@pytest.mark.skipif(sys.platform != "linux", reason="Windows is simulated on Linux")
def test_on_windows_a_folder_in_use_is_named_and_kept_and_a_forgotten_map_is_no_obstacle(tmp_path, monkeypatch):
    forbid_moving_what_is_open(monkeypatch)
    out = write(tmp_path / "out")
    with (out / "scores/a.csv").open(), pytest.raises(InputError, match="out: is in use"):
        write(out, "new")
    with pytest.raises(InputError, match="out: is in use"), output_folder(out, "predict", True) as stage:
        held = (stage / "b").open("w")
    held.close()
    assert (out / "scores/a.csv").read_text() == "ours"
    with output_folder(out, "predict", True) as stage:
        cycle = [np.memmap(stage / "rows", mode="w+", shape=9)]
        cycle.append(cycle)
        del cycle
    assert (out / "rows").exists()
