"""What to check next: the stretches of which the model is least sure."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd

from ssm_hf.events.tables import row_seconds
from ssm_hf.formats.annotations.segment import AND, BACKGROUND_LABEL
from ssm_hf.inference.result import Result
from ssm_hf.metrics.bouts import edges_of, runs_of

# Long enough for a person to judge, and short enough to hold one behaviour.
MIN_SECONDS, MAX_SECONDS = 0.5, 3.0
# With more recordings than this, the list is as long as there are recordings.
STRETCHES = 50


def doubtful_stretches(result: Result) -> pd.DataFrame:
    """One recording's candidates, with the columns of to_check.csv. No two with the same guess touch.

    A stretch's doubt is how far its bouts depart from its mean probabilities, for the class where they depart most.
    """
    description, (start, stop) = result.description, _stretches(result)
    classes, names = np.array(description.action_classes, np.int64), np.array(description.action_names, object)
    guesses, doubts = [], []
    for first, after in zip(start, stop, strict=True):
        active = result.detected.active_at(first, classes)
        probabilities = result.bout_scores.mean(first, after, len(description.classes))[classes]
        guesses.append(AND.join(names[active]) or BACKGROUND_LABEL)
        doubts.append(np.abs(active - probabilities).max(initial=0))
    times = {"start": row_seconds(start, description.fps), "end": row_seconds(stop, description.fps)}
    table = pd.DataFrame({"video": result.name, **times, "label": "", "guess": guesses, "doubt": np.round(doubts, 4)})

    before, later = table.shift(1), table.shift(-1)
    outdone = (
        (before["end"] == table["start"]) & (before["guess"] == table["guess"]) & (before["doubt"] >= table["doubt"])
    )
    outdone |= (later["start"] == table["end"]) & (later["guess"] == table["guess"]) & (later["doubt"] > table["doubt"])
    return table[~outdone].sort_values("doubt", ascending=False, kind="stable").groupby("guess").head(STRETCHES)


def choose_to_check(candidates: pd.DataFrame) -> pd.DataFrame:
    """The most useful first. Each that is taken makes the others of its recording, and of its guess, count for less."""
    videos, guesses = (pd.factorize(candidates[column])[0] for column in ("video", "guess"))
    of_video, of_guess = np.ones((2, len(candidates)))
    doubt, chosen = candidates["doubt"].to_numpy(float, copy=True), []
    for _ in range(min(len(candidates), max(STRETCHES, candidates["video"].nunique()))):
        best = int(np.argmax(doubt / (of_video[videos] * of_guess[guesses])))
        of_video[videos[best]] += 1
        of_guess[guesses[best]] += 1
        doubt[best] = -np.inf
        chosen.append(best)
    return candidates.iloc[chosen].reset_index(drop=True)


def _stretches(result: Result) -> np.ndarray:
    """[2, stretches]: the measured time, cut wherever a bout starts or stops, and then into even pieces."""
    fps, in_gaps = result.description.fps, result.in_gaps
    longest_rows = max(1, math.floor(MAX_SECONDS * fps))
    pieces: list[tuple[int, int]] = []
    for start, stop in pairwise(np.union1d(edges_of(result.detected), runs_of(~in_gaps)).tolist()):
        if not in_gaps[start] and stop - start >= MIN_SECONDS * fps:
            count = math.ceil((stop - start) / longest_rows)
            pieces += pairwise(start + (stop - start) * piece // count for piece in range(count + 1))
    return np.array(pieces, np.int64).reshape(-1, 2).T
