"""Annotations as BORIS, SimBA and DeepEthogram leave them, and what they state of their recordings."""

import pytest

from ssm_hf.errors import InputError
from ssm_hf.preparing.prepare import prepare
from ssm_hf.shards.store import Shards
from tests.lab_builders import FPS, marked_rows, prepare_lab, write_rows
from tests.recording_builders import moving_square, walk, write_dlc, write_video

GROOM = {"groom": [*range(40, 60)]}


def boris(folder, seconds, fps):
    header = ("Observation id", "Source", "Time offset (s)", "Media duration (s)", "FPS", "Behavior", "Behavior type")
    facts = ("first", "player #1:vids/a.mp4", 0, seconds, fps, "groom")
    return write_rows(folder / "boris.csv", [(*header, "Time"), (*facts, "START", 4), (*facts, "STOP", 6)])


@pytest.mark.parametrize(("seconds", "fps"), [(10, 30), (20, 60), (10.5, 28.5), (5, 60)])
def test_a_length_or_rate_that_boris_states_must_be_the_recordings(tmp_path, seconds, fps):
    actual = 20 if (seconds, fps) == (10, 30) else 10
    with pytest.raises(
        InputError, match=f"states {seconds} s at {fps} frames.*'a.mp4'.* lasts {actual} s at 30 frames"
    ):
        prepare_lab(tmp_path, boris(tmp_path, seconds, fps), {"a": actual})


@pytest.mark.parametrize(("seconds", "fps"), [(10.01, 29.97), (10, 25), ("NA", "NA")])
def test_a_sensor_beside_the_scored_video_may_have_its_own_rate(tmp_path, seconds, fps):
    assert marked_rows(prepare_lab(tmp_path, boris(tmp_path, seconds, fps)), "a") == GROOM


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("start frame", "end frame", "label", "FPS"), (25, 50, "eat", 25)], "states 25 frames a second"),
        ([("start", "end", "label", "Video length (s)"), (1, 2, "eat", 5)], "states 5 s"),
        (
            [("#file:///a.mp4 -- offset: 0, duration: 00:00:05.000 / 5.000 / 5000",), ("hand", "", 1.5, 2.5, "eat")],
            "5 s",
        ),
    ],
)
def test_what_other_tables_state_is_compared_too(tmp_path, rows, message):
    with pytest.raises(InputError, match=f"{message} for 'a.txt', but its recording lasts 10 s at 30 frames"):
        prepare_lab(tmp_path, write_rows(tmp_path / "a.txt", rows, "\t"))


def test_live_observations_name_their_recordings(tmp_path):
    header = ("Observation id", "Media file", "Total length", "FPS", "Behavior", "Start (s)", "Stop (s)")
    rows = [("a", "LIVE", 1.5, "NA", "groom", 0.5, 1.5), ("b", "LIVE", 2, "NA", "groom", 1, 2)]
    shards = prepare_lab(tmp_path, write_rows(tmp_path / "t.csv", [header, *rows]), {"a": 3, "b": 3})
    assert marked_rows(shards, "b") == {"groom": [*range(10, 20)]}


def binary_table(path, start, end):
    times = [round(0.033 * row, 3) for row in range(304)]
    return write_rows(path, [("time", "groom"), *((time, int(start <= time < end)) for time in times)])


def test_the_binary_tables_of_boris_have_the_subject_in_their_names(tmp_path):
    binary_table(tmp_path / "labels/a_No focal subject.csv", 4, 6)
    assert marked_rows(prepare_lab(tmp_path / "one", tmp_path / "labels"), "a") == GROOM
    binary_table(tmp_path / "labels/a_intruder.csv", 7, 8)
    both, one = (prepare_lab(tmp_path / str(s), tmp_path / "labels", subject=s) for s in (None, "intruder"))
    assert marked_rows(both, "a") == {"groom": [*range(40, 60), *range(70, 80)]}
    assert marked_rows(one, "a") == {"groom": [*range(70, 80)]}


def test_a_table_of_a_missing_recording_is_not_given_to_one_with_a_shorter_name(tmp_path):
    for name in ("a_2", "a_day2", "a_dark", "b_dark"):
        binary_table(tmp_path / f"labels/{name}.csv", 4, 6)
    shards = prepare_lab(tmp_path, tmp_path / "labels", {"a": 10, "b_dark": 10})
    assert [video.name for video in shards.videos] == ["b_dark"]


@pytest.mark.parametrize(
    ("header", "lead", "count", "message"),
    [
        ((), lambda row: (), 100, "rows last 3.3+ s, but the recording 'a.csv' lasts 10 s"),
        (("frame",), lambda row: (row,), 600, "rows last 20 s, but the recording 'a.csv' lasts 10 s"),
        (("frame", "time (s)"), lambda row: (row, row / 25), 250, "states 25 frames a second.* at 30 frames"),
    ],
)
def test_a_per_frame_table_at_another_rate_is_refused(tmp_path, header, lead, count, message):
    rows = [(*header, "groom"), *((*lead(row), int(row > 50)) for row in range(count))]
    with pytest.raises(InputError, match=message):
        prepare_lab(tmp_path, write_rows(tmp_path / "a.csv", rows))


def test_a_simba_project_gives_only_its_behaviours(tmp_path):
    header = ("", "Nose_x", "Nose_y", "Nose_p", "Tail_x", "Tail_y", "Tail_p", "Low_prob_detections_0.1", "Attack")
    points = walk(90, animals=1, keypoints=2, missing=0)
    rows = [(at, *points[at].ravel(), at % 2, int(30 <= at < 60)) for at in range(90)]
    labels = write_rows(tmp_path / "targets_inserted/rat.csv", [header, *rows]).parent
    (tmp_path / "input_csv").mkdir()
    write_dlc(tmp_path / "input_csv/rat.csv", points)
    for source in ("input_csv", "targets_inserted"):
        shards = Shards.open(prepare(tmp_path / source, tmp_path / f"{source}.data", labels=labels, fps=FPS))
        assert shards.description.classes == ("background", "Attack")
        assert marked_rows(shards, "rat") == {"Attack": [*range(10, 20)]}
        assert "Attack" not in str(shards.description.extractor)


def test_a_deepethogram_project_gives_what_people_scored(tmp_path):
    pytest.importorskip("av")
    scored = [(1, 0)] * 15 + [(0, 1)] * 15 + [(-1, -1)] * 30
    for name, marks in (("done", scored), ("new", [(-1, -1)] * 60)):
        for kind, own in (("labels", marks), ("predictions", [(0, 1)] * 60)):
            rows = [("", "background", "groom"), *((at, *row) for at, row in enumerate(own))]
            write_rows(tmp_path / f"DATA/{name}/{name}_{kind}.csv", rows)
        write_video(tmp_path / f"DATA/{name}/{name}.mp4", moving_square(60))
    project = tmp_path / "DATA"
    shards = Shards.open(prepare(project, tmp_path / "out", labels=project, streams="flow", rate=2))
    assert [video.name for video in shards.videos] == ["done"]
    assert (marked_rows(shards, "done"), marked_rows(shards, "done", -1)) == ({"groom": [1]}, {"groom": [2, 3]})


def test_a_named_column_that_no_table_has_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"--column rater=who: .* has no such column"):
        prepare_lab(tmp_path, [("a", 1, 2, "eat")], column="rater=who")


@pytest.mark.parametrize(
    ("case", "source", "labels", "video", "expected"),
    [
        ("boris-binary-table", "pose", "labels", "m1", GROOM),
        ("boris-binary-table", "pose", "counts", "m1", GROOM | {"hop": [*range(10, 20), *range(80, 90)]}),
        ("boris-live", "pose", "labels.csv", "rat02", {"groom": [*range(10, 20)]}),
        ("elan-export", "rec", "seconds", "p1", {"shake": GROOM["groom"]}),
        ("elan-export", "rec", "tier_columns", "p2", {"shake": GROOM["groom"]}),
    ],
)
def test_example_exports(real_data, tmp_path, case, source, labels, video, expected):
    folder, fps = real_data / "cases" / case, FPS if source == "pose" else None
    shards = Shards.open(prepare(folder / source, tmp_path / "data", labels=folder / labels, fps=fps))
    assert marked_rows(shards, video) == expected
