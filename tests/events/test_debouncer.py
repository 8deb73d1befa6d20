import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.events.debouncer import Debouncer, EventRules
from ssm_hf.modeling import SSMConfig


def rules(on_rows=2, off_rows=3, exclusive=False, classes=2):
    return EventRules(np.full((2, classes), 0.5), np.full(classes, on_rows), np.full(classes, off_rows), exclusive)


def config(**settings):
    return SSMConfig(id2label={0: "Background", 1: "a", 2: "b"}, background_class=0, horizon_seconds=[1.0], **settings)


def test_flicker_is_ignored_and_gaps_are_bridged():
    scores = np.zeros((16, 2, 2))
    scores[:, 0, 0] = list(map(int, "1011100100011000"))
    assert "".join(map(str, Debouncer(rules()).run(scores)[:, 0, 0].astype(int))) == "0001111111001110"


@given(seed=st.integers(0, 10**6), on_rows=st.integers(1, 3), off_rows=st.integers(1, 4), exclusive=st.booleans())
def test_stepping_gives_what_a_whole_run_gives(seed, on_rows, off_rows, exclusive):
    scores = np.random.default_rng(seed).random((30, 2, 3)).repeat(2, axis=0)
    whole = Debouncer(rules(on_rows, off_rows, exclusive, classes=3)).run(scores)
    live = Debouncer(rules(on_rows, off_rows, exclusive, classes=3))
    np.testing.assert_array_equal([live.run(row[None])[0] for row in scores], whole)
    assert not exclusive or whole.sum(axis=-1).max() <= 1


def test_a_new_exclusive_class_ends_the_last_one():
    scores = np.array([[[0.1, 0.9], [0, 0]], [[0.8, 0.2], [0, 0]]])
    assert Debouncer(rules(on_rows=1, off_rows=9, exclusive=True)).run(scores)[:, 0].tolist() == [[0, 1], [1, 0]]


def test_background_never_fires():
    assert not Debouncer(rules_of(config())).run(np.tile([1.0, 0, 0], (9, 2, 1))).any()


def test_fitted_rules_apply_by_name_and_other_classes_keep_the_defaults():
    entry = {"threshold": 0.2, "anticipation_thresholds": [0.3], "on_rows": 2, "off_rows": 5}
    fitted = rules_of(config(events={"b": entry}))
    assert fitted.entry(2) == entry
    assert fitted.entry(1) == {"threshold": 0.5, "anticipation_thresholds": [0.5], "on_rows": 1, "off_rows": 1}


@pytest.mark.parametrize("change", [{"threshold": "high"}, {"threshold": None}, {"anticipation_thresholds": []}])
def test_a_badly_edited_rule_is_named(change):
    entry = {"threshold": 0.2, "anticipation_thresholds": [0.3], "on_rows": 2, "off_rows": 5}
    with pytest.raises(InputError, match="events of 'b'"):
        rules_of(config(events={"b": entry | change}))


def rules_of(config):
    return EventRules.stored(Description.from_config(config), len(config.horizon_rows), config.events)
