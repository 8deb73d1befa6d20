"""Logs of starts and stops give their bouts, in the video that each line names."""

import tempfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.errors import InputError
from tests.lab_builders import marked_rows, prepare_lab, write_rows

OBSERVER = (
    "Time_Relative_hmsf",
    "Time_Relative_sf",
    "Duration_sf",
    "Observation",
    "Event_Log",
    "Behavior",
    "Event_Type",
)
ETHOVISION = [("Trial time", "Recording time", "Subject", "Behavior", "Event"), ("s", "s", "", "", "")]
BORIS = ("Time", "Media file path", "FPS", "Subject", "Behavior", "Status")


def observer(*bouts, log="Event log"):
    def line(time, length, label, mark):
        return f"00:00:{time:06.3f}", time, length, "a", log, label, mark

    return [
        each
        for label, start, end in bouts
        for each in (line(start, end - start, label, "State start"), line(end, 0, label, "State stop"))
    ]


@pytest.mark.parametrize("column", [(), ("start=Time_Relative_sf", "video=Observation"), "time=Time_Relative_hmsf"])
def test_the_observers_stop_lines_end_bouts_and_mark_no_row(tmp_path, column):
    comment, point = ("", 5, 0, "a", "Event log", "", ""), ("00:00:15.000", 15, 0, "a", "Event log", "jump", "Point")
    rows = [OBSERVER, *observer(("rear", 4, 6), ("groom", 6, 9), ("walk", 9, 12)), comment, point]
    shards = prepare_lab(tmp_path, write_rows(tmp_path / "events.csv", rows, ";"), {"a": 20}, column=column)
    expected = {"rear": [*range(40, 60)], "groom": [*range(60, 90)], "walk": [*range(90, 120)], "jump": [150]}
    assert (marked_rows(shards, "a"), shards.description.multi_label) == (expected, False)


def test_an_observer_export_of_only_the_starts_is_read_by_its_durations(tmp_path):
    labels = write_rows(tmp_path / "a.csv", [OBSERVER, *observer(("rear", 4, 6))[:1]])
    assert marked_rows(prepare_lab(tmp_path, labels, column="start=Time_Relative_sf"), "a") == {
        "rear": [*range(40, 60)]
    }


def test_two_event_logs_of_one_observation_are_two_opinions(tmp_path):
    rows = [OBSERVER, *observer(("rear", 4, 6), log="Ann"), *observer(("rear", 5, 7), log="Bo")]
    labels = write_rows(tmp_path / "t.csv", rows)
    with pytest.raises(InputError, match="scored more than once"):
        prepare_lab(tmp_path, labels)
    assert marked_rows(prepare_lab(tmp_path, labels, rater="bo"), "a") == {"rear": [*range(50, 70)]}


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(1, 15)), min_size=1, max_size=6), st.randoms())
def test_any_table_of_starts_and_stops_marks_the_rows_of_its_bouts(bouts, random):
    lines, expected = [], {"a": [], "b": []}
    for at, (video, rows) in enumerate(bouts):
        lines += [(video, 3 * 16 * at, "eat", "Start"), (video, 3 * (16 * at + rows), "eat", "stop")]
        expected[video] += range(16 * at, 16 * at + rows)
    random.shuffle(lines)
    with tempfile.TemporaryDirectory() as folder:
        labels = write_rows(Path(folder, "t.csv"), [("video", "frame", "behaviour", "type"), *lines])
        shards = prepare_lab(Path(folder), labels, {"a": 10, "b": 10})
        found = {video.name: marked_rows(shards, video.name)["eat"] for video in shards.videos}
    assert found == {video: rows for video, rows in expected.items() if rows}


def ethovision(**facts):
    facts = {"Start time": "03/02/2024 10:00:00.000", "Video file": "C:\\v\\a.mp4"} | facts
    events = [(4, "rear", "state start"), (6, "rear", "state stop"), (8, "jump", "point event")]
    lines = [(time, time - 1, "Subject 1", label, mark) for time, label, mark in events]
    return [("Number of header lines:", len(facts) + 4), *facts.items(), (), *ETHOVISION, *lines]


@pytest.mark.parametrize("name", ["Trial 1.xlsx", "Trial 1.txt"])
def test_an_ethovision_log_is_scored_from_the_start_of_tracking_to_the_end_of_the_trial(tmp_path, name):
    rows = ethovision(**{"Recording after": "+ 00:00:01.000", "Trial duration": "+ 00:00:09.000"})
    shards = prepare_lab(tmp_path, write_rows(tmp_path / name, rows, ";"))
    assert marked_rows(shards, "a") == {"rear": [*range(40, 60)], "jump": [80]}
    assert marked_rows(shards, "a", -1)["rear"] == [*range(10), *range(90, 100)]


def test_an_ethovision_log_is_found_behind_the_sheet_of_tracks(tmp_path):
    book = openpyxl.Workbook()
    for row in [("Trial time", "Recording time", "X center"), *((at / 25, at / 25, 1.5) for at in range(250))]:
        book.active.append(row)
    sheet = book.create_sheet("Manual scoring - Arena 1")
    for row in ethovision():
        sheet.append(row)
    book.save(tmp_path / "Raw data.xlsx")
    assert marked_rows(prepare_lab(tmp_path, tmp_path / "Raw data.xlsx"), "a")["rear"] == [*range(40, 60)]


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"Trial duration": "+ 00:00:12.000"}, "last 12 s, but the recording 'a.mp4' lasts 10 s"),
        ({"Video start time": "03/02/2024 09:59:57.000"}, "its times may not be the video's"),
    ],
)
def test_an_ethovision_log_on_another_clock_is_refused(tmp_path, facts, message):
    with pytest.raises(InputError, match=message):
        prepare_lab(tmp_path, write_rows(tmp_path / "log.csv", ethovision(**facts)))


def boris(*bouts):
    marked = ((video, *pair) for video, *span in bouts for pair in zip(span, ("START", "STOP"), strict=True))
    return [(time, f"vids/{video}.mp4", 30, "mouse", "groom", mark) for video, time, mark in marked]


@pytest.mark.parametrize("video_column", ["Media file path", "video"])
def test_lines_without_an_observation_go_to_the_video_that_they_name(tmp_path, video_column):
    rows = [(BORIS[0], video_column, *BORIS[2:]), *boris(("m1", 1, 3), ("m1", 7, 8), ("m2", 2, 6))]
    shards = prepare_lab(tmp_path, write_rows(tmp_path / "t.csv", rows), {"m1": 10, "m2": 10})
    assert marked_rows(shards, "m1") == {"groom": [*range(10, 30), *range(70, 80)]}
    assert marked_rows(shards, "m2") == {"groom": [*range(20, 60)]}


@pytest.mark.parametrize(
    ("above", "message"),
    [
        ([("Observation id", "day 1")], "row 5: is at 4 s in 'vids/m2.mp4', which begins 10 s into its observation"),
        ([("Player #1", "vids/m1.mp4")], "row 5: names 'vids/m2.mp4', but its observation is of m1.mp4"),
    ],
)
def test_lines_of_another_video_that_were_pasted_into_an_observation_are_refused(tmp_path, above, message):
    labels = write_rows(tmp_path / "t.csv", [*above, BORIS, *boris(("m1", 1, 3), ("m2", 4, 6))])
    with pytest.raises(InputError, match=message):
        prepare_lab(tmp_path, labels, {"m1": 10, "m2": 10})


def test_a_point_at_the_start_of_an_exclusive_bout_has_its_row_alone(tmp_path):
    shards = prepare_lab(tmp_path, [("a", 1, 2, "eat"), ("a", 2, 2, "jump"), ("a", 2, 3, "sit")])
    assert not shards.description.multi_label
    assert marked_rows(shards, "a") == {"eat": [*range(10, 20)], "jump": [20], "sit": [*range(21, 30)]}


def test_a_bout_that_another_leaves_no_row_is_named(tmp_path):
    shards = prepare_lab(tmp_path, [("a", 2.01, 2.01, "hop"), ("a", 2.05, 2.05, "jump")])
    assert marked_rows(shards, "a") == {"jump": [20]}
    assert "'hop' at 2 s in a" in shards.notes.messages[0]


@given(st.lists(st.tuples(st.sampled_from("xyz"), st.integers(0, 30), st.integers(0, 9)), min_size=1, max_size=12))
def test_bouts_that_follow_one_another_never_share_a_row(steps):
    rows, time = [], 10
    for label, length, pause in steps:
        rows.append(("a", time / 100, (time + length) / 100, label))
        time += length + pause
    with tempfile.TemporaryDirectory() as folder:
        shards = prepare_lab(Path(folder), rows)
        assert not shards.description.multi_label
        assert (shards.targets(shards.videos[0]).sum(axis=1) == 1).all()
