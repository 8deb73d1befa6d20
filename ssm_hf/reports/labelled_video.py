"""A copy of a video with a banner that says what is detected and what is expected."""

import logging
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import numpy as np
from matplotlib.font_manager import FontProperties, findfont
from PIL import Image, ImageDraw, ImageFont

from ssm_hf.bouts import Bouts
from ssm_hf.errors import import_extra
from ssm_hf.formats.video import open_video
from ssm_hf.inference.result import Result
from ssm_hf.processing.crops import Crop
from ssm_hf.reports.boxes import with_boxes
from ssm_hf.reports.ethogram import bout_colors
from ssm_hf.reports.figures import INK, OTHER

logger = logging.getLogger(__name__)

TIME_BASE = Fraction(1, 90_000)


def write_labelled_video(
    source: Path, path: Path, result: Result, fps: float | None = None, crop: Crop | None = None
) -> None:
    """Write H.264 with the source's own frame times. A frame shows what a live detector would know by its end."""
    av = import_extra("av", "video")
    with open_video(source, fps) as video, av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        rate = Fraction(video.fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, options={"preset": "veryfast", "crf": "20"})
        stream.codec_context.time_base = TIME_BASE
        # PyAV's default cuts each frame into slices, which suits a live stream and takes longer.
        stream.thread_type = "FRAME"
        banner, last_tick = None, -1
        for frame in video.frames():
            picture = crop.of(frame.rgb()) if crop else frame.rgb()
            if banner is None:
                # H.264 players need an even width and height.
                banner = Banner(result, picture.shape[1] + picture.shape[1] % 2)
                stream.width, stream.height = banner.width, picture.shape[0] + picture.shape[0] % 2 + banner.height
                blank = np.array(Image.new("RGB", (stream.width, stream.height), INK))
            # A video may change its size on the way.
            row = min(int(frame.until_seconds * result.description.fps + 1e-6), len(result.detection)) - 1
            if result.rows.boxes is not None and row >= 0:
                picture = with_boxes(picture, result.rows.boxes[row])
            canvas, picture = blank.copy(), picture[: stream.height, : stream.width]
            canvas[: picture.shape[0], : picture.shape[1]] = picture
            canvas[-banner.height :] = banner.after(row)
            labelled = av.VideoFrame.from_numpy_buffer(canvas, "rgb24")
            last_tick = max(round(frame.seconds / TIME_BASE), last_tick + 1)
            labelled.pts, labelled.time_base = last_tick, TIME_BASE
            container.mux(stream.encode(labelled))
        container.mux(stream.encode(None))
    if abs(frame.until_seconds - result.duration_seconds) > 1 + 1 / result.description.fps:
        lengths = f"{source}: lasts {frame.until_seconds:.1f} s but its scores {result.duration_seconds:.1f} s"
        logger.warning("%s, so the labels may be out of step. Did you mean --fps %.4g?", lengths, video.fps)


class Banner:
    """Two lines of labels in their classes' colours. It goes below the picture, so that it hides nothing."""

    def __init__(self, result: Result, width: int) -> None:
        self.result, self.width = result, width
        self.line_height = 2 * max(9, round(width / 48))
        self.height = 2 * self.line_height + 2 * (self.line_height // 6)
        self.colors = bout_colors(result.bouts, result.description.action_names)
        self.font = ImageFont.truetype(findfont(FontProperties()), round(self.line_height * 0.56))
        # Most frames have the labels of the one before.
        self._drawn = lru_cache(maxsize=1)(self._draw)

    def after(self, row: int) -> np.ndarray:
        """Its pixels [height, width, 3] once this row has ended."""
        return self._drawn(self._names(self.result.detected, row), self._names(self.result.foreseen, row))

    def _draw(self, now: tuple[str, ...], foreseen: tuple[str, ...]) -> np.ndarray:
        image = Image.new("RGB", (self.width, self.height), INK)
        draw = ImageDraw.Draw(image)
        ahead = f"Starts in {self.result.horizon_seconds[self.result.shown_horizon]:.3g} s"
        gap = self.line_height / 3
        for line, (heading, names) in enumerate((("Now", now), (ahead, foreseen))):
            middle = self.height / 2 + (line - 0.5) * self.line_height
            draw.text((gap, middle), heading, OTHER, self.font, anchor="lm")
            left = 3 * gap + self.font.getlength(ahead)
            for name in names:
                draw.circle((left + gap / 2, middle), gap * 0.65, self.colors.get(name, OTHER))
                text = " ".join(name.split())
                draw.text((left + 1.8 * gap, middle), text, "white", self.font, anchor="lm")
                left += 3.6 * gap + self.font.getlength(text)
        return np.asarray(image)

    def _names(self, bouts: Bouts, row: int) -> tuple[str, ...]:
        going = np.flatnonzero((bouts.start <= row) & (row < bouts.stop))
        return tuple(self.result.description.classes[class_id] for class_id in bouts.class_id[going])
