import pickle

import numpy as np
import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats.arrays import file_to_storage, read_features, to_storage


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8", "i2", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_any_real_type_and_memory_order_gives_the_same_rows(tmp_path, dtype, order):
    np.save(tmp_path / "a.npy", np.array([[1, 2, 3], [4, 5, 6]], dtype, order=order))
    assert to_storage(read_features(tmp_path / "a.npy"), "a").tolist() == [[1, 2, 3], [4, 5, 6]]


def test_a_file_cut_at_any_byte_is_refused(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.ones((3, 2), np.float32))
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"a\.npy: is cut off"):
            read_features(path)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[{"a": 1}]], object), "pickled"),
        (np.ones(4), r"shape \(4,\)"),
        (np.ones((0, 4)), "is empty"),
        (np.array([["a"]]), "real numbers"),
        (np.ones((2, 2), complex), "real numbers"),
        (np.ones((1, 70_000), np.uint8), "limit is 65,536"),
    ],
)
def test_arrays_that_are_not_rows_of_numbers_are_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        read_features(tmp_path / "a.npy")


def test_a_pickle_called_npy_is_not_loaded(tmp_path):
    (tmp_path / "a.npy").write_bytes(pickle.dumps(np.ones((2, 2))))
    with pytest.raises(InputError, match=r"not a \.npy file"):
        read_features(tmp_path / "a.npy")


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinite"), (7e4, "70000"), (1e300, "1e")])
def test_a_value_that_cannot_be_stored_is_located(value, cause):
    features = np.zeros((3_000, 2_000))
    features[2_500, 7] = value
    with pytest.raises(InputError, match=f"clip: row 2500, column 7 .* is {cause}"):
        to_storage(features, "clip")


def test_a_value_rounds_alike_from_float32_and_float64():
    just_above_a_tie = np.array([1 + 2**-11 + 2**-30])
    assert to_storage(just_above_a_tie, "a") == to_storage(just_above_a_tie.astype(np.float32), "a")


def test_a_saturated_value_is_cut_to_the_limit_on_request():
    assert to_storage(np.array([np.inf, -1e300, 1]), "a", saturate=True).tolist() == [65504, -65504, 1]


def test_a_signal_that_even_float32_would_lose_is_refused():
    signal = np.random.default_rng(0).normal(size=(100, 2))
    with pytest.raises(InputError, match=r"a: column 1 .* Subtract that offset"):
        file_to_storage(signal + np.array([0, 1.7e9]), "a")
    assert file_to_storage(signal + 1e4, "a").dtype == np.float32
