"""3D tracks, and tracks of one point for each animal, as their trackers write them."""

import numpy as np
import pandas as pd
import pytest

from ssm_hf import InputError
from ssm_hf.formats.registry import require_format
from tests.processing.test_pose_processor import live_rows, stored
from tests.recording_builders import KEYPOINTS, walk, walk_in_3d, write_dlc

XYZ = walk_in_3d(900, 1)[:, 0][..., [0, 1, 3]]


def flat(xyz, names=KEYPOINTS, **each):
    columns = {f"{name}_{axis}": xyz[:, i, j] for i, name in enumerate(names) for j, axis in enumerate("xyz")}
    return pd.DataFrame(columns | {f"{name}_{key}": value for name in names for key, value in each.items()})


def as_deeplabcut(path):
    columns = pd.MultiIndex.from_product([["DLC_3D"], KEYPOINTS, [*"xyz"]], names=["scorer", "bodyparts", "coords"])
    pd.DataFrame(XYZ.reshape(len(XYZ), -1), columns=columns).to_csv(path)


def as_anipose(path):
    table = flat(XYZ, error=1.5, ncams=3, score=0.05)
    table.assign(M_00=1.0, center_0=0.0, fnum=range(len(table))).to_csv(path, index=False)


def with_visibility(path):
    flat(np.nan_to_num(XYZ, nan=5.0), visibility=0).assign(
        **{f"{name}_visibility": np.isfinite(XYZ[:, i, 0]) * 0.9 for i, name in enumerate(KEYPOINTS)}
    ).to_csv(path, index=False)


@pytest.mark.parametrize("write", [as_deeplabcut, as_anipose, with_visibility])
def test_each_trackers_table_gives_the_rows_that_its_points_give_live(write, tmp_path):
    flat(XYZ).to_csv(tmp_path / "plain.csv", index_label="frame")
    write(tmp_path / "a.csv")
    processor = stored([tmp_path / "a.csv"])
    assert (processor.kind, processor.height_axis, "body" in processor.streams) == ("pose", "z", True)
    rows = processor.process(tmp_path / "a.csv").features
    np.testing.assert_array_equal(rows, processor.process(tmp_path / "plain.csv").features)
    for frames in (XYZ, [dict(zip(KEYPOINTS, frame, strict=True)) for frame in XYZ]):
        np.testing.assert_array_equal(live_rows(processor, frames), rows)


def test_the_height_may_be_called_y(tmp_path):
    whole = walk_in_3d(900, 1, missing=0)[:, 0]
    for name, axes in (("z", [0, 1, 3]), ("y", [0, 3, 1])):
        flat(whole[..., axes]).to_csv(tmp_path / f"{name}.csv", index_label="frame")
    by_z, by_y = (stored([path]).process(path).features for path in (tmp_path / "z.csv", tmp_path / "y.csv"))
    np.testing.assert_array_equal(by_y, by_z)


@pytest.mark.parametrize("names", [("acc", "gyro", "mag"), ("wrist", "ankle", "hip")])
def test_a_sensors_axes_are_no_points(names, tmp_path):
    flat(np.ones((9, 3, 3)), names).assign(time=np.arange(9) / 10).to_csv(tmp_path / "a.csv", index=False)
    assert require_format(tmp_path / "a.csv").kind == "table"


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        (("top", "tail-m"), "pose"),
        (("mouse_a_nose", "jaw_angle"), "pose"),
        (("FreeAcc",), "table"),
        (("linear", "a"), "table"),
    ],
)
def test_with_frame_numbers_the_names_tell_points_from_sensors(names, kind, tmp_path):
    flat(np.ones((9, 2, 3)), names).to_csv(tmp_path / "a.csv", index_label="frame")
    assert require_format(tmp_path / "a.csv").kind == kind


def test_z_is_the_height_of_an_animal_that_keeps_its_heading(tmp_path):
    body = np.array([[30, 0, 9], [10, 0, 7], [-10, 0, 5], [-30, 0, 2]]) + np.arange(90)[:, None, None] * [1, 0, 0]
    flat(body + 1.5).to_csv(tmp_path / "a.csv", index_label="frame")
    assert stored([tmp_path / "a.csv"]).height_axis == "z"


def test_a_typographic_minus_is_a_minus(tmp_path):
    text = flat(XYZ - 300).to_csv(index_label="frame")
    for name, own in (("a", text), ("b", text.replace("-", "\N{MINUS SIGN}"))):
        (tmp_path / f"{name}.csv").write_text(own, encoding="utf-8")
    processor = stored([tmp_path / "a.csv"])
    np.testing.assert_array_equal(*(processor.process(tmp_path / f"{name}.csv").features for name in "ab"))


def test_2d_and_3d_never_stand_for_each_other(tmp_path):
    as_deeplabcut(tmp_path / "a.csv")
    paths = [tmp_path / "a.csv", write_dlc(tmp_path / "b.csv", walk(30, 1))]
    for ours, theirs in (paths, paths[::-1]):
        with pytest.raises(InputError, match=rf"{theirs.name}: holds \dD points"):
            stored([ours]).process(theirs)


@pytest.mark.parametrize("axes", ["xy", "xyz"])
def test_one_point_for_each_animal_is_pose(axes, tmp_path):
    centres = walk_in_3d(90, 2, 1, missing=0)[..., [0, 1, 3][: len(axes)]]
    table = pd.DataFrame(centres.reshape(-1, len(axes)), columns=list(axes))
    table.assign(frame=np.arange(90).repeat(2), id=[1, 2] * 90).to_csv(tmp_path / "a.csv", index=False)
    processor = stored([tmp_path / "a.csv"])
    assert (processor.animals, "social" in processor.streams) == (2, True)
    np.testing.assert_array_equal(live_rows(processor, centres), processor.process(tmp_path / "a.csv").features)
