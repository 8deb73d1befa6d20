import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from ssm_hf import LiveDetector
from ssm_hf.live import follower
from ssm_hf.live.clock import ArrivalClock
from ssm_hf.live.feeds import Arrival
from ssm_hf.live.pacing import Backlog
from ssm_hf.processing.recording import Frames
from tests.live.builders import as_lines, field, run
from tests.recording_builders import walk


def kept_after(moments, seconds):
    backlog = Backlog(seconds=2)
    for moment, second in zip(moments, seconds, strict=True):
        frame = Frames(np.array([second]), np.zeros((1, 1)), np.ones(1, bool), second)
        backlog.put(Arrival(frame, np.array([moment])), moment)
    arrival = backlog.take()
    assert backlog.take() is None
    return arrival.piece.seconds.tolist(), arrival.dropped


def test_a_backlog_drops_frames_that_have_waited_but_not_those_of_a_burst():
    assert kept_after(range(100), range(100)) == ([97, 98, 99], 97)
    assert kept_after([0] * 100, range(100)) == (list(range(100)), 0)


def timed(arrivals):
    """Each frame's time, moment and promise, for (count, moment) at a nominal 30 frames a second."""
    clock, before, found = ArrivalClock(30), 0, []
    for count, moment in arrivals:
        times = clock.times(count, moment, moment - before)
        found += [(*pair, times.until_seconds) for pair in zip(times.seconds, times.moments, strict=True)]
        before = moment
    return np.array(found).T


@pytest.mark.parametrize("fps", [12, 30, 90])
@pytest.mark.parametrize("burst", [1, 40])
def test_frames_get_the_times_at_which_they_were_taken_whether_or_not_they_were_held_back(fps, burst):
    taken = 5 + np.arange(1200) / fps
    seconds, moments, _ = timed((burst, moment) for moment in taken[burst - 1 :: burst])
    np.testing.assert_allclose(seconds[200:] - seconds[200], taken[200:] - taken[200], atol=0.02)
    np.testing.assert_allclose(moments[200:], taken[200:], atol=0.02)


def test_a_burst_that_comes_frame_by_frame_is_spread_out_too():
    taken = 5 + np.arange(320) / 30
    seconds, moments, _ = timed((1, moment + 1e-5 * place) for moment in taken[15::16] for place in range(16))
    np.testing.assert_allclose(seconds, taken - 5, atol=0.02)
    np.testing.assert_allclose(moments[16:], taken[16:], atol=0.02)


def test_a_pause_is_not_filled_with_the_frames_that_follow_it():
    seconds, _, _ = timed([*((1, n / 30) for n in range(1, 31)), (3, 61)])
    np.testing.assert_allclose(seconds[-3:], 61 - np.array([3, 2, 1]) / 30, atol=0.03)


def test_with_jitter_each_row_is_still_closed_by_its_own_last_frame():
    moments = 1 + np.arange(3000) / 30.1 + np.random.default_rng(0).uniform(0, 0.008, 3000)
    seconds, _, until = timed((1, moment) for moment in moments)
    assert np.array_equal(seconds[1:], until[:-1])
    assert abs(seconds[-1] - (moments[-1] - moments[0])) < 0.03


def test_a_python_loop_may_have_its_frames_timed_by_their_arrival(pose, monkeypatch):
    detector, readings = LiveDetector(pose.model, realtime=True), []
    # Slower than the training files, and with a pause of a minute.
    for moment, frame in zip([*np.arange(30) / 15, *(62 + np.arange(15) / 15)], walk(45), strict=True):
        monkeypatch.setattr(follower, "time", SimpleNamespace(monotonic=lambda moment=moment: 500.01 + moment))
        readings += detector.step(frame)
    assert [reading.row for reading in readings] == [*range(20), *range(620, 630)]
    assert all(reading.measured for reading in readings)


TRACKER = """
import sys, time
for line in open(sys.argv[1]):
    print(line, end="")
    time.sleep(1 / 50)
"""


def test_every_frame_of_a_tracker_that_does_not_flush_is_scored_and_the_delay_is_told(
    pose, tmp_path, monkeypatch, caplog
):
    (tmp_path / "lines").write_text(as_lines(walk(150)))
    # Python's own buffer differs between versions.
    code = "import sys; sys.stdout = open(1, 'w', buffering=4096)" + TRACKER
    with subprocess.Popen([sys.executable, "-I", "-c", code, tmp_path / "lines"], stdout=subprocess.PIPE) as tracker:
        monkeypatch.setattr(sys, "stdin", tracker.stdout)
        lines = run(pose.model, "-", realtime=True, fps=50)
    summary = lines[-1]
    assert (summary["frames"], summary["dropped_frames"], summary["skipped_rows"]) == (150, 0, 0)
    assert sum(field(lines, "measured")) >= 28
    assert summary["max_delay_ms"] > 500
    assert "come in bursts" in caplog.text


def test_a_stall_is_told_while_it_lasts_and_so_is_its_end(pose, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    frames, stalled = walk(120), threading.Event()

    def track():
        with (tmp_path / "pipe").open("w") as pipe:
            print(as_lines(frames[:60]), end="", file=pipe, flush=True)
            stalled.wait(60)
            print(as_lines(frames[60:]), end="", file=pipe)

    threading.Thread(target=track, daemon=True).start()
    lines = run(pose.model, tmp_path / "pipe", lambda line: line["type"] == "stalled" and stalled.set())
    kinds = [line["type"] for line in lines if line["type"] in ("row", "stalled", "resumed")]
    assert kinds[:50] == ["row"] * 24 + ["stalled", "resumed"] + ["row"] * 24
    pose.assert_scores(field(lines, "detection"))
