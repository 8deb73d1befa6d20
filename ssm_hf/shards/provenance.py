"""Which recordings a model has seen. A checkpoint keeps digests of their content, which give no name away."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ssm_hf.errors import InputError, some
from ssm_hf.processing.cache import fingerprint
from ssm_hf.shards.label_table import OTHER_RATER, joined_spans
from ssm_hf.shards.store import MANIFEST, Shards, StoredRecording

DIGEST_LETTERS = 12
WHOLE_SHARE = 0.9

# A config's `trained_on`: digests under "train" and "validation". Of recordings that were not labelled
# nearly whole, "labelled" has each stretch that was, as "DIGEST START END". It has test recordings whole,
# since stretches that the model chose would be no fair test of it.
TrainedOn = Mapping[str, Sequence[str]]


def digests(shards: Shards, recording: StoredRecording) -> set[str]:
    """One of its rows, and one of the file that they were made from, which stays the same at another rate."""
    return {digest[:DIGEST_LETTERS] for digest in (shards.rows_digest(recording), recording.fingerprint) if digest}


def run_digest(shards: Shards, recordings: Iterable[StoredRecording], weights: Iterable[ArrayLike]) -> str:
    """Changes with a run's videos and first weights. Corrected labels or features can leave the manifest as it was."""
    digest = hashlib.sha256((shards.path / MANIFEST).read_bytes())
    for recording in recordings:
        labels = shards.labels(recording)
        digest.update(f"{recording.split} {shards.rows_digest(recording)}".encode())
        digest.update(labels.active.tobytes() + labels.unscored.tobytes())
    for weight in weights:
        digest.update(np.asarray(weight).tobytes())
    return digest.hexdigest()


def with_recordings(
    earlier: TrainedOn | None, shards: Shards, splits: Mapping[str, Iterable[StoredRecording]]
) -> dict[str, list[str]]:
    """A model's `trained_on` once it has seen these videos too."""
    known = {split: set(values) for split, values in (earlier or {}).items()}
    for split, recordings in splits.items():
        known.setdefault(split, set()).update(*(digests(shards, recording) for recording in recordings))
    listed = {entry.split()[0] for entry in known.get("labelled", ())}
    for recording in (each for recordings in splits.values() for each in recordings if each.fingerprint):
        spans = joined_spans(line for line in shards.lines.get(recording.name, ()) if line.use != OTHER_RATER)
        digest, seconds = recording.fingerprint[:DIGEST_LETTERS], sum(end - start for start, end in spans)
        if digest in listed or seconds < WHOLE_SHARE * recording.rows / shards.description.fps:
            entries = (f"{digest} {start:.3f} {end:.3f}" for start, end in spans or [(0, 0)])
            known.setdefault("labelled", set()).update(entries)
    for recording in shards.recordings:
        if recording.split == "test" and recording.fingerprint:
            known.setdefault("labelled", set()).add(f"{recording.fingerprint[:DIGEST_LETTERS]} 0 inf")
    return {split: sorted(values) for split, values in known.items()}


def labelled_seconds(trained_on: TrainedOn | None, path: Path, cage: str) -> list[tuple[float, float]]:
    """The stretches of a recording's file that had labels when the model was trained."""
    if not trained_on:
        return []
    digest = fingerprint(path, cage)[:DIGEST_LETTERS]
    entries = (entry.split() for entry in trained_on.get("labelled", ()) if entry.startswith(digest))
    spans = [(float(start), float(end)) for _, start, end in entries]
    return spans or ([(0, math.inf)] if any(digest in digests for digests in trained_on.values()) else [])


def seen_recordings(trained_on: TrainedOn | None, shards: Shards, split: str) -> list[StoredRecording]:
    """The videos of a split that the model knows too well for it: trained on, or for a test also validated on."""
    roles = {"validation": ["train"], "test": ["train", "validation"]}.get(split, [])
    known = {digest for role in roles for digest in (trained_on or {}).get(role, ())}
    return [recording for recording in shards.split(split) if known & digests(shards, recording)] if known else []


def refuse_seen(trained_on: TrainedOn | None, model_name: object, shards: Shards, split: str) -> None:
    if seen := [recording.name for recording in seen_recordings(trained_on, shards, split)]:
        used = "trained" if split == "validation" else "trained or validated"
        raise InputError(
            f"{shards.name}: its {split} split holds {some(seen)}, which the model {model_name} was {used} on, so "
            f"scores would flatter. Prepare with --splits that keep them out of {split}, or train on these shards."
        )
