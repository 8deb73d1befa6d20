import numpy as np
import pytest

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.events.rules import EventRules
from ssm_hf.live.triggers import Trigger, TriggerState

DESCRIPTION = Description(("background", "Groom"), fps=10, streams={"x": 1}, background_class=0)


def armed(trigger, rules=None):
    return TriggerState(trigger, DESCRIPTION, (0, 0.5, 1), rules or EventRules.default(DESCRIPTION, 2))


def firings(trigger, pattern, task=0, restart_at=None):
    """The rows on which it fires. The class is on at '#', only scores high at '+', and does so unmeasured at '?'."""
    running, fired = armed(trigger), []
    for row, mark in enumerate(pattern):
        if row == restart_at:
            state, running = running.state, armed(trigger)
            running.state = state
        scores, active = np.zeros((3, 2)), np.zeros((3, 2), bool)
        scores[task, 1], active[task, 1] = 0.75 * (mark != "."), mark == "#"
        if running.step((row + 1) / 10, scores, active, mark != "?"):
            fired.append(row)
    return fired


def validated(**counts):
    validation = {"hours": 0.5, "trade_off": {"0.3": 40, "0.6": 1}} | counts
    rule = {"on": 0.5, "off": 0.2, "off_rows": 1, "validation": validation}
    return EventRules.stored(DESCRIPTION, 2, {"Groom": {"detection": rule, "anticipation": [rule, rule]}})


def test_a_trigger_fires_once_a_bout_and_not_in_its_refractory_time():
    assert firings(Trigger("groom", refractory_seconds=0), ".##.#.#########") == [1, 4, 6]
    assert firings(Trigger("groom", refractory_seconds=0.5), ".##.#.#########") == [1, 6]


def test_an_end_fires_after_every_bout_however_soon():
    assert firings(Trigger.parse("groom:end", refractory_seconds=60), ".##.#.###.#") == [3, 5, 9]
    assert firings(Trigger.parse("groom:end", threshold=0.7), "++.+??????") == [2, 9]
    assert [firings(Trigger.parse(text), ".#.", task=2) for text in ("groom:end@1", "groom@1:end")] == [[2], [2]]


def test_a_threshold_of_its_own_does_not_wait_for_the_debouncer():
    assert firings(Trigger("Groom"), ".++##") == [3]
    assert firings(Trigger("Groom", threshold=0.7), ".++##") == [1]
    assert firings(Trigger("Groom", threshold=0.8), ".++##") == []


def test_an_anticipating_trigger_watches_its_own_horizon():
    assert [firings(Trigger.parse("groom@1s"), ".#", task) for task in range(3)] == [[], [], [1]]


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        ("rear", {}, "Choose from Groom"),
        ("background", {}, "no such behaviour"),
        ("Groom@3", {}, "Choose from 0.5, 1"),
        ("Groom", {"threshold": 50}, "at most 1"),
        ("Groom", {"refractory_seconds": -1}, "0 or more"),
        ("Groom", {"refractory_seconds": "5"}, "must be a number"),
        ("Groom", {"threshold": "0.5"}, "must be a number"),
        ("Groom", {"threshold": float("nan")}, "above 0"),
        ("Groom", {"callback": "print"}, "must be a function"),
        ("Groom@-1", {}, "0 or more"),
        (" ", {}, "name of a behaviour"),
    ],
)
def test_a_trigger_that_could_never_fire_is_refused(text, settings, cause):
    with pytest.raises(InputError, match=cause):
        firings(Trigger.parse(text, **settings), "")


def test_a_threshold_of_its_own_never_fires_in_unmeasured_time():
    trigger = Trigger("Groom", threshold=0.7, refractory_seconds=0)
    assert firings(trigger, ".???.") == []
    assert firings(trigger, "+?????+") == [0]
    assert firings(trigger, "+??????+") == [0, 7]


@pytest.mark.parametrize("threshold", [None, 0.7])
def test_a_restored_trigger_goes_on_as_if_it_had_not_stopped(threshold):
    trigger, pattern = Trigger("Groom", threshold=threshold, refractory_seconds=0.4), ".#.#.######??????#.#"
    assert all(firings(trigger, pattern, restart_at=row) == [1, 5, 17] for row in range(len(pattern)))


def test_a_warning_comes_with_a_caveat_unless_validation_showed_foresight():
    warning = Trigger("groom", ahead_seconds=1)
    assert armed(warning, validated(onsets=40, foreseen=25, baseline=10)).caveat is None
    assert "showed no foresight" in armed(warning, validated(onsets=40, foreseen=12, baseline=10)).caveat
    assert "may never fire" in armed(warning, validated(onsets=40)).caveat
    assert "no evidence" in armed(warning).caveat
    assert armed(Trigger("groom")).caveat is None


def test_a_limit_on_false_alarms_that_validation_cannot_vouch_for_is_told_or_refused():
    assert armed(Trigger("groom"), validated().within(5)).caveat is None
    assert "30 minutes, too few" in armed(Trigger("groom"), validated().within(1)).caveat
    with pytest.raises(InputError, match="Raise --false-alarms to 1 or more"):
        armed(Trigger("groom"), validated().within(0.5))
