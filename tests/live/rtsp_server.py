"""A small RTSP camera on loopback (RFC 2326), which sends H.264 as single-unit RTP packets (RFC 6184)."""

import base64
import re
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction

import av

from tests.recording_builders import moving_square

FPS = 30


@contextmanager
def rtsp_camera(visits, may_return):
    """Yield its URL. It sends each of so many frames to one client, hangs up, and after the last is gone.

    Between two visits it waits for the event `may_return`. It agrees to UDP but sends nothing over it, which is
    how a firewall makes a camera look.
    """
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(60)

    def serve():
        with listener, suppress(OSError):
            for frames in visits:
                with listener.accept()[0] as client:
                    _serve(client, _encoded(frames))
                may_return.wait(60)

    threading.Thread(target=serve, daemon=True).start()
    with listener:
        yield f"rtsp://lab:secret@127.0.0.1:{listener.getsockname()[1]}/cage"


def _encoded(frames):
    """Each frame's units."""
    codec = av.CodecContext.create("libx264", "w")
    codec.width, codec.height, codec.pix_fmt = 96, 64, "yuv420p"
    codec.framerate, codec.time_base = FPS, Fraction(1, FPS)
    codec.options = {"preset": "ultrafast", "tune": "zerolatency", "threads": "1"}
    packets = [p for picture in moving_square(frames) for p in codec.encode(av.VideoFrame.from_ndarray(picture))]
    return [re.split(b"\0?\0\0\1", bytes(packet))[1:] for packet in packets]


def _serve(client, frames):
    sets = ",".join(base64.b64encode(unit).decode() for unit in frames[0][:2])
    description = (
        "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=cage\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
        f"a=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1;sprop-parameter-sets={sets}\r\na=control:0\r\n"
    )
    over_tcp = False
    with client.makefile("r") as requests:
        while head := requests.readline():
            lines = iter(lambda: requests.readline().strip(), "")
            asked = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            answer, body = f"RTSP/1.0 200 OK\r\nCSeq: {asked['cseq']}\r\nSession: 1\r\n", ""
            if head.startswith("DESCRIBE"):
                answer, body = answer + f"Content-Length: {len(description)}\r\n", description
            if head.startswith("SETUP"):
                answer, over_tcp = answer + f"Transport: {asked['transport']}\r\n", "/TCP" in asked["transport"]
            client.sendall(f"{answer}\r\n{body}".encode())
            if head.startswith("PLAY") and over_tcp:
                return _play(client, frames)
    return None


def _play(client, frames):
    count = 0
    for index, units in enumerate(frames):
        for unit in units:
            count, is_last = count + 1, unit is units[-1]
            packet = struct.pack("!BBHII", 0x80, 96 | is_last << 7, count, index * 90_000 // FPS, 1) + unit
            client.sendall(struct.pack("!cBH", b"$", 0, len(packet)) + packet)
        time.sleep(1 / FPS)
