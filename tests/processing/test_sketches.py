import numpy as np
import pytest

from ssm_hf.formats.pose.tracks import Skeleton
from ssm_hf.processing.pose import sketches
from ssm_hf.processing.pose.sketches import UNSEEN, draw_sketches
from tests.recording_builders import walk

SKELETON = Skeleton(("nose", "hip", "tail", "neck"), animals=2)


def test_bones_follow_the_body_whatever_the_order_of_the_keypoints():
    frames = walk()[:, :, [0, 2, 3, 1]].reshape(300, 8, 3)
    assert sorted(draw_sketches(frames, SKELETON, ["white"]).bones) == [(0, 3), (1, 2), (1, 3)]


def test_a_sketch_keeps_shapes_and_leaves_out_lost_and_stray_points():
    frames = walk(missing=0).reshape(300, 8, 3)
    frames[5, 0], frames[6, 1, :2] = np.nan, 1e6
    points = draw_sketches(frames, SKELETON, ["white"]).points
    assert (points[[5, 6], [0, 1]] == UNSEEN).all()
    drawn, true = points[150] - points[150].mean(0), frames[150, :, :2] - frames[150, :, :2].mean(0)
    assert drawn / np.abs(drawn).max() == pytest.approx(true / np.abs(true).max(), abs=0.02)


def test_very_many_points_are_thinned(monkeypatch):
    monkeypatch.setattr(sketches, "MAX_SKETCHED_POINTS", 1000)
    drawn = draw_sketches(walk().reshape(300, 8, 3), SKELETON, ["white"])
    assert (drawn.step, len(drawn.points)) == (3, 100)
