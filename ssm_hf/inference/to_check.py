"""What to check next: stretches of a model's results, chosen as the labeller chooses its clips."""

import math
import zlib
from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np
import pandas as pd

from ssm_hf.bouts import edges_of, runs_of
from ssm_hf.events.tables import row_seconds
from ssm_hf.formats.annotations.segment import AND, BACKGROUND_LABEL
from ssm_hf.guessing.clips import CLIP_SECONDS, useful_clips
from ssm_hf.inference.result import MAX_FULL_CLASSES, Result

# Long enough for a person to judge.
MIN_SECONDS = 0.5
# With more recordings than this, the list is as long as there are recordings.
STRETCHES = 50
# Of one recording, so that those of thousands fit in memory.
MOST_CANDIDATES = 1000
_VALUES_AT_ONCE = 2**15
_COLUMNS = ["video", "start", "end", "label", "guess", "doubt"]


def stretches_to_check(result: Result, labelled_seconds: Sequence[tuple[float, float]] = ()) -> pd.DataFrame:
    """One recording's candidates outside its labelled spans: the columns of to_check.csv, then each action's score.

    A stretch's doubt is how far its bouts depart from its mean probabilities, for the class where they depart most.
    """
    description, row_rate = result.description, result.description.fps
    stretches = _stretches(result, labelled_seconds)
    kept = np.random.default_rng(zlib.crc32(result.name.encode())).permutation(len(stretches))[:MOST_CANDIDATES]
    start, stop = stretches[np.sort(kept)].T
    classes, names = np.array(description.action_classes, np.int64), np.array(description.action_names, object)
    # Of very many classes no score is kept, since they would fill the memory.
    means = np.zeros((len(start), len(classes) * (len(classes) <= MAX_FULL_CLASSES)), np.float32)
    guesses, doubts = [], np.zeros(len(start))
    for block in range(0, len(start), size := math.ceil(_VALUES_AT_ONCE / len(description.classes))):
        for place, active in enumerate(result.detected.active_at(start[block : block + size, None], classes), block):
            own = result.bout_scores.mean(start[place], stop[place], len(description.classes))[classes]
            means[place], doubts[place] = own[: means.shape[1]], np.abs(active - own.astype(float)).max(initial=0)
            guesses.append(AND.join(names[active]) or BACKGROUND_LABEL)
    times = row_seconds(start, row_rate), row_seconds(stop, row_rate)
    columns = result.name, *times, "", pd.array(guesses, "str"), doubts.round(4)
    scores = pd.DataFrame(means).rename(columns=str)
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True))).join(scores)


def choose_to_check(candidates: pd.DataFrame) -> pd.DataFrame:
    """In such an order that the user can stop anywhere."""
    (recordings, names), scores = pd.factorize(candidates["video"]), candidates.drop(columns=_COLUMNS).to_numpy(float)
    order = useful_clips(scores, recordings, np.zeros(scores.shape[1]), np.random.default_rng(0))
    return candidates[_COLUMNS].iloc[list(islice(order, max(STRETCHES, len(names))))].reset_index(drop=True)


def _stretches(result: Result, labelled_seconds: Sequence[tuple[float, float]]) -> np.ndarray:
    """[stretches, 2]: the measured time without labels, cut wherever a bout starts or stops, and then evenly."""
    row_rate, is_open = result.description.fps, ~result.in_gaps
    for start, stop in (np.reshape(labelled_seconds, (-1, 2)) * row_rate).clip(max=len(is_open)).round().astype(int):
        is_open[start:stop] = False
    longest_rows = max(1, math.floor(CLIP_SECONDS * row_rate))
    pieces: list[tuple[int, int]] = []
    for start, stop in pairwise(np.union1d(edges_of(result.detected), runs_of(is_open)).tolist()):
        if is_open[start] and stop - start >= MIN_SECONDS * row_rate:
            count = math.ceil((stop - start) / longest_rows)
            pieces += pairwise(start + (stop - start) * piece // count for piece in range(count + 1))
    return np.array(pieces, np.int64).reshape(-1, 2)
