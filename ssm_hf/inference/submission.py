"""The JSON file that the EPIC-Kitchens-100 action anticipation challenge takes."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.formats.annotations.epic_kitchens import FACTOR_SIZES
from ssm_hf.metrics.segments import KEPT_ACTIONS, SegmentPredictions
from ssm_hf.outputs import output_file, refuse_existing_file

_OPENING = '{"version": "0.2", "challenge": "action_anticipation"'


@dataclass(frozen=True)
class Submission:
    """A file to write. `levels` are the entrant's supervision levels: pre-training, labels and training data."""

    path: Path
    levels: tuple[int, int, int]
    overwrite: bool = False

    def check(self, description: Description, has_segments: bool, data_name: str) -> None:
        """Raise now, and not after the scoring, if the file cannot be written."""
        if not has_segments or not description.factors.keys() >= FACTOR_SIZES.keys():
            raise InputError(
                f"{data_name}: has no segments with verbs and nouns in this split, so there is nothing to submit. "
                "--submission is for data prepared with --recipe ek100."
            )
        if len(description.action_classes) < KEPT_ACTIONS:
            raise InputError(
                f"{data_name}: has {len(description.action_classes)} actions, but a submission ranks {KEPT_ACTIONS}."
            )
        if not all(0 <= level <= 5 for level in self.levels):
            raise InputError(f"--sls: each supervision level is from 0 to 5, not {self.levels}.")
        refuse_existing_file(self.path, self.overwrite)
        if self.path.exists():
            with self.path.open("rb") as file:
                if file.read(len(_OPENING)) != _OPENING.encode():
                    raise InputError(f"{self.path}: is not a submission, so it will not be replaced.")

    def write(self, ids: Iterable[str], made: SegmentPredictions, description: Description) -> None:
        """Written a segment at a time: as one object, the challenge's 6.5 million scores would take a gigabyte."""
        # Factor id 0 is background, which the challenge does not have.
        verbs, nouns = (description.factors[name]["of_class"] for name in FACTOR_SIZES)
        pairs = [f"{verb - 1},{noun - 1}" for verb, noun in zip(verbs, nouns, strict=True)]
        pretraining, labels, data = self.levels
        with output_file(self.path, self.overwrite) as stage, stage.open("w", encoding="utf-8") as file:
            file.write(f'{_OPENING}, "sls_pt": {pretraining}, "sls_tl": {labels}, "sls_td": {data}, "results": {{')
            for index, segment_id in enumerate(ids):
                entry = json.dumps(_entry(made, index, pairs), separators=(",", ":"))
                file.write(f"{',' if index else ''}\n{json.dumps(segment_id)}:{entry}")
            file.write("\n}}\n")


def _entry(made: SegmentPredictions, index: int, pairs: list[str]) -> dict[str, Any]:
    entry: dict[str, Any] = {
        name: dict(enumerate(np.pad(made[name][index, 1:], (0, count))[:count].tolist()))
        for name, count in FACTOR_SIZES.items()
    }
    actions = zip(made["best_actions"][index].tolist(), made["best_scores"][index].tolist(), strict=True)
    return entry | {"action": {pairs[action]: score for action, score in actions}}
