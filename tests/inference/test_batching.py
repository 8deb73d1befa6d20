import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.inference.batching import MAX_PADDING_ROWS, MAX_RECORDINGS, in_batches
from ssm_hf.processing.rows import Rows


def named(lengths):
    return ((str(index), Rows.ready_made(np.zeros((rows, 1)), 4)) for index, rows in enumerate(lengths))


@given(st.lists(st.integers(1, 20) | st.integers(1, 1500), max_size=40))
def test_batches_keep_the_order_and_stay_small(lengths):
    batches = list(in_batches(named(lengths), 1000))
    assert [int(name) for batch in batches for name, _ in batch] == list(range(len(lengths)))
    for batch in batches:
        own = [len(rows.features) for _, rows in batch]
        assert len(own) == 1 or (len(own) <= MAX_RECORDINGS and len(own) * max(own) <= 1000)
        assert len(own) * max(own) - sum(own) <= (len(own) - 1) * MAX_PADDING_ROWS


def test_a_long_recording_is_given_before_the_next_is_read():
    recordings = named([900, 900])
    next(in_batches(recordings, 1000))
    assert [name for name, _ in recordings] == ["1"]
