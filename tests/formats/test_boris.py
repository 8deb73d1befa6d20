import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats.annotations.boris import place_on_recordings
from ssm_hf.formats.annotations.reading import read_annotations
from tests.lab_builders import write_rows

SHORT, LONG = "video_test_25fps_180s.mp4", "video_test_25fps_360s.mp4"
TABULAR = [("s", 3.3, 7.75), ("s", 9.9, 16.2), ("s", 18.35, 24.475), ("s", 38.425, 46.1)]


def placed(path, seconds=None, **options):
    labellings = read_annotations(path, **options).labellings
    pieces = [piece for labelling in labellings for piece in place_on_recordings(labelling, seconds or {})]
    return [(piece.recording, piece.label, round(piece.start, 3), round(piece.end, 3)) for piece in pieces]


def new_tabular(path, events, offset="0.000", source="player #1:a.mp4", lengths="60.000"):
    """The layout of BORIS 8.9 and later. Events are (subject, behaviour, modifier, status, time)."""
    header = ["Observation id", "Source", "Time offset (s)", "Media duration (s)", "FPS", "Subject", "Behavior"]
    header += ["Modifier #1", "Behavior type", "Time", "Media file name", "Image index", "Comment"]
    return write_rows(path, [header, *(["obs", source, offset, lengths, 25, *e, "a.mp4", "NA", ""] for e in events)])


def old_tabular(path, events, offset="0.0", media=("a.mp4",)):
    preamble = [["Observation id", "obs"], [], ["Media file(s)"], *(["Player #1", name] for name in media)]
    header = ["Time", "Media file path", "Total length", "FPS", "Subject", "Behavior", "Comment", "Status"]
    rows = [[time, media[0], 50, 25, "", "groom", "", status] for time, status in events]
    return write_rows(path, [*preamble, ["Time offset (s)", offset], [], header, *rows])


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("tabular.csv", TABULAR),
        ("tabular.xlsx", TABULAR),
        ("simultaneous.csv", [("mm", 9.955, 11.256), ("mm", 26.605, 31.705), ("aa", 28.205, 30.63)]),
    ],
)
def test_real_tabular_exports(real_data, name, events):
    assert [event[1:] for event in placed(real_data / "formats/boris" / name)] == events


def test_a_real_old_export_pairs_every_line(real_data):
    path = real_data / "formats/boris/mice_old_export.csv"
    lines = [line.split(",") for line in path.read_text().splitlines() if line.endswith(("START", "STOP"))]
    assert [time for event in placed(path) for time in event[2:]] == [float(line[0]) for line in lines]


def test_a_real_aggregated_export_is_put_on_each_videos_clock(real_data):
    path = real_data / "formats/boris/aggregated.tsv"
    events = placed(path, {SHORT: 179.96, LONG: 359.96})
    assert [event[0] for event in events] == [SHORT] * 6 + [LONG] * 12
    assert events[3] == (SHORT, "p", 32.825, 32.825)
    assert events[6] == (LONG, "s", 47.805, 73.53)
    assert len(placed(path, {SHORT: 179.96, LONG: 359.96}, subject="Subject1")) == 2


@pytest.mark.parametrize(
    ("seconds", "message"), [({LONG: 359.96}, "length is unknown"), ({SHORT: 150, LONG: 300}, "lasts 539.92 s")]
)
def test_an_unknown_start_of_a_later_video_is_refused(real_data, seconds, message):
    with pytest.raises(InputError, match=message):
        placed(real_data / "formats/boris/aggregated.tsv", seconds)


def test_events_pair_within_subject_behaviour_and_modifier(tmp_path):
    events = [
        ("m1", "groom", "paw", "START", 1),
        ("m2", "groom", "paw", "START", 2),
        ("m1", "groom", "tail", "START", 3),
        ("m1", "groom", "tail", "STOP", 4),
        ("m2", "groom", "paw", "STOP", 5),
        ("m1", "groom", "paw", "STOP", 6),
        ("m1", "jump", "", "POINT", 7),
    ]
    path = new_tabular(tmp_path / "b.csv", events)
    assert [event[1:] for event in placed(path)] == [("groom", 1, 6), ("groom", 2, 5), ("groom", 3, 4), ("jump", 7, 7)]
    assert placed(path, subject="m2") == [("a.mp4", "groom", 2, 5)]


def test_the_offset_and_earlier_media_are_taken_off_and_a_bout_is_cut_at_the_join(tmp_path):
    events = [("", "groom", "", "START", 125), ("", "groom", "", "STOP", 134), ("", "jump", "", "POINT", 140)]
    source, lengths = "player #1:a.mp4;b.mp4|player #2:side.mp4", "30.000;20.000|50.000"
    expected = [("a.mp4", "groom", 25, 30), ("b.mp4", "groom", 0, 4), ("b.mp4", "jump", 10, 10)]
    assert placed(new_tabular(tmp_path / "new.csv", events, "100.000", source, lengths)) == expected
    old = old_tabular(tmp_path / "old.csv", [(125, "START"), (134, "STOP")], "100.0", ("a.mp4", "b.mp4"))
    assert placed(old, {"a.mp4": 30, "b.mp4": 20}) == expected[:2]


def test_a_new_aggregated_export_of_a_live_observation_goes_by_its_id(tmp_path):
    header = ["Observation id", "Source", "Time offset (s)", "Subject", "Behavior", "Behavior type", "Start (s)"]
    rows = [
        ["rat7", "NA", "2", "", "eat", "STATE", "3,000", "5,000", "NA"],
        ["rat8", "NA", "0", "", "jump", "POINT", 3, "NA", "NA"],
    ]
    path = write_rows(tmp_path / "b.tsv", [[*header, "Stop (s)", "Media file name"], *rows], "\t")
    assert placed(path) == [("rat7", "eat", 1, 3), ("rat8", "jump", 3, 3)]


@pytest.mark.parametrize(
    ("events", "offset", "message"),
    [
        ([(1, "START")], "0", "row 8: the START of 'groom' has no STOP"),
        ([(1, "START"), (2, "START"), (3, "STOP")], "0", "row 8: the START of 'groom' has no STOP"),
        ([(1, "START"), (2, "STOP"), (3, "STOP")], "0", "row 10: the STOP of 'groom' has no START"),
        ([(1, "BEGIN")], "0", "row 8: 'BEGIN' in column 'Status' should be START, STOP or POINT"),
        ([(1, "POINT")], "NA", r"'NA' in column 'Time offset \(s\)'"),
        ([(1, "POINT")], "5", "row 8: starts at -4"),
    ],
)
def test_bad_events_are_named(tmp_path, events, offset, message):
    with pytest.raises(InputError, match=message):
        read_annotations(old_tabular(tmp_path / "b.csv", events, offset))


@pytest.mark.parametrize("offset", [0, 1.5, -0.5])
def test_frame_numbers_show_a_small_offset_that_the_export_lacks(tmp_path, offset):
    header = [
        "Observation id",
        "Source",
        "Media duration (s)",
        "FPS",
        "Behavior",
        "Behavior type",
        "Time",
        "Image index",
    ]
    events = (("START", 2), ("STOP", 7))
    rows = [["obs", "player #1:a.mp4", 60, 25, "groom", mark, time + offset, 25 * time + 1] for mark, time in events]
    if offset:
        with pytest.raises(InputError, match=r"has a time offset .* add a column 'Time offset \(s\)'"):
            placed(write_rows(tmp_path / "b.csv", [header, *rows]))
        header, rows = [*header, "Time offset (s)"], [[*row, offset] for row in rows]
    assert placed(write_rows(tmp_path / "b.csv", [header, *rows])) == [("a.mp4", "groom", 2, 7)]
