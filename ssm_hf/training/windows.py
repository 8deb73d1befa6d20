"""Training windows, cut from the mapped shards as they are asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d
from torch.utils.data import Dataset, default_collate

from ssm_hf.modeling import SSMConfig
from ssm_hf.modeling.losses import UNSCORED
from ssm_hf.shards.store import Shards, StoredRecording
from ssm_hf.training.arguments import SSMTrainingArguments
from ssm_hf.training.few_labels import Teacher, are_sparse, with_unlabelled
from ssm_hf.training.retracking import Copies


class Windows(Dataset):
    """As many windows as the run needs. Each depends on the seed and its index alone, so a run resumes exactly.

    A window holds `features`, an `attention_mask` and `labels`, which run on so that its last rows have a future to
    learn. With `warm_memory` the features begin with a memory's worth of earlier rows, `history_rows` of them real.

    Where labels are sparse, every window holds some, but for the `guess_share` that lie anywhere and are labelled by
    the `Teacher`.
    """

    def __init__(
        self, shards: Shards, recordings: Sequence[StoredRecording], config: SSMConfig, args: SSMTrainingArguments
    ) -> None:
        is_sparse, self.guess_share = are_sparse(shards, recordings), args.guess_share
        recordings = with_unlabelled(shards, recordings) if self.guess_share else recordings
        self.shards, self.videos = shards, recordings
        self.teacher = Teacher(shards, recordings, args.seed) if self.guess_share else None
        self.seed, self.time_stretch = args.seed, args.time_stretch
        self.rows = min(args.window_rows, max(recording.rows for recording in recordings))
        self.rows_before = config.memory_rows if args.warm_memory else 0
        self.rows_after = config.horizon_rows[-1]
        self.count = args.max_steps * args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        self.copies = Copies(shards, recordings, args.track_copies, self.count * self.rows, args.seed)
        # Long-tail training leaves background out of the loss, but not out of the rows.
        self.unscored_class = shards.description.background_class if args.long_tail_loss else None
        lengths = np.array([recording.rows for recording in recordings], np.float64)
        self.shares = lengths / lengths.sum()
        # Every labelled row is then seen equally often, whether it lies in a clip or in a whole recording.
        self.centres = [
            np.flatnonzero(maximum_filter1d(shards.labels(recording).scored(), max(1, self.rows // 2)))
            for recording in (recordings if is_sparse else ())
        ]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        rng = np.random.default_rng([self.seed, index])
        is_guessed = self.teacher is not None and rng.random() < self.guess_share
        recording, start, pace = self._place(rng, at_labels=bool(self.centres) and not is_guessed)
        wanted = start + np.floor(np.arange(-self.rows_before, self.rows + self.rows_after) * pace).astype(np.int64)
        rows = wanted.clip(0, recording.rows - 1)
        exists = (rows == wanted)[self.rows_before :]

        first, stop = int(rows[0]), int(rows[-1]) + 1
        copy = int(rng.integers(1 + self.copies.count))
        features = self.copies.features(recording, copy, first, stop)[rows[: -self.rows_after] - first]
        labels = self.shards.targets(recording, start, stop)[rows[self.rows_before :] - start]
        if self.teacher is not None:
            kept = is_guessed | (labels != UNSCORED).any(axis=1, keepdims=True)
            labels = np.where(kept, self.teacher.filled(recording, rows[self.rows_before :], labels), labels)
        labels[~exists] = UNSCORED
        if self.unscored_class is not None:
            labels[labels[:, self.unscored_class] == 1] = UNSCORED
        window = {"features": features, "attention_mask": exists[: self.rows], "labels": labels}
        if self.rows_before:
            window["history_rows"] = np.array(int(start / pace))
        return {name: torch.from_numpy(values) for name, values in window.items()}

    def _place(self, rng: np.random.Generator, at_labels: bool) -> tuple[StoredRecording, int, float]:
        """A video, a first row and a pace."""
        counts = np.array([len(own) for own in self.centres])
        number = rng.choice(len(self.videos), p=counts / counts.sum() if at_labels else self.shares)
        recording = self.videos[number]
        pace = np.exp(rng.uniform(-self.time_stretch, self.time_stretch))
        span = min(int((self.rows - 1) * pace) + 1, recording.rows)
        centre = rng.choice(self.centres[number]) if at_labels else rng.integers(recording.rows)
        return recording, first_row(int(centre), span, recording.rows), pace


def first_row(centre: int, span: int, rows: int) -> int:
    """Of the window about a row. Clipping gives a recording's first and last rows their share of windows."""
    return int(np.clip(centre - span // 2, 0, rows - span))


def collate(windows: Sequence[dict[str, torch.Tensor]]) -> dict[str, Any]:
    """The features stay apart, as `windows`. They are large, and the trainer joins them as it converts them."""
    small = [{name: value for name, value in window.items() if name != "features"} for window in windows]
    return default_collate(small) | {"windows": [window["features"] for window in windows]}
