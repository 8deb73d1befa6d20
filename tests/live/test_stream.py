import io
import json
import pickle
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

import ssm_hf
from ssm_hf import InputError, LiveDetector, Trigger
from ssm_hf.description import Description
from ssm_hf.inference.detector import Detector
from ssm_hf.live.pacing import Backlog
from ssm_hf.live.sources import parse_line
from ssm_hf.processing.recording import Frames
from tests.builders import scores_of, tiny_model
from tests.recording_builders import moving_square, processor_for, save_tiny_encoder, walk, write_dlc, write_video

CLASSES = ("background", "groom", "rear")
AT_ONCE = partial(Trigger, "groom", threshold=1e-9)


@dataclass(frozen=True)
class Case:
    path: Path
    model: object
    features: np.ndarray

    @classmethod
    def of(cls, path, **options):
        processor = processor_for([path], **options)
        description = Description(
            CLASSES, processor.fps, processor.streams, 0, multi_label=True, extractor=processor.extractor
        )
        return cls(path, tiny_model(description), processor.process(path).features)

    def assert_scores(self, detections):
        expected = scores_of(self.model, self.features).detection
        assert expected.std(axis=0).max() > 1e-3
        np.testing.assert_allclose([list(scores.values()) for scores in detections], expected, atol=2e-5)


@pytest.fixture(scope="module")
def pose(tmp_path_factory):
    return Case.of(write_dlc(tmp_path_factory.mktemp("pose") / "cage.csv", walk(120)), fps=25)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    folder = tmp_path_factory.mktemp("video")
    path = write_video(folder / "cage.mp4", lossless=True, options={"movflags": "faststart"})
    return Case.of(path, encoder=str(save_tiny_encoder(folder / "encoder")))


@pytest.fixture(scope="module")
def exported(pose):
    ssm_hf.export(pose.model, pose.path.with_name("model.onnx"))
    return pose.path.with_name("model.onnx")


@pytest.fixture
def send(tmp_path, monkeypatch):
    """Put lines on standard input."""
    (tmp_path / "input").touch()
    with (tmp_path / "input").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        yield lambda lines: (tmp_path / "input").write_text("".join(f"{line}\n" for line in lines))


def run(model, source, **options):
    out = io.StringIO()
    ssm_hf.stream(model, source, out=out, **options)
    return [json.loads(line) for line in out.getvalue().splitlines()]


def field(lines, name, kind="row"):
    return [line[name] for line in lines if line["type"] == kind]


@pytest.mark.parametrize("kind", ["pose", "video"])
def test_stream_gives_the_scores_and_bouts_of_predict(request, tmp_path, kind):
    case = request.getfixturevalue(kind)
    bouts = ssm_hf.predict(case.model, case.path, tmp_path / "out").bouts.dropna(subset="start")
    table = pd.read_csv(tmp_path / "out/scores/cage.csv")
    lines = run(case.model, case.path)
    streamed = pd.DataFrame(field(lines, "detection"))
    np.testing.assert_allclose(streamed[["groom", "rear"]], table[["groom", "rear"]], atol=2e-5)
    ahead = [[list(scores.values()) for scores in row.values()] for row in field(lines, "anticipation")]
    np.testing.assert_allclose(ahead, scores_of(case.model, case.features).anticipation, atol=2e-5)
    onsets = [line["seconds"] for line in lines if line["type"] == "onset" and line["ahead_seconds"] == 0]
    assert onsets
    np.testing.assert_allclose(onsets, np.sort(bouts["start"]) + 1 / case.model.config.fps, atol=1e-3)
    assert (lines[0]["type"], lines[-1]["rows"], lines[-1]["dropped_frames"]) == ("start", len(table), 0)


def test_the_python_step_answers_on_a_rows_last_frame(pose):
    detector = LiveDetector(pose.model)
    steps = [detector.step(keypoints) for keypoints in walk(120)]
    assert [frame for frame, readings in enumerate(steps) if readings][:4] == [2, 4, 7, 9]
    pose.assert_scores(reading.detection for readings in steps for reading in readings)


def test_untimed_frames_go_on_from_where_a_pause_ended(pose):
    detector = LiveDetector(pose.model)
    detector.step(walk(1)[0])
    detector.skip_to(60)
    assert [reading.row for keypoints in walk(5) for reading in detector.step(keypoints)] == [600, 601]


def test_keypoints_with_the_animals_second_are_refused(pose):
    with pytest.raises(InputError, match=r"Put the animals first: \(2, 4, 3\)"):
        LiveDetector(pose.model).step(walk(1)[0].swapaxes(0, 1))


def test_the_python_step_takes_timed_pictures_from_a_reused_buffer(video):
    detector, readings = LiveDetector(video.model), []
    buffer = np.empty_like(moving_square()[0])
    for index, picture in enumerate(moving_square(61)):
        buffer[:] = picture
        readings += detector.step(buffer, seconds=1000 + index / 30)
    video.assert_scores(reading.detection for reading in readings)
    with pytest.raises(InputError, match="does not follow"):
        detector.step(buffer, seconds=5)
    with pytest.raises(InputError, match="uint8 RGB"):
        detector.step(buffer / 255, seconds=1003)
    with pytest.raises(InputError, match="needs a time"):
        detector.step(buffer)


def test_standard_input_takes_raw_keypoints_or_a_video_models_rows(pose, video, send):
    send(json.dumps(frame.tolist()) for frame in walk(120))
    pose.assert_scores(field(run(pose.model, "-"), "detection"))
    send(" ".join(map(str, row.tolist())) for row in video.features)
    sys.stdin.seek(0)
    video.assert_scores(field(run(video.model, "-"), "detection"))


@pytest.mark.parametrize("line", ["1.5,,2\n", "1.5 nan  2\r\n", "1,5;NA;2\n", "1.5\t\t2\n", "[[1.5, null], [2]]\n"])
def test_lines_may_be_spelled_in_the_usual_ways(line):
    np.testing.assert_array_equal(parse_line(line, "input"), [1.5, np.nan, 2])


@pytest.mark.parametrize("realtime", [False, True])
@pytest.mark.parametrize(("line", "cause"), [("1,2,3", "has 3 values.*16 or 24"), ("x,y", "'x' is not a number")])
def test_a_bad_line_is_named(pose, send, line, cause, realtime):
    send(["1 " * 16, "", line])
    with pytest.raises(InputError, match=f"line 3: {cause}"):
        run(pose.model, "-", realtime=realtime)


def test_a_trigger_calls_back_and_prints_before_its_row(pose):
    calls = []
    lines = run(pose.model, pose.path, triggers=[AT_ONCE(callback=calls.append)])
    assert [(call.label, call.seconds) for call in calls] == [("groom", 0.1)]
    assert (lines[1]["type"], lines[1]["label"], lines[1]["seconds"]) == ("trigger", "groom", 0.1)
    assert not field(run(pose.model, pose.path, rows=False), "row")


def test_a_stalled_detector_drops_frames_and_rejoins_the_present(tmp_path, pose):
    path = write_dlc(tmp_path / "short.csv", walk(40))
    lines = run(pose.model, path, realtime=True, triggers=[AT_ONCE(callback=lambda _: time.sleep(1))])
    rows, summary = field(lines, "row"), lines[-1]
    assert (summary["frames"], rows[-1]) == (40, 15)
    assert summary["dropped_frames"] >= 10
    assert summary["skipped_rows"] == 16 - rows[0] - len(rows) >= 4
    assert summary["max_delay_ms"] >= 990
    assert lines[-1]["time"] - lines[0]["time"] >= 39 / 25


def test_a_backlog_keeps_only_the_newest_frames():
    backlog = Backlog(seconds=2)
    for second in range(100):
        backlog.put(Frames(np.array([second]), np.zeros((1, 1)), np.ones(1, bool), second), moment=0)
    backlog.end()
    arrival = backlog.take()
    assert (arrival.piece.seconds.tolist(), arrival.dropped, backlog.take()) == ([97, 98, 99], 97, None)


def test_a_url_is_played_and_its_password_is_not_shown(video):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=video.path.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://lab:secret@127.0.0.1:{server.server_port}"
        try:
            lines = run(video.model, f"{address}/cage.mp4")
            with pytest.raises(InputError, match=r"^http://127\.0\.0\.1:\d+/absent\.mp4: cannot be opened"):
                run(video.model, f"{address}/absent.mp4")
        finally:
            server.shutdown()
    assert lines[-1]["frames"] == 60
    assert lines[-1]["time"] - lines[0]["time"] >= 59 / 30
    assert field(lines, "row")


def test_a_live_url_with_no_times_is_scored_until_it_breaks_off(video):
    class Mjpeg(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
            self.end_headers()
            for picture in moving_square(40):
                jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                time.sleep(0.05)

    with HTTPServer(("127.0.0.1", 0), Mjpeg) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        calls = []
        with pytest.raises(InputError, match="broke off after 40 frames"):
            run(video.model, f"http://127.0.0.1:{server.server_port}/camera", triggers=[AT_ONCE(callback=calls.append)])
    assert len(calls) == 1


def test_what_a_stream_keeps_does_not_grow(pose):
    processor = Detector(pose.model).processor
    maker, sizes = processor.new_maker("test"), []
    for second, frames in enumerate(walk(25 * 30).reshape(30, 25, -1, 3)):
        maker.add(processor.frames(second + np.arange(25) / 25, frames, second + 1))
        list(maker.rows_until(second + 1))
        sizes.append(len(pickle.dumps(maker)))
    assert sizes[-1] <= sizes[2] + 8


class Camera:
    """Stands in for OpenCV's: it gives 30 red frames, and is then unplugged."""

    def __init__(self, fps=30, opens=True):
        self.left, self.is_released = 30, False
        self.get, self.isOpened = lambda _: fps, lambda: opens

    def read(self):
        time.sleep(1 / 30)
        self.left -= 1
        return self.left >= 0, np.full((48, 64, 3), [0, 0, 255], np.uint8)

    def release(self):
        self.is_released = True


@pytest.mark.parametrize(
    ("settings", "cause"), [({}, "stopped giving"), ({"opens": False}, "cannot be opened"), ({"fps": 2}, "too few")]
)
def test_a_camera_is_scored_until_it_fails_and_is_then_released(video, monkeypatch, settings, cause):
    camera, calls = Camera(**settings), []
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: camera)
    with pytest.raises(InputError, match=f"Camera 0: .*{cause}"):
        run(video.model, 0, triggers=[AT_ONCE(callback=calls.append)])
    assert camera.is_released
    if not settings:
        detector = LiveDetector(video.model, fps=4)
        (red,) = detector.step(np.full((48, 64, 3), [255, 0, 0], np.uint8))
        assert [call.score for call in calls] == pytest.approx([red.detection["groom"]])


def test_a_pose_model_refuses_a_camera(pose, monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: Camera())
    with pytest.raises(InputError, match="gives video, but the model uses pose"):
        run(pose.model, "0")


def start(*arguments):
    """The command, in a process that fails if it imports torch."""
    code = "import sys; sys.modules['torch'] = None; from ssm_hf.cli import main; main()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", code, "stream", *map(str, arguments)], text=True, **pipes)


def test_an_exported_model_gives_the_same_scores_without_torch(pose, exported):
    out, errors = start(exported, pose.path, "--trigger", "groom@1", "--threshold", "1e-9").communicate()
    assert errors == ""
    lines = [json.loads(line) for line in out.splitlines()]
    pose.assert_scores(field(lines, "detection"))
    assert field(lines, "ahead_seconds", "trigger") == [1]


def test_ctrl_c_ends_with_a_summary(exported):
    with start(exported, "-", "--realtime") as process:
        assert json.loads(process.stdout.readline())["type"] == "start"
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (0, "")
        assert json.loads(process.stdout.read())["type"] == "summary"


def test_a_closed_pipe_ends_the_stream_quietly(exported):
    with start(exported, "-") as process:
        process.stdout.readline()
        process.stdout.close()
        process.stdin.write(("1 " * 16 + "\n") * 5)
        process.stdin.flush()
        assert (process.wait(60), process.stderr.read()) == (0, "")
