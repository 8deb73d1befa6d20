"""Shards with their rows made anew as a model needs them: in its version of the features, or for its skeleton."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError, some
from ssm_hf.processing.cache import fingerprint
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.processing.pose.processor import PoseProcessor
from ssm_hf.processing.processor import Processor
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.store import Shards, StoredRecording

logger = logging.getLogger(__name__)


class Remade(Shards):
    """Makes each recording's rows from its tracks, or else from its own file, when they are first asked for."""

    def __init__(self, stored: Shards, processor: Processor) -> None:
        vars(self).update(stored.__getstate__())
        self.description = replace(stored.description, extractor=processor.extractor, streams=processor.streams)
        self._stored, self._processor, self._digests, self._made = stored, processor, {}, dict[str, Rows]()

    def features(self, recording: StoredRecording, start: int = 0, stop: int | None = None) -> np.ndarray:
        return self.rows(recording).features[start:stop]

    def measured(self, recording: StoredRecording) -> np.ndarray:
        return self._stored.measured(recording)

    def rows(self, recording: StoredRecording) -> Rows:
        if recording.name not in self._made:
            self._made[recording.name] = self._make(recording)
        return self._made[recording.name]

    def _make(self, recording: StoredRecording) -> Rows:
        origin, processor = self.origin(recording), self._processor
        if isinstance(processor, PoseProcessor) and (tracks := self.tracks(recording)):
            times, tracks = self.times(recording), replace(tracks, path=Path(self.name, recording.name))
            return processor.rows_of_tracks(tracks, times.frame_seconds, times.source_fps)
        path = Path(origin.path) if origin.path else None
        if path is None or not path.exists() or fingerprint(path, origin.cage) != recording.fingerprint:
            raise InputError(
                f"{self.name}: the model needs version {processor.version} of the features, which is made from the "
                f"recordings, but {path or recording.name} is not at hand as it was. Prepare them again here."
            )
        fps = (self.prepare_arguments or {}).get("fps")
        return processor.process_cages(path, fps, only=[origin.cage])[origin.cage]


def in_version_of(model: Description, shards: Shards) -> Shards:
    """For scoring a model."""
    own = shards.description
    differences = model.feature_differences(own)
    if _can_be_remade(model, shards) and model.fps == own.fps and (differences or model.streams != own.streams):
        logger.info("The model has other pose features, which are made anew from the tracks.")
        return Remade(shards, stored_processor(model))
    if differences.keys() - {"pixels"} != {"version"}:
        return shards
    settings = {key: ours for key, (ours, _) in differences.items()}
    logger.info("The model has version %s of the features, which is made anew.", settings["version"])
    return Remade(shards, replace(stored_processor(own), streams=model.streams, **settings))


def in_skeleton_of(model: Description, shards: Shards, renamed: Mapping[str, str]) -> Shards:
    """For fine-tuning a pose model: rows in which each column means what it did, as far as the points are shared.

    Unless names are given, that is done only if it changes no choice of `prepare`, and keeps half of the keypoints.
    """
    if renamed:
        stored_processor(model).with_keypoints(renamed, "--from")
    if not _can_be_remade(model, shards):
        if renamed:
            raise InputError(f"--keypoints: {shards.name} holds no pose tracks. Prepare it from the pose files.")
        return shards
    ours, theirs = stored_processor(model), stored_processor(shards.description)
    tracks = shards.tracks(shards.videos[0])
    assert isinstance(ours, PoseProcessor) and isinstance(theirs, PoseProcessor) and tracks is not None
    ours = replace(ours.with_keypoints(renamed, "--from"), fps=theirs.fps, source_fps=theirs.source_fps)
    ours = ours.for_tracks(tracks)
    if mistyped := [name for model_name, name in ours.renamed.items() if renamed and model_name in ours.absent]:
        raise InputError(f"--keypoints: {shards.name} has no {some(mistyped)}, but {some(tracks.skeleton.names, 40)}.")
    if not renamed and ((shards.prepare_arguments or {}).get("keypoints") or not ours.can_stand_for(theirs)):
        if set(ours.skeleton.names) != set(theirs.skeleton.names):
            logger.info("The skeletons differ. If they share points under other names, give --keypoints MODEL=FILE.")
        return shards
    if (ours := ours.in_order_of(theirs)) == theirs:
        return shards
    lacking = f", without {some(ours.absent)}" * bool(ours.absent)
    logger.info("The rows are made as the model's are: %s of %s%s.", some(ours.streams), ours.skeleton, lacking)
    return Remade(shards, ours)


def _can_be_remade(model: Description, shards: Shards) -> bool:
    are_pose = all(each.extractor and stored_processor(each).needs_only_tracks for each in (model, shards.description))
    return are_pose and all(map(shards.has_tracks, shards.videos))
