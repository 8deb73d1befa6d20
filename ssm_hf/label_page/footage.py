"""A video's frames as JPEG files. The browser never decodes the video, so it shows the very frame that it asks for."""

import io
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image

from ssm_hf.formats.video import VideoFrame
from ssm_hf.formats.video_frames import FrameReader
from ssm_hf.processing.crops import Crop

_LARGEST = (1280, 1024)
_QUALITY = 85


class Footage:
    """
    Attributes:
        frames: How many there are.
        size: Their width and height, as a player shows them and after the crop.
    """

    def __init__(self, path: Path, fps: float | None, crop: Crop | None) -> None:
        self._crop, self._lock = crop, threading.Lock()
        with ExitStack() as files:
            self._reader = files.enter_context(FrameReader(path, fps))
            self.frames, self.size = len(self._reader.seconds), self._image(self._reader.frames(0, 1)[0]).size
            self._files = files.pop_all()

    def pictures(self, numbers: range) -> bytes:
        """For each frame, its file's length in four bytes and then the file. Past the video's end there is none."""
        with self._lock:
            files = [b"".join(map(self._jpeg, self._reader.frames(number, 1))) for number in numbers]
        return b"".join(np.array(len(file), "<u4").tobytes() + file for file in files)

    def close(self) -> None:
        with self._lock:
            self._files.close()

    def _image(self, frame: VideoFrame) -> Image.Image:
        return Image.fromarray(self._crop.of(frame.rgb()) if self._crop else frame.rgb())

    def _jpeg(self, frame: VideoFrame) -> bytes:
        image, file = self._image(frame), io.BytesIO()
        # Shrinking by a whole number is several times quicker than to a given size.
        factor = round(max(np.divide(image.size, _LARGEST)))
        (image.reduce(factor) if factor > 1 else image).save(file, "JPEG", quality=_QUALITY)
        return file.getvalue()
