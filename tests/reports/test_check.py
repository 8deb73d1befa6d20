import json
import subprocess
import sys

import pytest

from ssm_hf.errors import InputError
from ssm_hf.preparing.prepare import prepare
from ssm_hf.reports.check import check
from ssm_hf.reports.check_tables import print_check
from tests.lab_builders import FPS, HEADER, write_recordings, write_rows
from tests.shard_builders import write_toy_shards

ODD_LABEL = "[/b] $x^$"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    source = write_recordings(folder / "source", {"a": 60, "b": 10})
    (source / "copy.csv").write_text((source / "b.csv").read_text())
    write_rows(source / "gappy.csv", [("left", "right"), *[(1, "nan"), ("nan", "nan")] * 150])
    rows = [("a", 1, 3, "eat"), ("a", 5, 6, "eat"), ("a", 7, 7, ODD_LABEL), ("b", 8, 12, "eat")]
    rows += [("b", 0, 2, "unscored"), ("copy", 1, 2, "dig"), ("gappy", 1, 2, "eat")]
    places = [("video", "split"), ("a", "train"), ("b", "train"), ("copy", "test"), ("gappy", "validation")]
    labels, splits = write_rows(folder / "labels.csv", [HEADER, *rows]), write_rows(folder / "splits.csv", places)
    return prepare(source, folder / "data", labels=labels, splits=splits, fps=FPS)


@pytest.fixture(scope="module")
def report(data):
    return check(data)


def test_time_and_bouts_are_counted_by_class_and_split(report):
    train = report["splits"]["train"]
    assert (train["videos"], train["seconds"], train["unscored_seconds"]) == (2, 70, 2)
    assert train["classes"]["eat"] == {"seconds": 5, "bouts": 3, "median_bout_seconds": 2}
    assert report["splits"]["test"]["classes"]["eat"]["bouts"] == 0
    assert report["splits"]["validation"]["missing_share"] == 0.75


@pytest.mark.parametrize(
    "warning",
    [
        "missing from train, which cannot be learnt: dig.",
        f"missing from test, which cannot be scored there: {ODD_LABEL}, eat.",
        f"too few to learn well: {ODD_LABEL}, eat.",
        f"raise --rate: {ODD_LABEL}.",
        "points missing: gappy (75%).",
        "past their end, which may be on another clock: b (1).",
        "copies of one recording: b = copy.",
        "trained as background: a (53 s).",
    ],
)
def test_what_looks_wrong_is_named(report, warning):
    assert warning in "\n".join(report["warnings"])


@pytest.mark.parametrize("classes", [("Background", "walk", "run"), ("walk", "run", "sit")])
def test_sound_shards_get_no_warning(tmp_path, classes):
    assert check(write_toy_shards(tmp_path, classes=classes))["warnings"] == []


def test_the_printed_report_keeps_labels_as_text(report, capsys):
    print_check(report)
    lines = capsys.readouterr().out.splitlines()
    assert any(line.split()[:5] == [*ODD_LABEL.split(), "0.1", "s", "(1)"] for line in lines)


def test_the_ethogram_is_drawn_and_replaces_nothing_unasked(data, report, tmp_path):
    assert report["ethogram"] == str(data / "ethogram.png")
    assert (data / "ethogram.png").read_bytes().startswith(b"\x89PNG")
    mine = tmp_path / "mine.png"
    mine.write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        check(data, ethogram=mine)
    assert mine.read_text() == "mine"


def test_the_ethogram_tells_unscored_time_from_background(data, tmp_path):
    check(data, ethogram=tmp_path / "with.svg")
    check(write_toy_shards(tmp_path / "whole"), ethogram=tmp_path / "without.svg")
    assert ["<pattern" in (tmp_path / f"{name}.svg").read_text() for name in ("with", "without")] == [True, False]


def test_the_command_prints_json_without_importing_torch(data, report):
    command = [sys.executable, "-X", "importtime", "-m", "ssm_hf", "check", str(data), "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout) == report
    assert "torch" not in {line.split()[-1] for line in result.stderr.splitlines()}
