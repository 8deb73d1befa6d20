import numpy as np
import pandas as pd

import ssm_hf
from ssm_hf.label_page.views import Views
from ssm_hf.shards.store import Shards
from tests.recording_builders import KEYPOINTS, moving_square, walk, walk_in_3d, write_dlc, write_video


def view_of(folder, name, **options):
    return Views().of(Shards.open(ssm_hf.prepare(folder, folder.with_name("data"), **options)), name)


def test_a_fast_signal_keeps_its_spikes_and_its_gaps(tmp_path):
    (folder := tmp_path / "emg").mkdir()
    table = pd.DataFrame({"time": np.arange(6000) / 1000, "emg": np.random.default_rng(0).uniform(-1, 1, 6000)})
    table.loc[1234, "emg"] = 7
    table.drop(range(3000, 4000)).to_csv(folder / "arm.csv", index=False)
    view = view_of(folder, "arm")
    frame = view.numbers[:][:, 0, 1].argmax()
    assert view.edges[frame] <= 1.234 < view.edges[frame + 1] < view.edges[frame] + 0.01
    assert view.numbers[:][frame, 0, 1] == 7
    np.testing.assert_allclose(view.gaps, [[3, 4]], atol=0.11)


def test_3d_tracks_are_also_drawn_from_the_side_with_the_head_up(tmp_path):
    (folder := tmp_path / "pose").mkdir()
    points = walk_in_3d(90, animals=1, missing=0)[..., [0, 1, 3]]
    columns = [f"{name}_{axis}" for name in KEYPOINTS for axis in "xyz"]
    pd.DataFrame(points.reshape(90, -1), columns=columns).to_csv(folder / "a.csv", index=False)
    above, side = view_of(folder, "a", fps=30).numbers[:].transpose(1, 0, 2, 3)
    assert np.corrcoef(above[..., 1].ravel(), points[..., 1].ravel())[0, 1] > 0.999
    assert (side[:, 0, 1] < side[:, -1, 1]).all()


def test_tracks_whose_name_only_adds_dlc_find_their_video(tmp_path):
    (folder := tmp_path / "pose").mkdir()
    write_video(folder / "cage.mp4", moving_square(60))
    write_dlc(folder / "cageDLC.csv", walk(60))
    assert view_of(folder, "cageDLC").describe()["size"] == (96, 64)
