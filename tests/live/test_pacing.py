import os
import subprocess
import sys
import threading
import time
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from ssm_hf import LiveDetector
from ssm_hf.inference.detector import Detector
from ssm_hf.live import live_stream, pacing, pipes, sources
from ssm_hf.live.clock import ArrivalClock
from ssm_hf.live.feeds import Arrival
from ssm_hf.live.pacing import Backlog
from ssm_hf.processing.recording import Frames
from tests.live.builders import AT_ONCE, as_lines, field, run
from tests.recording_builders import walk, write_dlc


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


@pytest.mark.parametrize("fps", [20, 64, 100, 200])
@pytest.mark.parametrize("tick", [1 / 64, 0.05])
def test_frames_that_come_at_the_ticks_of_a_coarse_timer_keep_time(fps, tick):
    moments = 1 + np.ceil(np.arange(60 * fps) / fps / tick) * tick + 1e-6 * np.arange(60 * fps)
    seconds, _, _ = timed((1, moment) for moment in moments)
    assert seconds[-1] - seconds[-30 * fps] == pytest.approx(30, abs=0.1)
    assert seconds[-1] == pytest.approx(60, abs=1)  # It starts from a wrong guess.


def test_no_frame_is_timed_by_the_clock_that_is_coarse_on_windows(pose, monkeypatch):
    now = 500.0
    monkeypatch.setattr(time, "perf_counter", lambda: now)
    monkeypatch.setattr(time, "monotonic", lambda: now * 64 // 1 / 64)
    detector, readings = LiveDetector(pose.model, realtime=True), []
    for frame in walk(500):
        now += 0.01
        readings += detector.step(frame)
    assert len(readings) == 50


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
        monkeypatch.setattr(live_stream, "time", SimpleNamespace(perf_counter=lambda moment=moment: 500.01 + moment))
        readings += detector.step(frame)
    assert [reading.row for reading in readings] == [*range(20), *range(620, 630)]
    assert all(reading.measured for reading in readings)


def test_a_detector_that_was_held_up_drops_frames_and_rejoins_the_present(pose, tmp_path, monkeypatch):
    is_held, is_over = threading.Event(), threading.Event()

    class OnTheSourcesClock(Backlog):
        def put(self, arrival, moment):
            super().put(arrival, arrival.piece.seconds[-1])

    def played(frames, fps):
        yield from map(Arrival.now, islice(frames, 3))
        is_held.wait(60)
        yield from map(Arrival.now, frames)
        is_over.set()

    monkeypatch.setattr(pacing, "Backlog", OnTheSourcesClock)
    monkeypatch.setattr(sources, "at_real_pace", played)
    trigger = AT_ONCE(callback=lambda _: (is_held.set(), is_over.wait(60)))
    lines = run(pose.model, write_dlc(tmp_path / "short.csv", walk(40)), realtime=True, triggers=[trigger])
    # Of 25 frames a second, 7 lie within the last quarter of a second.
    assert field(lines, "row") == [0, 13, 14, 15]
    assert [lines[-1][name] for name in ("frames", "dropped_frames", "skipped_rows")] == [40, 30, 12]


def test_a_file_is_played_no_faster_than_its_real_pace(pose, tmp_path):
    path, detector = write_dlc(tmp_path / "short.csv", walk(15)), Detector(pose.model)
    before = time.perf_counter()
    assert run(detector, path, realtime=True)[-1]["rows"] == 6
    assert time.perf_counter() - before >= 14 / 25


TRACKER = """
import sys
sys.stdout = open(1, "w", buffering=4096)  # Python's own buffer differs between versions.
for line in open(sys.argv[1]):
    print(line, end="")
"""


def test_every_frame_of_a_tracker_that_does_not_flush_is_scored_and_the_delay_is_told(
    pose, tmp_path, monkeypatch, caplog
):
    def at_the_trackers_pace(bursts):
        moment = time.perf_counter() - 6
        for lines in bursts:
            moment += len(lines) / 25
            yield lines, moment, len(lines) / 25

    (tmp_path / "lines").write_text(as_lines(walk(150)))
    monkeypatch.setattr(pipes, "with_waits", at_the_trackers_pace)
    with subprocess.Popen([sys.executable, "-I", "-c", TRACKER, tmp_path / "lines"], stdout=subprocess.PIPE) as tracker:
        monkeypatch.setattr(sys, "stdin", tracker.stdout)
        lines = run(pose.model, "-", realtime=True)
    assert [lines[-1][name] for name in ("frames", "dropped_frames", "skipped_rows")] == [150, 0, 0]
    assert field(lines, "measured") == [True] * 60
    assert lines[-1]["max_delay_ms"] > 250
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
