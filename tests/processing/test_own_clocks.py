"""The time that a recording states is used, or compared and refused. The recordings are simulated."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest

import ssm_hf
from ssm_hf.errors import InputError
from ssm_hf.shards.gaps import in_gaps
from tests.lab_builders import HEADER, marked_rows, write_rows
from tests.recording_builders import KEYPOINTS, processor_for, walk, write_simba, write_sleap, write_video

# Of 20 s at 30 frames a second, every other frame is skipped from 3 to 9 s, and all from 14 to 16 s.
TAKEN = np.r_[0:90, 90:270:2, 270:420, 480:600]


def prepared(folder, name, start, end, **options):
    labels = write_rows(folder / "labels.csv", [HEADER, (name, start, end, "move")])
    shards = ssm_hf.Shards.open(ssm_hf.prepare(folder / "rec", folder / "data", labels=labels, **options))
    video = shards.videos[0]
    gap = np.flatnonzero(in_gaps(shards.measured(video), 10)).tolist()
    return shards, shards.features(video), gap, marked_rows(shards, name)["move"]


def moving(frames):
    """[frames, 12] of an animal that moves only from 10 to 12 s."""
    points = np.tile([[90.0, 5, 1], [70, 5, 1], [50, 5, 1], [30, 5, 1]], (len(frames), 1, 1))
    points[..., 0] += 3 * np.clip(frames - 299, 0, 60)[:, None]
    return points.reshape(len(frames), -1)


def live_table():
    """As DeepLabCut-Live's window saves it."""
    columns = pd.MultiIndex.from_product([KEYPOINTS, ["x", "y", "likelihood"]], names=["bodyparts", "coords"])
    table = pd.DataFrame(moving(TAKEN), columns=columns)
    table["frame_time"] = 1.7e9 + TAKEN / 30
    table["pose_time"] = table["frame_time"] + 0.02
    return table


def write_live_hdf5(path):
    table = live_table()
    with h5py.File(path, "w") as file:
        group = file.create_group("df_with_missing")
        group.attrs.update(pandas_type=np.bytes_(b"frame"), nblocks=1, axis0_nlevels=2, block0_items_nlevels=2)
        group["axis1"], group["block0_values"] = table.index, table.to_numpy()
        for axis in ("axis0", "block0_items"):
            for i, level in enumerate(table.columns.levels):
                group[f"{axis}_level{i}"] = np.array([name.encode() for name in level])
                group[f"{axis}_level{i}"].attrs["name"] = np.bytes_(level.name)
                group[f"{axis}_label{i}"] = table.columns.codes[i]


def point_table(**columns):
    return pd.DataFrame(moving(TAKEN), columns=[f"{n}_{axis}" for n in KEYPOINTS for axis in "xyp"]).assign(**columns)


WRITERS = {
    "live.hdf5": write_live_hdf5,
    "live.csv": lambda path: live_table().to_csv(path),
    "seconds.csv": lambda path: point_table(time=(TAKEN / 30).round(3)).to_csv(path),
    "unnumbered.csv": lambda path: point_table(time_ms=(TAKEN / 0.03).round()).to_csv(path, index=False),
    "dates.csv": lambda path: point_table(timestamp=pd.to_datetime(1.7e9 + TAKEN / 30, unit="s")).to_csv(path),
}


@pytest.mark.parametrize("fps", [30, None])
@pytest.mark.parametrize("file", WRITERS)
def test_poses_are_placed_by_their_times(tmp_path, file, fps):
    (tmp_path / "rec").mkdir()
    WRITERS[file](tmp_path / "rec" / file)
    _, features, gap, label = prepared(tmp_path, file.split(".")[0], 10, 12, fps=fps, streams=["motion"])
    assert (len(features), gap) == (200, list(range(140, 160)))
    # A speed is measured over two rows.
    assert np.flatnonzero(features[:, 0] > 1).tolist() == [*label, 120] == list(range(100, 121))


def test_rounded_times_give_the_rate_and_the_rows_of_an_even_pace(tmp_path):
    points = walk(150, 1)
    timed = write_simba(tmp_path / "timed.csv", points, time=(np.arange(150) / 30).round(2))
    plain, processor = write_simba(tmp_path / "plain.csv", points), processor_for([timed])
    assert processor.source_fps == 30
    np.testing.assert_array_equal(processor.process(timed).features, processor.process(plain).features)


def test_times_overrule_the_rate_of_training_and_refuse_another_given_one(tmp_path):
    processor = processor_for([write_simba(tmp_path / "plain.csv", walk(30, 1))], fps=30)
    path = write_simba(tmp_path / "a.csv", walk(120, 1), time=np.arange(120) / 60)
    assert processor.process(path).duration_seconds == pytest.approx(2)
    with pytest.raises(InputError, match=r"a\.csv: has 60 .* by the column 'time', but the rate given is 30"):
        processor.process(path, 30)


def test_tracks_of_several_animals_share_each_frames_time(tmp_path):
    frames = np.tile(np.arange(30, 90), 2)
    columns = {"track": np.repeat(["a", "b"], 60), "frame_idx": frames, "time": frames / 15}
    path = write_simba(tmp_path / "a.csv", walk(120, 1, missing=0), **columns)
    assert processor_for([path]).process(path).measured.tolist() == [False] * 20 + [True] * 40


def test_what_a_pose_file_states_must_agree_with_its_video(tmp_path):
    write_video(tmp_path / "a.mp4", fps=30)
    path = write_simba(tmp_path / "a.csv", walk(60, 1), time=np.arange(60) / 30)
    processor = processor_for([path])
    assert processor.process(path).duration_seconds == pytest.approx(2)
    with pytest.raises(InputError, match=r"frame 30 is at 4\.0 s by the column 'time', but at 1\.0 s in a\.mp4"):
        processor.process(write_simba(path, walk(60, 1), time=np.r_[0:30, 120:150] / 30))
    path = write_sleap(tmp_path / "a.h5", walk(60), video_backend_metadata='{"fps": 60}')
    with pytest.raises(InputError, match=r"states 60 frames a second, but a\.mp4 beside it has 30"):
        processor_for([path]).process(path)


def test_a_pose_table_may_state_its_rate_in_a_column_a_title_or_sleaps_metadata(tmp_path):
    paths = [write_simba(tmp_path / f"{name}.csv", walk(50, 1)) for name in ("title", "beside")]
    paths[0].write_text("Frame rate: 25\n" + paths[0].read_text())
    (tmp_path / "beside.json").write_text(json.dumps({"videos": [{"backend_metadata": {"fps": 25}}]}))
    for path in (*paths, write_simba(tmp_path / "column.csv", walk(50, 1), fps=25)):
        assert processor_for([path]).source_fps == 25


def write_shaken(path, times):
    """20 samples a second, which are 1 from 4 to 6 s."""
    write_rows(path, [("time", "x"), *((time, int(80 <= n < 120)) for n, time in enumerate(times))])


@pytest.mark.parametrize("empty", [range(40), range(70, 130), range(100, 200)], ids=["first", "middle", "last"])
@pytest.mark.parametrize("spell", [lambda n: n / 20, lambda n: f"09:00:{n / 20:05.2f}"], ids=["seconds", "clock"])
def test_samples_with_empty_times_stay_with_their_labels(tmp_path, empty, spell):
    write_shaken(tmp_path / "rec/a.csv", ["" if n in empty else spell(n) for n in range(200)])
    _, features, gap, label = prepared(tmp_path, "a", 4, 6, channels="x")
    assert (len(features), gap) == (100, [])
    assert np.flatnonzero(features[:, 0]).tolist() == label == list(range(40, 60))


def test_samples_with_empty_times_before_time_0_are_refused(tmp_path):
    write_shaken(tmp_path / "rec/a.csv", [""] * 40 + [n / 20 for n in range(160)])
    with pytest.raises(InputError, match=r"a\.csv, row 2: the empty cell in column 'time' .* before time 0"):
        prepared(tmp_path, "a", 4, 6)


def write_ethovision(path, first=0):
    """Tracked from sample `first`, at 25 a second. The animal is at x = 1 from 4 to 6 s, and lost from 14 to 16 s."""
    names = ["Trial time", "Recording time", "X center", "Y center", "Velocity", "Result 1"]
    rows = [["Number of header lines:", 6], ["Trial name", "Trial 1"], ["Trial duration", "+ 00:00:20.000"], [""]]
    rows += [names, ["s", "s", "cm", "px", "cm/s", ""]]
    for n in range(first, 500):
        values = ["-"] * 3 if 350 <= n < 400 else [int(100 <= n < 150), n % 7, "-" if n == first else n % 5]
        rows.append([n / 25, (n - first) / 25, *values, 1])
    return write_rows(path, rows, delimiter=";")


@pytest.mark.parametrize(("file", "first"), [("a.txt", 0), ("a.xlsx", 0), ("a.txt", 50)])
def test_ethovisions_tracks_are_named_by_their_names_and_timed_by_the_trial(tmp_path, file, first):
    write_ethovision(tmp_path / "rec" / file, first)
    channels = "X center,Y center,Velocity,Result 1"
    shards, features, gap, label = prepared(tmp_path, "a", 4, 6, channels=channels)
    assert shards.description.extractor["channels"] == ["X center (cm)", "Y center (px)", "Velocity (cm/s)", "Result 1"]
    assert (len(features), gap) == (200, [*range(first * 10 // 25), *range(140, 160)])
    assert np.flatnonzero(features[:, 0]).tolist() == label == list(range(40, 60))


def test_empaticas_sensors_start_when_each_says(tmp_path):
    write_rows(tmp_path / "rec/a/ACC.csv", [["1495437325.000000"], ["32.000000"], *([n % 9] for n in range(32 * 30))])
    rates = ([100 if n in (5, 6) else 60] for n in range(20))
    write_rows(tmp_path / "rec/a/HR.csv", [["1495437335.000000"], ["1.000000"], *rates])
    _, features, _, label = prepared(tmp_path, "a", 15, 17, channels="ACC,HR")
    assert np.flatnonzero(features[:, 1] > 80).tolist() == label == list(range(150, 170))
