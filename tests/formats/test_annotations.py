import math

import openpyxl
import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats.annotations.reading import MAX_CLASSES, MAX_EVENT_TABLE_BYTES, read_annotations
from ssm_hf.formats.splits import Placement, read_splits
from tests.lab_builders import HEADER, write_rows


def spans(path, **options):
    segments = read_annotations(path, **options).segments
    return [(s.label, s.start, s.end) for s in segments if s.scored and s.end != math.inf]


def text_file(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    return tmp_path / "t.csv"


def test_labels_are_merged_dropped_and_swapped(tmp_path):
    path = write_rows(tmp_path / "t.csv", [HEADER, *(("v", i, i + 1, label) for i, label in enumerate("abcde"))])
    rename = {"A": "b", "b": "a", "c": "", "d": "E"}
    assert spans(path, rename=rename) == [("b", 0, 1), ("a", 1, 2), ("E", 3, 4), ("E", 4, 5)]


def test_one_subjects_events_keep_the_stretches_that_nobody_could_score(tmp_path):
    path = text_file(tmp_path, "video,start,end,label,Animal\nv,0,1,eat,m1\nv,1,2,eat,m2\nv,2,3,dark,\nw,0,1,eat,m2\n")
    assert spans(path, subject="M1", rename={"dark": "unscored"}) == [("eat", 0, 1), ("unscored", 2, 3)]
    assert read_annotations(path, subject="m1").videos == ("v", "w")


@pytest.mark.parametrize("frames", [[(0, 10), (10, 20)], [(0, 9), (10, 19)]])
def test_bouts_that_follow_one_another_show_whether_the_end_frame_counts(tmp_path, frames):
    rows = [("video", "start_frame", "end_frame", "label"), ("v", *frames[0], "a"), ("v", *frames[1], "b")]
    assert spans(write_rows(tmp_path / "t.csv", rows)) == [("a", 0, 10), ("b", 10, 20)]


def test_a_sheet_for_each_video_is_read_and_a_sheet_of_notes_is_named(tmp_path, caplog):
    book = openpyxl.Workbook()
    book.active.title = "Read me"
    book.active.append(["Scored in March"])
    for name in ("rat1", "rat2"):
        sheet = book.create_sheet(name)
        sheet.append(HEADER[1:])
        sheet.append([1, 2, "eat"])
    book.save(tmp_path / "book.xlsx")
    assert read_annotations(tmp_path / "book.xlsx").videos == ("rat1", "rat2")
    assert "Read me" in caplog.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("frame,eat\n1,0\n2,1\n3,1\n", [("eat", 1, 3)]),
        ("frame,eat,dig\n0,x,\n1,,\n2,,x\n", [("eat", 0, 1), ("dig", 2, 3)]),
        ("frame,eat\n0,1\n5,1\n10,0\n15,0\n50,1\n", [("unscored", 20, 50), ("eat", 0, 10), ("eat", 50, 55)]),
        ("Time (seconds),eat\n0,0\n5,0\n10,1\n15,0\n20,0\n", [("eat", 10, 15)]),
        ("Time (mm:ss),eat\n0:00,0\n0:30,1\n1:00,0\n", [("eat", 30, 60)]),
        ("video,start (h),end (h),label\nv,1:30,2,eat\n", [("eat", 5400, 7200)]),
        ("frame,label\n0,eat\n15,eat\n29,sit\n44,sit\n", [("eat", 0, 29), ("sit", 29, 59)]),
        ("frame,T\n0,0\n1,1\n2,0\n", [("T", 1, 2)]),
        ("time,eat\n0.0,0\n0.5,1\n1.0,0\n", [("eat", 0.5, 1)]),
        ("frame,behaviour\n0,eat\n1,eat\n2,\n3,NA\n", [("eat", 0, 2), ("background", 2, 3), ("NA", 3, 4)]),
        (",Nose_x,Low_prob,Speed,attack\n0,3.5,1,2.5,0\n1,4.5,0,0.1,1\n", [("attack", 1, 2)]),
        ("Frames,2\nframe,eat\n0,0\n1,1\n", [("eat", 1, 2)]),
    ],
)
def test_per_frame_tables_become_runs(tmp_path, text, expected):
    assert spans(text_file(tmp_path, text)) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("video,start,end,label\nv,1,2,a\n\nv,5,4,a\n", {}, "row 4: '4' in column 'end' puts the end before the start"),
        ("video,start,end,label\nv,1,2,a\nv,5,,A\n", {}, "row 3: the empty cell in column 'end' gives no end"),
        ("video,frame,label\nv,15,jump\nv,700,jump\nv,900,jump\n", {}, "not evenly spaced"),
        ("video,start,end,label\nv,1m30s,200,a\n", {}, "'1m30s' in column 'start' is not a number"),
        ("video,start,end,label\nv,,2,a\n", {}, "row 2: the empty cell in column 'start' is not a time"),
        ("video,start,end,label\nv,-1,2,a\n", {}, "row 2: starts at -1"),
        ("video,start,end,label\nv,1,2,\n", {}, "row 2: the empty cell in column 'label'"),
        ("video,start,end,label\nv,1,2,a\n,3,4,a\n", {}, "row 3: the empty cell in column 'video'"),
        (f"video,start,end,label\nv,1,2,{'a' * 201}\n", {}, "row 2: the label .* is over 200"),
        ("v,0,1.5,a\nv,1,2.5,b\n", {}, "has no header"),
        ("video,start,end,label\n", {}, "has no rows"),
        ("video,start,end\nv,1,2\n", {}, "has no column called 'label'"),
        ("video,start,label\nv,1.5,a\n", {}, "annotations need the columns video, start, end and label"),
        ("video,start,onset,end,label\nv,1,1,2,a\n", {}, "'start', 'onset' could each be meant"),
        ("video,start_frame,end_time,label\nv,1,2,a\n", {}, "both be times or both be frames"),
        ("video,start (ms),end,label\nv,1000,2000,a\n", {}, "only one of .* gives its unit"),
        ("video,start_frame,end_frame,label\nv,1.5,2,a\n", {}, "row 2: '1.5' .* not a whole number of frames"),
        ("frame,eat\n0,0\n1,2\n2,1\n", {}, "row 3: '2' in column 'eat' should be 1, 0, or -1"),
        ("frame,eat\n0,0\n0,1\n", {}, "row 3: '0' in column 'frame' is not later"),
        ("eat,dig\n1,\n,\n,1\n", {}, "empty rows are in doubt"),
        ("video,start,end,label\nv,1,2,a\n", {"rename": {"b": "c"}}, "has no such label. It has a"),
        ("video,start,end,label,subject\nv,1,2,a,m1\n", {"subject": "m2"}, "names m1"),
    ],
)
def test_bad_annotations_name_the_file_row_and_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read_annotations(text_file(tmp_path, text), **options)


def test_too_many_classes_are_refused(tmp_path):
    path = write_rows(tmp_path / "t.csv", [HEADER, *(("v", 0, 1, f"c{i}") for i in range(MAX_CLASSES + 1))])
    with pytest.raises(InputError, match="the limit is 1,000"):
        read_annotations(path)


def test_too_large_a_table_is_refused_by_its_size_alone(tmp_path):
    path = write_rows(tmp_path / "t.csv", [HEADER, *[("v", 0, 1, "a")] * 300])
    with path.open("ab") as file:
        file.truncate(MAX_EVENT_TABLE_BYTES + 1)
    with pytest.raises(InputError, match="more than the 50 MB allowed"):
        read_annotations(path)


def test_a_video_without_a_split_follows_its_group(tmp_path):
    path = text_file(tmp_path, "Our splits\n\nVideo;Split;Animal\na;TEST;M1\nb;;m1\nc;Val;\nd;;m2\n")
    assert read_splits(path) == {
        "a": Placement("test", "M1"),
        "b": Placement("test", "M1"),
        "c": Placement("validation"),
        "d": Placement(None, "m2"),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,split\na,train\na,test\n", "row 3: 'a' is listed above in another split"),
        ("video,split,group\na,train,m\nb,test,m\n", "row 3: the group 'm' is in both train and test"),
        ("video,split\na,tset\n", "row 2: the split 'tset' should be"),
        ("video,cage\na,1\n", "has no column called 'split' or 'group'"),
    ],
)
def test_bad_splits_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_splits(text_file(tmp_path, text))
