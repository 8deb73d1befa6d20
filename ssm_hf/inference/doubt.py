"""What to check next: the stretches of which the model is least sure."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd

from ssm_hf.bouts import edges_of, runs_of
from ssm_hf.events.tables import row_seconds
from ssm_hf.formats.annotations.segment import AND, BACKGROUND_LABEL
from ssm_hf.inference.result import Result

# Long enough for a person to judge, and short enough to hold one behaviour.
MIN_SECONDS, MAX_SECONDS = 0.5, 3.0
# With more recordings than this, the list is as long as there are recordings.
STRETCHES = 50
_VALUES_AT_ONCE = 2**15


def doubtful_stretches(result: Result) -> pd.DataFrame:
    """One recording's candidates, with the columns of to_check.csv. No two with the same guess touch.

    A stretch's doubt is how far its bouts depart from its mean probabilities, for the class where they depart most.
    """
    start, stop = _stretches(result)
    guesses, doubts = _guesses_and_doubts(result, start, stop)
    alike = (stop[:-1] == start[1:]) & (guesses[:-1] == guesses[1:])
    outdone = np.zeros(len(start), bool)
    outdone[1:] |= alike & (doubts[:-1] >= doubts[1:])
    outdone[:-1] |= alike & (doubts[:-1] < doubts[1:])
    kept, listed = [], Counter[str]()
    for index in np.argsort(-doubts, kind="stable"):
        if not outdone[index] and listed[guesses[index]] < STRETCHES:
            listed[guesses[index]] += 1
            kept.append(index)
    row_rate = result.description.fps
    times = {"start": row_seconds(start[kept], row_rate), "end": row_seconds(stop[kept], row_rate)}
    return pd.DataFrame({"video": result.name, **times, "label": "", "guess": guesses[kept], "doubt": doubts[kept]})


def choose_to_check(candidates: pd.DataFrame) -> pd.DataFrame:
    """The most useful first. Each that is taken makes the others of its recording, and of its guess, count for less."""
    recordings, guesses = (pd.factorize(candidates[column])[0] for column in ("video", "guess"))
    of_recording, of_guess = np.ones((2, len(candidates)))
    doubt, chosen = candidates["doubt"].to_numpy(float, copy=True), []
    for _ in range(min(len(candidates), max(STRETCHES, candidates["video"].nunique()))):
        best = int(np.argmax(doubt / (of_recording[recordings] * of_guess[guesses])))
        of_recording[recordings[best]] += 1
        of_guess[guesses[best]] += 1
        doubt[best] = -np.inf
        chosen.append(best)
    return candidates.iloc[chosen].reset_index(drop=True)


def _guesses_and_doubts(result: Result, start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    description = result.description
    classes, names = np.array(description.action_classes, np.int64), np.array(description.action_names, object)
    guesses, doubts = [], []
    size = math.ceil(_VALUES_AT_ONCE / len(description.classes))
    for first in range(0, len(start), size):
        starts, stops = start[first : first + size], stop[first : first + size]
        active = result.detected.active_at(starts[:, None], classes)
        means = [result.bout_scores.mean(*span, len(description.classes)) for span in zip(starts, stops, strict=True)]
        guesses += [AND.join(names[each]) or BACKGROUND_LABEL for each in active]
        doubts += np.abs(active - np.array(means, float)[:, classes]).max(axis=1, initial=0).tolist()
    return np.array(guesses, object), np.round(doubts, 4)


def _stretches(result: Result) -> np.ndarray:
    """[2, stretches]: the measured time, cut wherever a bout starts or stops, and then into even pieces."""
    row_rate, in_gaps = result.description.fps, result.in_gaps
    longest_rows = max(1, math.floor(MAX_SECONDS * row_rate))
    pieces: list[tuple[int, int]] = []
    for start, stop in pairwise(np.union1d(edges_of(result.detected), runs_of(~in_gaps)).tolist()):
        if not in_gaps[start] and stop - start >= MIN_SECONDS * row_rate:
            count = math.ceil((stop - start) / longest_rows)
            pieces += pairwise(start + (stop - start) * piece // count for piece in range(count + 1))
    return np.array(pieces, np.int64).reshape(-1, 2).T
