"""A video with each frame's number drawn on it, which the test reads from the screen."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from tests.label_page.driving import between, frame, open_recording, press, saved, stored
from tests.recording_builders import write_dlc

FRAMES, BITS, WIDTH, HEIGHT = 200, 8, 160, 96
EVEN = np.arange(FRAMES) * 40
UNEVEN = np.cumsum([0, *np.random.default_rng(0).choice([20, 33, 50, 100], FRAMES - 1)])


def numbered(number):
    """The number in digits, and below them in bars, one for each bit."""
    image = Image.new("RGB", (WIDTH, HEIGHT), "gray")
    pen = ImageDraw.Draw(image)
    pen.text((50, 4), str(number), font_size=32)
    for bit in range(BITS):
        pen.rectangle((20 * bit, 48, 20 * bit + 19, HEIGHT), "white" if number >> bit & 1 else "black")
    return np.asarray(image)


def write_numbered(path, codec, milliseconds, margin=0):
    path.parent.mkdir()
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options={} if codec == "ffv1" else {"g": "30", "bf": "2"})
        stream.width, stream.height, stream.pix_fmt = WIDTH + margin, HEIGHT, "yuv420p"
        if milliseconds is UNEVEN:
            stream.codec_context.time_base = Fraction(1, 1000)
        for number, at in enumerate(milliseconds.tolist()):
            picture = av.VideoFrame.from_ndarray(np.pad(numbered(number), ((0, 0), (margin, 0), (0, 0))), "rgb24")
            picture.pts = at if milliseconds is UNEVEN else number
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path.parent


def on_screen(page):
    """The stage's pixels, and a function from a place in the video to one in them."""
    pixels = np.asarray(Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("RGB")).astype(int)
    height, width, _ = pixels.shape
    scale = min(width / WIDTH, height / HEIGHT)
    return pixels, lambda x, y: (
        round(height / 2 + (y - HEIGHT / 2) * scale),
        round(width / 2 + (x - WIDTH / 2) * scale),
    )


def number_on_screen(page):
    pixels, at = on_screen(page)
    return sum(int(pixels[at(20 * bit + 10, 60)].mean() > 128) << bit for bit in range(BITS))


@pytest.mark.parametrize(
    ("name", "codec", "milliseconds", "crop"),
    [
        ("phone.mp4", "libx264", UNEVEN, None),
        ("lossless.mkv", "ffv1", UNEVEN, None),
        ("rack.avi", "mpeg4", EVEN, f"right=64,0,{WIDTH},{HEIGHT}"),
    ],
)
def test_the_frame_shown_is_the_frame_labelled(visit, serve, tmp_path, name, codec, milliseconds, crop):
    source = write_numbered(tmp_path / "videos" / name, codec, milliseconds, margin=64 if crop else 0)
    page, video = visit(serve(source, streams="flow", crop=crop)), name[:-4] + "_right" * bool(crop)
    open_recording(page, video)

    press(page, "l", "l", *["ArrowRight"] * 3)
    first = number_on_screen(page)
    assert first == frame(page) > 30
    press(page, "1", *["ArrowRight"] * 11, "ArrowLeft", "1")
    assert number_on_screen(page) == frame(page) == first + 10

    press(page, ".", "Space")
    expect(page.locator("#frame")).not_to_have_text(str(first + 10))
    press(page, "Space", "ArrowRight", "2")
    stopped = number_on_screen(page)
    press(page, "Space")
    expect(page.locator("#play")).to_have_text("Play")
    assert number_on_screen(page) == frame(page) == FRAMES - 1
    saved(page)
    labels = stored(tmp_path / "data", video, milliseconds / 1000)
    assert (labels["rear"], labels["groom"]) == (between(first, first + 10), between(stopped, FRAMES - 1))


def test_the_skeleton_is_that_of_the_frame_shown_and_in_its_place(visit, serve, tmp_path):
    source = write_numbered(tmp_path / "videos/phone.mp4", "libx264", UNEVEN)
    points = np.ones((FRAMES, 1, 3, 3))
    points[:, 0, :, 0], points[:, 0, :, 1] = 10 + 35 * (np.arange(FRAMES)[:, None] % 5), [42, 30, 20]
    write_dlc(source / "phone.csv", points)
    page = visit(serve(source))
    open_recording(page, "phone")
    for keys in (["l", "l"], ["ArrowRight"], ["ArrowLeft", "ArrowLeft"]):
        press(page, *keys)
        pixels, at = on_screen(page)
        is_coloured = [np.ptp(pixels[at(10 + 35 * place, 42)]) > 60 for place in range(5)]
        assert np.flatnonzero(is_coloured).tolist() == [number_on_screen(page) % 5]


def test_a_video_that_has_gone_is_named_and_its_features_are_shown(visit, serve, tmp_path):
    source = write_numbered(tmp_path / "videos/cage.mp4", "libx264", EVEN)
    url = serve(source, streams="flow")
    (source / "cage.mp4").unlink()
    page = visit(url)
    expect(page.locator("#note")).to_contain_text("cage.mp4: No such file")
    expect(page.locator("#signals")).to_be_visible()
