"""Alarms and foresight of checkpoints, with rules fitted anew on validation.

python -m scripts.benchmark_alarms DATA CHECKPOINT... --split test
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

from ssm_hf.events.alarms import raise_alarms
from ssm_hf.events.debouncer import Debouncer
from ssm_hf.events.fitting import fit_events
from ssm_hf.events.rules import EventRules
from ssm_hf.events.scores import score_events
from ssm_hf.inference.detector import Detector
from ssm_hf.metrics.alarms import Matches
from ssm_hf.metrics.split import SplitScores
from ssm_hf.shards.store import Shards

AHEAD_SECONDS = 1.0


def figures(split_scores: SplitScores, rules: EventRules) -> list[dict[str, Any]]:
    """A line for all classes together and one for each: detection, and then warnings about 1 s ahead."""
    events = score_events(split_scores, rules)
    horizon = int(np.argmin([abs(each["seconds"] - AHEAD_SECONDS) for each in events["anticipation"]]))
    ahead = events["anticipation"][horizon]
    lines = [_line("all", events, ahead)]
    lines += [
        _line(name, found, ahead["per_class"][name]) for name, found in events["per_class"].items() if found["bouts"]
    ]
    # A weaker baseline than the report's: the detection alarms as they are, however few of them are false.
    (alarms,) = raise_alarms(split_scores, [partial(Debouncer, rules)])
    plain = Matches.total([alarms.matches(0, i, split_scores.horizon_rows[horizon]) for i in alarms.classes(0)])
    lines[0] |= {
        "by detection alarms %": 100 * plain.found / plain.bouts,
        "their false/h": plain.unwanted / events["hours"],
    }
    return lines


def _line(name: str, found: dict[str, Any], ahead: dict[str, Any]) -> dict[str, Any]:
    return {
        "class": name,
        "bouts": found["bouts"],
        "found %": 100 * found["recall"],
        "delay s": found["onset_delay_seconds"],
        "false/h": found["unwanted_per_hour"],
        "foreseen %": 100 * (ahead["foreseen"] or 0),
        "baseline %": 100 * (ahead["baseline"]["foreseen"] or 0),
        "lead s": ahead["lead_seconds"],
        "baseline lead s": ahead["baseline"]["lead_seconds"],
        "false warnings/h": ahead["unwanted_per_hour"],
    }


def print_means(lines: list[dict[str, Any]]) -> None:
    means = pd.DataFrame(lines).groupby(["rules", "class"], sort=False).mean()
    means.insert(6, "times the baseline", means["foreseen %"] / means["baseline %"])
    print(means.astype(float).round(2).to_string(na_rep="-"))


def main(data: Path, checkpoints: list[Path], split: str = "validation") -> None:
    """Print means over the checkpoints, by the rules that each holds and by those fitted now. False counts repeats."""
    shards, lines = Shards.open(data), []
    for checkpoint in checkpoints:
        detector = Detector.from_pretrained(checkpoint)
        validation = detector.score_split(shards, "validation")
        scored = validation if split == "validation" else detector.score_split(shards, split)
        refitted = EventRules.stored(detector.description, len(detector.horizon_rows), fit_events(validation))
        for name, rules in (("stored", detector.rules), ("refitted", refitted)):
            lines += [{"rules": name} | line for line in figures(scored, rules)]
    print_means(lines)


if __name__ == "__main__":
    typer.run(main)
