"""What anticipation has to beat: "the present continues", the detection score taken as a warning.

Any score foresees more onsets at a lower threshold, so the two are compared at the same number of false alarms.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ssm_hf.events.alarms import Alarms


@dataclass(frozen=True)
class Baseline:
    """How detection fared as a warning.

    Attributes:
        foreseen: How many onsets it foresaw.
        unwanted: Its false and repeated alarms. Fewer than it was allowed only if more would have gained it nothing.
        delay_rows: Those of the rule that stayed within the allowance.
    """

    foreseen: float = 0
    unwanted: int = 0
    delay_rows: tuple[int, ...] = ()


def baseline_at(unwanted: int, sweeps: Sequence[Alarms], class_id: int, ahead_rows: int) -> Baseline:
    """The most that detection foresees of a class with so many false and repeated alarms, at any pair of thresholds.

    The pair is chosen on the very recordings that are scored, which favours the baseline.
    """
    best = Baseline()
    for sweep in sweeps:
        by_level = sweep.by_level(0, class_id, ahead_rows)
        for matches, looser in zip(by_level, [by_level[0], *by_level], strict=False):
            if matches.unwanted > unwanted:
                continue
            found = Baseline(matches.found, matches.unwanted, matches.delay_rows)
            if looser.unwanted > unwanted and looser.found > matches.found:
                # The allowance ends between two levels.
                share = (unwanted - matches.unwanted) / (looser.unwanted - matches.unwanted)
                found = Baseline(matches.found + share * (looser.found - matches.found), unwanted, matches.delay_rows)
            best = max(best, found, key=lambda each: (each.foreseen, -each.unwanted))
    return best
