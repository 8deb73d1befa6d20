import json

import pytest

from ssm_hf import InputError
from tests.live.builders import field, run
from tests.recording_builders import KEYPOINTS, walk, write_dlc


def test_lines_of_json_may_name_their_points_in_any_order(pose, send, tmp_path):
    frames = [[dict(sorted(zip(KEYPOINTS, body.tolist(), strict=True))) for body in frame] for frame in walk(12)]
    send([json.dumps(frame) for frame in frames])
    expected = field(run(pose.model, write_dlc(tmp_path / "a.csv", walk(12))), "detection")
    assert len(expected) == 4
    assert field(run(pose.model, "-"), "detection") == expected


def test_a_broken_line_of_json_is_named(pose, send):
    send(['{"nose": [1, 2'])
    with pytest.raises(InputError, match="line 1: is not valid JSON"):
        run(pose.model, "-")
