"""Finding the channels that repeat the labels. A model that was given one would look perfect, and be useless live.

A copy, whether as 0/1, one-hot or codes, holds still and steps where bouts begin and end, perhaps all a little early
or late. A sensor that only predicts the labels well also moves at other times, or answers after a delay that varies.
"""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import UNSCORED_LABEL, Segment
from ssm_hf.preparing.source import Source
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.processing.processor import Processor
from ssm_hf.processing.recording import Frames
from ssm_hf.processing.sensors import SensorProcessor
from ssm_hf.shards.label_table import BOUT, LABELS, WATCHED
from ssm_hf.shards.store import Shards

MAX_SHIFT_SECONDS = 2.0
_TOLERANCE_SECONDS = 0.1
_SHARE = 0.8  # Of the steps that must be at edges, and of a class's edges that must have a step.
_MOST_STEPS_A_SAMPLE = 1 / 3
_MOST_CODES = 64
_ROUNDINGS_SECONDS = (60, 30, 10, 5, 1, 0.5, 0.25, 0.2)
_CHANCE_EDGES = 6  # One of many values could meet fewer edges by chance.


@dataclass(frozen=True)
class _Steps:
    """Where one channel changes in the scored time of one recording: `values` [n, 2] are those before and after."""

    seconds: np.ndarray
    values: np.ndarray
    first_value: float


@dataclass(frozen=True)
class _Bouts:
    """One recording's bouts [n, 2] by label, and the `edges` of them that a channel could show."""

    spans: dict[str, np.ndarray]
    edges: dict[str, np.ndarray]
    tolerance_seconds: float


def channels_to_keep(
    processor: Processor, paths: Mapping[str, Path], readings: Iterable[Mapping[str, Sequence[Segment]]], source: Source
) -> tuple[str, ...]:
    """The channels less those that repeat any of these labels; none if all may stay, or the user chose them."""
    if source.options.channels or not isinstance(processor, SensorProcessor):
        return ()

    def pieces(name: str) -> Iterator[Frames]:
        with processor.open(paths[name], source.options.fps) as recording:
            yield from recording.pieces

    channels, places = processor.channels, set[int]()
    for segments in readings:
        # The last recording comes first because it is still at hand.
        places.update(label_copies((partial(pieces, name), segments[name]) for name in reversed(list(segments))))
    if not (copies := [channels[at] for at in sorted(places)]):
        return ()
    cause = f"{some(map(quote, copies))} repeat{'s' * (len(copies) == 1)} the labels"
    mend = f"To keep a real sensor or a simulated signal, pass --channels {shlex.quote(','.join(channels))}."
    if len(copies) == len(channels):
        raise InputError(f"{paths[next(iter(segments))]}: {cause}, and there is no other channel. {mend}")
    source.notes.add(f"Not taken as input: {cause}. {mend}")
    return tuple(name for name in channels if name not in copies)


def refuse_copies_of_added_labels(shards: Shards) -> None:
    """`prepare` could not compare the channels with labels that came after it."""
    arguments, added = shards.prepare_arguments or {}, any(line.added for own in shards.lines.values() for line in own)
    processor = stored_processor(shards.description) if added and not arguments.get("channels") else None
    if not isinstance(processor, SensorProcessor):
        return

    def pieces(path: Path) -> Iterator[Frames]:
        with processor.open(path, arguments.get("fps")) as recording:
            yield from recording.pieces

    paths = {each.name: Path(shards.origin(each).path or "") for each in shards.videos}
    places = label_copies(
        (partial(pieces, path), _as_segments(shards, name))
        for name, path in paths.items()
        if path.name and path.exists()
    )
    if copies := [processor.channels[at] for at in places]:
        raise InputError(
            f"{shards.name}: {some(map(quote, copies))} repeat{'s' * (len(copies) == 1)} the labels. Prepare it again "
            "with --overwrite, and name the real measurements with --channels."
        )


def _as_segments(shards: Shards, name: str) -> list[Segment]:
    """The bouts, and as unscored all time that was not watched."""
    lines = shards.lines[name]
    watched = sorted((line.start, line.end) for line in lines if line.kind == WATCHED)
    edges = np.r_[0, np.ravel(watched), np.inf].reshape(-1, 2)
    unwatched = [(start, end, UNSCORED_LABEL) for start, end in edges.tolist() if start < end]
    bouts = [(line.start, line.end, str(line.label)) for line in lines if line.kind == BOUT]
    return [Segment(name, *each, LABELS, 0) for each in (*bouts, *unwatched)]


def label_copies(recordings: Iterable[tuple[Callable[[], Iterable[Frames]], Sequence[Segment]]]) -> list[int]:
    """The places of such channels. Recordings give their pieces when called, for as long as some channel is still."""
    steps: dict[int, list[_Steps]] | None = None
    bouts, times, offset = list[_Bouts](), list[float](), 0.0
    for pieces, segments in recordings:
        samples, changes = 0, np.zeros(1, np.int64)
        for seconds, _, changed in _changes(pieces(), slice(None)):
            samples, changes = samples + len(seconds), changes + np.count_nonzero(changed.T.copy(), axis=1)
        if not samples:
            continue
        steps = {channel: [] for channel in range(len(changes))} if steps is None else steps
        steps = {channel: own for channel, own in steps.items() if changes[channel] <= _MOST_STEPS_A_SAMPLE * samples}
        if not steps:
            return []
        # Recordings go on one clock, too far apart for any shift to bridge.
        unscored = _spans((s for s in segments if s.label == UNSCORED_LABEL), offset)
        seconds, found = _find_steps(pieces(), list(steps), unscored, offset)
        for own, new in zip(steps.values(), found, strict=True):
            own.append(new)
        bouts.append(_find_bouts(seconds, segments, unscored, offset))
        times += [time for s in segments if s.is_action for time in (s.start, s.end) if time < seconds[-1] - offset]
        offset = seconds[-1] + 10 * (MAX_SHIFT_SECONDS + bouts[-1].tolerance_seconds + max(_ROUNDINGS_SECONDS))
    # Times that were all rounded, say to whole seconds, may each lie half of that from the channel's step.
    rounding = next((unit for unit in _ROUNDINGS_SECONDS if _are_multiples(np.array(times), unit)), 0)
    rounded = [replace(own, tolerance_seconds=own.tolerance_seconds + rounding / 2) for own in bouts]
    return [
        at
        for at, own in (steps or {}).items()
        if _follows_edges(own, bouts) or _names_clips(own, bouts) or (rounding and _follows_edges(own, rounded))
    ]


def _are_multiples(seconds: np.ndarray, unit: float) -> bool:
    return len(seconds) >= _CHANCE_EDGES and np.allclose(seconds / unit, np.round(seconds / unit), rtol=0, atol=1e-6)


def _spans(segments: Iterable[Segment], offset: float) -> np.ndarray:
    """[n, 2] in order, with those that touch joined."""
    joined: list[list[float]] = []
    for start, end in sorted((segment.start, segment.end) for segment in segments):
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    return np.reshape(joined, (-1, 2)) + offset


def _inside(seconds: np.ndarray, spans: np.ndarray, margin: float = 0.0) -> np.ndarray:
    """Which times lie in a span that is widened by the margin."""
    return np.searchsorted(spans[:, 0] - margin, seconds, "right") > np.searchsorted(spans[:, 1] + margin, seconds)


def _changes(pieces: Iterable[Frames], channels: slice | list[int]) -> Iterator[tuple[np.ndarray, ...]]:
    """Each piece's measured times [n], its values [1 + n, channels] from the one before it, and which of them changed.

    A missing value is a value: it may stand for the background.
    """
    before = None
    for piece in pieces:
        own = piece if piece.measured.all() else piece[piece.measured]
        if len(own.seconds):
            values = own.values[:, channels]
            values = np.concatenate([values[:1] if before is None else before, values])
            values[np.isnan(values)] = np.inf
            before = values[-1:]
            yield own.seconds, values, values[1:] != values[:-1]


def _find_steps(
    pieces: Iterable[Frames], channels: list[int], unscored: np.ndarray, offset: float
) -> tuple[np.ndarray, list[_Steps]]:
    """The measured times, and the steps of each of these channels."""
    times, firsts, found = [], [], [list[np.ndarray]() for _ in channels]
    for seconds, values, changed in _changes(pieces, channels):
        times.append(seconds + offset)
        firsts.append(values[0].copy())
        for place, own in enumerate(found):
            at = np.flatnonzero(changed[:, place])
            at = at[~_inside(times[-1][at], unscored, _TOLERANCE_SECONDS)]
            own.append(np.column_stack([times[-1][at], values[at, place], values[at + 1, place]]))
    steps = zip(map(np.concatenate, found), firsts[0], strict=True)
    return np.concatenate(times), [_Steps(own[:, 0], own[:, 1:], float(first)) for own, first in steps]


def _find_bouts(seconds: np.ndarray, segments: Sequence[Segment], unscored: np.ndarray, offset: float) -> _Bouts:
    by_label = defaultdict(list)
    for segment in segments:
        if segment.is_action:
            by_label[segment.label].append(segment)
    spans = {label: _spans(own, offset) for label, own in by_label.items()}
    edges = {}
    for label, own in spans.items():
        times = own.ravel()[~_inside(own.ravel(), unscored, _TOLERANCE_SECONDS)]
        # An edge shows at the next sample, which after a gap is much later.
        at = np.searchsorted(seconds, times)
        edges[label] = seconds[at[(at > 0) & (at < len(seconds))]]
    step = float(np.median(np.diff(seconds))) if len(seconds) > 1 else 0.0
    return _Bouts(spans, edges, max(_TOLERANCE_SECONDS, step) + step / 2)


def _follows_edges(steps: Sequence[_Steps], bouts: Sequence[_Bouts]) -> bool:
    """The whole channel follows the labels, or one of its codes does, since it may have codes that nobody annotated."""
    # A recording in which the column was left unfilled says nothing either way.
    moving = [(own, their) for own, their in zip(steps, bouts, strict=True) if len(own.seconds)]
    labels = {label for _, their in moving for label in their.edges}
    if not labels:
        return False
    seconds, values = np.concatenate([own.seconds for own, _ in moving]), np.concatenate([o.values for o, _ in moving])
    edges = {label: np.concatenate([b.edges[label] for _, b in moving if label in b.edges]) for label in labels}
    every_edge, tolerance = np.sort(np.concatenate([*edges.values()])), max(b.tolerance_seconds for b in bouts)
    if (shift := _common_shift(seconds, every_edge, tolerance)) is not None:
        # The column of a label that was merged into another meets only some of that class's edges, but each once.
        met = (_distances(np.unique(every_edge), seconds - shift) <= tolerance).sum()
        is_part = bool(met >= max(_CHANCE_EDGES, _SHARE * len(seconds)))
        return is_part or any(_covers(seconds - shift, own, tolerance, 2) for own in edges.values())

    codes = np.unique(values)
    for code in codes if len(codes) <= _MOST_CODES else ():
        own = seconds[(values == code).any(axis=1)]
        if len(own) < _CHANCE_EDGES or (shift := _common_shift(own, every_edge, tolerance)) is None:
            continue
        for label in (label for label in labels if _covers(own - shift, edges[label], tolerance, _CHANCE_EDGES)):
            spans = np.concatenate([b.spans[label] for _, b in moving if label in b.spans])
            lasting = spans[np.diff(spans)[:, 0] > 2 * tolerance]
            # A sensor that rests at one value between the bouts still moves within them.
            if _inside(seconds - shift, lasting, -tolerance).sum() <= (1 - _SHARE) * len(own):
                return True
    return False


def _common_shift(steps: np.ndarray, edges: np.ndarray, tolerance: float) -> float | None:
    """How much later than the edges nearly all steps come, if they do so far more than at other shifts."""
    if not len(edges) or _SHARE * len(steps) > 2 * len(edges):
        return None
    shifts = np.arange(-MAX_SHIFT_SECONDS, MAX_SHIFT_SECONDS + 1e-6, _TOLERANCE_SECONDS / 4)
    distances = (_distances(steps - shift, edges) for shift in shifts)
    shares, closeness = np.transpose([((d <= tolerance).mean(), -np.minimum(d, tolerance).mean()) for d in distances])
    best = int(closeness.argmax())
    astray = np.add.outer(steps - shifts[best], tolerance * np.array([-11, -7, -4, 4, 7, 11]))
    chance = np.mean(_distances(astray.ravel(), edges) <= tolerance)
    return float(shifts[best]) if shares[best] - chance > _SHARE * (1 - chance) else None


def _covers(steps: np.ndarray, edges: np.ndarray, tolerance: float, fewest: int) -> bool:
    return bool((_distances(edges, steps) <= tolerance).sum() >= max(fewest, _SHARE * len(edges)))


def _distances(seconds: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From each time to the nearest of the others, which are in order."""
    padded = np.concatenate([[-np.inf], others, [np.inf]])
    after = np.searchsorted(padded, seconds)
    return np.minimum(padded[after] - seconds, seconds - padded[after - 1])


def _names_clips(steps: Sequence[_Steps], bouts: Sequence[_Bouts]) -> bool:
    """Where each recording shows one activity, a copy never moves, and has one value for each."""
    if any(len(own.seconds) for own in steps):
        return False
    pairs = {(own.first_value, frozenset(their.spans)) for own, their in zip(steps, bouts, strict=True)}
    values, labels = ({pair[side] for pair in pairs} for side in (0, 1))
    return 1 < len(values) <= len(labels) == len(pairs) < len(steps)
