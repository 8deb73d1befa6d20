"""The processor for video. OpenCV and the image encoder are imported only when rows are made."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from ssm_hf.errors import InputError
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.registry import require_format
from ssm_hf.formats.video import Picture, VideoReader, open_video
from ssm_hf.processing.processor import FeatureOptions, Processor
from ssm_hf.processing.recording import Frames, Recording, nominal_rate
from ssm_hf.processing.rows import Features

VIDEO_RATE = 4.0  # The paper's, at which the default encoder needs less than one CPU core.
THUMBNAIL_PIXELS = (320, 240)


@dataclass(frozen=True, kw_only=True)
class VideoProcessor(Processor):
    """A frame is a picture. `encoder` is the Hub id or folder of the image model, and `revision` its commit."""

    kind = "video"
    takes_pictures = True
    uses_last_frame_only = True

    encoder: str | None = None
    revision: str | None = None

    @classmethod
    def for_recordings(cls, paths: Sequence[Path], options: FeatureOptions) -> Self:
        streams = options.choose_streams(("rgb", "flow"), paths[0])
        if options.encoder and "rgb" not in streams:
            raise InputError("--encoder makes the stream rgb, which --streams leaves out. Drop one of the two options.")
        # Every header is read now, so that a bad file is not found hours into the work.
        rates = {}
        for path in paths:
            with open_video(path, options.fps) as video:
                rates[path] = video.fps
        slowest = min(rates, key=rates.__getitem__)
        processor = cls(fps=options.choose_rate(VIDEO_RATE, nominal_rate(rates[slowest])), streams=streams)
        processor.require_source_rate(rates[slowest], slowest)
        if "rgb" in streams:
            from ssm_hf.processing.video.encoder import pin_encoder

            encoder, revision = pin_encoder(options.encoder)
            processor = replace(processor, encoder=encoder, revision=revision)
        return processor._with_widths(Picture(np.zeros((8, 8, 3), np.uint8)))

    def as_frame(self, frame: object, source: str) -> Picture:
        return Picture.copied_from(frame, source)

    def draw(self, thumbnails: Sequence[Any], colors: Sequence[str]) -> list[tuple[str, bytes]]:
        return [("image/jpeg", file) for file in thumbnails]

    def _thumbnails(self, frames: np.ndarray) -> Iterator[bytes]:
        for frame in frames:
            image, file = Image.fromarray(frame.rgb()), io.BytesIO()
            image.thumbnail(THUMBNAIL_PIXELS)
            image.save(file, "JPEG", quality=70)
            yield file.getvalue()

    @contextmanager
    def _read(self, path: Path, fps: float | None) -> Iterator[Recording]:
        with require_format(path).read(path, ReadOptions(fps)) as video:
            yield Recording(video.fps, self._pieces(video), video.stated_seconds)

    def _pieces(self, video: VideoReader) -> Iterator[Frames]:
        for number, frame in enumerate(video.frames()):
            piece = self.frames([frame.seconds], [frame], frame.until_seconds)
            if number == 0 and frame.seconds > 0:
                # Rows start at 0, so a first picture that comes late stands there, and measures nothing.
                piece = replace(piece, seconds=np.zeros(1), measured=np.zeros(1, bool))
            yield piece

    def _new_features(self) -> Features:
        from ssm_hf.processing.video.features import VideoFeatures

        return VideoFeatures(list(self.streams), self.encoder, self.revision)
