"""An option is used or refused, and a column or a recording that is passed over is named."""

import logging

import numpy as np
import pytest
from datasets import Dataset
from typer.testing import CliRunner

from ssm_hf.cli import app
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.preparing.prepare import prepare
from ssm_hf.shards.store import Shards
from ssm_hf.workflows.explain import explain
from ssm_hf.workflows.predict import predict
from tests.builders import tiny_model
from tests.lab_builders import FPS, HEADER, marked_rows, prepare_lab, write_recordings, write_rows
from tests.recording_builders import processor_for, walk, write_dlc
from tests.shard_builders import save_array, write_lstr_source, write_toy_shards

CATEGORIES = {
    "per frame": [
        ("Time", "Posture", "Care"),
        *((at / 25, "rear" * (100 <= at < 150), "groom" * (200 <= at < 225)) for at in range(250)),
    ],
    "segments": [("start", "end", "Posture", "Care"), (4, 6, "rear", ""), (8, 9, "", "groom")],
}


@pytest.mark.parametrize("column", [["label=Posture", "label=Care"], {"label": ["Posture", "Care"]}])
@pytest.mark.parametrize("kind", CATEGORIES)
def test_every_column_of_labels_that_is_named_is_read(tmp_path, kind, column):
    shards = prepare_lab(tmp_path, write_rows(tmp_path / "a.csv", CATEGORIES[kind]), column=column)
    assert marked_rows(shards, "a") == {"rear": [*range(40, 60)], "groom": [*range(80, 90)]}


def test_a_second_column_of_labels_that_is_not_read_is_named(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "ssm_hf"):
        prepare_lab(tmp_path, write_rows(tmp_path / "a.csv", CATEGORIES["per frame"]), column="label=Posture")
    assert "not read as behaviours: Care" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": ["start=start (s)", "start=end (s)"]}, "start is also given as end"),
        ({"column": ["label=label", "label=Care"]}, "--column label=Care: .* has no such column"),
        ({"column": "frame=take"}, "--column frame=take: neither"),
        ({"column": "group=take"}, "groups come from a table given with --splits"),
        ({"times": "frames"}, "says itself that it is in seconds"),
        ({"splits": ""}, "--splits: is empty"),
    ],
)
def test_an_option_that_nothing_would_use_is_refused(tmp_path, options, message):
    labels = write_rows(tmp_path / "a.csv", [("start (s)", "end (s)", "label", "take"), (1, 2, "eat", 1)])
    with pytest.raises(InputError, match=message):
        prepare_lab(tmp_path, labels, **options)


@pytest.mark.parametrize("column", ["start=labels", ["label=labels", "label=more"]])
def test_a_data_set_refuses_a_column_that_it_would_not_read(tmp_path, column):
    rows = Dataset.from_dict({"features": [[0.5], [1.5]], "labels": [0, 1], "more": [1, 0]})
    with pytest.raises(InputError, match="a data set has one column each"):
        prepare(rows, tmp_path / "data", fps=1, column=column)


def test_a_published_layout_takes_only_the_columns_of_its_splits(tmp_path):
    source = write_lstr_source(tmp_path / "source")
    name = min(path.stem for path in (source / "target_perframe").iterdir())
    splits = write_rows(tmp_path / "splits.csv", [("video", "Tier"), (name, "m1")])
    with pytest.raises(InputError, match="--column label=Tier: has no meaning for the LSTR layout"):
        prepare(source, tmp_path / "data", splits=splits, column=["subject=Tier", "label=Tier"])
    shards = Shards.open(prepare(source, tmp_path / "data", splits=splits, column="subject=Tier"))
    assert {video.name: video.group for video in shards.videos}[name] == "m1"


def test_a_command_refuses_a_second_value_of_an_option_that_takes_one(tmp_path):
    labels = write_rows(tmp_path / "t.csv", [HEADER, ("a", 1, 2, "eat"), ("a", 3, 4, "sit")])
    source = write_recordings(tmp_path / "source", {"a": 5})
    arguments = [
        "prepare",
        str(source),
        str(tmp_path / "data"),
        "--fps=30",
        f"--labels={labels}",
        "--rename=eat=x",
        "--rename=sit=y",
    ]
    assert "--labels: is given 2 times" in str(CliRunner().invoke(app, [*arguments, "--labels", str(labels)]).exception)
    assert CliRunner().invoke(app, arguments).exit_code == 0


def test_predict_names_the_recordings_that_it_leaves_out(tmp_path, caplog):
    new = tmp_path / "new"
    for name in ("pilotDLC_net.csv", "pilotDLC_net_filtered.csv", "day1/rat1.csv", "day2/pilot.csv"):
        (new / name).parent.mkdir(exist_ok=True)
        write_dlc(new / name, walk(60))
    write_rows(new / "headless.csv", [(0, 1.5, 2.5)])
    processor = processor_for([new / "day1/rat1.csv"], fps=30)
    model = tiny_model(Description(("background", "eat"), 10, processor.streams, 0, extractor=processor.extractor))
    (new / "untracked.mp4").touch()
    for out in ("first", "second"):
        caplog.clear()
        assert set(predict(model, new, new / out).totals["video"]) == {"pilot"}
        assert "subfolder: day1/rat1.csv, day2/pilot.csv, headless.csv, untracked.mp4." in caplog.text


def test_prepare_names_what_it_leaves_out_and_takes_none_of_its_own_files_for_a_recording(tmp_path):
    write_recordings(tmp_path, {"a": 3, "day2/b": 3})
    labels = write_rows(tmp_path / "t.csv", [HEADER, ("a", 1, 2, "eat")])
    with pytest.raises(InputError, match="--column time=clok"):
        prepare(tmp_path, tmp_path / "data", labels=labels, fps=FPS, column="time=clok")
    shards = Shards.open(prepare(tmp_path, tmp_path / "data", labels=labels, fps=FPS))
    assert [video.name for video in shards.videos] == ["a"]
    assert shards.notes.messages[0].endswith("in a subfolder: day2/b.csv.")


def test_the_row_in_which_two_exclusive_targets_meet_goes_to_the_later(tmp_path):
    source = write_lstr_source(tmp_path / "source")
    path = min((source / "target_perframe").iterdir())
    targets = np.zeros_like(np.load(path))
    targets[:11, 2] = targets[10:20, 1] = targets[19:, 0] = 1
    save_array(path, targets)
    shards = Shards.open(prepare(source, tmp_path / "data"))
    stored = shards.targets(next(video for video in shards.videos if video.name == path.stem))
    assert not shards.description.multi_label
    np.testing.assert_array_equal(stored, np.eye(4)[[2] * 10 + [1] * 10 + [0] * 40])


@pytest.mark.parametrize("option", [{"revision": "v2"}, {"device": "cuda"}])
def test_an_export_or_a_loaded_model_refuses_a_revision_and_a_device(tmp_path, option):
    save_array(tmp_path / "a.npy", np.ones((8, 8), np.float32))
    for model, message in ((tiny_model(), "loaded already"), (tmp_path / "step.onnx", "runs on the CPU")):
        with pytest.raises(InputError, match=message):
            predict(model, tmp_path / "a.npy", tmp_path / "out", **option)


def test_explain_refuses_another_rate_than_that_of_its_shards(tmp_path):
    shards = Shards.open(write_toy_shards(tmp_path / "data"))
    with pytest.raises(InputError, match=r"--fps 30: data has \d+ rows a second"):
        explain(tiny_model(shards.description), shards, tmp_path / "out", fps=30)
