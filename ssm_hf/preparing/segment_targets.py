"""Targets from the benchmarks' segments, by their rule: rows floor(rate × start) up to ceil(rate × end)."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, some
from ssm_hf.preparing.benchmark_videos import BenchmarkVideos
from ssm_hf.preparing.feature_folders import JoinedFeatures, open_features
from ssm_hf.preparing.source import Source
from ssm_hf.processing.video.processor import VIDEO_RATE
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Notes
from ssm_hf.shards.writer import LabelledRecording

# Keeps a time such as 0.3 s, which binary fractions miss, on the row boundary that it stands for.
_TOLERANCE_ROWS = 1e-6
_ENOUGH_VIDEOS = 20
INCOMPLETE = "so scores will not compare with published ones"
VIDEO_OPTIONS = ("encoder", "follow", "animals")

BenchmarkRows = JoinedFeatures | BenchmarkVideos


def whole_rows(seconds: np.ndarray | pd.Series, row_rate: float) -> np.ndarray:
    """How many rows have ended by these times."""
    return np.floor(np.asarray(seconds) * row_rate + _TOLERANCE_ROWS).astype(np.int64)


def open_rows(source: Source, wanted: Iterable[str], feature_rate: float) -> tuple[BenchmarkRows, float]:
    """The source's ready-made features, which have this rate, or else its videos. Returns the rows' rate too."""
    options = source.options
    if source.has_features:
        options.refuse("ready-made features", *VIDEO_OPTIONS)
        return open_features(source.path, options.streams, options.recipe, feature_rate), feature_rate
    row_rate = options.row_rate or VIDEO_RATE
    return BenchmarkVideos(source, wanted, row_rate), row_rate


def annotated_splits(segments: pd.DataFrame, features: BenchmarkRows, notes: Notes) -> dict[str, str]:
    """The split of each annotated video that has features."""
    pairs = segments[["video", "split"]].drop_duplicates()
    for video in pairs["video"][pairs["video"].duplicated()][:1]:
        raise InputError(f"{video}: is annotated in two splits. Keep this video in one.")
    splits = dict(zip(pairs["video"], pairs["split"], strict=True))
    if missing := sorted(set(splits) - features.names):
        if len(missing) == len(splits):
            raise InputError(f"{features.path}: holds none of the annotated videos, such as {missing[0]}.")
        notes.add(f"Left out {len(missing)} annotated videos that have no features, {INCOMPLETE}: {some(missing)}.")
    return {video: split for video, split in splits.items() if video in features.names}


def marked_recordings(
    features: BenchmarkRows,
    splits: Mapping[str, str],
    segments: pd.DataFrame,
    row_rate: float,
    durations: Mapping[str, float],
    notes: Notes,
) -> list[LabelledRecording]:
    """Recordings whose rows are marked by `segments`, which has video, start and end (seconds), and action."""
    rows = {video: features.rows(video) for video in splits}
    segments = segments[segments["video"].isin(list(rows))]
    if isinstance(features, JoinedFeatures):
        require_true_rate(features, rows, segments, row_rate, durations)
    first = whole_rows(segments["start"], row_rate)
    stop = np.maximum(-whole_rows(-segments["end"], row_rate), first + 1)
    length = segments["video"].map(rows).to_numpy()
    _note(segments["video"][first >= length], "Left out {} segments that start after their video's end", notes)
    _note(segments["video"][(first < length) & (stop > length + 1)], "Clipped {} segments at their video's end", notes)

    spans: dict[str, list[tuple[int, int, int]]] = {video: [] for video in rows}
    for video, *span in zip(segments["video"], first, stop, segments["action"], strict=True):
        spans[video].append(tuple(span))
    return [
        features.recording(video, RowLabels.from_spans(rows[video], spans[video]), split)
        for video, split in splits.items()
    ]


def require_true_rate(
    features: JoinedFeatures,
    rows: Mapping[str, int],
    segments: pd.DataFrame,
    row_rate: float,
    durations: Mapping[str, float],
) -> None:
    """Refuse features whose true rate is not `row_rate`: some released ones have 5 rows a second where 4 are stated."""
    fix = "Labels would fall on the wrong rows. Pass the true rate with --fps, or use ready-made target_perframe files."
    for video, count in rows.items():
        seconds = durations.get(video, 0)
        if seconds > 0 and abs(count / row_rate - seconds) > 1 + 0.02 * seconds:
            raise InputError(
                f"{features.groups[0].place(video)}: {count} rows in {seconds:g} s is {count / seconds:.2f} rows a "
                f"second, not {row_rate:g}. {fix}"
            )
    ends = segments.groupby("video")["end"].max()
    ends = ends[[video in rows and video not in durations for video in ends.index]]
    if features.from_frames or len(ends) < _ENOUGH_VIDEOS:
        return
    # Without durations the annotations stand in: in both benchmarks, a tenth of the videos are in action to the end.
    reach = np.quantile(ends * row_rate / ends.index.map(rows), 0.9)
    if not 0.87 < reach < 1.1:
        raise InputError(
            f"{features.groups[0].path}: judged by where the annotations end, these features have about "
            f"{row_rate / max(reach, 1e-3):.1f} rows a second, not {row_rate:g}. {fix} "
            f"If {row_rate:g} is right, put a durations.csv of video and seconds with the annotations."
        )


def _note(videos: pd.Series, message: str, notes: Notes) -> None:
    if len(videos):
        counts = some(f"{video} ({count})" for video, count in videos.value_counts().items())
        notes.add(f"{message.format(len(videos))}: {counts}.")
