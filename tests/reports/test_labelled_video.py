import av
import numpy as np
import pytest
from matplotlib.colors import to_rgb

from ssm_hf.description import Description
from ssm_hf.inference.detector import Detector
from ssm_hf.reports.figures import PALETTE
from ssm_hf.reports.labelled_video import write_labelled_video
from tests.recording_builders import moving_square, write_video
from tests.score_builders import Echo, one_hot, runs


@pytest.fixture
def scores():
    """At 4 rows a second, "rear" is detected in the rows from 0.5 s to 1 s."""
    model = Echo(Description(("Background", "rear"), 4, {"x": 4}, background_class=0), [4])
    detection = one_hot(runs((0, 2), (1, 2), (0, 4)), 2)
    return Detector(model)(np.hstack([detection, 0 * detection]))


def decoded(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24").astype(int)) for frame in container.decode(video=0)]


def test_a_label_appears_once_its_row_has_ended_below_an_untouched_picture(tmp_path, scores):
    pictures = moving_square(16, width=480)
    write_labelled_video(write_video(tmp_path / "in.mp4", pictures, fps=8), tmp_path / "out.mp4", scores)
    frames = [picture for _, picture in decoded(tmp_path / "out.mp4")]
    color = 255 * np.array(to_rgb(PALETTE[0]))
    shown = [index for index, frame in enumerate(frames) if (np.abs(frame[64:] - color).sum(-1) < 45).sum() > 10]
    assert shown == [5, 6, 7, 8]
    assert np.abs(np.array(frames)[:, :64] - pictures).mean() < 4


def test_a_turned_video_of_odd_size_and_uneven_rate_keeps_its_times(tmp_path, scores):
    seconds = [0, 0.1, 0.15, 0.5, 0.52, 1.3]
    source = write_video(tmp_path / "in.mp4", moving_square(6, 97, 63), seconds=seconds, rotation=90, lossless=True)
    write_labelled_video(source, tmp_path / "out.mp4", scores)
    frames = decoded(tmp_path / "out.mp4")
    assert [time for time, _ in frames] == pytest.approx(seconds, abs=1e-3)
    assert frames[0][1].shape[1] == 64


@pytest.mark.parametrize(("frames", "warns"), [(16, False), (32, True)])
def test_a_video_that_outlasts_its_tracks_is_pointed_out(tmp_path, scores, caplog, frames, warns):
    write_labelled_video(write_video(tmp_path / "in.mp4", moving_square(frames), fps=8), tmp_path / "out.mp4", scores)
    assert ("lasts 4.0 s but its scores 2.0 s" in caplog.text) == warns
