import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.shards.validation import choose_stable_validation, choose_validation


@given(videos=st.integers(1, 40), classes=st.integers(1, 12), seed=st.integers(0, 1_000))
def test_groups_stay_together_and_every_class_stays_in_training(videos, classes, seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 50, (videos, classes)) * (rng.random((videos, classes)) < 0.3)
    groups = [f"g{group}" if group else None for group in rng.integers(0, videos, videos)]
    held = choose_validation(counts, counts.sum(axis=1) + 1, groups)
    assert (counts[~held].any(axis=0) == counts.any(axis=0)).all()
    sides = [{group for group, side in zip(groups, held, strict=True) if group and side == s} for s in (True, False)]
    assert not sides[0] & sides[1]


def test_videos_of_one_class_each_are_held_out_in_proportion():
    counts = np.repeat(np.eye(10, dtype=int) * 100, 20, axis=0)
    held = choose_validation(counts, counts.sum(axis=1), [None] * 200)
    assert counts[held].sum(axis=0).tolist() == [300] * 10


def test_thousands_of_videos_are_still_stratified():
    counts = np.eye(4, dtype=int)[np.repeat(np.arange(4), [2_000, 900, 80, 20])]
    held = choose_validation(counts, counts.sum(axis=1), [None] * 3_000)
    np.testing.assert_allclose(counts[held].sum(axis=0) / counts.sum(axis=0), 0.15, atol=0.05)


@given(st.integers(0, 999), st.integers(2, 40), st.integers(1, 40))
def test_later_recordings_move_no_earlier_one_and_every_class_is_trained_on(seed, earlier, later):
    class_rows = np.random.default_rng(seed).random((earlier + later, 6)) < 0.6
    names = [f"rat{number}" for number in range(earlier + later)]
    before, after = (choose_stable_validation(class_rows[:count], names[:count]) for count in (earlier, len(names)))
    assert after[:earlier].tolist() == before.tolist()
    assert class_rows[~after].any(0).tolist() == class_rows.any(0).tolist()
    assert after.sum() <= max(1, len(names) / 3)


def test_about_a_fifth_of_the_animals_are_held_out_whole_wherever_others_are_added():
    animals = [f"animal{number // 2}" for number in range(600)]
    held_out = choose_stable_validation(np.ones((600, 2)), animals)
    assert held_out[::2].tolist() == held_out[1::2].tolist()
    assert held_out.mean() == pytest.approx(0.2, abs=0.05)
    kept = [i for i in range(600) if i < 40 or i // 2 % 3]
    assert (
        choose_stable_validation(np.ones((len(kept), 2)), [animals[i] for i in kept]).tolist()
        == held_out[kept].tolist()
    )


@given(st.integers(0, 999), st.integers(2, 20), st.integers(1, 20))
def test_known_splits_stay_whatever_the_new_recordings_are_called(seed, earlier, later):
    rng = np.random.default_rng(seed)
    class_rows, names = rng.random((earlier + later, 3)) < 0.8, list(map(str, rng.permutation(earlier + later)))
    before = choose_stable_validation(class_rows[:earlier], names[:earlier])
    after = choose_stable_validation(class_rows, names, [*np.where(before, "validation", "train"), *[None] * later])
    assert not before.any() or after[:earlier].tolist() == before.tolist()
    assert class_rows[~after].any(0).tolist() == class_rows.any(0).tolist()
