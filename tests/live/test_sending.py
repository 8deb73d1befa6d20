import logging
import math
import os
import select
import socket
import sys
import threading
import time
from queue import Queue
from types import SimpleNamespace

import numpy as np
import pytest
from pythonosc.dispatcher import Dispatcher
from pythonosc.osc_server import BlockingOSCUDPServer

from ssm_hf import InputError, LiveDetector
from ssm_hf.live import devices, pipes, sending
from ssm_hf.live.readings import Event
from tests.live.builders import AT_END, AT_ONCE, as_lines, field, run
from tests.recording_builders import walk, write_dlc

pty = pytest.importorskip("pty")
GROOM = Event("groom", 0.1, 0, 0.5), math.inf


@pytest.fixture
def port(monkeypatch):
    """The name of a serial port, and the file of the board at its other end."""
    monkeypatch.setattr(devices, "RESTART_SECONDS", 0)
    board, computer = pty.openpty()
    with os.fdopen(board, "rb", buffering=0) as file, os.fdopen(computer):
        yield os.ttyname(computer), file


def received(board, end):
    text = b""
    while not text.endswith(end) and select.select([board], [], [], 20)[0]:
        text += board.read(1 << 16)
    return text


def test_each_trigger_is_a_line_on_the_serial_port(pose, port):
    name, board = port
    with LiveDetector(pose.model, [AT_ONCE(), AT_ONCE(ahead_seconds=1)], send=f"{name}@9600") as detector:
        for frame in walk(6):
            detector.step_many({"": frame, "cage2": frame})
    assert received(board, b"2:groom@1\n") == b"groom\ngroom@1\ncage2:groom\ncage2:groom@1\n"


def test_a_trigger_reaches_an_osc_listener(pose, tmp_path):
    heard, dispatcher = [], Dispatcher()
    dispatcher.map("/trigger", lambda _, *values: heard.append(values))
    with BlockingOSCUDPServer(("127.0.0.1", 0), dispatcher) as server:
        server.timeout, address = 20, f"osc://127.0.0.1:{server.server_address[1]}"
        path = write_dlc(tmp_path / "short.csv", walk(3))
        lines = run(pose.model, {"left": path}, triggers=[AT_ONCE()], send=[address], realtime=True)
        server.handle_request()
    assert heard == [("left", "groom", 0, pytest.approx(field(lines, "score", "trigger")[0], abs=1e-6), 0.1)]
    assert lines[-1]["unsent_triggers"] == 0


def test_an_osc_port_that_nobody_listens_on_is_reported(pose, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as deaf:
        # The port stays ours, and refuses all but itself.
        deaf.bind(("127.0.0.1", 0))
        deaf.connect(deaf.getsockname())
        path, address = write_dlc(tmp_path / "short.csv", walk(3)), f"osc://127.0.0.1:{deaf.getsockname()[1]}"
        lines = run(pose.model, path, triggers=[AT_ONCE()], send=address, realtime=True)
    assert (field(lines, "cause", "unsent"), lines[-1]["unsent_triggers"]) == (["Connection refused"], 1)


def test_an_output_that_never_returns_stops_neither_scoring_nor_the_other_outputs(pose, monkeypatch, caplog):
    release, others, unsent = threading.Event(), Queue(), []
    outputs = [lambda _: release.wait(), others.put]
    with LiveDetector(pose.model, [AT_ONCE()], send=outputs, on_unsent=unsent.append) as detector:
        pose.assert_scores(reading.detection for frame in walk(120) for reading in detector.step(frame))
        assert others.get(timeout=20).label == "groom"
        monkeypatch.setattr(sending, "LATEST_SECONDS", 0.05)
    release.set()
    assert [(each.event.label, each.cause) for each in unsent] == [("groom", "it is blocked")]
    assert caplog.record_tuples[-1][1] == logging.WARNING


def test_a_trigger_that_waited_behind_a_slow_one_is_not_sent_late(monkeypatch):
    sent, unsent = [], Queue()
    monkeypatch.setattr(sending, "time", SimpleNamespace(perf_counter=lambda: 1.1 * sending.LATEST_SECONDS * len(sent)))
    with sending.Sender(sent.append, unsent.put) as sender:
        sender.send([GROOM, (Event("rear", 0.1, 0, 0.5), 0)])
        assert unsent.get(timeout=20).event.label == "rear"
    assert sent == [GROOM[0]]


def test_what_a_tracker_wrote_while_the_model_loaded_is_scored_but_reaches_no_apparatus(pose, monkeypatch):
    (reading, writing), sent = os.pipe(), []
    os.write(writing, as_lines(walk(30)).encode())

    def go_on(line):
        if line.get("row") == 0:  # The animals leave for a second, so the trigger fires again as they return.
            os.write(writing, as_lines([*walk(25) * np.nan, *walk(5)]).encode())
            os.close(writing)

    monkeypatch.setattr(pipes, "with_waits", lambda bursts: ((lines, time.perf_counter(), 0) for lines in bursts))
    with os.fdopen(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        lines = run(pose.model, "-", go_on, realtime=True, triggers=[AT_ONCE(refractory_seconds=0)], send=sent.append)
    assert field(lines, "seconds", "trigger") == [0.1, 2.3]
    assert (field(lines, "seconds", "unsent"), [event.seconds for event in sent]) == ([0.1], [2.3])


def test_a_serial_port_that_is_full_is_reported_and_recovers_on_a_whole_line(port):
    (name, board), unsent = port, Queue()
    with sending.Sender(name, unsent.put) as sender:
        sender.send([(Event("x" * 1_000_000, 0.1, 0, 0.5), math.inf)])
        assert unsent.get(timeout=20).cause == "it is blocked"
        sender.send([GROOM])
        assert received(board, b"groom\n").lstrip(b"x") == b"!\ngroom\n"


def test_a_board_that_is_unplugged_is_reported_at_each_trigger(port):
    (name, board), unsent = port, Queue()
    with sending.Sender(name, unsent.put) as sender:
        board.close()
        sender.send([GROOM, GROOM])
        assert [unsent.get(timeout=20).output for _ in range(2)] == [name, name]


@pytest.mark.parametrize("address", ["", "osc://127.0.0.1", "osc://127.0.0.1:x", "udp://127.0.0.1:1", "notes.txt"])
def test_a_wrong_address_is_refused_and_a_file_is_left_alone(pose, tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="Give a serial port"):
        LiveDetector(pose.model, [AT_ONCE()], send=[address])
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_sending_needs_a_trigger_and_a_files_real_pace(pose):
    with pytest.raises(InputError, match="Name one with --trigger"):
        run(pose.model, pose.path, send=[print])
    with pytest.raises(InputError, match="Add --realtime"):
        run(pose.model, pose.path, triggers=[AT_ONCE()], send=[print])


def test_a_trigger_whose_frames_waited_for_a_slow_callback_is_not_sent_but_an_end_is(pose, send, monkeypatch):
    monkeypatch.setattr(sending, "LATEST_SECONDS", 0.3)
    frames, sent = walk(40), []
    frames[5:30] = np.nan
    send(as_lines(frames).splitlines())
    slow = AT_ONCE(refractory_seconds=0, callback=lambda _: time.sleep(2))
    lines = run(pose.model, "-", triggers=[slow, AT_END], send=sent.append)
    assert field(lines, "seconds", "unsent")[-1] == 1.3
    assert [event.label for event in sent if event.seconds > 0.1] == ["groom:end", "groom:end"]


def test_an_end_waits_for_an_output_that_is_blocked(pose, monkeypatch):
    is_busy, is_free, sent = threading.Event(), threading.Event(), []

    def output(event):
        is_busy.set()
        is_free.wait(20)
        sent.append(event.label)

    with LiveDetector(pose.model, [AT_ONCE(), AT_END], send=output) as detector:
        for frame in walk(3):
            detector.step(frame)
        is_busy.wait(20)
        with monkeypatch.context() as patch:
            patch.setattr(sending, "LATEST_SECONDS", 0)
            detector.remove()
        is_free.set()
    assert sent == ["groom", "groom:end"]
