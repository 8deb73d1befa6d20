from functools import cache
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.bouts import Bouts
from ssm_hf.errors import InputError
from ssm_hf.metrics.agreement import score_bouts
from ssm_hf.metrics.segmentation import edit_score, overlap_f1
from tests.score_builders import echo_case, one_hot


def ids(text):
    return np.array([".abc".find(letter) for letter in text])


# True: a b a c. Predicted: a a b c, which is two edits of four. The predicted bouts' best intersections over union are
# 5/10, 2/10 with the same true bout, 2/8 and 1/10.
TRUE = ids("aaaaaaaaaabbbbbbbb..aaaacccccccccc")
SAID = ids("aaaaa...aabb.....................c")


def test_worked_values():
    assert edit_score(SAID, TRUE, background_class=0) == 0.5
    assert [overlap_f1(SAID, TRUE, overlap, background_class=0) for overlap in (0.1, 0.25, 0.5)] == [0.75, 0.5, 0.25]
    # As a class, "." makes a . a b . c of a b . a c, which is three edits of six.
    assert edit_score(SAID, TRUE) == 0.5 and overlap_f1(SAID, TRUE, 0.5) == 2 / 11


def test_the_edit_score_is_a_mean_over_recordings_and_f1_pools_their_bouts(tmp_path):
    said, true = [SAID, ids("ab")], [TRUE, ids("ab")]
    assert edit_score(said, true, background_class=0) == 0.75
    assert overlap_f1(said, true, 0.5, background_class=0) == 0.5
    shards = echo_case(tmp_path, [(np.zeros((len(each), 2, 4)), one_hot(each, 4)) for each in true])[1]
    report = score_bouts({f"v{i}": Bouts.of(one_hot(each, 4)) for i, each in enumerate(said)}, shards, "test")
    assert [report[key] for key in ("edit", "f1_10", "f1_25", "f1_50")] == pytest.approx([0.75, 10 / 12, 8 / 12, 0.5])


def test_unscored_rows_and_recordings_without_a_bout_count_for_nothing():
    assert edit_score([ids("aabb"), ids("..")], [ids("aa??"), ids("..")], background_class=0) == 1
    assert edit_score([0, 0], [0, 0], background_class=0) is overlap_f1([0], [0], 0.1, background_class=0) is None


def bouts_of(class_ids):
    runs = groupby(enumerate(class_ids), lambda pair: pair[1])
    return [(class_id, {row for row, _ in run}) for class_id, run in runs if class_id]


@cache
def edits(first, second):
    if not (first and second):
        return len(first + second)
    swapped = edits(first[1:], second[1:]) + (first[0] != second[0])
    return min(swapped, edits(first[1:], second) + 1, edits(first, second[1:]) + 1)


@given(st.integers(0, 10**6), st.sampled_from([0.1, 0.25, 0.5]))
def test_both_agree_with_their_definitions(seed, overlap):
    rng = np.random.default_rng(seed)
    said, true = (rng.integers(3, size=60).repeat(rng.integers(1, 6, 60))[:60] for _ in range(2))
    ours, theirs = bouts_of(said), bouts_of(true)
    distance = edits(*(tuple(class_id for class_id, _ in each) for each in (ours, theirs)))
    assert edit_score(said, true, background_class=0) == pytest.approx(1 - distance / max(len(ours), len(theirs)))
    hit = set()
    for class_id, rows in ours:
        shares = [len(rows & other) / len(rows | other) * (class_id == its) for its, other in theirs]
        hit |= {np.argmax(shares)} if max(shares) >= overlap else set()
    assert overlap_f1(said, true, overlap, background_class=0) == pytest.approx(2 * len(hit) / len(ours + theirs))


@pytest.mark.parametrize(
    ("said", "overlap", "cause"), [([1], 0.5, "as many"), ([0.5, 1], 0.5, "whole class ids"), ([1, 1], 50, "at most 1")]
)
def test_what_cannot_be_scored_is_named(said, overlap, cause):
    with pytest.raises(InputError, match=cause):
        overlap_f1(said, [1, 1], overlap)
