import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats.folders import find_recordings, recording_name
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
