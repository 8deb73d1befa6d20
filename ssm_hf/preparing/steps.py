"""What is done to the videos of every layout: their splits, whether their classes overlap, and their rate."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import Segment
from ssm_hf.preparing.grouping import placed
from ssm_hf.preparing.marking import first_overlap
from ssm_hf.preparing.source import Collection, Source
from ssm_hf.shards.writer import LabelledVideo


def settled(collection: Collection, source: Source) -> Collection:
    for step in (placed, _with_overlap_decided, _resampled, _with_one_class_a_row):
        collection = step(collection, source)
    return collection


def _with_overlap_decided(collection: Collection, source: Source) -> Collection:
    """Classes are detected independently if two ever hold at once, for longer than their times are uncertain."""
    description, recipe = collection.description, source.options.recipe
    multi_label = recipe.multi_label if recipe else None
    for video in collection.videos if multi_label is None else ():
        if collection.timed_bouts is not None:
            pair = first_overlap(collection.timed_bouts[video.name])
        else:
            # One shared row is only where two segments meet.
            pair = first_overlap(_bouts_in_rows(video, description), margin_seconds=1.5 / description.fps)
        if pair is not None:
            multi_label = True
            source.notes.add(
                f"Labels overlap, first {quote(pair[0].label)} and {quote(pair[1].label)} at {pair[1].start:g} s "
                f"in {video.name}; each is detected on its own."
            )
            break
    return replace(collection, description=replace(description, multi_label=bool(multi_label)))


def _bouts_in_rows(video: LabelledVideo, description: Description) -> Iterator[Segment]:
    fps, actions = description.fps, set(description.action_classes)
    for start, stop, label in video.labels.spans().tolist():
        if label in actions:
            yield Segment(video.name, start / fps, stop / fps, description.classes[label], video.name, start)


def _resampled(collection: Collection, source: Source) -> Collection:
    """Each new row is the last old row that has ended when it ends."""
    fps, rate = collection.description.fps, source.options.made_rate
    if rate is None or math.isclose(rate, fps):
        return collection
    if rate > fps:
        raise InputError(f"The features have {fps:g} rows a second, so {rate:g} cannot be made. Pass --rate {fps:g}.")
    source.notes.add(f"Reduced {fps:g} rows a second to {rate:g}; --rate {fps:g} keeps them all.")
    videos = []
    for video in collection.videos:
        ends = np.arange(1, math.floor(video.labels.rows * rate / fps + 1e-9) + 1) * fps / rate
        kept = np.floor(ends + 1e-9).astype(np.int64) - 1
        features = partial(_take, video.features, kept)
        measured = None if video.measured is None else video.measured[kept]
        videos.append(replace(video, features=features, labels=video.labels.take(kept), measured=measured))
    return replace(collection, description=replace(collection.description, fps=rate), videos=videos)


def _with_one_class_a_row(collection: Collection, source: Source) -> Collection:
    """Exclusive bouts can meet within a row. A recipe that makes overlapping classes exclusive keeps its targets."""
    description, recipe = collection.description, source.options.recipe
    if description.multi_label or (recipe and recipe.multi_label is not None):
        return collection
    videos, lost = [], []
    for video in collection.videos:
        labels, hidden = video.labels.exclusive(description.background_class, description.ignored_class)
        lost += [f"{quote(description.classes[i])} at {row / description.fps:g} s in {video.name}" for row, i in hidden]
        videos.append(replace(video, labels=labels))
    if lost:
        source.notes.add(f"Left out bouts whose only row another class took; a higher --rate parts them: {some(lost)}.")
    return replace(collection, videos=videos)


def _take(features: Callable[[], np.ndarray], rows: np.ndarray) -> np.ndarray:
    return features()[rows]
