import numpy as np
import pytest

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.live.triggers import ArmedTrigger, Signal, Trigger

DESCRIPTION = Description(("background", "Groom"), fps=10, streams={"x": 1}, background_class=0)


def firings(trigger, pattern, lane=0):
    """The rows on which it fires, where '#' is a row on which the class is on and '+' one that only scores high."""
    armed, fired = ArmedTrigger(trigger, DESCRIPTION, (0, 0.5, 1)), []
    for row, mark in enumerate(pattern):
        scores, active = np.zeros((3, 2)), np.zeros((3, 2), bool)
        scores[lane, 1], active[lane, 1] = 0.75 * (mark != "."), mark == "#"
        if armed.step((row + 1) / 10, scores, active):
            fired.append(row)
    return fired


def test_a_trigger_fires_once_a_bout_and_not_in_its_refractory_time():
    assert firings(Trigger("groom", refractory_seconds=0), ".##.#.#########") == [1, 4, 6]
    assert firings(Trigger("groom", refractory_seconds=0.5), ".##.#.#########") == [1, 6]


def test_a_threshold_of_its_own_does_not_wait_for_the_debouncer():
    assert firings(Trigger("Groom"), ".++##") == [3]
    assert firings(Trigger("Groom", threshold=0.7), ".++##") == [1]
    assert firings(Trigger("Groom", threshold=0.8), ".++##") == []


def test_an_anticipating_trigger_watches_its_own_horizon_and_calls_back():
    calls = []
    trigger = Trigger.parse("groom@1s", callback=calls.append)
    assert [firings(trigger, ".#", lane) for lane in range(3)] == [[], [], [1]]
    assert calls == [Signal("Groom", seconds=0.2, ahead_seconds=1, score=0.75)]


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        ("rear", {}, "Choose from Groom"),
        ("background", {}, "no such behaviour"),
        ("Groom@3", {}, "Choose from 0.5, 1"),
        ("Groom", {"threshold": 50}, "at most 1"),
        ("Groom", {"refractory_seconds": -1}, "0 or more"),
    ],
)
def test_a_trigger_that_could_never_fire_is_refused(text, settings, cause):
    with pytest.raises(InputError, match=cause):
        firings(Trigger.parse(text, **settings), "")
