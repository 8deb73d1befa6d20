"""Other raters as scorers, to be judged against the chosen rater exactly as the model is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ssm_hf.description import Description
from ssm_hf.formats.annotations.segment import Segment
from ssm_hf.metrics.agreement import Truth
from ssm_hf.metrics.comparison import Comparison
from ssm_hf.preparing.marking import mark_rows
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.raters import RATERS, read_raters
from ssm_hf.shards.store import Shards


def compare_raters(shards: Shards, comparisons: Sequence[Comparison]) -> dict[str, list[Comparison]]:
    """For each other rater: the comparisons cut to the time that both raters scored, with this one's bouts added."""
    description, by_name = shards.description, {each.recording.name: each for each in comparisons}
    class_ids = {description.classes[i]: i for i in description.action_classes}
    table, shared = read_raters(shards), defaultdict(list)
    for (rater, name), lines in table[table["video"].isin(list(by_name))].groupby(["rater", "video"]):
        own, spans = by_name[name], zip(lines["start"], lines["end"], lines["label"], strict=True)
        segments = [Segment(name, start, end, label, RATERS, 0) for start, end, label in spans]
        other = Truth.of(mark_rows(segments, class_ids, _clock(own.recording.rows, description)), description)
        shared[rater].append(
            Comparison(own.recording, own.truth.within(other.scored), {rater: other.bouts} | own.predicted)
        )
    return dict(shared)


def _clock(rows: int, description: Description) -> Rows:
    """The times of each row's last frame, by which the chosen rater's labels were placed."""
    frame_rate, row_rate = stored_processor(description).usual_source_fps, description.fps
    last_frames = np.ceil(np.round(np.arange(1, rows + 1) * frame_rate / row_rate, 4)) - 1
    return replace(Rows.ready_made(np.empty((rows, 0)), row_rate), last_frame_seconds=last_frames / frame_rate)
