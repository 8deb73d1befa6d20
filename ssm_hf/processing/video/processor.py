"""The processor for video. OpenCV and the encoder are imported only when rows are made."""

import io
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, astuple, dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from PIL import Image
from pydantic import AfterValidator, Field

from ssm_hf.errors import InputError, OptionError, import_extra, some
from ssm_hf.formats.pose.tracks import MAX_ANIMALS
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.registry import require_format
from ssm_hf.formats.tables.timing import RATE_TOLERANCE
from ssm_hf.formats.video import Picture, VideoFrame, open_video
from ssm_hf.processing.cache import Entry, content_digest
from ssm_hf.processing.crops import Crop, require_distinct
from ssm_hf.processing.cutting import RowFrames
from ssm_hf.processing.options import PICTURE_GROUPS, FeatureOptions, require_croppable
from ssm_hf.processing.past import Past
from ssm_hf.processing.processor import Processor
from ssm_hf.processing.rates import nominal_rate
from ssm_hf.processing.recording import Frames, Recording
from ssm_hf.processing.rows import Features
from ssm_hf.processing.video.pinning import DEFAULT_ENCODER, PinnedEncoder
from ssm_hf.processing.video.reading_ahead import read_ahead

logger = logging.getLogger(__name__)

VIDEO_RATE = 4.0  # The paper's, at which the default encoder needs less than one CPU core.
SMALL_ANIMAL_RATE = 10.0  # That of pose, since their bouts are short. For people it scores worse.
# The default encoder's own size is 224 pixels, which takes three times as long and scores no better.
DEFAULT_PIXELS = 126
MOST_SUBJECTS = 4
_VIDEOS_LOOKED_AT = 3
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
    """A frame is a picture. `Encoder` tells how the versions differ.

    Attributes:
        encoder: The Hub id or folder of the image or video model.
        revision: Its commit, if it is from the Hub.
        digest: Of its settings and weights, if it is a folder.
        pixels: The side of the pictures that it is given, if not its own.
        follow: How many subjects at most get a box. With none, the features are of the whole picture.
        crops: The cages to take from each frame; by default the whole of it.
        frame_size: The width and height of the training videos, if the crops are theirs and not a user's own.
    """

    kind = "video"
    takes_pictures = is_slow = True
    hub_task = "video-classification"
    uses_last_frame_only = True
    newest_version = 3

    encoder: str | None = None
    revision: str | None = None
    digest: str | None = None
    pixels: Annotated[int, Field(ge=14, le=1024)] | None = None
    follow: Annotated[int, Field(ge=0, le=MAX_ANIMALS)] = 0
    crops: Annotated[tuple[Crop, ...], AfterValidator(require_distinct)] = ()
    frame_size: tuple[int, int] | None = None

    @classmethod
    def for_recordings(cls, paths: Sequence[Path], options: FeatureOptions) -> Self:
        if not options.follow and "subject" in (name.strip().lower() for name in options.streams):
            raise InputError("--streams subject: describes the boxes on a video's subjects. Add --follow.")
        feature_groups = options.choose_feature_groups((*PICTURE_GROUPS, *["subject"] * options.follow), paths[0])
        if options.encoder and "rgb" not in feature_groups:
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
        # The subjects' size decides the rate of those that are followed, and whether to suggest following others.
        is_settled = options.recipe_rate or (options.rate if options.follow else options.crops)
        are_small = not is_settled and _are_small(paths[:: -(-len(paths) // _VIDEOS_LOOKED_AT)], options.fps)
        if are_small and not options.follow:
            logger.warning(
                "What moves in these videos is small, so the features of the whole picture show little of it. "
                "If the camera is fixed, pass --follow."
            )
        usual_rate = SMALL_ANIMAL_RATE if are_small and options.follow else VIDEO_RATE
        row_rate = options.choose_row_rate(usual_rate, nominal_rate(rates[slowest]))
        processor = cls(fps=row_rate, streams=feature_groups, crops=options.crops, frame_size=min(sizes, default=None))
        processor.require_source_rate(rates[slowest], slowest)
        if options.follow:
            if (options.animals or 0) > MAX_ANIMALS:
                raise InputError(f"--animals {options.animals}: the limit is {MAX_ANIMALS}.")
            processor = replace(processor, version=cls.newest_version, follow=options.animals or MOST_SUBJECTS)
        if "rgb" in feature_groups:
            pinned = PinnedEncoder.find(str(options.encoder or DEFAULT_ENCODER))
            processor = replace(
                processor,
                version=cls.newest_version,
                encoder=pinned.name,
                revision=pinned.revision,
                digest=pinned.digest,
                pixels=None if options.encoder else DEFAULT_PIXELS,
            )
        # Kept like rows, so that the encoder is not loaded when it has nothing else to do.
        widths = Entry("widths", processor._settings()).read_or_make(
            lambda: processor._with_widths(Picture(np.zeros((8, 8, 3), np.uint8))).streams
        )
        return replace(processor, streams={name: int(width) for name, width in widths.items()})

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
        require_croppable("features", () if self.frame_size else self.crops, "The input")
        return super().ready_made()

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
            if fps and not 1 / RATE_TOLERANCE <= fps / video.fps <= RATE_TOLERANCE:
                cause = f"{path}: has {video.fps:.4g} frames a second by its own times, but the rate given is {fps:g}."
                raise OptionError(cause, "--fps", "Leave out --fps.")
            frames = video.frames()
            if self.crops:  # Only a decoded frame says how it is turned.
                self._checked_pixels(first := next(frames), path)
                frames = chain([first], frames)
            yield Recording(video.fps, self._pieces(frames), video.stated_seconds)

    def _checked_pixels(self, frame: VideoFrame | Picture, source: object) -> np.ndarray:
        pixels = frame.rgb()
        if self.frame_size and pixels.shape[1::-1] != self.frame_size:
            (height, width, _), (own_width, own_height) = pixels.shape, self.frame_size
            raise OptionError(
                f"{source}: has frames of {width}×{height}, but the model's crops are for {own_width}×{own_height}.",
                "--crop",
                "Say where its cages are with --crop, or take whole frames with --crop none.",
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

    def _in_batches(self, pieces: Iterable[Frames]) -> AbstractContextManager[Iterable[Frames]]:
        return read_ahead(pieces, self.fps, lambda values: values)

    def _screen(self, cut: RowFrames, past: Past) -> RowFrames:
        if not self.follow:
            return cut
        from ssm_hf.processing.video.following import Follower

        follower = Follower(self.follow, past)
        found = [follower(cut.seconds[last], cut.frames[last].rgb()) for last in cut.lasts]
        return replace(cut, boxes=np.stack([s.boxes for s in found]), shapes=np.stack([s.shapes for s in found]))

    def _other_inputs(self, path: Path, fps: float | None) -> list[object]:
        """Most videos have their own rate, so `fps` counts only through the rate that is taken."""
        with open_video(path, fps) as video:
            return [*self._settings(), video.fps]

    def _settings(self) -> list[object]:
        """All that shapes the rows, apart from the file and the crop."""
        pinned, opencv = self._pinned_encoder(), import_extra("cv2", "video").__version__
        own = {name: value for name, value in asdict(self).items() if name not in ("crops", "frame_size")}
        return [own, pinned and astuple(pinned), opencv]

    def _pinned_encoder(self) -> PinnedEncoder | None:
        if "rgb" not in self.streams:
            return None
        pinned = PinnedEncoder.find(str(self.encoder), self.revision)
        if self.digest and pinned.digest not in (None, self.digest):
            raise InputError(
                f"{self.encoder}: is no longer the encoder that the model's rows were made with. "
                "Put the earlier weights and settings back, or prepare and train again."
            )
        return pinned

    def _new_features(self, past: Past) -> Features:
        from ssm_hf.processing.video.features import VideoFeatures

        if not (pinned := self._pinned_encoder()):
            return VideoFeatures(list(self.streams), None, past)
        from ssm_hf.processing.video.encoder import load_encoder

        return VideoFeatures(list(self.streams), load_encoder(pinned, self.version, self.pixels), past)


def _are_small(paths: Sequence[Path], fps: float | None) -> bool:
    def judge() -> dict[str, bool]:
        from ssm_hf.processing.video.hints import has_small_subject

        return {"small": 2 * sum(has_small_subject(path, fps) for path in paths) > len(paths)}

    with suppress(InputError):  # A damaged video is named when its rows are made.
        return Entry("small", list(map(content_digest, paths))).read_or_make(judge)["small"]
    return False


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
