import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.formats.pose.tracks import Skeleton
from ssm_hf.processing.pose.features import pose_feature_groups
from ssm_hf.processing.pose.processor import PoseProcessor
from tests.recording_builders import walk, walk_in_3d

pytestmark = pytest.mark.filterwarnings("error")
ALIKE = ("posture", "motion", "social", "visibility", "place")


def rows(points, streams=None, fps=30, piece=10_000, landmarks=0):
    frames, animals, keypoints, values = points.shape
    names = {"keypoints": [f"k{k}" for k in range(keypoints)], "landmarks": [f"l{k}" for k in range(landmarks)]}
    streams = streams or pose_feature_groups(Skeleton(tuple(names["keypoints"]), animals), values == 4)
    names |= {"version": 2, "height_axis": "z" * (values == 4)}
    processor = PoseProcessor(fps=10, streams=dict.fromkeys(streams, 0), animals=animals, **names)
    maker, made = processor.new_maker("test"), []
    flat = np.concatenate([points.reshape(frames, -1, values), np.ones((frames, landmarks, values))], axis=1)
    for start in range(0, frames, piece):
        stop = min(start + piece, frames)
        maker.add(processor.frames(np.arange(start, stop) / fps, flat[start:stop], stop / fps))
        made += maker.rows_until(stop / fps)
    return np.concatenate([each.features for each in made]).astype(float)


@given(
    animals=st.integers(1, 3),
    keypoints=st.sampled_from([1, 2, 5, 30]),
    landmarks=st.integers(0, 2),
    missing=st.sampled_from([0, 0.3, 0.95, 1]),
    fps=st.sampled_from([10, 25, 29.97]),
    piece=st.integers(1, 9),
    cut=st.integers(4, 40),
    is_3d=st.booleans(),
)
def test_rows_depend_neither_on_later_frames_nor_on_how_frames_arrive(
    animals, keypoints, landmarks, missing, fps, piece, cut, is_3d
):
    points = (walk_in_3d if is_3d else walk)(60, animals, keypoints, missing=missing)
    early = rows(points[:cut], fps=fps, piece=piece, landmarks=landmarks)
    assert len(early) == int(cut / fps * 10 + 1e-6)
    np.testing.assert_array_equal(early, rows(points, fps=fps, landmarks=landmarks)[: len(early)])


def test_swapped_identities_change_only_the_identity_stream():
    points = walk(missing=0)
    swapped = np.concatenate([points[:90], points[90:, ::-1]])
    np.testing.assert_allclose(rows(swapped, ALIKE), rows(points, ALIKE), atol=0.005)
    assert np.abs(rows(swapped, ["identity"]) - rows(points, ["identity"])).max() > 0.5


def test_a_moved_or_zoomed_camera_gives_the_same_rows():
    np.testing.assert_allclose(rows(walk() * [0.01, 0.01, 1] + [5, -3, 0]), rows(walk()), atol=0.005)


def test_a_doubtful_point_counts_as_missing():
    doubtful, lost = walk(), walk()
    doubtful[50:120, 0, 0] = [9000, 9000, 0.01]
    lost[50:120, 0, 0] = np.nan
    np.testing.assert_array_equal(rows(doubtful), rows(lost))
    assert (rows(lost, ["visibility"]) != rows(walk(), ["visibility"])).any()


@pytest.mark.parametrize("fps", [25, 60])
def test_speed_and_distance_are_in_body_sizes_at_any_frame_rate(fps):
    # Two bodies with points 10 px from their centres, 50 px apart, both going at 30 px a second.
    points = np.ones((2 * fps, 2, 2, 3))
    points[..., 0] = 30 * np.arange(2 * fps)[:, None, None] / fps + [10, -10]
    points[..., 1] = [[0], [50]]
    np.testing.assert_allclose(rows(points, ["motion"], fps)[2:, 0], np.log(0.6 + 3), atol=0.002)
    np.testing.assert_allclose(rows(points, ["social"], fps)[:, 6], np.log(0.2 + 5), atol=0.002)


def test_width_is_bounded_for_big_skeletons_and_groups():
    assert rows(walk(3, 8, 200)).shape[1] == rows(walk(3, 4, 24)).shape[1] < 450


@given(st.integers(1, 2), st.sampled_from([1, 4]), st.floats(0, 6), st.sampled_from([1, -1]))
def test_turning_mirroring_or_moving_a_3d_arena_changes_no_row(animals, keypoints, angle, mirror):
    points = walk_in_3d(60, animals, keypoints)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) * [mirror, 1]
    moved = np.concatenate([points[..., :2] @ turn + 900, points[..., 2:3], points[..., 3:] - 70], -1)
    np.testing.assert_allclose(rows(moved), rows(points), atol=0.01)


def test_the_body_group_holds_distances_in_space():
    still = np.array([[3.0, 1, 1, 0], [-3, 1, 1, 8]])  # 10 apart, and each 3 from the centre on the floor
    assert rows(np.tile(still, (9, 1, 1, 1)), ["body"])[-1, -1] == pytest.approx(np.log(0.2 + 10 / 3), abs=1e-3)
