import math

import openpyxl
import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats.annotations.reading import MAX_CLASSES, MAX_EVENT_TABLE_BYTES, read_annotations
from ssm_hf.formats.splits import read_splits
from tests.lab_builders import HEADER, write_rows


def spans(path, **options):
    segments = [s for labelling in read_annotations(path, **options).labellings for s in labelling.segments]
    return [(s.label, s.start, s.end) for s in segments if s.scored and s.end != math.inf]


def videos(path, **options):
    return tuple(labelling.playlist.recordings[0] for labelling in read_annotations(path, **options).labellings)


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
    assert videos(path, subject="m1") == ("v", "w")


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
    assert videos(tmp_path / "book.xlsx") == ("rat1", "rat2")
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
        (",time,eat\n0,0.0,0\n1,0.5,1\n2,1.0,0\n", [("eat", 0.5, 1)]),
        ("time,hop\n0,0\n2,3\n4,0\n6,1\n", [("hop", 2, 4), ("hop", 6, 8)]),
        (
            "time,label\n" + "".join(f"{t / 2},{'eat' * (t > 7)}\n" for t in range(10)),
            [("background", 0, 4), ("eat", 4, 5)],
        ),
        (",Nose_x,Speed,Low_prob_detections_0.5,Attack\n0,3.5,2.5,1,0\n1,4.5,0.1,0,1\n", [("Attack", 1, 2)]),
        (",Nose_x,Nose_p,Attack\n0,3.5,1,0\n1,4.5,1,1\n", [("Attack", 1, 2)]),
        ("Zeit (ms),eat\n" + "".join(f"{t * 500},{int(t == 3)}\n" for t in range(30)), [("eat", 1.5, 2)]),
        (",NOSE X,LOW PROB DETECTIONS 0.5,Attack,notes\n0,3.5,1,0,ok\n1,4.5,0,1,ok\n", [("Attack", 1, 2)]),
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
        ("time,state\n0,0\n1,1\n2,2\n3,2\n4,2\n5,0\n6,0\n", {}, "'2' in column 'state' should be 1, 0, or -1"),
        ("img,eat\n" + "".join(f"{t},{t % 2}\n" for t in range(60, 90)), {}, "--column frame=img"),
        ("Observation id,Media file,Total length,Behavior,Start (s),Stop (s)\no,v,60,a,70,75\n", {}, "a time offset"),
        ('"#file:///v.mp4 -- offset: 900, duration: 0:09 / 9.0 / 9000"\nhand\t\t1.0\t2.0\ta\n', {}, "start 900 ms"),
        ("clip,t0,t1,what\nv,1.5,2,a\n", {}, "--column start=NAME"),
        ("video,from,to,what\nv,1.5,2,a\n", {}, "--column label=NAME"),
        ("video,start,end,label,rater\nv,1,2,a,ann\nv,3,4,a,\n", {}, "row 3: the empty cell in column 'rater'"),
        ("video,start,end,label,who\nv,1,3,a,ann\nv,2,4,a,bo\n", {}, "'who' tells them apart.*--column rater="),
        ("start,end,label,score\n1,3,a,0.9\n5,7,a,0.8\n2,4,a,\n6,7,a,\n", {}, "'score' tells them apart"),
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


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        (
            "Title\nKlip;t0 (ms);t1 (ms);Was\nv;500;1500;eat\n",
            "video=Klip,start=t0 (ms),end=t1 (ms),label=was",
            (0.5, 1.5),
        ),
        ("at,bout length,category,kind\n1,2.5,x,eat\n", "start=at,end=bout length,label=kind", (1, 3.5)),
        ("at,label\n1.5,eat\n", "start=at,end=at", (1.5, 1.5)),
        ("Bild,eat\n7,1\n8,1\n9,0\n", "frame=Bild", (7, 9)),
        ("frame,Zeit,eat\n0,0.0,0\n1,0.5,1\n", "time=Zeit", (0.5, 1)),
    ],
)
def test_named_columns_make_any_table_readable(tmp_path, text, column, expected):
    column = dict(pair.split("=") for pair in column.split(","))
    found = spans(text_file(tmp_path, text), column=column)
    assert [span for span in found if span[0] != "unscored"] == [("eat", *expected)]


@pytest.mark.parametrize(
    "text",
    [
        "Begin Time - ss.msec|End Time - ss.msec|Duration - ss.msec|label\n4.0|6.5|2.5|shake\n",
        "Begin Time - hh:mm:ss.ms|End Time - hh:mm:ss.ms|wrist\n00:00:04.000|00:00:06.500|shake\n",
        "Begin Time - msec|Duration - msec|wrist|foot|File\n4000|2500|shake||t.eaf\n",
        "Begin Time - hh:mm:ss.ms|Begin Time - ss.msec|End Time - hh:mm:ss.ms|End Time - ss.msec|shake\n"
        "00:00:04.000|4.0|00:00:06.500|6.5|x\n",
        '"#file:///t.mp4 -- offset: 0"\n\nwrist||00:00:04.000|4.0|00:00:06.500|6.5|00:00:02.500|2.5|shake\n',
        "wrist|4.0|6.5|2.5|shake\n",
        "shake||4.0|6.5|\n",
    ],
)
def test_elans_exports_are_read_in_every_layout(tmp_path, text):
    path = text_file(tmp_path, text.replace("|", "\t"))
    assert spans(path) == [("shake", 4, 6.5)]
    assert videos(path) in (("t",), ("t.csv",))


@pytest.mark.parametrize(("name", "export"), [("p.boris", "aggregated events"), ("p.eaf", "tab-delimited text")])
def test_a_project_file_is_named_with_the_export_to_make(tmp_path, name, export):
    (tmp_path / name).write_text("{}")
    for path in (tmp_path / name, tmp_path):
        with pytest.raises(InputError, match=f"{name}: is an? .*{export}"):
            read_annotations(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,split\na,train\na,test\n", "row 3: 'a' is listed above in another split"),
        ("video,split\na,tset\n", "row 2: the split 'tset' should be"),
        ("video,cage\na,1\n", "has no column called 'split' or 'group'"),
    ],
)
def test_bad_splits_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_splits(text_file(tmp_path, text))
