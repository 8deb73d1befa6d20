import csv
import pickle
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import sleap_io

from ssm_hf.errors import InputError
from ssm_hf.formats.folders import find_recordings, recording_name
from ssm_hf.formats.pose.tracks import Skeleton
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.registry import require_format
from ssm_hf.processing.pose.animals import as_animals
from tests.recording_builders import KEYPOINTS, walk, write_dlc, write_simba, write_sleap

HEADER = "scorer,s,s,s\nbodyparts,nose,nose,nose\ncoords,x,y,likelihood\n"


def read(path):
    """The file's skeleton, and its points [frames, points, 3] with an animal for each track."""
    tracks = require_format(path).read(path, ReadOptions())
    return tracks.skeleton, as_animals(tracks, tracks.skeleton.animals, range(tracks.frame_count))


def write_dlc_hdf5(path, points, layout, first_frame=0):
    """As pandas writes it through PyTables."""
    frames, animals = points.shape[:2]
    levels = [
        ["scorer"],
        [f"rat{a}" for a in range(animals)],
        [*KEYPOINTS[:3], "Schwänzchen"],
        ["x", "y", "likelihood"],
    ]
    columns = pd.MultiIndex.from_product(levels, names=["scorer", "individuals", "bodyparts", "coords"])
    columns = columns.droplevel(1) if animals == 1 else columns
    index, values = first_frame + np.arange(frames), points.reshape(frames, -1)
    with h5py.File(path, "w") as file:
        group = file.create_group("df_with_missing")
        group.attrs["pandas_type"] = np.bytes_(b"frame_table" if layout == "table" else b"frame")
        if layout == "table":
            rows = np.empty(frames, [("index", "i8"), ("values_block_0", "f8", values.shape[1])])
            rows["index"], rows["values_block_0"] = index, values
            group["table"] = rows
            group["table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(list(columns), 0))
            group.attrs["non_index_axes"] = np.bytes_(pickle.dumps([(1, list(columns))], 0))
            group.attrs["info"] = np.bytes_(pickle.dumps({1: {"names": list(columns.names)}}, 0))
            return path
        group["axis1"], group["block0_values"], group.attrs["nblocks"] = index, values, 1
        for axis in ("axis0", "block0_items"):
            group.attrs[f"{axis}_nlevels"] = columns.nlevels
            for i, level in enumerate(columns.levels):
                group[f"{axis}_level{i}"] = np.array([name.encode() for name in level])
                group[f"{axis}_level{i}"].attrs["name"] = np.bytes_(level.name)
                group[f"{axis}_label{i}"] = columns.codes[i]
    return path


def sleap_labels(points, video, first_frame=0):
    skeleton, tracks = sleap_io.Skeleton(list(KEYPOINTS)), [sleap_io.Track(str(a + 1)) for a in range(points.shape[1])]
    frames = [
        sleap_io.LabeledFrame(
            video,
            first_frame + number,
            [
                sleap_io.PredictedInstance.from_numpy(body[:, :2], skeleton, body[:, 2], score=0.9, track=track)
                for body, track in zip(frame, tracks, strict=True)
            ],
        )
        for number, frame in enumerate(points)
    ]
    return sleap_io.Labels(frames)


@pytest.mark.parametrize(("name", "animals"), [("a.csv", 1), ("a.csv.gz", 3)])
def test_deeplabcut_tracks_keep_a_first_frame_that_is_all_missing(tmp_path, name, animals):
    points = walk(20, animals)
    points[0] = np.nan
    skeleton, found = read(write_dlc(tmp_path / name, points))
    assert skeleton == Skeleton(KEYPOINTS, animals)
    np.testing.assert_array_equal(found, points.reshape(20, -1, 3))


def test_tracks_saved_again_by_a_european_spreadsheet_read_the_same(tmp_path):
    path = write_dlc(tmp_path / "a.csv", walk(20), delimiter=";")
    path.write_text("\ufeffCage 1\n\n" + path.read_text().replace(".", ","), encoding="utf-8")
    np.testing.assert_array_equal(read(path)[1], walk(20).reshape(20, -1, 3))


def test_skipped_frames_are_missing_and_shift_nothing(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + "1,10,11,1\n3,30,31,1\n")
    np.testing.assert_array_equal(read(tmp_path / "a.csv")[1][:, 0, 0], [np.nan, 10, np.nan, 30])


def test_points_of_no_animal_are_landmarks(tmp_path):
    (tmp_path / "a.csv").write_text(
        "scorer,s,s,s,s,s,s\nindividuals,single,single,a,a,b,b\nbodyparts,cup,cup,nose,nose,nose,nose\n"
        "coords,x,y,x,y,x,y\n0,1,2,3,4,5,6\n"
    )
    skeleton, found = read(tmp_path / "a.csv")
    assert skeleton == Skeleton(("nose",), 2, ("cup",))
    assert found[0, :, :2].tolist() == [[3, 4], [5, 6], [1, 2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER, "no frames"),
        (HEADER + "0,1,2,1\n1,1,oops,1\n", "row 5: 'oops'"),
        (HEADER + "0,1,2,1\n0,1,2,1\n", "row 5.*frame number"),
        (HEADER + "0,1,2,1\n99999999999,1,2,1\n", "the limit is"),
        (HEADER.replace("likelihood", "x") + "0,1,2,1\n", "two x columns"),
        ("a,a,a,b,b,b\nx,y,likelihood,x,y,likelihood\n1,2,1,3,4,1\n", "no 'coords'"),
        ("coords,x,y\n0,1,2\n", "bodyparts"),
    ],
)
def test_bad_tracks_name_the_cause(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=f"a.csv.*{cause}"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("dims", [None, ["frame", "track", "node", "xy"]])
def test_sleap_tracks_are_read_in_either_order_of_axes(tmp_path, dims):
    xy = walk(20)[..., :2]
    skeleton, found = read(write_sleap(tmp_path / "a.h5", xy, dims))
    assert skeleton == Skeleton(KEYPOINTS, 2)
    np.testing.assert_array_equal(found[..., :2], xy.reshape(20, -1, 2))


@pytest.mark.parametrize("layout", ["table", "fixed"])
@pytest.mark.parametrize("animals", [1, 2])
def test_deeplabcut_hdf5_is_read_at_its_frame_numbers(tmp_path, layout, animals):
    points = walk(20, animals)
    skeleton, found = read(write_dlc_hdf5(tmp_path / "a.h5", points, layout, first_frame=5))
    assert skeleton == Skeleton((*KEYPOINTS[:3], "Schwänzchen"), animals)
    assert np.isnan(found[:5]).all()
    np.testing.assert_array_equal(found[5:], points.reshape(20, -1, 3))


def test_a_pickle_that_calls_a_function_is_refused_and_not_run(tmp_path):
    path = write_dlc_hdf5(tmp_path / "a.h5", walk(5), "table")
    with h5py.File(path, "a") as file:
        file["df_with_missing"].attrs["non_index_axes"] = np.bytes_(f"cos\nmkdir\n(V{tmp_path}/ran\ntR.")
    with pytest.raises(InputError, match="not plain text"):
        read(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", [".slp", ".csv"])
def test_sleap_files_that_start_late_keep_their_frame_numbers(tmp_path, monkeypatch, suffix):
    points, path = walk(10, missing=0), tmp_path / f"a{suffix}"
    points[3, 0, 1] = np.nan
    (tmp_path / "a.mp4").touch()
    sleap_io.save_file(sleap_labels(points, sleap_io.Video(str(tmp_path / "a.mp4"), open_backend=False), 60), str(path))
    opened = []
    for owner, name in ((sleap_io.VideoBackend, "from_filename"), (pickle, "loads"), (pickle, "load")):
        monkeypatch.setattr(owner, name, lambda *given, **_: opened.append(given))
    skeleton, found = read(path)
    assert (skeleton.animals, len(found), opened) == (2, 70, [])
    order = [skeleton.keypoints.index(name) for name in KEYPOINTS]
    np.testing.assert_allclose(found[60:].reshape(10, 2, 4, 3)[:, :, order, :2], points[..., :2])
    assert np.isnan(found[:60]).all()
    assert np.isnan(found[..., 2]).all()


def test_an_slp_file_needs_its_extra_and_one_video(tmp_path, monkeypatch):
    labels = sleap_labels(walk(2, missing=0), sleap_io.Video("a.mp4", open_backend=False))
    labels.append(sleap_io.LabeledFrame(sleap_io.Video("b.mp4", open_backend=False), 0))
    sleap_io.save_slp(labels, str(tmp_path / "project.slp"))
    with pytest.raises(InputError, match="tracks of 2 videos"):
        read(tmp_path / "project.slp")
    monkeypatch.setitem(sys.modules, "sleap_io", None)
    with pytest.raises(InputError, match="'pose' extra"):
        read(tmp_path / "project.slp")


@pytest.mark.parametrize("tracked", [True, False])
def test_a_persons_correction_replaces_its_prediction_as_in_sleap_io(tmp_path, tracked):
    labels, path = (
        sleap_labels(walk(6, missing=0), sleap_io.Video("a.mp4", open_backend=False)),
        tmp_path / "a.slp",
    )
    for frame in labels.labeled_frames:
        for instance in frame.instances:
            instance.track = instance.track if tracked else None
    for frame, animal in ((labels[1], 1), (labels[4], 0)):
        old = frame.instances[animal]
        new = sleap_io.Instance.from_numpy(old.numpy() + 9, old.skeleton, old.track, from_predicted=old)
        new.points["visible"][2] = False
        frame.instances.append(new)
    sleap_io.save_slp(labels, str(path))
    frames = sleap_io.load_slp(str(path), open_videos=False).labeled_frames
    expected = [each.numpy() for frame in frames for each in frame.user_instances + frame.unused_predictions]
    tracks = require_format(path).read(path, ReadOptions())
    assert tracks.frames.tolist() == np.arange(6).repeat(2).tolist()
    np.testing.assert_array_equal(tracks.points[..., :2], expected)


def test_a_correction_copied_from_another_frame_leaves_that_frames_prediction(tmp_path):
    labels, path = (
        sleap_labels(walk(2, missing=0), sleap_io.Video("a.mp4", open_backend=False)),
        tmp_path / "a.slp",
    )
    for instance in labels.instances:
        instance.track = None
    for frame, old in zip(labels, labels[0].instances[:], strict=True):
        frame.instances.append(sleap_io.Instance.from_numpy(old.numpy() + 9, old.skeleton, from_predicted=old))
    sleap_io.save_slp(labels, str(path))
    assert require_format(path).read(path, ReadOptions()).frames.tolist() == [0, 0, 1, 1, 1]


@pytest.mark.parametrize("version", [2, 3, 4])
def test_jabs_is_read_as_sleap_io_reads_it(tmp_path, version):
    rng, path, shape = np.random.default_rng(0), tmp_path / "a.h5", (20, 12) if version == 2 else (20, 3, 12)
    with h5py.File(path, "w") as file:
        file["poseest/points"] = rng.integers(0, 800, (*shape, 2), np.uint16)
        file["poseest/confidence"] = rng.integers(0, 3, shape) / 2
        file["poseest/instance_count"] = rng.integers(0, 4, 20)
        for name in ("instance_track_id", "instance_embed_id"):
            file[f"poseest/{name}"] = rng.permuted(np.tile([0, 2, 10], (20, 1)), axis=1)
        file["poseest"].attrs["version"] = [version, 0]
    labels, tracks = sleap_io.load_jabs(str(path)), require_format(path).read(path, ReadOptions())
    ids = sorted(int(track.name) for track in labels.tracks)
    found = [(frame.frame_idx, each) for frame in labels for each in frame.instances]
    assert tracks.skeleton == Skeleton(tuple(labels.skeleton.node_names), len(ids))
    assert list(zip(tracks.frames, tracks.tracks, strict=True)) == [(f, ids.index(int(i.track.name))) for f, i in found]
    np.testing.assert_array_equal(tracks.points[..., :2], [each.numpy() for _, each in found])


def test_jabs_stores_y_first_and_gives_lost_points_no_confidence(tmp_path):
    yx, confidence = np.arange(1, 145, dtype=np.uint16).reshape(3, 2, 12, 2), np.ones((3, 2, 12), np.float32)
    confidence[1, 0, 5] = 0
    with h5py.File(tmp_path / "a_pose_est_v4.h5", "w") as file:
        file["poseest/points"], file["poseest/confidence"] = yx, confidence
        file["poseest/instance_embed_id"] = np.array([[2, 1]] * 3, np.uint32)
        file["poseest"].attrs["version"] = [4, 0]
    expected = np.where(confidence[..., None] > 0, yx[..., ::-1], np.nan)[:, ::-1]
    np.testing.assert_array_equal(read(tmp_path / "a_pose_est_v4.h5")[1][..., :2], expected.reshape(3, 24, 2))


@pytest.mark.parametrize("above", ["", "scorer,IMPORTED_POSE\nbodypart,IMPORTED_POSE\ncoords"])
def test_of_a_simba_table_only_the_points_are_read(tmp_path, above):
    path = write_simba(tmp_path / "a.csv", walk(20, 1), Mean_x=1.5, Mean_y=2.5, Attack=1)
    path.write_text(above + path.read_text())
    skeleton, found = read(path)
    assert skeleton == Skeleton(KEYPOINTS)
    np.testing.assert_array_equal(found, walk(20, 1)[:, 0])


def test_a_sensors_axes_are_no_points(tmp_path):
    (tmp_path / "a.csv").write_text("frame,acc_x,acc_y,gyro_x,gyro_y,gyro_z,gyro_p\n0,1,2,3,4,5,6\n")
    assert require_format(tmp_path / "a.csv").kind == "table"


@pytest.mark.parametrize(
    "file",
    [
        "rat01_superanimal_topviewmouse_hrnet_w32_fasterrcnn_resnet50_fpn_v2.csv",
        "rat01DLC_Resnet50_cageJan1shuffle1_snapshot_best-10.h5",
        "rat01_pose_est_v6.h5",
        "rat01.mp4.240131_120000.predictions.slp",
        "labels.v001.000_rat01.analysis.csv",
    ],
)
def test_a_file_is_named_after_its_video(file):
    assert recording_name(file) == "rat01"


def test_deepethograms_outputs_are_no_pose(tmp_path):
    (tmp_path / "a.mp4").touch()
    with h5py.File(tmp_path / "a_outputs.h5", "w") as file:
        file["resnet18/P"] = np.zeros((5, 2))
    assert find_recordings(tmp_path) == [tmp_path / "a.mp4"]


def test_hdf5_files_that_are_cut_off_or_point_to_others_are_refused(tmp_path):
    cut = write_sleap(tmp_path / "cut.h5", walk(500))
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file["tracks"], file["node_names"] = h5py.ExternalLink(cut, "tracks"), list(KEYPOINTS)
    with pytest.raises(InputError, match="kept in another file"):
        read(tmp_path / "link.h5")
    cut.write_bytes(cut.read_bytes()[:20_000])
    with pytest.raises(InputError, match="cut off"):
        read(cut)


def test_real_deeplabcut_hdf5(real_data):
    _, found = read(next((real_data / "formats/pose").glob("m3v1mp4DLC_*.h5")))
    assert found.shape == (2330, 4, 3)
    assert found[0, 0, :2] == pytest.approx([77.30, 88.88], abs=0.005)


@pytest.mark.parametrize(("name", "header_rows", "animals"), [("single_animal", 3, 1), ("two_animals", 4, 2)])
def test_real_deeplabcut_files(real_data, name, header_rows, animals):
    path = real_data / "formats/pose" / f"{name}_dlc.csv"
    rows = list(csv.reader(path.read_text().splitlines()))[header_rows:]
    skeleton, found = read(path)
    assert skeleton.animals == animals
    expected = [[float(cell or "nan") for cell in row[1:]] for row in rows]
    np.testing.assert_array_equal(found.reshape(len(rows), -1), expected)


def test_real_sleap_file(real_data):
    path = real_data / "formats/pose/sleap_analysis.h5"
    skeleton, found = read(path)
    assert (skeleton.animals, skeleton.keypoints[:2], len(found)) == (2, ("head", "thorax"), 3000)
    with h5py.File(path) as file:
        np.testing.assert_array_equal(found[:, 13 + 4, :2], file["tracks"][1, :, 4].T)
