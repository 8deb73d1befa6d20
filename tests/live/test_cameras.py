import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler

import cv2
import numpy as np
import pytest

import ssm_hf
from ssm_hf import InputError, LiveDetector
from tests.live.builders import AT_ONCE, Printed, field, run
from tests.live.rtsp_server import rtsp_camera
from tests.recording_builders import moving_square, write_video


def test_a_camera_behind_a_firewall_that_drops_and_returns_is_followed_until_it_stays_away(video):
    was_missed = threading.Event()
    out = Printed(lambda line: line["type"] == "stalled" and line["seconds"] > 1.4 and was_missed.set())
    with rtsp_camera((45, 45), was_missed) as url, pytest.raises(InputError, match="come back within 1 s") as failure:
        ssm_hf.stream(video.model, url, reconnect_seconds=1, out=out)
    assert "secret" not in str(failure.value) + str(out.lines)
    assert [line["type"] for line in out.lines[-2:]] == ["end", "summary"]
    assert out.lines[-1]["frames"] == 90
    # The clock runs on through the break, which lasts half a second at least.
    assert max(field(out.lines, "seconds", "resumed")) > 1.9
    rows = field(out.lines, "row")
    assert rows == sorted(set(rows)) and rows[-1] >= 12


@pytest.fixture
def site(video):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=video.path.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://lab:secret@127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_url_is_played_and_its_password_is_not_shown(video, site):
    before = time.perf_counter()
    lines = run(video.model, f"{site}/cage.mp4")
    assert time.perf_counter() - before >= 58 / 30
    with pytest.raises(InputError, match=r"^http://127\.0\.0\.1:\d+/absent\.mp4: cannot be opened"):
        run(video.model, f"{site}/absent.mp4")
    assert lines[-1]["frames"] == 60
    assert field(lines, "row")


def test_a_rate_that_the_url_contradicts_is_refused(video, site):
    with pytest.raises(InputError, match="states 30 frames a second"):
        run(video.model, f"{site}/cage.mp4", fps=60)


def test_a_recording_that_states_no_length_is_not_taken_for_a_camera_and_played_again(video, site):
    write_video(video.path.with_name("raw.h264"), moving_square(15))
    assert run(video.model, f"{site}/raw.h264", reconnect_seconds=0)[-1]["frames"] == 15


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
        calls, url = [], f"http://127.0.0.1:{server.server_port}/camera"
        with pytest.raises(InputError, match="broke off after 40 frames"):
            run(video.model, url, triggers=[AT_ONCE(callback=calls.append)], reconnect_seconds=0)
    assert len(calls) == 1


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
        run(video.model, 0, triggers=[AT_ONCE(callback=calls.append)], reconnect_seconds=0)
    assert camera.is_released
    if not settings:
        detector = LiveDetector(video.model, fps=4)
        (red,) = detector.step(np.full((48, 64, 3), [255, 0, 0], np.uint8))
        assert [call.score for call in calls] == pytest.approx([red.detection["groom"]])


def test_a_pose_model_refuses_a_camera(pose, monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: Camera())
    with pytest.raises(InputError, match="gives video, but the model uses pose"):
        run(pose.model, "0")
