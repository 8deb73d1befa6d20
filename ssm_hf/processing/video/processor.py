"""The processor for video. OpenCV and the image encoder are imported only when rows are made."""

import io
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from PIL import Image
from pydantic import AfterValidator

from ssm_hf.description import Extractor
from ssm_hf.errors import InputError, some
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.registry import require_format
from ssm_hf.formats.video import Picture, VideoFrame, open_video
from ssm_hf.processing.crops import Crop, require_distinct
from ssm_hf.processing.options import FeatureOptions
from ssm_hf.processing.processor import Processor, ReadyMadeProcessor
from ssm_hf.processing.rates import nominal_rate
from ssm_hf.processing.recording import Frames, Recording
from ssm_hf.processing.rows import Features

logger = logging.getLogger(__name__)

VIDEO_RATE = 4.0  # The paper's, at which the default encoder needs less than one CPU core.
USUAL_CAMERA_FPS = 30.0
THUMBNAIL_PIXELS = (320, 240)


@dataclass(frozen=True)
class CroppedPicture:
    """Used like a `VideoFrame`. `whole` converts the frame once, for all its cages."""

    whole: Callable[[], np.ndarray]
    crop: Crop

    def rgb(self) -> np.ndarray:
        return self.crop.of(self.whole())


@dataclass(frozen=True, kw_only=True)
class VideoProcessor(Processor):
    """A frame is a picture.

    Attributes:
        encoder: The Hub id or folder of the image model.
        revision: Its commit.
        crops: The cages to take from each frame; by default the whole of it.
        frame_size: The width and height of the training videos, if the crops are theirs and not a user's own.
    """

    kind = "video"
    takes_pictures = is_slow = True
    hub_task = "video-classification"
    uses_last_frame_only = True

    encoder: str | None = None
    revision: str | None = None
    crops: Annotated[tuple[Crop, ...], AfterValidator(require_distinct)] = ()
    frame_size: tuple[int, int] | None = None

    @classmethod
    def for_recordings(cls, paths: Sequence[Path], options: FeatureOptions) -> Self:
        streams = options.choose_streams(("rgb", "flow"), paths[0])
        if options.encoder and "rgb" not in streams:
            raise InputError("--encoder makes the stream rgb, which --streams leaves out. Drop one of the two options.")
        # Every header is read now, so that a bad file is not found hours into the work.
        rates, sizes = {}, {}
        for path in paths:
            with open_video(path, options.fps) as video:
                rates[path] = video.fps
                if options.crops:
                    sizes[_checked_size(next(video.frames()).rgb(), options.crops, path)] = path
        if len(sizes) > 1:
            found = some(f"{width}×{height} in {path.name}" for (width, height), path in sizes.items())
            raise InputError(f"--crop: a box is not the same place in frames of {found}. Scale the videos to one size.")
        slowest = min(rates, key=rates.__getitem__)
        processor = cls(fps=options.choose_rate(VIDEO_RATE, nominal_rate(rates[slowest])), streams=streams)
        processor = replace(processor, crops=options.crops, frame_size=min(sizes, default=None))
        processor.require_source_rate(rates[slowest], slowest)
        if "rgb" in streams:
            from ssm_hf.processing.video.encoder import pin_encoder

            encoder, revision = pin_encoder(options.encoder)
            processor = replace(processor, encoder=encoder, revision=revision)
        return processor._with_widths(Picture(np.zeros((8, 8, 3), np.uint8)))

    @property
    def extractor(self) -> Extractor:
        """Without crops, as format 1 stored it."""
        unused = () if self.crops else ("crops", "frame_size")
        return {name: value for name, value in (super().extractor or {}).items() if name not in unused}

    @property
    def cages(self) -> dict[str, Crop | None]:
        return {crop.name: crop for crop in self.crops} or super().cages

    def with_crops(self, crops: tuple[Crop, ...] | None, source: object) -> Self:
        if crops is not None:
            return replace(self, crops=crops, frame_size=None)
        if self.crops:
            logger.info("Cropping videos as in training, to %s. --crop overrules this.", " ".join(map(str, self.crops)))
        return self

    def split(self, piece: Frames, source: object) -> dict[str, Frames]:
        wholes = [cache(partial(self._checked_pixels, frame, source)) for frame in piece.values if self.crops]
        parts = {crop.name: np.array([CroppedPicture(whole, crop) for whole in wholes]) for crop in self.crops}
        return {cage: replace(piece, values=values) for cage, values in parts.items()} or super().split(piece, source)

    def ready_made(self) -> Processor:
        """The crops of training are in such rows already, but a user's own would go unheeded."""
        ReadyMadeProcessor.require_croppable(() if self.frame_size else self.crops, "The input")
        return super().ready_made()

    @property
    def usual_source_fps(self) -> float:
        return max(USUAL_CAMERA_FPS, self.fps)

    def as_frame(self, frame: object, source: str) -> Picture:
        return Picture(self._checked_pixels(Picture.copied_from(frame, source), source))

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
            frames = video.frames()
            if self.crops:  # Only a decoded frame says how it is turned.
                self._checked_pixels(first := next(frames), path)
                frames = chain([first], frames)
            yield Recording(video.fps, self._pieces(frames), video.stated_seconds)

    def _checked_pixels(self, frame: VideoFrame | Picture, source: object) -> np.ndarray:
        pixels = frame.rgb()
        if self.frame_size and pixels.shape[1::-1] != self.frame_size:
            (height, width, _), (own_width, own_height) = pixels.shape, self.frame_size
            raise InputError(
                f"{source}: has frames of {width}×{height}, but the model's crops are for {own_width}×{own_height}. "
                "Say where its cages are with --crop, or take whole frames with --crop none."
            )
        _checked_size(pixels, self.crops, source)
        return pixels

    def _pieces(self, frames: Iterable[VideoFrame]) -> Iterator[Frames]:
        for number, frame in enumerate(frames):
            piece = self.frames([frame.seconds], [frame], frame.until_seconds)
            if number == 0 and frame.seconds > 0:
                # Rows start at 0, so a first picture that comes late stands there, and measures nothing.
                piece = replace(piece, seconds=np.zeros(1), measured=np.zeros(1, bool))
            yield piece

    def _new_features(self) -> Features:
        from ssm_hf.processing.video.features import VideoFeatures

        return VideoFeatures(list(self.streams), self.encoder, self.revision)


def _checked_size(pixels: np.ndarray, crops: Sequence[Crop], source: object) -> tuple[int, int]:
    """The width and height of a picture that holds all these crops."""
    height, width = pixels.shape[:2]
    for crop in crops:
        if crop.x + crop.width > width or crop.y + crop.height > height:
            raise InputError(
                f"{source}: --crop {crop} reaches outside its frames of {width}×{height}. "
                "Give the left, top, width and height in the picture as a player shows it."
            )
    return width, height
