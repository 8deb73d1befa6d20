import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats.folders import find_recordings, recording_name
from ssm_hf.formats.registry import require_format
from ssm_hf.formats.tables.table import read_table
from tests.recording_builders import walk, write_dlc

SCORER = "DLC_resnet50_cageJan1shuffle1_100"


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("rat01DLC_dlcrnetms5_DLC_ratJan24shuffle1_5000_el_filtered.csv.gz", "rat01"),
        ("m1DLC_HrnetW32_cageJan1shuffle1_snapshot_200.csv", "m1"),
        ("labels.v001.000_cage 2.analysis.h5", "cage 2"),
        ("cage.mp4.predictions.analysis.h5", "cage"),
        ("day1.2.MP4", "day1.2"),
        ("my_DLC_trial.mp4", "my_DLC_trial"),
        ("007.npy", "007"),
    ],
)
def test_names_lose_what_trackers_add(file, name):
    assert recording_name(file) == name


def test_a_deeplabcut_folder_gives_one_unfiltered_table_for_each_video(tmp_path):
    for name in ("a.mp4", f"a{SCORER}.h5", f"a{SCORER}_labeled.mp4", f"._a{SCORER}.csv", "notes.txt"):
        (tmp_path / name).write_bytes(b"\xff\x00")
    wanted = write_dlc(tmp_path / f"a{SCORER}.csv", walk(3))
    write_dlc(tmp_path / f"a{SCORER}_filtered.csv", walk(3))
    assert find_recordings(tmp_path) == [wanted]
    assert find_recordings(tmp_path, "video") == [tmp_path / "a.mp4"]


def test_subfolders_are_searched_and_a_name_used_twice_is_refused(tmp_path):
    (tmp_path / "labels.csv").write_text("video,start,end,label\n")
    for day in ("monday", "tuesday"):
        (tmp_path / day).mkdir()
    (tmp_path / "monday/a.mp4").touch()
    assert find_recordings(tmp_path) == [tmp_path / "monday/a.mp4"]
    (tmp_path / "tuesday/a.avi").touch()
    with pytest.raises(InputError, match=r"monday.a\.mp4, tuesday.a\.avi"):
        find_recordings(tmp_path)


@pytest.mark.parametrize(
    ("files", "recordings"),
    [
        ("p1/left.csv p1/right.csv p2/left.csv p2/right.csv", "p1 p2"),
        ("p1/Accelerometer.csv p1/Gyroscope.csv", "p1"),
        ("p1/p1_acc.csv p1/p1_gyro.csv p2/p2_acc.csv p2/p2_gyro.csv", "p1 p2"),
        ("may/acc_ann.csv may/acc_bob.csv june/maggie.csv", "june/maggie.csv may/acc_ann.csv may/acc_bob.csv"),
    ],
)
def test_a_subfolder_is_one_recording_if_its_tables_are_sensors(tmp_path, files, recordings):
    for name in files.split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("time,x\n0,1\n0.1,2\n")
    assert find_recordings(tmp_path) == [tmp_path / name for name in recordings.split()]


@pytest.mark.parametrize(
    ("suffix", "mend"),
    [
        ("nwb", "pynwb"),
        ("boris", "aggregated"),
        ("mat", "writetable"),
        ("eaf", "tab-delim"),
        ("CWA", "OmGui"),
        ("gt3x", "ActiLife"),
        ("pkl", "numpy.save"),
    ],
)
def test_a_format_that_is_not_read_is_named_with_the_export_to_make(tmp_path, suffix, mend):
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(b"\x80")
    for read in (lambda: require_format(path), lambda: find_recordings(tmp_path), lambda: read_table(path)):
        with pytest.raises(InputError, match=rf"a\.{suffix}: is .*{mend}"):
            read()
