"""A folder for each recording, with a table for each sensor. A channel is called "Accelerometer/x"."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ssm_hf.errors import InputError, some
from ssm_hf.formats.recording_format import ReadOptions, RecordingFormat
from ssm_hf.formats.sensors import (
    NoMeasurementsError,
    Samples,
    SampleTable,
    channel_key,
    open_samples,
    require_given_rate,
)
from ssm_hf.formats.spool import block_rows, block_slices, spooled, unload
from ssm_hf.formats.tables.sheets import TABLE_SUFFIXES
from ssm_hf.formats.tables.table import first_rows, name_key
from ssm_hf.formats.tables.timing import RATE_TOLERANCE, Timing, usual_step

_SENSOR = re.compile(
    r"(?:raw|linear|total|watch)? ?(?:acc(?:el|elerometer|eleration)?|gyr(?:o|oscope)?|mag(?:netometer)?|gravity"
    r"|baro(?:meter)?|orientation|pressure|temp(?:erature)?|ecg|eda|emg|ppg|bvp|imu|hr|heart ?rate)"
)
_NOTES = re.compile(r"(?:meta ?data|meta|readme|info|notes?|annotations?|labels?|events?|markers?|tags?|ibi)")
# A sample stands for this many of its sensor's steps. After that the sensor is missing.
_HELD_STEPS = 2.5


def sensor_files(folder: Path) -> dict[str, Path]:
    """The tables directly in a folder, by their names without the folder's."""
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.~]*")):
        suffix = next((suffix for suffix in TABLE_SUFFIXES if path.name.lower().endswith(suffix)), None)
        if suffix and path.is_file():
            own = re.escape(folder.resolve().name)
            name = re.sub(rf"^{own}[-_. ]+(?=.)|(?<=.)[-_. ]+{own}$", "", path.name[: -len(suffix)])
            if not _NOTES.fullmatch(name_key(name)) and files.setdefault(name, path) != path:
                raise InputError(f"{path}: and {files[name].name} are both the sensor {name!r}. Move one of them.")
    return files


def recording_folders(tables: Iterable[Path]) -> list[Path]:
    """The folders of these tables, if each is one recording: their files' names repeat, or are those of sensors."""
    tables = [path for path in tables if not _NOTES.fullmatch(name_key(path.name.partition(".")[0]))]
    folders = sorted({path.parent for path in tables})
    repeated = max(Counter(path.name for path in tables).values(), default=0) > 1
    if repeated or any(sum(bool(_SENSOR.fullmatch(name_key(n))) for n in sensor_files(f)) > 1 for f in folders):
        return [folder for folder in folders if not set(folder.parents) & set(folders)]
    return []


def holds_channels(folder: Path, channels: Sequence[str]) -> bool:
    """Whether a folder has the table of some sensor that these channels name."""
    wanted = {channel_key(name.partition("/")[0]) for name in channels if "/" in name}
    return bool(wanted) and not wanted.isdisjoint(map(channel_key, sensor_files(folder)))


def read_sensor_folder(
    folder: Path, options: ReadOptions, assumed_fps: float | None = None, most_rows: int | None = None
) -> Samples:
    """As `read_samples`. The samples are those of the fastest sensor, each with the others' latest values."""
    files = sensor_files(folder)
    wanted = _wanted(folder, files, options.channels)
    tables, left_out = {}, []
    for name, channels in wanted.items():
        try:
            if len(first_rows(files[name], 3)) < 2:
                raise NoMeasurementsError(f"{files[name]}: holds no measurements.")
            tables[name] = open_samples(files[name], replace(options, channels=channels), most_rows)
        except NoMeasurementsError:
            if options.channels:
                raise
            left_out.append(files[name].name)
    if not tables:
        raise InputError(f"{folder}: holds no table of measurements.")
    sensors = _timed(tables, options.fps or assumed_fps)
    joined = _joined(folder, list(sensors.values()), whole=most_rows is None)
    require_given_rate(joined, options.fps)
    if len(sensors) == 1 and not (options.channels and _names_sensor(options.channels[0], files)):
        return joined
    names = [f"{name}/{channel}" for name, samples in sensors.items() for channel in samples.channels]
    left_out += [f"{name}/{column}" for name, samples in sensors.items() for column in samples.left_out]
    return replace(joined, channels=tuple(names), left_out=tuple(left_out))


def _names_sensor(channel: str, files: Iterable[str]) -> bool:
    return channel_key(channel.partition("/")[0]) in map(channel_key, files)


def _wanted(folder: Path, files: Mapping[str, Path], channels: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The channels to read from each file; none stands for all."""
    if not channels or (len(files) == 1 and not _names_sensor(channels[0], files)):
        return dict.fromkeys(files, tuple(channels))
    if lacking := [name for name in channels if not _names_sensor(name, files)]:
        raise InputError(
            f"{folder}: has the tables {some(files)}, but the model, the other folders or --channels need "
            f"{some(lacking)}. Name a channel as TABLE/COLUMN, and give every folder the same tables."
        )
    names, wanted = {channel_key(name): name for name in files}, defaultdict(list)
    for sensor, _, column in (channel.partition("/") for channel in channels):
        wanted[names[channel_key(sensor)]].append(column)
    return {name: tuple(columns) if all(columns) else () for name, columns in wanted.items()}


def _timed(tables: Mapping[str, SampleTable], fps: float | None) -> dict[str, Samples]:
    """`fps` is the fastest sensor's. Clocks that name no unit are taken to share one."""
    clocks = {name: table.clocks.best for name, table in tables.items()}
    steps = {name: usual_step(c.ticks) for name, c in clocks.items() if c and c.role == "time" and not c.unit_seconds}
    shares = {name: min(steps.values()) / step for name, step in steps.items()}
    sensors = {name: table.timed(fps and fps * shares.get(name, 1)) for name, table in tables.items()}
    for name, samples in sensors.items():
        if samples.timing is None and len(sensors) > 1:
            if fps is None:
                raise InputError(f"{samples.path}: holds no times. Give it a column 'time (s)', or pass --fps.")
            sensors[name] = replace(samples, timing=Timing(np.arange(len(samples.values)) / fps))
    return sensors


def _joined(folder: Path, sensors: Sequence[Samples], whole: bool) -> Samples:
    if len(sensors) == 1:
        return sensors[0]
    timings = [samples.timing for samples in sensors if samples.timing]
    if whole:
        _require_one_time(sensors, timings)
    steps = [usual_step(timing.seconds) for timing in timings]
    order, zero = np.argsort(np.round(np.log(steps), 1), kind="stable"), min(t.start_seconds for t in timings)
    times = [np.round(timing.seconds + (timing.start_seconds - zero), 6) for timing in timings]
    seconds = times[order[0]]
    for at in order[1:]:  # Where the fastest sensor pauses, the next gives the times.
        seconds = np.union1d(seconds, times[at][_latest(seconds, times[at], steps[order[0]]) < 0])

    def joined_values() -> Iterator[np.ndarray]:
        for rows in block_slices(seconds, block_rows(sensors[order[0]].values)):
            columns = []
            for samples, own, step in zip(sensors, times, steps, strict=True):
                latest = _latest(own, seconds[rows], step)
                columns.append(np.where(latest[:, None] < 0, np.nan, samples.values[latest]))
                unload(samples.values)
            yield np.hstack(columns)

    fastest = timings[order[0]]
    timing = Timing(seconds, zero, fastest.keeps_zero, fastest.origin)
    roles = tuple(dict.fromkeys(role for samples in sensors for role in samples.roles))
    return Samples(folder, (), spooled(joined_values()), timing, (), roles, sum(s.unnamed_columns for s in sensors))


def _latest(own: np.ndarray, seconds: np.ndarray, step: float) -> np.ndarray:
    """For each time, the last of a sensor's samples that is neither later nor stale; -1 for none."""
    latest = np.searchsorted(own, seconds, side="right") - 1
    return np.where(seconds - own[latest] <= _HELD_STEPS * step, latest, -1)


def _require_one_time(sensors: Sequence[Samples], timings: Sequence[Timing]) -> None:
    spans = [(timing.start_seconds, timing.start_seconds + timing.seconds[-1]) for timing in timings]
    longest = int(np.argmax(np.diff(spans)))
    first, last = spans[longest]
    guessed = not all(timing.origin for timing in timings)
    for samples, (start, end) in zip(sensors, spans, strict=True):
        if start > last or end < first or (guessed and (end - start) * RATE_TOLERANCE < last - first):
            raise InputError(
                f"{samples.path}: runs from {start:.1f} to {end:.1f} s, but {sensors[longest].path.name} from "
                f"{first:.1f} to {last:.1f} s. Give a recording's tables time columns with one zero, or choose "
                "tables with --channels."
            )


FORMAT = RecordingFormat("table", (), read_sensor_folder)
