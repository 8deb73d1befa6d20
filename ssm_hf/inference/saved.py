"""A folder of NAME.npy that any predictor wrote, which `evaluate` scores in a model's place."""

import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ssm_hf.bouts import BoutFinder
from ssm_hf.errors import InputError, some
from ssm_hf.events.fitting import fit_events
from ssm_hf.events.rules import EventRules
from ssm_hf.metrics.agreement import Truth
from ssm_hf.metrics.batches import sigmoid, softmax
from ssm_hf.metrics.comparison import SAVED, Comparison
from ssm_hf.metrics.scores import Scores
from ssm_hf.metrics.split import SplitScores
from ssm_hf.processes import Processes, tell
from ssm_hf.shards.store import Shards, StoredRecording

logger = logging.getLogger(__name__)

CHUNK_VALUES = 2**20
# A probability that was computed in float16 can pass 1 by this much.
_ROUNDING = 1e-3


def holds_predictions(path: Path) -> bool:
    return not (path / "config.json").exists() and any(path.glob("*.npy"))


class SavedPredictions:
    """The predictions for a split. If the folder holds validation too, the rules for alarms are fitted there."""

    def __init__(self, folder: Path, shards: Shards, split: str, horizon_seconds: Sequence[float]) -> None:
        self._description, rate = shards.description, shards.description.fps
        self.horizon_rows = tuple(round(each * rate) if math.isfinite(each) else 0 for each in horizon_seconds)
        if (np.diff((0, *self.horizon_rows)) < 1).any():
            raise InputError(f"--horizon: give rising numbers of seconds, each a row ({1 / rate:g} s) or more apart.")
        self._paths = {path.stem: path for path in sorted(folder.glob("*.npy"))}
        if missing := [each.name for each in shards.split(split) if each.name not in self._paths]:
            raise InputError(f"{folder}: has no NAME.npy for {some(missing)}, of the {split} split. Save one for each.")
        if unknown := sorted(self._paths.keys() - {each.name for each in shards.videos}):
            logger.warning("Left out, since %s has no such recordings: %s.", shards.name, some(unknown))

        validation = shards.split("validation")
        can_fit = validation and shards.segments is None and all(each.name in self._paths for each in validation)
        kinds = {self._kind_of(each): each.name for each in (*shards.split(split), *(validation if can_fit else ()))}
        if len(kinds) > 1:
            mixed = " and ".join(f"{name}.npy holds {kind}" for kind, name in kinds.items())
            raise InputError(f"{folder}: {mixed}. Save every recording in the same way.")
        (self._kind,) = kinds
        tell("%s holds %s. Alarms use %s thresholds.", folder, self._kind, "validation's" if can_fit else "default")
        events = fit_events(SplitScores(shards, "validation", self.horizon_rows, self._scores_of)) if can_fit else None
        self.rules = EventRules.stored(self._description, len(self.horizon_rows), events)

    def score_split(self, shards: Shards, split: str, processes: Processes, show_progress: bool) -> SplitScores:
        return SplitScores(shards, split, self.horizon_rows, self._scores_of, processes, show_progress)

    def compare(self, split_scores: SplitScores, recording: StoredRecording) -> Comparison:
        """Each row as it was predicted, with no smoothing: its likeliest class, or all that reach a half."""
        truth = Truth.of(split_scores.shards.labels(recording), split_scores.description)
        finder, class_ids = BoutFinder(len(self._description.classes)), np.arange(len(self._description.classes))
        for scores in (chunk.detection for chunk in split_scores.scores_of(recording)):
            finder.add(scores >= 0.5 if self._description.multi_label else scores.argmax(axis=1)[:, None] == class_ids)
        return Comparison(recording, truth, {SAVED: finder.bouts()})

    def _scores_of(self, recording: StoredRecording) -> Iterator[Scores]:
        values, classes = self._open(recording), len(self._description.classes)
        rows = max(1, CHUNK_VALUES // classes // (1 + len(self.horizon_rows)))
        for start in range(0, len(values), rows):
            chunk = values[start : start + rows].astype(np.float64)
            if self._kind == "class ids":
                chunk = (chunk[:, None] == np.arange(classes)).astype(np.float64)
            elif self._kind == "logits":
                chunk = sigmoid(chunk) if self._description.multi_label else softmax(chunk)
            by_task = chunk.reshape(len(chunk), -1, classes)
            yield Scores(by_task[:, 0], by_task[:, 1:])

    def _open(self, recording: StoredRecording) -> np.ndarray:
        path, classes, tasks = self._paths[recording.name], len(self._description.classes), 1 + len(self.horizon_rows)
        try:
            values = np.asarray(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, OverflowError, SyntaxError, TokenError) as error:
            raise InputError(f"{path}: is cut off, or is no plain array. Save numbers with numpy.save.") from error
        if values.dtype.kind not in "biuf":
            raise InputError(f"{path}: holds values of type {values.dtype}. Save scores or class ids as numbers.")
        shapes = [(recording.rows, classes), (recording.rows,)] if tasks == 1 else [(recording.rows, tasks, classes)]
        if values.shape not in shapes:
            raise InputError(
                f"{path}: has shape {values.shape}, but {' or '.join(map(str, shapes))} is needed: {recording.rows:,} "
                f"rows first, at {self._description.fps:g} a second, and {classes} classes last, background included. "
                "With anticipation it is (rows, 1 + horizons, classes), and each horizon needs --horizon SECONDS."
            )
        return values

    def _kind_of(self, recording: StoredRecording) -> str:
        path, values, classes = self._paths[recording.name], self._open(recording), len(self._description.classes)
        if values.ndim == 1:
            if not np.isin(values, np.arange(classes)).all():
                raise InputError(f"{path}: has one value a row, so each must be a class id from 0 to {classes - 1}.")
            return "class ids"
        lowest, highest = float(values.min()), float(values.max())
        if not math.isfinite(highest - lowest):
            raise InputError(f"{path}: holds NaN or an infinite value, which cannot be scored.")
        if lowest >= 0 and highest > 1 + _ROUNDING:
            raise InputError(
                f"{path}: runs from {lowest:g} to {highest:g}, which could be logits, percentages or counts. "
                "Save probabilities from 0 to 1."
            )
        return "logits" if lowest < 0 else "probabilities"
