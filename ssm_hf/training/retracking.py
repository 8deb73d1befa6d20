"""Copies of the training recordings, made from their pose tracks after those were disturbed."""

import math
from collections.abc import Sequence

import numpy as np

from ssm_hf.bars import with_bar
from ssm_hf.formats.spool import Spool
from ssm_hf.processes import tell
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.processing.pose.disturbing import Disturber, names_a_side
from ssm_hf.processing.pose.processor import PoseProcessor
from ssm_hf.shards.store import Shards, StoredRecording

TRACK_COPIES = 5


class Copies:
    """A recording's own rows are its copy 0, and `count` more follow. All share its labels."""

    def __init__(
        self, shards: Shards, recordings: Sequence[StoredRecording], wanted: int, rows_trained_on: int, seed: int
    ) -> None:
        self._shards, self._starts, spool = shards, dict[tuple[str, int], int](), Spool()
        # More copies than there are passes over the rows would hardly be read.
        self.count = min(wanted, math.ceil(rows_trained_on / sum(recording.rows for recording in recordings)))
        processor = stored_processor(shards.description) if wanted else None
        if not (processor and processor.needs_only_tracks and all(map(shards.has_tracks, recordings))):
            if wanted:
                tell("%s holds no pose tracks to disturb, so the model may depend on its tracker.", shards.name)
            self.count = 0
            return
        assert isinstance(processor, PoseProcessor)
        mirrors, start = not any(map(names_a_side, shards.description.classes)), 0
        for number, recording in enumerate(with_bar(recordings, "Disturbing the tracks")):
            tracks, times = shards.tracks(recording), shards.times(recording)
            assert tracks is not None
            for copy in range(1, 1 + self.count):
                change = Disturber(processor, mirrors, np.random.default_rng([seed, number, copy]))
                spool.add(processor.rows_of_tracks(tracks, times.frame_seconds, times.source_fps, change).features)
                self._starts[recording.name, copy], start = start, start + recording.rows
        self._rows = spool.array()

    def features(self, recording: StoredRecording, copy: int, start: int, stop: int) -> np.ndarray:
        if not copy:
            return self._shards.features(recording, start, stop)
        first = self._starts[recording.name, copy]
        return self._rows[first + start : first + stop]
