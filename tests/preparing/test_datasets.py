"""Hugging Face data sets as a source, in each shape that users give them."""

import gc
import shutil
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from datasets import Array2D, ClassLabel, Dataset, DatasetDict, IterableDataset, IterableDatasetDict, List, load_dataset

import ssm_hf
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.preparing.as_shards import as_shards
from ssm_hf.shards import writer
from tests.builders import QUICK_TRAINING, tiny_model
from tests.hub_server import Repo, running_hub
from tests.shard_builders import TOY_CLASSES, toy_video, write_toy_shards

VIDEOS = {f"v{seed}": toy_video(seed, rows=40 + seed) for seed in range(3)}
FEATURES = [features for features, _ in VIDEOS.values()]
IDS = [targets.argmax(1) for _, targets in VIDEOS.values()]
NAMES = np.array(TOY_CLASSES)
CLASS = ClassLabel(names=list(TOY_CLASSES))


def by_recording(labels=IDS, **columns):
    return Dataset.from_dict({"video": list(VIDEOS), "features": FEATURES, "labels": labels} | columns)


def by_row(labels=IDS, **columns):
    videos = [name for name, ids in zip(VIDEOS, IDS, strict=True) for _ in ids]
    rows = {"video": videos, "features": np.concatenate(FEATURES), "labels": [row for each in labels for row in each]}
    return Dataset.from_dict(rows | columns)


def numbered(**columns):
    return by_row(frame=np.concatenate([np.arange(len(ids)) for ids in IDS]), **columns)


def streamed(examples):
    return IterableDataset.from_generator(lambda: iter(examples))


def contents(shards):
    """Each video's features, and the name of each row's class."""
    names = np.array(shards.description.classes)
    return {v.name: (shards.features(v).tolist(), names[shards.targets(v).argmax(1)].tolist()) for v in shards.videos}


def expected(names=NAMES):
    parts = zip(VIDEOS, FEATURES, IDS, strict=True)
    return {video: (rows.astype(np.float16).tolist(), np.array(names)[ids].tolist()) for video, rows, ids in parts}


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return lambda: list(tmp_path.glob("ssm-hf-*"))


SHAPES = {
    "recordings": lambda: by_recording().cast_column("labels", List(CLASS)),
    "Array2D": lambda: (
        by_recording().cast_column("labels", List(CLASS)).cast_column("features", Array2D((None, 8), "float32"))
    ),
    "rows": lambda: by_row().cast_column("labels", CLASS),
    "lists": lambda: by_row([ids[:, None] for ids in IDS]).cast_column("labels", List(CLASS)),
    "shuffled": lambda: numbered().cast_column("labels", CLASS).shuffle(0).flatten_indices(),
    "streamed recordings": lambda: SHAPES["recordings"]().to_iterable_dataset(2),
    "streamed rows": lambda: IterableDatasetDict(train=SHAPES["rows"]().to_iterable_dataset()).cast_column(
        "labels", CLASS
    ),
    "formatted": lambda: by_row().cast_column("labels", CLASS).rename_column("labels", "Label").with_format("torch"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_shards(shape):
    shards = as_shards(SHAPES[shape](), fps=4)
    assert contents(shards) == expected()
    assert shards.description == Description(TOY_CLASSES, 4, {"features": 8}, background_class=0)


@pytest.mark.parametrize("make", [by_recording, by_row])
def test_names_are_classes_however_they_are_spelt(make):
    labels = [NAMES[ids].tolist() for ids in IDS]
    labels[0] = [{"walk": " Walk", "Background": ""}.get(name, name) for name in labels[0]]
    shards = as_shards(make(labels), fps=4)
    assert contents(shards) == expected(["background", "walk", "run", "sit"])
    assert (shards.description.classes, shards.description.background_class) == (
        ("background", "run", "sit", "walk"),
        0,
    )


@pytest.mark.parametrize("make", [by_recording, by_row])
def test_columns_of_zeros_and_ones_may_overlap_and_an_empty_row_is_background(make):
    targets = [targets[:, 1:].astype(np.float32) for _, targets in VIDEOS.values()]
    targets[1][:9] = 1
    shards = as_shards(make(targets), fps=4)
    assert (shards.description.multi_label, shards.description.classes[2:]) == (True, ("LABEL_2", "background"))
    video = next(video for video in shards.videos if video.name == "v1")
    assert shards.targets(video).tolist() == np.c_[targets[1], ~targets[1].any(1)].tolist()


def test_missing_and_negative_labels_are_unscored():
    shards = as_shards(by_row([[None, -100, -1, *ids[3:].tolist()] for ids in IDS]), fps=4)
    assert all((shards.targets(video).max(1) < 0).nonzero()[0].tolist() == [0, 1, 2] for video in shards.videos)


SECONDS = np.concatenate([np.arange(len(ids)) / 4 for ids in IDS])


@pytest.mark.parametrize(
    "without",
    [
        lambda gone: by_row().filter(lambda _, index: index not in gone, with_indices=True),
        lambda gone: numbered().filter(lambda _, index: index not in gone, with_indices=True).map(dict),
        lambda gone: by_row(seconds=SECONDS).filter(lambda _, index: index not in gone, with_indices=True).map(dict),
    ],
)
def test_a_video_is_cut_where_rows_were_filtered_out(without):
    shards = as_shards(without(range(50, 55)), fps=4)
    rows = expected()["v1"][0]
    assert [contents(shards)[name][0] for name in ("v1@0", "v1@15")] == [rows[:10], rows[15:]]
    assert len({video.split for video in shards.videos if video.name.startswith("v1")}) == 1
    assert "cut there: v1." in " ".join(shards.notes.messages)


def test_splits_and_groups_are_kept_in_memory_saved_and_on_the_hub(tmp_path, monkeypatch):
    whole = by_recording(group=["ann", "bo", "cy"]).cast_column("labels", List(CLASS))
    data = DatasetDict(train=whole.select([0]), val=whole.select([1]), test=whole.select([2]))
    data.save_to_disk(tmp_path / "saved")
    files = {"toy.py": b"raise SystemExit('ran')"}
    for name, split in data.items():
        split.to_parquet(tmp_path / "part")
        files[f"data/{name}-00000-of-00001.parquet"] = (tmp_path / "part").read_bytes()
    monkeypatch.chdir(tmp_path)
    with running_hub(tmp_path / "hf-home") as hub:
        hub.repos["dataset", "org/toy"] = Repo(False, files)
        for index, source in enumerate((data, tmp_path / "saved", "org/toy")):
            prepared = ssm_hf.Shards.open(ssm_hf.prepare(source, f"out{index}", fps=4))
            for shards in (prepared, as_shards(source, fps=4)):
                assert contents(shards) == expected()
                assert [(v.split, v.group) for v in shards.videos] == [
                    ("train", "ann"),
                    ("validation", "bo"),
                    ("test", "cy"),
                ]
        assert shards.name == "org/toy"
        assert not any(path.endswith(".py") for path in hub.requests)
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize("by_rows", [True, False])
def test_a_streamed_data_set_is_never_held_whole(by_rows, monkeypatch):
    monkeypatch.setattr("ssm_hf.formats.spool.MAX_HELD_BYTES", 1 << 20)
    monkeypatch.setattr("ssm_hf.processing.saved_rows.BATCH_BYTES", 1 << 20)
    block, peak = np.random.default_rng(0).normal(size=(100, 2000)).astype(np.float32), [0]

    def examples():
        for _ in range(120):
            peak[0] = max(peak[0], pa.total_allocated_bytes())
            rows = ({"features": row, "labels": "walk"} for row in block)
            yield from rows if by_rows else [{"features": block, "labels": ["walk"] * 100}]

    data, before = IterableDataset.from_generator(examples), pa.total_allocated_bytes()
    monkeypatch.setattr(writer, "to_storage", noting_memory(writer.to_storage, peak))
    tracemalloc.start()
    shards = as_shards(data, fps=4)
    held = tracemalloc.get_traced_memory()[1] + peak[0] - before
    tracemalloc.stop()
    assert sum(video.rows for video in shards.videos) == 12_000
    np.testing.assert_array_equal(shards.features(shards.videos[-1])[-100:], block.astype(np.float16))
    assert held < 120 * block.nbytes / 2


def noting_memory(function, peak):
    def call(*arguments):
        peak[0] = max(peak[0], pa.total_allocated_bytes())
        return function(*arguments)

    return call


def test_a_stream_may_start_with_rows_that_show_no_type_of_label():
    shards = as_shards(streamed([{"features": [1.0], "labels": labels} for labels in [[]] * 300 + [["walk"]]]), fps=4)
    assert shards.class_rows(shards.videos[0]).tolist() == [1, 300]


def test_train_and_evaluate_take_a_streamed_data_set(tmp_path):
    whole = SHAPES["recordings"]()
    parts = {"train": whole.select([0, 1]), "test": whole.select([2])}
    data = IterableDatasetDict({name: part.to_iterable_dataset() for name, part in parts.items()})
    model = ssm_hf.train(data, tmp_path / "model", fps=4, settings=QUICK_TRAINING | {"max_steps": 1})
    assert ssm_hf.evaluate(model, data) == ssm_hf.evaluate(model, DatasetDict(parts))


def test_prepare_takes_other_column_names_and_new_class_names(tmp_path):
    data = by_row().rename_columns({"labels": "activity", "video": "take"})
    options = {"column": ["label=activity", "video=take"], "rename": {f"LABEL_{i}": n for i, n in enumerate(NAMES)}}
    assert contents(ssm_hf.Shards.open(ssm_hf.prepare(data, tmp_path / "out", fps=4, **options))) == expected()


def test_a_model_scores_a_data_set_by_its_own_classes_and_rate(tmp_path):
    model = tiny_model(Description(TOY_CLASSES, 4, {"features": 8}, 0))
    on_shards = ssm_hf.evaluate(model, as_shards(DatasetDict(test=SHAPES["rows"]()), fps=4))
    reordered = by_recording([3 - ids for ids in IDS]).cast_column("labels", List(ClassLabel(names=TOY_CLASSES[::-1])))
    for data in (by_recording(), by_row([NAMES[ids].tolist() for ids in IDS]), reordered):
        assert ssm_hf.evaluate(model, data) == on_shards
    with pytest.raises(InputError, match="has the labels hop, but the model knows"):
        ssm_hf.evaluate(model, by_recording([["hop"] * len(ids) for ids in IDS]))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: by_row().remove_columns("labels"), "no column 'labels'"),
        (lambda: by_row().shuffle(0), "was shuffled"),
        (lambda: numbered().train_test_split(0.2, seed=0), "rows apart"),
        (lambda: numbered().train_test_split(0.5, shuffle=False), "'v1' is in two splits"),
        (lambda: numbered().remove_columns("video"), "two rows for one moment"),
        (lambda: by_row(seconds=SECONDS * 1000), "1000 rows apart"),
        (lambda: by_recording([ids[1:] for ids in IDS]), "40 rows of features, but 39 of labels"),
        (lambda: by_recording([0, 1, 2]), "one value for each recording"),
        (lambda: by_recording([ids / 2 for ids in IDS]), "has the label 0.5"),
        (lambda: by_recording(features=[[[1.0, 2.0]] * (len(ids) - 1) + [[3.0]] for ids in IDS]), "rows of 1, 2"),
        (lambda: by_recording(features=[rows * np.nan for rows in FEATURES]), "is NaN"),
        (lambda: by_recording(features=[rows[:, 0] for rows in FEATURES]), "lists one class twice"),
        (lambda: by_recording().with_transform(dict), "Apply it with `map`"),
        (lambda: by_recording().select([]), "has no examples"),
        (lambda: by_recording().to_iterable_dataset().take(0), "has no examples"),
        (lambda: streamed([{"features": [1.0], "labels": 0}] * 256 + [{"features": [1.0], "labels": "a"}]), "in type"),
        (lambda: {"features": FEATURES, "labels": IDS}, "Dataset.from_dict"),
    ],
)
def test_what_cannot_be_read_rightly_is_named_and_leaves_nothing(make, cause, temporary):
    with pytest.raises(InputError, match=cause):
        as_shards(make(), fps=4)
    assert not temporary()


def test_the_rate_is_needed_and_may_not_contradict_shards(tmp_path):
    with pytest.raises(InputError, match="--fps"):
        as_shards(by_recording())
    with pytest.raises(InputError, match="has 4 rows a second"):
        as_shards(write_toy_shards(tmp_path / "data"), fps=5)


def test_a_cut_off_saved_data_set_is_named(tmp_path):
    by_recording().save_to_disk(tmp_path / "saved")
    path = next(tmp_path.glob("saved/*.arrow"))
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="saved: cannot be opened"):
        as_shards(tmp_path / "saved", fps=4)


def test_rows_of_format_1_shards_are_cut_where_that_can_be_known_and_else_refused(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "stored/format1/shards", tmp_path / "shards")
    rows = load_dataset(str(stored), split="test", cache_dir=str(tmp_path / "cache"))
    kept = rows.filter(lambda _, index: index != 5, with_indices=True)
    assert sorted(video.rows for video in as_shards(kept, fps=4).videos)[0] == 5
    with pytest.raises(InputError, match="would go unnoticed"):
        as_shards(kept.map(dict), fps=4)


def test_temporary_shards_last_as_long_as_they_are_needed(tmp_path, temporary):
    shards, settings = as_shards(by_recording(), fps=4), QUICK_TRAINING | {"max_steps": 1}
    ssm_hf.train(shards, tmp_path / "first", settings=settings)
    assert len(temporary()) == 1
    del shards
    gc.collect()
    assert not temporary()
    ssm_hf.train(by_recording(), tmp_path / "second", fps=4, settings=settings)
    assert not temporary()
    ssm_hf.evaluate(tmp_path / "second", by_recording(features=[rows + 1 for rows in FEATURES]))
    assert not temporary()
    assert "ssm-hf-" not in (tmp_path / "second/training.json").read_text()
