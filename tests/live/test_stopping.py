"""However a stream or its output stops, no stimulus is left on and no state is lost."""

import errno
import json
import logging
import os
import signal
import threading
import time
from pathlib import Path
from queue import Queue

import numpy as np
import pytest

import ssm_hf
from ssm_hf import InputError, LiveDetector
from ssm_hf.live import printing, saving
from tests.live.builders import AT_END, AT_ONCE, STORED, Printed, as_lines, field, run, start
from tests.recording_builders import walk, write_dlc

EXPORTED = STORED / "default.onnx"
BOTH = [AT_ONCE(refractory_seconds=0), AT_END]


def triggers_of(lines):
    return list(zip(field(lines, "label", "trigger"), field(lines, "seconds", "trigger"), strict=True))


def saved_seconds(model, state):
    detector = LiveDetector(model)
    detector.load_state(state)
    return detector.add("")


def test_a_bout_ends_when_the_animals_are_lost_and_when_the_source_ends(pose, tmp_path):
    frames = walk(100)
    frames[25:75] = np.nan
    lines = run(pose.model, write_dlc(tmp_path / "lost.csv", frames), triggers=BOTH)
    assert triggers_of(lines) == [("groom", 0.1), ("groom:end", 1.6), ("groom", 3.1), ("groom:end", 4)]
    assert lines[-1]["triggers"] == 4


def test_a_bout_ends_while_its_source_stalls_and_starts_again_with_it(pose, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    frames, sent = walk(50), Queue()

    def track():
        with (tmp_path / "pipe").open("w") as pipe:
            print(as_lines(frames[:25]), end="", file=pipe, flush=True)
            while sent.get(timeout=60).label != "groom:end":
                pass
            print(as_lines(frames[25:]) + "not a frame", file=pipe)

    threading.Thread(target=track, daemon=True).start()
    out = Printed()
    with pytest.raises(InputError, match="line 51"):
        ssm_hf.stream(pose.model, tmp_path / "pipe", triggers=BOTH, send=sent.put, out=out)
    assert triggers_of(out.lines) == [("groom", 0.1), ("groom:end", 1), ("groom", 1.1), ("groom:end", 2)]
    assert [sent.get_nowait().label for _ in range(2)] == ["groom", "groom:end"]


@pytest.mark.parametrize("ending", ["close", "remove", "release", "skip", "forget"])
def test_a_bout_ends_however_a_python_loop_leaves_it(pose, ending):
    sent = Queue()
    detector = LiveDetector(pose.model, BOTH, send=sent.put)
    for frame in walk(5):
        detector.step(frame)
    if ending == "forget":
        del detector
    elif ending == "skip":
        detector.skip_to(60)
        for frame in walk(3) * np.nan:
            detector.step(frame)
    else:
        getattr(detector, ending)()
    assert [sent.get(timeout=20).label for _ in range(2)] == ["groom", "groom:end"]


def test_blocked_printing_holds_up_no_trigger_and_loses_only_rows(pose, send, monkeypatch, caplog):
    frames, sent, is_free = walk(100), [], threading.Event()
    frames[25:75] = np.nan
    send(as_lines(frames).splitlines())
    monkeypatch.setattr(printing, "MAX_WAITING_LINES", 20)

    def output(event):
        sent.append(is_free.is_set())
        if len(sent) == 4:
            is_free.set()

    def refusing(event):
        raise OSError("it is unplugged")

    def blocked(_):
        is_free.wait(20)
        is_free.set()
        return True

    terminal = logging.NullHandler()
    terminal.handle = blocked
    logging.getLogger("ssm_hf").addHandler(terminal)
    lines = run(pose.model, "-", blocked, triggers=BOTH, send=[refusing, output])
    assert sent == [False] * 4
    assert len(triggers_of(lines)) == len(field(lines, "cause", "unsent")) == 4
    assert f"{40 - len(field(lines, 'row'))} rows were scored but not printed" in caplog.text


@pytest.mark.parametrize("realtime", [False, True])
@pytest.mark.parametrize("code", [errno.EPIPE, errno.EINVAL, errno.ENOSPC])
def test_an_output_that_fails_ends_the_stream_with_its_state(pose, tmp_path, code, realtime):
    def fail(line):
        if line.get("row") == 2:
            raise OSError(code, os.strerror(code))

    ends = []
    options = {"state": tmp_path / "state", "realtime": realtime}
    options["triggers"] = [ssm_hf.Trigger("groom:end", threshold=1e-9, callback=ends.append)]
    if code == errno.ENOSPC:
        with pytest.raises(InputError, match="No space left"):
            run(pose.model, pose.path, fail, **options)
    else:
        run(pose.model, pose.path, fail, **options)
    assert 0.3 <= saved_seconds(pose.model, tmp_path / "state") < 4.8
    assert len(ends) == 1


def fed(process):
    """Give it a second of frames, and wait until they are scored."""
    process.stdin.write(as_lines(walk(30, keypoints=3)))
    process.stdin.flush()
    while json.loads(process.stdout.readline()).get("row") != 9:
        pass


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_ends_the_bouts_and_leaves_a_summary_and_the_state(tmp_path, name):
    with start(EXPORTED, "-", "--state", tmp_path / "state", "--trigger", "walk:end", "--threshold", "1e-9") as process:
        fed(process)
        process.send_signal(signal.Signals[name])
        assert (process.wait(60), process.stderr.read()) == (0, "")
        lines = [json.loads(line) for line in process.stdout]
    assert (triggers_of(lines), lines[-1]["type"]) == ([("walk:end", 1)], "summary")
    assert saved_seconds(EXPORTED, tmp_path / "state") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_a_running_stream_keeps_its_state_saved_and_locked_until_it_is_killed(tmp_path):
    state, deadline = tmp_path / "state", time.perf_counter() + 60
    with start(EXPORTED, "-", "--state", state) as process:
        fed(process)
        with pytest.raises(InputError, match="another command is writing it"):
            run(EXPORTED, STORED / "mouse.csv", state=state)
        with pytest.raises(InputError, match="another command is writing it"):
            LiveDetector(EXPORTED).save_state(state, overwrite=True)
        while saved_seconds(EXPORTED, state) < 1 and time.perf_counter() < deadline:
            time.sleep(0.1)
        process.kill()
    assert field(run(EXPORTED, STORED / "mouse.csv", state=state), "row")[0] == 10


def test_a_full_disk_under_the_state_stops_no_stream_and_spoils_no_earlier_state(pose, tmp_path, monkeypatch, caplog):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    out = Printed(lambda _: monkeypatch.setattr(os, "fsync", full))
    monkeypatch.setattr(saving, "SAVE_SECONDS", 0)
    with pytest.raises(InputError, match=r"No space left on device.*older state"):
        ssm_hf.stream(pose.model, pose.path, state=tmp_path / "state", out=out)
    assert (len(field(out.lines, "row")), caplog.text.count("The stream goes on")) == (48, 1)
    assert saved_seconds(pose.model, tmp_path / "state") == 0


def test_a_closed_pipe_ends_the_command_quietly():
    with start(EXPORTED, "-") as process:
        process.stdout.readline()
        process.stdout.close()
        process.stdin.write(as_lines(walk(5, keypoints=3)))
        process.stdin.flush()
        assert (process.wait(60), process.stderr.read()) == (0, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
def test_a_full_log_disk_gives_one_line():
    with Path("/dev/full").open("w") as full, start(EXPORTED, STORED / "mouse.csv", stdout=full) as process:
        assert (process.wait(60), process.stderr.read().splitlines()[-1]) == (
            1,
            "Error: The output cannot be written (No space left on device), so the stream was stopped.",
        )
