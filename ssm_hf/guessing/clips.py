"""Which clips to label next. The least certain moments are a poor choice, since people cannot tell them either."""

from collections.abc import Iterator

import numpy as np

CLIP_SECONDS = 3.0
RANDOM_EVERY = 4


def clip_edges(rows: int, row_rate: float) -> np.ndarray:
    """The rows at which a recording is cut into clips. The last may be short."""
    return np.append(np.arange(0, rows, max(1, round(CLIP_SECONDS * row_rate))), rows)


def clip_means(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """From [rows, n] to [clips, n]."""
    return np.add.reduceat(values, edges[:-1], dtype=np.float32) / np.diff(edges)[:, None].astype(np.float32)


def useful_clips(
    scores: np.ndarray, recordings: np.ndarray, labelled: np.ndarray, rng: np.random.Generator, turn: int = 0
) -> Iterator[int]:
    """All the clips, in turns: one at random, and then some that likely show the behaviour with the fewest labels.

    Those are drawn by chance too, since the very likeliest would all be like the examples that there are.

    Args:
        scores: [clips, behaviours], their mean probabilities.
        recordings: [clips], a number for the recording of each.
        labelled: [behaviours], how many clips' worth of each is labelled already.
        turn: How many clips were taken before, so that taking them one at a time gives the same mix.
    """
    left, labelled, taken = np.ones(len(scores)), labelled.astype(float), np.zeros(recordings.max(initial=0) + 1)
    for number in range(turn, turn + len(scores)):
        chances, wanted = left / (1 + taken[recordings]), (left @ scores) > 0
        if number % RANDOM_EVERY and wanted.any():
            behaviour = np.where(wanted, labelled, np.inf).argmin()
            chances *= scores[:, behaviour] ** 0.75
            labelled[behaviour] += 0.5
        clip = int(rng.choice(len(chances), p=chances / chances.sum()))
        left[clip], labelled = 0, labelled + scores[clip] / 2
        taken[recordings[clip]] += 1
        yield clip


def likely_clips(scores: np.ndarray, recordings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All the clips, from the highest of these scores down. Each that is taken lowers the others of its recording."""
    order = rng.permutation(len(scores))
    order = order[np.lexsort((-scores[order], recordings[order]))]
    places = np.arange(len(order)) - recordings[order].searchsorted(recordings[order])
    return order[np.lexsort((rng.random(len(order)), -scores[order] * 0.9**places))]
