import json
import os
import pickle
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.processing import saved_rows
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Shards
from ssm_hf.shards.writer import LabelledRecording, write_shards
from tests.shard_builders import toy_video, write_toy_shards


@given(lengths=st.lists(st.integers(1, 40), min_size=1, max_size=4), batch_rows=st.integers(1, 50), data=st.data())
def test_any_window_reads_back_wherever_batches_end(tmp_path_factory, lengths, batch_rows, data):
    rng = np.random.default_rng(lengths)
    features = [rng.normal(size=(rows, 3)).astype(np.float16) for rows in lengths]
    targets = [rng.integers(-1, 2, (rows, 2), np.int8) for rows in lengths]
    recordings = [
        LabelledRecording(f"v{i}", features[i].copy, RowLabels.from_targets(targets[i]), "test")
        for i in range(len(lengths))
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(saved_rows, "BATCH_BYTES", 6 * batch_rows)
        folder = write_shards(tmp_path_factory.mktemp("shards"), Description(("a", "b"), 4, {"x": 3}), recordings)
    shards = Shards.open(folder)
    for video, rows, labels in zip(shards.recordings, features, targets, strict=True):
        start, stop = data.draw(st.integers(0, 45)), data.draw(st.none() | st.integers(0, 45))
        np.testing.assert_array_equal(shards.features(video, start, stop), rows[start:stop], strict=True)
        np.testing.assert_array_equal(shards.targets(video, start, stop), labels[start:stop], strict=True)
        np.testing.assert_array_equal(shards.class_rows(video), (labels == 1).sum(axis=0))


def test_background_fills_empty_rows_and_is_unscored_where_an_action_may_hide(tmp_path):
    targets = np.array([[0, 0, 0], [0, 1, 0], [0, -1, 0], [0, -1, 1], [-1, -1, -1]], np.int8)
    recording = LabelledRecording("v", np.ones((5, 1)).copy, RowLabels.from_targets(targets), "test")
    shards = Shards.open(write_shards(tmp_path, Description(("none", "a", "b"), 4, {"x": 1}, 0), [recording]))
    assert shards.targets(shards.videos[0]).tolist() == [[1, 0, 0], [0, 1, 0], [-1, -1, 0], [0, -1, 1], [-1, -1, -1]]


@pytest.mark.parametrize(
    ("offset", "size", "precision"),
    [(0, 1, "float16"), (5, 1, "float16"), (1013, 0.1, "float32"), (0, 1e6, "float32"), (0, 1e-9, "float32")],
)
def test_rows_are_float32_only_if_float16_would_lose_them(tmp_path, offset, size, precision):
    features = np.random.default_rng(0).normal(size=(2, 300, 3)).astype(np.float32)
    features[..., 1] = offset + size * features[..., 1]
    videos = [LabelledRecording(f"v{i}", rows.copy, RowLabels(300), "test") for i, rows in enumerate(features)]
    shards = Shards.open(write_shards(tmp_path, Description(("a",), 4, {"x": 3}), videos))
    assert shards.description.precision == precision
    np.testing.assert_array_equal(shards.features(shards.videos[1]), features[1].astype(precision), strict=True)


def test_features_are_views_of_the_file_and_are_not_pickled(tmp_path):
    shards = Shards.open(write_toy_shards(tmp_path, rows=200, width=640))
    video = shards.videos[1]
    assert np.shares_memory(shards.features(video), shards.features(video, 5, 9))
    assert not shards.features(video).flags.writeable
    pickled = pickle.dumps(shards)
    assert len(pickled) < 20_000
    np.testing.assert_array_equal(pickle.loads(pickled).features(video), shards.features(video))


def test_plain_datasets_opens_the_shards(tmp_path):
    import datasets

    folder = write_toy_shards(tmp_path / "shards", train=2, validation=1, test=1, rows=30)
    loaded = datasets.load_dataset(str(folder), cache_dir=str(tmp_path / "cache"))
    assert loaded.num_rows == {"train": 60, "validation": 30, "test": 30}
    features, targets = toy_video(seed=2, rows=30)
    assert loaded["train"][37] == {
        "video": "train_1",
        "features": features[7].astype(np.float16).tolist(),
        "labels": [targets[7].argmax()],
        "unscored": [],
        "measured": True,
        "row": 7,
        "group": None,
        "checksum": zlib.crc32(features[7].astype(np.float16).astype(np.float32)),
    }


def test_the_card_is_valid_and_users_words_stay_text(tmp_path):
    from huggingface_hub import DatasetCard
    from markdown_it import MarkdownIt

    classes = ("Background", "<img src=x>", "`[a](http://b)", "c\n# d")
    card = DatasetCard.load(write_toy_shards(tmp_path, classes=classes, credit="<b>Us</b>\n---") / "README.md")
    assert card.data.task_categories == ["video-classification"]
    page = MarkdownIt().render(card.text)
    assert "<code>&lt;img src=x&gt;</code>" in page
    assert not any(tag in page for tag in ("<img", "<a ", "<b>", "<h1>d"))


def test_a_newer_format_is_refused_whatever_else_changed(tmp_path):
    (tmp_path / "shards.json").write_text(json.dumps({"format_version": 4}))
    with pytest.raises(InputError, match=r"shard format 4, but this ssm-hf reads up to 3\. Update"):
        Shards.open(tmp_path)


@pytest.mark.parametrize("name", ["shards.json", "labels.parquet", "data/test-00000.arrow"])
def test_a_cut_off_copy_is_named_on_opening(tmp_path, name):
    os.truncate(write_toy_shards(tmp_path) / name, 500)
    with pytest.raises(InputError, match=f"{name}: .*cut off"):
        Shards.open(tmp_path)


def test_a_manifest_from_other_shards_is_refused(tmp_path):
    path = write_toy_shards(tmp_path) / "shards.json"
    path.write_text(path.read_text().replace('"rows": 120', '"rows": 121'))
    shards = Shards.open(tmp_path)
    with pytest.raises(InputError, match="lists rows that the train shards lack"):
        shards.features(shards.videos[0])


def test_two_classes_of_one_name_keep_their_own_rows(tmp_path):
    shards = Shards.open(write_toy_shards(tmp_path, classes=("Background", "put", "put", "unscored")))
    np.testing.assert_array_equal(shards.targets(shards.videos[0]), toy_video(seed=1)[1])
