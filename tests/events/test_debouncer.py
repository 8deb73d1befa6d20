from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.events.debouncer import Debouncer, LatestAlarm
from ssm_hf.events.rules import EventRules
from ssm_hf.events.stored import read_rules
from ssm_hf.events.sweep import ON_THRESHOLDS, ThresholdSweep

THREE = Description(("Background", "a", "b"), 4, {"x": 1}, background_class=0)
RULE = {"on": 0.6, "off": 0.3, "off_rows": 2}
FORMAT_1 = {"threshold": 0.2, "anticipation_thresholds": [0.3], "on_rows": 2, "off_rows": 5}


def stored(description=THREE, **events):
    return read_rules(description.config_fields() | {"horizon_seconds": [1], "events": events})[0]


def entry(**changes):
    return {"detection": RULE | changes, "anticipation": [RULE | changes]}


def tenths(text):
    return np.array(list(map(int, text))) / 10 + 0.01


def drawn(active):
    return "".join(".#"[int(on)] for on in active)


def flickering(seed, rows=60):
    """Scores, which rows were measured, and places at which to cut them."""
    rng = np.random.default_rng(seed)
    scores = rng.random((rows, 2, 3)).repeat(rng.integers(1, 4, rows), axis=0)[:rows] * rng.choice([0.3, 1, 1], 3)
    measured = (rng.random(rows) > 0.2).repeat(rng.integers(1, 4, rows))[:rows]
    return scores, measured, [0, *np.flatnonzero(rng.random(rows - 1) < rng.random()) + 1, rows]


def row_by_row(rules, strengths, measured):
    """The rules as the docs word them."""
    active, waited, missing = np.zeros(rules.on.shape, bool), np.zeros(rules.on.shape), 0
    for row, is_measured in zip(strengths, measured, strict=True):
        missing = 0 if is_measured else missing + 1
        if missing > rules.bridged_rows:
            active[:] = waited[:] = 0
        for task in range(len(row)) if is_measured else ():
            wanted = row[task] >= np.where(active[task], rules.off[task], rules.on[task])
            if rules.only_likeliest:
                wanted &= row[task] == row[task][wanted].max(initial=0)
            waited[task] = np.where(wanted != active[task], waited[task] + 1, 0)
            switched = waited[task] >= np.where(active[task], rules.off_rows[task], rules.on_rows[task])
            if rules.only_likeliest and (switched & wanted).any():
                switched |= active[task]
            active[task], waited[task, switched] = active[task] ^ switched, 0
        yield active.copy()


def test_a_class_switches_on_at_once_and_stays_on_through_flicker():
    scores = np.zeros((14, 2, 3))
    scores[:, 0, 1] = tenths("15643914221560")
    assert drawn(Debouncer(stored(a=entry())).run(scores)[:, 0, 1]) == "..#######...##"


def test_a_likelier_class_does_not_silence_a_rare_one():
    scores = np.tile([0.05, 0.8, 0.15], (3, 2, 1))
    assert Debouncer(stored(a=entry(), b=entry(on=0.1, off=0.05))).run(scores)[:, 0].tolist() == [[0, 1, 1]] * 3


def test_a_warning_comes_without_a_wait_and_not_of_what_is_under_way():
    scores = np.zeros((10, 2, 3))
    scores[:, 0, 1], scores[:, 1, 1] = tenths("0009999999"), tenths("0999999999")
    now, ahead = Debouncer(stored(a=entry())).run(scores)[..., 1].T
    assert (drawn(now), drawn(ahead)) == ("...#######", ".###......")


def test_a_bout_that_is_over_before_the_horizon_is_warned_of_too():
    assert Debouncer(EventRules.default(THREE, 2)).run(np.eye(3)[None, [0, 1, 0]])[0, :, 1].tolist() == [0, 1, 1]


def test_background_never_fires():
    assert not Debouncer(stored()).run(np.tile([1.0, 0, 0], (9, 2, 1))).any()


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 4), st.sampled_from(["new", "exclusive", "overlap"]))
def test_however_a_stream_is_cut_and_restored_it_follows_the_rules(seed, on_rows, off_rows, kind):
    scores, measured, cuts = flickering(seed)
    old = FORMAT_1 | {"threshold": 0.5, "on_rows": on_rows, "off_rows": off_rows}
    rules, strengths = stored(replace(THREE, multi_label=kind == "overlap"), a=old, b=FORMAT_1), scores
    if kind == "new":
        rules = stored(a=entry(off_rows=off_rows), b=entry(on=0.25, off=0.1))
        strengths = np.stack([scores[:, 0], scores[:, 1] * (1 - scores[:, 0])], axis=1)
    pieces, state = [], Debouncer(rules).state
    for start, stop in pairwise(cuts):
        debouncer = Debouncer(rules)
        debouncer.state = state
        pieces.append(debouncer.run(scores[start:stop], measured[start:stop]))
        state = debouncer.state
    assert rules.only_likeliest == (kind == "exclusive")
    np.testing.assert_array_equal(np.concatenate(pieces), list(row_by_row(rules, strengths, measured)))


@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from(range(12, len(ON_THRESHOLDS), 3)))
def test_each_level_of_a_sweep_is_a_debouncer(seed, off_rows, level):
    scores, measured, cuts = flickering(seed)
    rules = stored(**dict.fromkeys("ab", entry(on=ON_THRESHOLDS[level], off=0.15, off_rows=off_rows)))
    sweep = ThresholdSweep(rules)
    levels = np.concatenate([sweep.run(scores[start:stop], measured[start:stop]) for start, stop in pairwise(cuts)])
    np.testing.assert_array_equal(levels > level, Debouncer(rules).run(scores, measured))


@given(st.integers(0, 10**6))
def test_however_a_stream_is_cut_each_row_goes_to_the_latest_alarm_that_is_on(seed):
    scores, _, cuts = flickering(seed)
    active, latest, order, expected = scores[:, 0] > 0.4, LatestAlarm(), [], []
    for row in active:
        order = [i for i in range(3) if row[i] and i not in order] + [i for i in order if row[i]]
        expected.append(order[:1])
    found = np.concatenate([latest.run(active[start:stop]) for start, stop in pairwise(cuts)])
    assert [np.flatnonzero(row).tolist() for row in found] == expected


def test_fitted_rules_apply_by_name_and_other_classes_keep_the_defaults():
    fitted = entry(validation={"hours": 0.5, "trade_off": {"0.4": 12.0}})
    assert stored(b=fitted).entry(2) == fitted
    assert stored(b=fitted).entry(1) == entry(on=0.55, off=0.2, off_rows=1)


def test_format_1_keeps_its_own_defaults():
    rules = stored(replace(THREE, fps=10), b=FORMAT_1)
    assert rules.on.tolist() == rules.off.tolist() == [[np.inf, 0.5, 0.2], [np.inf, 0.5, 0.3]]
    assert (rules.on_rows[1, 1:].tolist(), rules.off_rows[1, 1:].tolist()) == ([2, 2], [2, 5])


@pytest.mark.parametrize(
    "edited",
    [
        *(
            FORMAT_1 | change
            for change in ({"threshold": "high"}, {"threshold": None}, {"anticipation_thresholds": []})
        ),
        *(entry(on="high"), entry(on=0.1), entry(on=60), entry(validation=[]), entry() | {"anticipation": []}, 0.5),
    ],
)
def test_a_badly_edited_rule_is_named(edited):
    with pytest.raises(InputError, match="events of 'b'"):
        stored(b=edited)


def test_a_limit_takes_the_lowest_threshold_that_stayed_within_it():
    rules = stored(a=entry(validation={"hours": 1, "trade_off": {"0.4": 30, "0.5": 10, "0.8": 2}}))
    assert [rules.within(limit).on[0, 1] for limit in (100, 10, 9.9, 1)] == [0.4, 0.5, 0.8, np.inf]
    assert rules.on[0, 1] == 0.6
    for bad in (-1, float("nan"), "5"):
        with pytest.raises(InputError, match="0 or more"):
            rules.within(bad)
    with pytest.raises(InputError, match="no record of its false alarms"):
        stored(a=FORMAT_1).within(5)
