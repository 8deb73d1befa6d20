"""The recipes of docs/architecture.md: one entry in a list adds an annotation format or a layout."""

import importlib

import numpy as np

from ssm_hf.description import Description
from ssm_hf.formats.annotations import reading
from ssm_hf.formats.annotations.segment import AnnotationFormat, Labelling, Playlist, Segment
from ssm_hf.preparing.source import Collection, Layout
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Shards
from ssm_hf.shards.writer import LabelledRecording
from tests.lab_builders import marked_rows, prepare_lab, write_rows


def test_a_new_annotation_format_is_found_under_a_title(tmp_path, monkeypatch):
    def read(table, times):
        row, video, span, label = next(table.cells.itertuples())
        segment = Segment(video, *map(float, span.split("-")), label, table.source, row)
        return [Labelling(Playlist((video,)), (segment,), table.source)]

    ours = AnnotationFormat(is_header=lambda keys: "ourcolumn" in keys, read=read)
    monkeypatch.setattr(reading, "ANNOTATION_FORMATS", (ours, *reading.ANNOTATION_FORMATS))
    labels = write_rows(tmp_path / "t.csv", [("Study", "3", "May"), ("file", "OurColumn", "what"), ("a", "4-5", "eat")])
    assert marked_rows(prepare_lab(tmp_path, labels), "a") == {"eat": [*range(40, 50)]}


def test_a_new_layout_gets_its_splits_and_rate(tmp_path, monkeypatch):
    def read(source):
        videos = [
            LabelledRecording(name, np.ones((20, 2)).copy, RowLabels.from_spans(20, [(4, 8, 1)])) for name in "ab"
        ]
        return Collection(Description(("background", "eat"), 10, {"ours": 2}, 0), videos)

    module = importlib.import_module("ssm_hf.preparing.prepare")
    ours = Layout("our layout", lambda source: (source.path / "ours.json").exists(), read, options=())
    monkeypatch.setattr(module, "LAYOUTS", (ours, *module.LAYOUTS))
    source = write_rows(tmp_path / "source/ours.json", []).parent
    shards = Shards.open(module.prepare(source, tmp_path / "data", rate=5))
    assert [video.split for video in shards.videos] == ["train", "validation"]
    assert marked_rows(shards, "a") == {"eat": [2, 3]}
