"""EPIC-Kitchens-100: its annotations, with its videos, RULSTM's LMDBs or features in the LSTR layout."""

from ssm_hf.description import Description
from ssm_hf.errors import InputError, some
from ssm_hf.formats.annotations.epic_kitchens import GAP_SECONDS, has_epic_files, read_epic
from ssm_hf.formats.benchmark_files import NearbyFiles, read_durations
from ssm_hf.preparing.data_info import optional_info
from ssm_hf.preparing.feature_folders import JoinedFeatures
from ssm_hf.preparing.layouts.lstr import TARGETS, stored_labels
from ssm_hf.preparing.segment_targets import (
    VIDEO_OPTIONS,
    annotated_splits,
    marked_recordings,
    open_rows,
    require_true_rate,
    whole_rows,
)
from ssm_hf.preparing.source import Collection, Layout, Source
from ssm_hf.shards.row_labels import RowLabels

STATED_ROW_RATE = 4.0
_COLUMNS = ["id", "video", "split", "row", "action", "verb", "noun", "unseen", "tail_verb", "tail_noun", "tail_action"]


def _annotation_files(source: Source) -> NearbyFiles | None:
    return source.benchmark_files(r"epic_100_.*|(training|validation)\.csv", has_epic_files)


def _recognises(source: Source) -> bool:
    """Also a folder that lacks the annotations which it needs, so that the error can ask for them."""
    options = source.options
    by_segment = options.recipe is not None and options.recipe.metric == "top5_recall"
    return _annotation_files(source) is not None or by_segment or (source.has_lmdb and not options.labels)


def _read(source: Source) -> Collection:
    folder, options, notes, files = source.path, source.options, source.notes, _annotation_files(source)
    if files is None:
        raise InputError(
            f"{options.labels or folder}: has no EPIC-Kitchens annotations, which give the segments to score. Give "
            "--labels the folder of the official CSV files, or of RULSTM's."
        )
    annotations = read_epic(files, options.labels or folder)
    if annotations.missing_subsets:
        notes.add(f"No list was found for the subsets {some(annotations.missing_subsets)}; they will not be scored.")
    info = optional_info(folder, (options.recipe.data_set if options.recipe else None) or "EK100")
    info = info if source.has_features else None
    row_rate = options.fps or (info.fps if info else None) or STATED_ROW_RATE
    wanted_rate = options.row_rate or row_rate
    if source.has_lmdb and options.fps:
        raise InputError("--fps: RULSTM's LMDBs always hold 30 frames a second. Use --rate for the rows to make.")
    segments, durations = annotations.segments, read_durations(files)
    features, _ = open_rows(source, segments["video"], wanted_rate)
    if features.from_frames:
        row_rate = wanted_rate

    labelled = segments[segments["split"] != "challenge"]
    splits = info.splits() if info else annotated_splits(labelled, features, notes)
    if unknown := sorted(set(splits) - set(labelled["video"])):
        raise InputError(f"{options.labels or folder}: has no segments of the videos {some(unknown)}.")
    if (folder / TARGETS).is_dir() and isinstance(features, JoinedFeatures):
        # The segments are placed by time even here, so a wrong rate would let predictions see into the gap.
        require_true_rate(features, {video: features.rows(video) for video in splits}, labelled, row_rate, durations)
        classes = len(annotations.classes)
        recordings = [
            features.recording(video, stored_labels(folder, video, classes, features), split)
            for video, split in splits.items()
        ]
    else:
        recordings = marked_recordings(features, splits, labelled, row_rate, durations, notes)

    challenge = set(segments["video"][segments["split"] == "challenge"])
    present = sorted(challenge & features.names)
    if missing := sorted(challenge - features.names):
        notes.add(f"{len(missing)} challenge videos have no features, and a submission needs them: {some(missing)}.")
    recordings += [
        features.recording(video, RowLabels.unlabelled(features.rows(video)), "challenge") for video in present
    ]
    features.note_unused({*splits, *present}, "the benchmark does not use", notes)

    segments = segments.assign(row=whole_rows(segments["start"] - GAP_SECONDS, wanted_rate) - 1)
    description = features.described(Description(annotations.classes, row_rate, {}, 0, factors=annotations.factors))
    return Collection(description, recordings, segments[_COLUMNS])


LAYOUT = Layout("EPIC-Kitchens' annotations", _recognises, _read, ("labels", "streams", *VIDEO_OPTIONS), recipe="ek100")
