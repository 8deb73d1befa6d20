"""Rows from a sensor's channels."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.folders import find_recordings
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.registry import is_plain_table
from ssm_hf.formats.remembering import remembered
from ssm_hf.formats.sensor_folders import holds_channels, read_sensor_folder
from ssm_hf.formats.sensors import HOW_TO_READ, Samples, as_measured, channel_key, channel_places, read_samples
from ssm_hf.formats.spool import block_slices, blocks, spooled
from ssm_hf.formats.tables.timing import Timing
from ssm_hf.processing.cutting import RowFrames
from ssm_hf.processing.options import FeatureOptions
from ssm_hf.processing.past import Past
from ssm_hf.processing.processor import Processor
from ssm_hf.processing.rates import nominal_rate
from ssm_hf.processing.recording import Recording, as_numbers, by_name
from ssm_hf.processing.rows import Features
from ssm_hf.processing.unmeasured import LOST_SECONDS, measured_only, stay_lost, without_codes

logger = logging.getLogger(__name__)

SENSOR_RATE = 10.0
_FIRST_SAMPLES = 30_000  # Enough to tell a table's channels, rate and offsets.
_FILES_LOOKED_AT = 3
_MAX_FRAME_NUMBER = 100_000_000
# float32 keeps two digits of a signal on an offset that is this many times its size.
_LARGE_OFFSET = 1e5


@dataclass(frozen=True, kw_only=True)
class SensorProcessor(Processor):
    """A frame is one sample of each of the `channels`.

    Attributes:
        columns: The name of the "time" or "frame" column, where the user gave one.
        offsets: What is taken off each channel's level, if any is so large that float32 would lose the signal on it.
        unnamed_columns: How many columns the tables have, if they have no header.
        idle_channels: Those that never change, or hold a value only now and then. They neither die nor make a sample
            measured. None where that was not recorded: a channel can then die once it has had two values on end.
    """

    kind = "table"

    channels: tuple[str, ...]
    columns: dict[str, str] = field(default_factory=dict)
    offsets: tuple[float, ...] = ()
    unnamed_columns: int = 0
    idle_channels: tuple[str, ...] | None = None

    @classmethod
    def for_recordings(cls, paths: Sequence[Path], options: FeatureOptions) -> Self:
        samples = _read(paths[0], options, None, _FIRST_SAMPLES)
        sample_fps = nominal_rate(samples.fps) if samples.fps else options.fps
        if sample_fps is None:
            raise InputError(
                f"{paths[0]}: does not hold its frame rate. Pass it with --fps, such as --fps 30. {HOW_TO_READ}"
            )
        if options.fps and sample_fps > 0.99 * options.fps:
            sample_fps = options.fps
        _describe(samples, options)
        row_rate = options.choose_row_rate(SENSOR_RATE, sample_fps)
        processor = cls(
            fps=row_rate,
            streams=options.choose_feature_groups(_feature_groups(sample_fps / row_rate), paths[0]),
            source_fps=options.fps or sample_fps,
            precision="float32",
            channels=samples.channels,
            columns={role: options.columns[role] for role in samples.roles},
            offsets=_offsets(without_codes(samples.values, Past())),
            unnamed_columns=samples.unnamed_columns,
        )
        processor.require_source_rate(sample_fps, paths[0])
        idle = processor._find_idle_channels(paths[:: -(-len(paths) // _FILES_LOOKED_AT)], samples)
        return replace(processor, idle_channels=idle)._with_widths(np.zeros(len(samples.channels)))

    def for_file(self, path: Path) -> Processor:
        return self if is_plain_table(path) else super().for_file(path)

    def find(self, source: Path, ignore: tuple[Path, ...] = ()) -> list[Path]:
        if source.is_dir() and any("/" in name for name in self.channels):
            ignored = {path.resolve() for path in ignore}
            folders = [path for path in sorted(source.glob("**/")) if path.resolve() not in ignored]
            visible = [f for f in folders if not any(part.startswith(".") for part in f.relative_to(source).parts)]
            if found := [folder for folder in visible if holds_channels(folder, self.channels)]:
                return [folder if folder.name.strip(".") else folder.resolve() for folder in found]
        if source.is_dir() and not find_recordings(source, self.kind, ignore):
            return list(filter(is_plain_table, find_recordings(source, "pose", ignore))) or super().find(source, ignore)
        return super().find(source, ignore)

    @property
    def accepts(self) -> str:
        if self.unnamed_columns:
            return f"a sensor table of {self.unnamed_columns} columns with no header"
        return f"a sensor table with the columns {some(self.channels)}"

    @property
    def _sample_rate(self) -> float:
        return self.source_fps or self.fps

    def as_frame(self, frame: object, source: str) -> np.ndarray:
        if isinstance(frame, Mapping):
            frame = by_name(frame, self.channels, source)
        return as_measured(as_numbers(frame, source, len(self.channels)))

    def _read(self, path: Path, fps: float | None) -> AbstractContextManager[Recording]:
        assumed_fps = fps or self._sample_rate
        samples = _read(path, ReadOptions(fps, self.columns, self.channels), assumed_fps)
        self._require_alike(samples)
        values, seconds = self._in_order(samples), samples.seconds
        missing_share = sum(np.count_nonzero(np.isnan(block)) for block in blocks(values)) / values.size
        recording = self._in_memory(values, samples.fps or assumed_fps, seconds, missing_share)
        if missing_share and recording.frame_seconds is not None:
            self._name_dead_channels(path, values, recording.frame_seconds)
        origin = samples.timing.origin if samples.timing else ""
        return nullcontext(replace(recording, fps_origin=origin, frame_seconds=_frame_seconds(samples.timing, seconds)))

    def _in_order(self, samples: Samples) -> np.ndarray:
        """The values, with a column for each of the `channels` in turn."""
        order = channel_places(samples.channels)
        places = [order[channel_key(name)][0] for name in self.channels]
        values = samples.values
        return values if places == sorted(places) else spooled(block[:, places] for block in blocks(values))

    def _find_idle_channels(self, paths: Sequence[Path], first: Samples) -> tuple[str, ...]:
        """Those that are idle in each of these recordings. `first` has the samples of the first."""
        idle, fps = self._are_idle(first), self._sample_rate
        for path in paths[1:] if idle.any() else ():
            idle &= self._are_idle(_read(path, ReadOptions(None, self.columns, self.channels), fps, _FIRST_SAMPLES))
        return tuple(compress(self.channels, idle))

    def _are_idle(self, samples: Samples) -> np.ndarray:
        """A slow sensor or a marker is mostly missing, and falls silent again and again. One that dies does so once."""
        values = without_codes(self._in_order(samples), Past())
        present, changes = ~np.isnan(values), np.fmax.reduce(values) > np.fmin.reduce(values)
        seconds = np.arange(len(present)) / self._sample_rate if samples.seconds is None else samples.seconds
        present[0] = True  # A channel that starts a moment after the others has not fallen silent.
        lost = stay_lost(present, seconds, Past())
        silences = (lost[1:] & ~lost[:-1]).sum(0)
        return ~changes | ((present.mean(0) < 0.5) & (silences > 1))

    def _require_alike(self, samples: Samples) -> None:
        """A table must not be read by other columns than those that the model's were."""
        if samples.unnamed_columns not in (0, expected := self.unnamed_columns or len(self.channels)):
            raise InputError(
                f"{samples.path}: has {samples.unnamed_columns} columns and no header, but the model's or the other "
                f"files have {expected}. Give every table the same columns."
            )
        if self.columns and samples.timing is None:
            raise InputError(
                f"{samples.path}: has no column {some(map(quote, self.columns.values()))}, which times the model's or "
                "the other files. Give every table the same columns."
            )

    def _measured(self, values: np.ndarray) -> np.ndarray:
        missing = np.isnan(values)
        return ~missing.all(-1) if missing[:, :1].any() else np.ones(len(values), bool)

    def _screen(self, cut: RowFrames, past: Past) -> RowFrames:
        values = without_codes(cut.frames, past)
        present = ~np.isnan(values)
        dead = self._are_dead(present, cut.seconds, past)
        telling = present[:, self._busy] if self._busy.any() else present
        return measured_only(replace(cut, frames=values), telling.any(-1) & ~dead.any(-1))

    @cached_property
    def _busy(self) -> np.ndarray:
        """[channels] Which are not idle."""
        return np.array([name not in (self.idle_channels or ()) for name in self.channels])

    def _are_dead(self, present: np.ndarray, seconds: np.ndarray, past: Past) -> np.ndarray:
        """[samples, channels]"""
        dead = stay_lost(present, seconds, past)
        if self.idle_channels is not None:
            return dead & self._busy
        twice = present & (past.lag("was present", present.astype(float)) == 1)
        return dead & (past.hold("steady", np.where(twice, 1.0, np.nan)) == 1)

    def _name_dead_channels(self, path: Path, values: np.ndarray, seconds: np.ndarray) -> None:
        past, dead = Past(), np.zeros(len(self.channels), bool)
        for rows in block_slices(values):
            present = ~np.isnan(values[rows])
            others_go_on = present.any(-1) & (seconds[rows] > LOST_SECONDS)
            dead |= self._are_dead(present, seconds[rows], past)[others_go_on].any(0)
        if dead.any():
            names = some(compress(self.channels, dead))
            logger.warning(
                "%s: time is unscored where one of these has had no value for %g s: %s.", path, LOST_SECONDS, names
            )

    def _new_features(self, past: Past) -> Features:
        return SensorFeatures(list(self.streams), self.offsets, past)


def _feature_groups(samples_per_row: float) -> list[str]:
    """Those worth having at this rate: a row of one sample has no spread."""
    return ["level", "change", *(["spread"] if samples_per_row >= 2 else []), "missing"]


class SensorFeatures:
    """Turns the samples [channels] of one recording or live stream into rows."""

    def __init__(self, feature_groups: Sequence[str], offsets: Sequence[float], past: Past) -> None:
        self._feature_groups, self._offsets = feature_groups, np.array(offsets or 0.0)
        self._past = past

    def __call__(self, cut: RowFrames) -> dict[str, np.ndarray]:
        values = self._past.hold("values", cut.frames - self._offsets)
        level, last = cut.mean(values), values[cut.lasts]
        deviations = values - np.repeat(level, cut.lasts + 1 - cut.starts, axis=0)
        groups = {
            "level": level,
            "change": last - self._past.lag("last", last),
            "spread": np.sqrt(cut.mean(deviations**2)),
            "missing": cut.mean(np.isnan(cut.frames).astype(float)).mean(-1, keepdims=True),
        }
        return {name: np.where(np.isnan(groups[name]), 0, groups[name]) for name in self._feature_groups}


@remembered(most=1)
def _read(path: Path, options: ReadOptions, assumed_fps: float | None, most_rows: int | None = None) -> Samples:
    return (read_sensor_folder if path.is_dir() else read_samples)(path, options, assumed_fps, most_rows)


def _describe(samples: Samples, options: ReadOptions) -> None:
    logger.info("Channels (%d): %s.", len(samples.channels), some(samples.channels, 100))
    if samples.left_out and not options.channels:
        logger.warning("Left out, as labels, flags or text: %s. --channels A,B chooses.", some(samples.left_out))


def _offsets(values: np.ndarray) -> tuple[float, ...]:
    """Round numbers, so that data sets from one device agree on them."""
    offsets = []
    for channel in values.T:
        known = channel[~np.isnan(channel)]
        level = float(np.median(known)) if len(known) else 0.0
        size = np.median(np.abs(known[known != level] - level)) if (known != level).any() else np.inf
        is_large = abs(level) > size * _LARGE_OFFSET
        offsets.append(round(level, 1 - math.floor(math.log10(size * _LARGE_OFFSET))) if is_large else 0.0)
    return tuple(offsets) if any(offsets) else ()


def _frame_seconds(timing: Timing | None, seconds: np.ndarray | None) -> np.ndarray | None:
    """The time of every frame number from 0, also of those that the table skips."""
    frames = timing.frames if timing else None
    if frames is None or seconds is None or not 0 <= frames[0] <= frames[-1] < _MAX_FRAME_NUMBER:
        return seconds
    if frames[0]:
        frames, seconds = np.append(0, frames), np.append(0, seconds)
    return np.interp(np.arange(frames[-1] + 1), frames, seconds)
