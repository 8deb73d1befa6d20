"""Showing the boxes that follow a video's subjects."""

import logging
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from ssm_hf.errors import InputError
from ssm_hf.formats.video_frames import FrameReader
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.reports.figures import LABEL_POINTS, MUTED, PALETTE, WIDTH_INCHES, new_figure, shortened
from ssm_hf.shards.store import Shards, StoredRecording

logger = logging.getLogger(__name__)

_RECORDINGS, _MOMENTS = 6, 5


def with_boxes(rgb: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """A copy of a picture with one row's boxes, [places, 3]."""
    image = Image.fromarray(rgb)
    for x, y, side in boxes[~np.isnan(boxes[:, 0])] * max(image.size):
        corners = x - side / 2, y - side / 2, x + side / 2, y + side / 2
        ImageDraw.Draw(image).rectangle(corners, outline=PALETTE[1], width=max(2, max(image.size) // 150))
    return np.asarray(image)


def draw_boxes(shards: Shards) -> Figure | None:
    """Some moments of some recordings. None if they have no boxes, or no video is at hand."""
    if shards.times(shards.recordings[0]).boxes is None:
        return None
    recordings = [each for each in shards.recordings if Path(shards.origin(each).video or "").is_file()]
    shown = {}
    for recording in recordings[:: -(-len(recordings) // _RECORDINGS) or 1]:
        try:
            shown[recording.name] = _moments(shards, recording)
        except InputError as error:
            logger.warning("Its boxes are not drawn. %s", error)
    if not shown:
        return None
    height, width, _ = next(iter(shown.values()))[0][1].shape
    row_inches = 0.35 + min(2, height / width) * WIDTH_INCHES / _MOMENTS
    figure = new_figure(0.5 + len(shown) * row_inches, f"Boxes of {shards.name}")
    for line, (name, moments) in zip(figure.subplots(len(shown), _MOMENTS, squeeze=False), shown.items(), strict=True):
        for axes, (seconds, picture) in zip(line, moments, strict=True):
            axes.imshow(picture)
            axes.set_axis_off()
            axes.set_title(f"{shortened(name, 22)}, {seconds:.1f} s", fontsize=LABEL_POINTS, color=MUTED)
    return figure


def _moments(shards: Shards, recording: StoredRecording) -> list[tuple[float, np.ndarray]]:
    times, origin, moments = shards.times(recording), shards.origin(recording), []
    crop = stored_processor(shards.description).cages.get(origin.cage)
    assert times.boxes is not None and origin.video
    with FrameReader(origin.video, times.source_fps) as video:
        for row in ((np.arange(_MOMENTS) + 0.5) * recording.rows / _MOMENTS).astype(int):
            seconds = times.last_frame_seconds[row]
            rgb = video.frames(int(np.abs(video.seconds - seconds).argmin()), 1)[0].rgb()
            moments.append((seconds, with_boxes(crop.of(rgb) if crop else rgb, times.boxes[row])))
    return moments
