import io
import json
import pickle

import numpy as np
import pytest

from scripts.make_sample import read_recordings, to_rows
from ssm_hf.preparing.prepare import prepare
from ssm_hf.sample import SAMPLE_FOLDER
from ssm_hf.shards.store import Shards


def test_a_pickle_that_names_anything_but_an_array_is_refused():
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": ()})
    pickle.dump(json.JSONDecoder, file)
    file.seek(0)
    with pytest.raises(pickle.UnpicklingError, match="JSONDecoder is not part of a NumPy array"):
        read_recordings(file)


def test_a_row_holds_only_its_own_samples_in_order():
    assert to_rows(np.arange(25.0)[:, None]).tolist() == [[0.5, 2.5, 4.5, 6.5, 8.5], [10.5, 12.5, 14.5, 16.5, 18.5]]


def test_the_bundled_sample_is_small_credited_and_split_by_person(tmp_path):
    assert sum(path.stat().st_size for path in SAMPLE_FOLDER.rglob("*")) < 3_000_000
    shards = Shards.open(prepare(SAMPLE_FOLDER, tmp_path / "data"))
    assert shards.description.background_class is None
    assert "Burns" in shards.description.credit
    assert len({(video.group, video.split) for video in shards.videos}) == 10
    assert {video.split for video in shards.videos} == {"train", "validation", "test"}
    assert all(shards.class_rows(video).all() for video in shards.videos)
