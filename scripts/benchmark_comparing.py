"""Whether `compare` can be believed: python -m scripts.benchmark_comparing ANNOTATIONS [--predicted RESULTS]

The annotations are real, and their recordings are dealt into conditions by chance. The biased detector is simulated, by
lengthening the bouts of the annotations or of a model's results in one arm.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from ssm_hf.comparing.analysis import CORRECTED, analyse
from ssm_hf.comparing.animals import Animals
from ssm_hf.comparing.design import Design
from ssm_hf.comparing.results import RATE, read_annotated, read_prediction
from ssm_hf.comparing.spot_checks import SpotChecks
from ssm_hf.formats.annotations.segment import label_key
from ssm_hf.metrics.ethograms import Ethograms, as_bouts, for_each_label, joined, outside
from ssm_hf.metrics.measures import SHARE
from ssm_hf.preparing.options import PrepareOptions
from ssm_hf.shards.label_table import BOUT, WATCHED

CLIP_SECONDS, INFLATION = 3, 1.5


def picked(ethograms: Ethograms, videos: np.ndarray) -> Ethograms:
    """These recordings in this order, under new names, since one may be drawn twice."""
    count = len(ethograms.labels)
    wanted = (videos[:, None] * count + np.arange(count)).ravel()
    windows = as_bouts(0 * wanted, ethograms.lengths[wanted // count], wanted)
    new_ids = np.argsort(wanted, kind="stable")
    found = (windows.overlaps(spans) for spans in (ethograms.bouts, ethograms.scored))
    bouts, scored = (as_bouts(spans.start, spans.stop, new_ids[window]) for window, _, spans in found)
    names = list(map(str, range(len(videos))))
    return replace(ethograms, videos=names, lengths=ethograms.lengths[videos], bouts=bouts, scored=scored)


def dealt(ethograms: Ethograms, sizes: tuple[int, ...], pairs: int = 0) -> Animals:
    """The recordings in arms of these sizes. The first `pairs` of the first two arms are of the same animals."""
    animals = np.arange(sum(sizes))
    animals[sizes[0] : sizes[0] + pairs] = range(pairs)
    columns = {"condition": np.arange(len(sizes)).repeat(sizes).astype(str), "animal": animals, "unit": animals}
    design = Design(pd.DataFrame({"video": ethograms.videos, **columns}), "arm", ("animal",))
    return Animals(ethograms, design, list(range(len(ethograms.labels))))


def false_effects(ethograms: Ethograms, sizes: tuple[int, ...], pairs: int, runs: int) -> float:
    """The share of shuffles in which the page would report a difference, in any behaviour or measure."""
    rng = np.random.default_rng(0)
    shuffles = (picked(ethograms, rng.permutation(len(ethograms.videos))[: sum(sizes)]) for _ in range(runs))
    return float(np.mean([analyse(dealt(each, sizes, pairs))["differences"]["differs"].any() for each in shuffles]))


def inflated(ethograms: Ethograms, first_video: int) -> Ethograms:
    """From that recording on, each pause loses the same part of its time, which gives the bouts half as much again."""
    bouts, count = ethograms.bouts, len(ethograms.labels)
    pauses = outside(bouts, ethograms.lengths.repeat(count)).within(ethograms.scored)
    time, free = (ethograms.total(each, each.rows).ravel()[pauses.class_id] for each in (bouts, pauses))
    added = (pauses.rows * np.minimum((INFLATION - 1) * time / free, 1)).astype(np.int64)
    own = (pauses.class_id >= first_video * count) & (added > 0)
    spans = zip(
        (bouts.start, bouts.stop, bouts.class_id), (pauses.start, pauses.start + added, pauses.class_id), strict=True
    )
    return replace(ethograms, bouts=joined(*(np.r_[old, new[own]] for old, new in spans)))


def checked(truth: Ethograms, clips: int, rng: np.random.Generator) -> SpotChecks:
    """Clips that are uniform over the time of all recordings, with the annotations in them."""
    count, video = len(truth.labels), rng.choice(len(truth.videos), clips, p=truth.lengths / truth.lengths.sum())
    start = rng.integers(truth.lengths[video] // (CLIP_SECONDS * RATE)) * CLIP_SECONDS * RATE
    watched = joined(start, start + CLIP_SECONDS * RATE, video)
    bouts = truth.bouts.within(for_each_label(watched, count))
    lines = {
        "video": np.array(truth.videos)[np.r_[watched.class_id, bouts.class_id // count]],
        "start": np.r_[watched.start, bouts.start] / RATE,
        "end": np.r_[watched.stop, bouts.stop] / RATE,
        "kind": np.repeat([WATCHED, BOUT], [len(watched.start), len(bouts.start)]),
        "label": [""] * len(watched.start) + [truth.labels[i] for i in bouts.class_id % count],
    }
    return SpotChecks(pd.DataFrame(lines), frozenset(map(label_key, truth.labels)), frozenset(truth.videos), clips)


def coverage(truth: Ethograms, detected: Ethograms, size: int, clips: int, draws: int) -> pd.DataFrame:
    """Both arms are drawn from all the recordings, so their true difference is 0.

    `holds_drawn` is how often the interval holds the difference that the annotations give for the drawn recordings.
    """
    rng, parts = np.random.default_rng(0), []
    for _ in range(draws):
        videos = rng.integers(len(truth.videos), size=2 * size)
        true, found = picked(truth, videos), inflated(picked(detected, videos), size)
        shares = true.total(true.bouts, true.bouts.rows) / true.total(true.scored, true.scored.rows)
        drawn = dict(zip(true.labels, shares[size:].mean(axis=0) - shares[:size].mean(axis=0), strict=True))
        lines = analyse(dealt(found, (size, size)), checked(true, clips, rng))["differences"]
        parts.append(lines.assign(drawn=lines["label"].map(drawn))[lines["measure"].isin([SHARE, CORRECTED])])
    lines = pd.concat(parts, ignore_index=True)
    low, high = lines["difference_low"], lines["difference_high"]
    columns = {
        "holds": (low <= 0) & (high >= 0),
        "holds_drawn": lines["drawn"].between(low, high),
        "reach": (high - low) / 2,
    }
    return lines.assign(**columns).groupby(["label", "measure"])[["difference", "reach", "holds", "holds_drawn"]].mean()


def main(
    annotations: Path, predicted: Path | None = None, runs: int = 1000, draws: int = 500, clips: int = 200
) -> None:
    human = read_annotated(annotations, PrepareOptions())
    model = read_prediction(predicted) if predicted else human
    truth = human.ethograms(model.seconds)
    detected, half = replace(model, labels=human.labels).ethograms(model.seconds), len(truth.videos) // 2
    print("Shuffles that report any effect, in percent")
    designs = [((half, half), 0), ((2 * half - 8, 8), 0), ((5, 5), 0), ((11, 8), 7), ((8, 8, 8), 0)]
    for sizes, pairs in designs if runs else ():
        print(f"Arms of {sizes}, {pairs} in both: {100 * false_effects(detected, sizes, pairs, runs):.1f}", flush=True)
    for size in (half, 8) if draws else ():
        print(
            f"\nA detector that finds half as much again in one of two arms of {size}, and {clips} checks, in percent"
        )
        print((100 * coverage(truth, detected, size, clips, draws)).round(1).to_string(), flush=True)


if __name__ == "__main__":
    typer.run(main)
