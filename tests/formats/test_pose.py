import csv
import json

import h5py
import numpy as np
import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats.pose.tracks import Skeleton
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.registry import require_format
from tests.recording_builders import KEYPOINTS, walk, write_dlc

HEADER = "scorer,s,s,s\nbodyparts,nose,nose,nose\ncoords,x,y,likelihood\n"


def write_sleap(path, tracks, dims=None):
    with h5py.File(path, "w") as file:
        file["tracks"], file["node_names"] = tracks, [name.encode() for name in KEYPOINTS]
        if dims:
            file["tracks"].attrs["dims"] = json.dumps(dims)
    return path


@pytest.mark.parametrize(("name", "animals"), [("a.csv", 1), ("a.csv.gz", 3)])
def test_deeplabcut_tracks_keep_a_first_frame_that_is_all_missing(tmp_path, name, animals):
    points = walk(20, animals)
    points[0] = np.nan
    pose = read_pose(write_dlc(tmp_path / name, points))
    assert pose.skeleton == Skeleton(KEYPOINTS, animals)
    np.testing.assert_array_equal(pose.points, points.reshape(20, -1, 3))


def test_tracks_saved_again_by_a_european_spreadsheet_read_the_same(tmp_path):
    path = write_dlc(tmp_path / "a.csv", walk(20), delimiter=";")
    path.write_text("\ufeffCage 1\n\n" + path.read_text().replace(".", ","), encoding="utf-8")
    np.testing.assert_array_equal(read_pose(path).points, walk(20).reshape(20, -1, 3))


def test_skipped_frames_are_missing_and_shift_nothing(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + "1,10,11,1\n3,30,31,1\n")
    np.testing.assert_array_equal(read_pose(tmp_path / "a.csv").points[:, 0, 0], [np.nan, 10, np.nan, 30])


def test_points_of_no_animal_are_landmarks(tmp_path):
    (tmp_path / "a.csv").write_text(
        "scorer,s,s,s,s,s,s\nindividuals,single,single,a,a,b,b\nbodyparts,cup,cup,nose,nose,nose,nose\n"
        "coords,x,y,x,y,x,y\n0,1,2,3,4,5,6\n"
    )
    pose = read_pose(tmp_path / "a.csv")
    assert pose.skeleton == Skeleton(("nose",), 2, ("cup",))
    assert pose.points[0, :, :2].tolist() == [[3, 4], [5, 6], [1, 2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER, "no frames"),
        (HEADER + "0,1,2,1\n1,1,oops,1\n", "row 5: 'oops'"),
        (HEADER + "0,1,2,1\n0,1,2,1\n", "row 5.*frame number"),
        (HEADER + "0,1,2,1\n99999999999,1,2,1\n", "the limit is"),
        (HEADER.replace("likelihood", "z") + "0,1,2,1\n", "3D"),
        (HEADER.replace("likelihood", "x") + "0,1,2,1\n", "two x columns"),
        ("coords,x,y\n0,1,2\n", "bodyparts"),
    ],
)
def test_bad_tracks_name_the_cause(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=f"a.csv.*{cause}"):
        read_pose(tmp_path / "a.csv")


@pytest.mark.parametrize("dims", [None, ["frame", "track", "node", "xy"]])
def test_sleap_tracks_are_read_in_either_order_of_axes(tmp_path, dims):
    xy = walk(20)[..., :2]
    pose = read_pose(write_sleap(tmp_path / "a.h5", xy if dims else xy.transpose(1, 3, 2, 0), dims))
    assert pose.skeleton == Skeleton(KEYPOINTS, 2)
    np.testing.assert_array_equal(pose.points[..., :2], xy.reshape(20, -1, 2))


def test_other_hdf5_files_name_the_fix(tmp_path):
    with h5py.File(tmp_path / "dlc.h5", "w") as file:
        file.create_group("df_with_missing")
    with pytest.raises(InputError, match="converth5_to_csv"):
        read_pose(tmp_path / "dlc.h5")
    with pytest.raises(InputError, match="40 tracks"):
        read_pose(write_sleap(tmp_path / "fragments.h5", np.zeros((40, 2, 4, 5))))
    cut = write_sleap(tmp_path / "cut.h5", np.zeros((2, 2, 4, 500)))
    cut.write_bytes(cut.read_bytes()[:20_000])
    with pytest.raises(InputError, match="cut off"):
        read_pose(cut)


@pytest.mark.parametrize(("name", "header_rows", "animals"), [("single_animal", 3, 1), ("two_animals", 4, 2)])
def test_real_deeplabcut_files(real_data, name, header_rows, animals):
    path = real_data / "formats/pose" / f"{name}_dlc.csv"
    rows = list(csv.reader(path.read_text().splitlines()))[header_rows:]
    pose = read_pose(path)
    assert pose.skeleton.animals == animals
    expected = [[float(cell or "nan") for cell in row[1:]] for row in rows]
    np.testing.assert_array_equal(pose.points.reshape(len(rows), -1), expected)


def test_real_sleap_file(real_data):
    path = real_data / "formats/pose/sleap_analysis.h5"
    pose = read_pose(path)
    assert (pose.skeleton.animals, pose.skeleton.keypoints[:2], len(pose.points)) == (2, ("head", "thorax"), 3000)
    with h5py.File(path) as file:
        np.testing.assert_array_equal(pose.points[:, 13 + 4, :2], file["tracks"][1, :, 4].T)


def read_pose(path):
    return require_format(path).read(path, ReadOptions())
