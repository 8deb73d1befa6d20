"""Trackers' files as their owners define them, and the options that say how to read one."""

import pickle
from itertools import product

import h5py
import numpy as np
import pandas as pd
import pytest
import sleap_io
from sleap_io.codecs import to_dataframe

from ssm_hf.errors import InputError
from ssm_hf.formats.folders import find_recordings
from ssm_hf.formats.pose.tracks import Skeleton
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.sensors import read_samples
from ssm_hf.preparing.prepare import prepare
from ssm_hf.processing.past import Past
from ssm_hf.processing.pose.bodies import locate_bodies
from tests.formats.test_pose import read, sleap_labels, write_dlc_hdf5
from tests.lab_builders import HEADER, write_rows
from tests.recording_builders import KEYPOINTS, processor_for, walk, write_dlc, write_sleap, write_video


@pytest.mark.parametrize("name", ["a_pose_est_v5.h5", "renamed.h5"])
def test_jabs_identities_are_the_unmasked_ones_whatever_the_attribute_says(tmp_path, name):
    ids, masked = np.array([[1, 2, 0], [2, 88, 1]]), np.array([[0, 0, 1], [0, 1, 0]], bool)
    with h5py.File(tmp_path / name, "w") as file:
        file["poseest/points"] = np.broadcast_to(10 * ids[..., None, None], (2, 3, 12, 2))
        file["poseest/confidence"] = np.broadcast_to([0.3, *[1] * 11], (2, 3, 12))
        file["poseest/instance_embed_id"], file["poseest/id_mask"] = ids, masked
        file["poseest/instance_track_id"], file["poseest/instance_count"] = [[0, 1, 2]] * 2, [2, 3]
        file["poseest"].attrs["version"] = [3, 0]
    np.testing.assert_array_equal(read(tmp_path / name)[1][..., 0], [[np.nan, *[10] * 11, np.nan, *[20] * 11]] * 2)


def test_real_jabs_identities(real_data):
    path = real_data / "formats/pose/mice_pose_est_v5.h5"
    with h5py.File(path) as file:
        group = {name: values[()] for name, values in file["poseest"].items()}
    frames, slots = np.nonzero((group["id_mask"] == 0) & (group["confidence"][..., 6] > 0))
    skeleton, found = read(path)
    mice = group["instance_embed_id"][frames, slots] - 1
    assert skeleton.animals == 3
    np.testing.assert_array_equal(found[frames, 12 * mice + 6, :2], group["points"][frames, slots, 6, ::-1])


@pytest.mark.parametrize(
    ("layout", "scores"), [*product(["frames", "instances", "sleap"], [True, False]), ("by track", True)]
)
def test_each_of_sleaps_csv_layouts_gives_the_rows_of_its_analysis_file(tmp_path, layout, scores):
    points, path = walk(30, missing=0), tmp_path / "a.csv"
    labels = sleap_labels(points, sleap_io.Video("v.mp4", open_backend=False))
    labels[5].instances.reverse()
    del labels[9].instances[0]
    points[9, 0] = np.nan
    if layout == "by track":
        table = to_dataframe(labels, format="frames", instance_id="track", include_score=scores)
        table.to_csv(path, index=False)
    else:
        sleap_io.save_csv(labels, str(path), format=layout, include_score=scores)
    analysis = write_sleap(tmp_path / "b.h5", points)
    ours, expected = (processor_for([each], fps=30, identity=True) for each in (path, analysis))
    assert ours.skeleton == Skeleton(KEYPOINTS, 2)
    np.testing.assert_array_equal(ours.process(path).features, expected.process(analysis).features)


def test_a_csv_of_several_videos_is_refused(tmp_path):
    labels, other = (sleap_labels(walk(3, missing=0), sleap_io.Video(f"{n}.mp4", open_backend=False)) for n in "vw")
    for frame in other:
        for instance, own in zip(frame.instances, labels[0].instances, strict=True):
            instance.skeleton, instance.track = own.skeleton, own.track
        labels.append(frame)
    for layout in ("frames", "instances"):
        sleap_io.save_csv(labels, str(tmp_path / "a.csv"), format=layout)
        with pytest.raises(InputError, match="tracks of 2 videos"):
            read(tmp_path / "a.csv")


@pytest.mark.parametrize("attributes", [{}, {"transpose": False}])
@pytest.mark.parametrize("nodes", [2, 4])
def test_an_analysis_file_need_not_be_transposed(tmp_path, nodes, attributes):
    xy = walk(20, 3, nodes)[..., :2]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["tracks"], file["node_names"] = xy.transpose(0, 2, 3, 1), list(KEYPOINTS[:nodes])
        file.attrs.update(attributes)
    for path in (tmp_path / "a.h5", write_sleap(tmp_path / "b.h5", xy, keypoints=KEYPOINTS[:nodes])):
        np.testing.assert_array_equal(read(path)[1][..., :2], xy.reshape(20, -1, 2))


@pytest.mark.parametrize("layout", ["table", "fixed"])
def test_deeplabcuts_individuals_may_be_numbers(tmp_path, layout):
    path = write_dlc_hdf5(tmp_path / "a.h5", walk(20), layout)
    columns = list(pd.MultiIndex.from_product([["scorer"], [1, 2], KEYPOINTS, ["x", "y", "likelihood"]]))
    with h5py.File(path, "a") as file:
        group = file["df_with_missing"]
        if layout == "table":
            group["table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(columns, 0))
            group.attrs["non_index_axes"] = np.bytes_(pickle.dumps([(1, columns)], 0))
        else:
            for name in ("axis0_level1", "block0_items_level1"):
                del group[name]
                group[name] = [1, 2]
    skeleton, found = read(path)
    assert skeleton.animals == 2
    np.testing.assert_array_equal(found, walk(20).reshape(20, -1, 3))


@pytest.mark.parametrize("suffix", [".csv", ".h5"])
def test_deeplabcuts_bones_do_not_displace_its_tracks(tmp_path, suffix):
    stem = "aDLC_resnet50_cageJan1shuffle1_100"
    path = tmp_path / f"{stem}{suffix}"
    write_dlc(path, walk(9, 1)) if suffix == ".csv" else write_dlc_hdf5(path, walk(9, 1), "table")
    columns = pd.MultiIndex.from_product([["nose_neck", "neck_hip"], ["length", "orientation", "likelihood"]])
    pd.DataFrame(np.ones((9, 6)), columns=columns).to_csv(tmp_path / f"{stem}_skeleton.csv")
    assert find_recordings(tmp_path) == [path]


def write_conf(path, points, likelihood="conf"):
    columns = [f"{name}_{axis}" for name in KEYPOINTS for axis in ("x", "y", likelihood)]
    pd.DataFrame(points.reshape(len(points), -1), columns=columns).rename_axis("frame").to_csv(path)
    return path


@pytest.mark.parametrize("likelihood", ["conf", "Confidence", "prob"])
def test_a_likelihood_goes_by_other_names(tmp_path, likelihood):
    skeleton, found = read(write_conf(tmp_path / "a.csv", walk(20, 1), likelihood))
    assert skeleton == Skeleton(KEYPOINTS)
    np.testing.assert_array_equal(found, walk(20, 1)[:, 0])


def test_channels_take_a_table_of_points_as_a_sensors_and_so_does_the_model(tmp_path):
    points = walk(30, 1, missing=0)
    path = write_conf(tmp_path / "a.csv", points)
    processor = processor_for([path], fps=10, channels=("nose_x", "tail_conf"))
    assert processor.find(tmp_path) == [path]
    np.testing.assert_allclose(processor.process(path).features[:, :2], points[:, 0, [0, 3], [0, 2]], rtol=1e-6)


@pytest.mark.parametrize(
    ("file", "option"),
    [
        *((file, option) for file in ("a.csv", "a.mp4", "a.npy", "rgb/a.npy") for option in ("keypoints", "animals")),
        *((file, "channels") for file in ("a.h5", "a.mp4", "a.npy", "rgb/a.npy")),
    ],
)
def test_an_option_for_another_kind_of_recording_is_refused(tmp_path, file, option):
    writers = {
        ".csv": lambda path: write_rows(path, [("x", "y"), (1, 2), (3, 4)]),
        ".mp4": write_video,
        ".npy": lambda path: np.save(path, np.zeros((30, 2))),
        ".h5": lambda path: write_sleap(path, walk(30)),
    }
    path, labels = tmp_path / "rec" / file, write_rows(tmp_path / "labels.csv", [HEADER, ("a", 0, 1, "rear")])
    path.parent.mkdir(parents=True)
    writers[path.suffix](path)
    options = {option: 2 if option == "animals" else "x", "streams": "rgb" if "/" in file else None}
    with pytest.raises(InputError, match=f"--{option}"):
        prepare(tmp_path / "rec", tmp_path / "data", labels=labels, fps=30, **options)


@pytest.mark.parametrize(
    ("names", "ordered"),
    [
        ("abdomen head thorax wingL", "head thorax wingL abdomen"),
        ("earL hip nose tail_base", "nose earL hip tail_base"),
        ("tailtip RearPaw leftear Snout", "Snout leftear RearPaw tailtip"),
        ("body tail tail-e top", "body top tail tail-e"),
        ("Ear_left Nose Center Tail_base", "Ear_left Nose Center Tail_base"),
        ("top neck heart tail", "top neck heart tail"),
    ],
)
def test_the_head_is_found_by_name_unless_it_is_listed_first(tmp_path, names, ordered):
    path = write_dlc(tmp_path / "a.csv", walk(30, 1, missing=0), names.split())
    assert processor_for([path], fps=30).keypoints == tuple(ordered.split())
    assert processor_for([path], fps=30, keypoints=tuple(names.split())).keypoints == tuple(names.split())


def test_real_flies_head_the_same_way_from_sleaps_alphabetical_csv(real_data, tmp_path):
    labels = sleap_io.load_slp(str(real_data / "formats/pose/two_flies.slp"), open_videos=False)
    sleap_io.save_csv(sleap_io.Labels(labels.labeled_frames[:90]), str(tmp_path / "a.csv"))
    processor = processor_for([tmp_path / "a.csv"], fps=30)
    maker = processor.new_maker("test")
    with processor.open(tmp_path / "a.csv") as recording:
        maker.add(*recording.pieces)
    bodies = locate_bodies(next(maker.rows_until(3)).cut, processor.skeleton, Past())
    head, abdomen = (bodies.points[..., processor.keypoints.index(name)] for name in ("head", "abdomen"))
    assert np.nanmedian(np.abs(np.angle(bodies.headings / (head - abdomen), deg=True))) < 10


def test_live_frames_may_name_their_points_in_any_order(tmp_path):
    points, names = walk(30, missing=0)[:, :, [2, 1, 0, 3]], ("hip", "neck", "nose", "tail")
    processor = processor_for([write_dlc(tmp_path / "a.csv", points, names)], fps=30)
    frame = points[0]
    frame[1, 0] = np.nan
    named = [{names[at]: body[at].tolist() for at in (3, 2, 0, 1) if not np.isnan(body[at, 0])} for body in frame]
    np.testing.assert_array_equal(processor.as_frame(named, "test"), frame[:, [2, 1, 0, 3]].reshape(8, 3))
    np.testing.assert_array_equal(processor.as_frame(named[0], "test"), processor.as_frame(frame[:1], "test"))
    with pytest.raises(InputError, match="test: names paw, but the model has hip, neck, nose, tail"):
        processor.as_frame({"paw": [1, 2, 1]}, "test")
    with pytest.raises(InputError, match="test: 'nose' needs x, y"):
        processor.as_frame({"nose": 1}, "test")


def test_a_named_landmark_may_come_with_any_animal(tmp_path):
    (tmp_path / "a.csv").write_text(
        "scorer,s,s,s,s,s,s\nindividuals,single,single,a,a,b,b\nbodyparts,cup,cup,nose,nose,nose,nose\n"
        "coords,x,y,x,y,x,y\n0,1,2,3,4,5,6\n"
    )
    frame = [{"nose": (3, 4)}, {"nose": (5, 6), "cup": (1, 2)}]
    found = processor_for([tmp_path / "a.csv"], fps=30).as_frame(frame, "test")
    assert found[:, :2].tolist() == [[3, 4], [5, 6], [1, 2]]


def test_live_samples_may_name_their_channels(tmp_path):
    processor = processor_for([write_rows(tmp_path / "a.csv", [("x", "y", "z"), (1, 2, 3), (3, 4, 5)])], fps=10)
    np.testing.assert_array_equal(processor.as_frame({"z": 3, "x": 1}, "test"), [1, np.nan, 3])


def test_a_first_sample_with_a_bad_cell_is_no_header_of_numbered_channels(tmp_path):
    body = [(500 + n % 9, 510 + n % 5, 495 + n % 7) for n in range(50)]
    path = write_rows(tmp_path / "a.csv", [("oops", 512, 498), *body])
    with pytest.raises(InputError, match="row 1: 'oops'"):
        read_samples(path, ReadOptions(10))
    for header in (("left", 1, 2), ("time (ms)", 512, 498)):
        rows = [header, *((100 * n if "time" in header[0] else a, b, c) for n, (a, b, c) in enumerate(body))]
        assert read_samples(write_rows(path, rows), ReadOptions(10)).channels[-2:] == tuple(map(str, header[1:]))
