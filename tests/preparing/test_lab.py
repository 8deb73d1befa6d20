import numpy as np
import pytest

from ssm_hf.errors import InputError
from ssm_hf.preparing.matching import match_names
from ssm_hf.preparing.prepare import prepare
from ssm_hf.shards.store import Shards
from tests.lab_builders import FPS, HEADER, marked_rows, prepare_lab, write_recordings, write_rows
from tests.recording_builders import moving_square, walk, write_dlc, write_video
from tests.shard_builders import save_array


def test_overlapping_labels_are_independent_and_touching_ones_exclusive(tmp_path):
    touching = prepare_lab(tmp_path / "touch", [("a", 1, 2, "eat"), ("a", 2, 3, "sit"), ("a", 2.5, 4, "sit")])
    overlapping = prepare_lab(tmp_path / "overlap", [("a", 1, 2.2, "eat"), ("a", 2, 3, "sit")])
    assert not touching.description.multi_label
    assert overlapping.description.multi_label
    assert marked_rows(overlapping, "a") == {"eat": [*range(10, 22)], "sit": [*range(20, 30)]}
    assert "'eat' and 'sit' at 2 s in a" in overlapping.notes.messages[0]


def test_a_labs_own_background_is_the_background_class(tmp_path):
    shards = prepare_lab(tmp_path, [("a", 0, 10, "Background"), ("a", 1, 2, "eat")])
    assert shards.description.classes == ("background", "eat")
    assert not shards.description.multi_label
    assert shards.class_rows(shards.videos[0]).tolist() == [90, 10]


def test_an_unscored_stretch_is_not_taught_as_background(tmp_path):
    shards = prepare_lab(tmp_path, [("a", 1, 2, "eat"), ("a", 8, 99, "Out of view")], rename=["out of view=unscored"])
    targets = shards.targets(shards.videos[0])
    assert shards.description.classes == ("background", "eat")
    assert (targets[80:] == -1).all()
    assert (targets[:80] >= 0).all()


def test_a_per_frame_table_leaves_unscored_what_it_marks_so_or_does_not_reach(tmp_path):
    marks = [(1, 0)] * 30 + [(0, -1)] * 30 + [(0, 1)] * 30 + [(0, 0)] * 30
    rows = [(frame, *own) for frame, own in enumerate(marks)]
    shards = prepare_lab(tmp_path, write_rows(tmp_path / "a_labels.csv", [("frame", "dig", "eat"), *rows]))
    targets = shards.targets(shards.videos[0])
    assert targets[5::10][:5].tolist() == [[0, 1, 0], [-1, 0, -1], [0, 0, 1], [1, 0, 0], [-1, -1, -1]]
    assert "a lasts 10 s, but its per-frame table 4 s" in shards.notes.messages[0]


def test_a_behaviour_that_one_videos_table_has_no_column_for_is_unscored_there(tmp_path):
    write_rows(tmp_path / "tables" / "a.csv", [("dig", "eat"), *[(1, 0)] * 15, *[(0, 1)] * 15])
    write_rows(tmp_path / "tables" / "b.csv", [("Dig", "eat"), *[(0, 0)] * 30])
    write_rows(tmp_path / "tables" / "c.csv", [("dig",), *[(1,)] * 15, *[(0,)] * 15])
    shards = prepare_lab(tmp_path, tmp_path / "tables", dict.fromkeys("abc", 1))
    assert [marked_rows(shards, name, -1) for name in "abc"] == [{}, {}, {"eat": [*range(10)]}]


def test_what_does_not_match_is_named_and_an_empty_video_differs_from_an_unlabelled_one(tmp_path):
    rows = [("a", 1, 2, "eat"), ("/home/me/lost.mp4", 1, 2, "dig"), ("quiet", "", "", "")]
    splits = write_rows(tmp_path / "splits.csv", [("video", "split"), ("QUIET.avi", "test"), ("typo", "test")])
    shards = prepare_lab(tmp_path, rows, {"a": 3, "quiet": 3, "unwatched": 3}, splits=splits)
    assert [(video.name, video.split) for video in shards.videos] == [("a", "train"), ("quiet", "test")]
    assert shards.class_rows(shards.videos[1]).tolist() == [30, 0]
    notes = "\n".join(shards.notes.messages)
    for named in ("no recording: lost.mp4", "no annotations: unwatched", "recording: typo", "for training: a"):
        assert named in notes


def test_an_animals_videos_stay_in_one_split(tmp_path):
    names = [f"{animal}{day}" for animal in "abcdef" for day in (1, 2)]
    splits = write_rows(tmp_path / "splits.csv", [("video", "animal"), *((name, name[0]) for name in names)])
    shards = prepare_lab(tmp_path, [(name, 1, 2, "eat") for name in names], dict.fromkeys(names, 3), splits=splits)
    train, validation = ({video.name[0] for video in shards.split(split)} for split in ("train", "validation"))
    assert validation
    assert train.isdisjoint(validation)


def test_segments_past_the_end_are_clipped_or_left_out_and_counted(tmp_path):
    shards = prepare_lab(tmp_path, [("a", 1, 2, "eat"), ("a", 9.5, 12, "eat"), ("a", 13, 14, "eat")])
    assert marked_rows(shards, "a") == {"eat": [*range(10, 20), *range(95, 100)]}
    assert shards.notes.videos["a"] == {"missing_share": 0, "clipped": 1, "left_out": 1}
    assert "clipped: 'eat' 9.5 to 12 s" in shards.notes.messages[0]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([("a", "01:30:00", "02:10:00", "eat")], {}, "row 2: starts at 5400 s, after the end of 'a'"),
        ([("a", 1 / 86_400, 9 / 86_400, "eat")], {}, "fractions of a day"),
        ([("b", 1, 2, "eat")], {}, "annotates b, but the recordings are a"),
        ([("a", 1, 2, "eat")], {"rename": ["eat="]}, "leaves no behaviour"),
        ([("a", 1, 2, "dance")], {"recipe": "pdmb"}, "row 2: 'dance' is not among the classes of the recipe pdmb"),
    ],
)
def test_labels_that_cannot_be_right_are_refused(tmp_path, rows, options, message):
    with pytest.raises(InputError, match=message):
        prepare_lab(tmp_path, rows, **options)
    assert not (tmp_path / "data").exists()


def test_names_match_as_loosely_as_is_safe():
    recordings = ["007", "08", "Rat", "rat", "rat.1", "cafe\u0301"]
    written = ["007", "7", "8.0", "rat", "Rat.mp4", "rat.1", "CAFÉ"]
    expected = {"007": "007", "8.0": "08", "rat": "rat", "Rat.mp4": "Rat", "rat.1": "rat.1", "CAFÉ": "cafe\u0301"}
    assert match_names(written, recordings, "table") == expected
    with pytest.raises(InputError, match="could be any of Rat, rat"):
        match_names(["RAT"], recordings, "table")
    with pytest.raises(InputError, match="would both be the recording 'rat'"):
        match_names(["day1/rat.mp4", "day2/rat.mp4"], recordings, "table")


def test_a_run_that_stopped_can_be_repeated_and_a_changed_file_is_made_again(tmp_path):
    source = write_recordings(tmp_path / "source", {"a": 3, "b": 3, "c": 3})
    labels = write_rows(source / "labels.csv", [HEADER, *((name, 1, 2, "eat") for name in "abc")])
    whole = (source / "c.csv").read_text()
    (source / "c.csv").write_text(whole + "broken,1\n")
    with pytest.raises(InputError, match=r"c\.csv"):
        prepare(source, tmp_path / "data", labels=labels, fps=FPS)
    assert not (tmp_path / "data").exists()

    for name in "bc":
        (source / f"{name}.csv").write_text(whole)
    resumed = prepare(source, tmp_path / "data", labels=labels, fps=FPS)
    fresh = prepare(source, tmp_path / "fresh", labels=labels, fps=FPS)
    resumed_files, fresh_files = ([p.read_bytes() for p in sorted(f.rglob("*.*"))] for f in (resumed, fresh))
    assert resumed_files == fresh_files


def test_pose_files_may_lie_beside_their_labels_and_splits(tmp_path):
    folder = tmp_path / "lab"
    write_rows(folder / "m1_labels.csv", [HEADER[1:], (1, 2, "eat")])
    write_dlc(folder / "m1DLC_resnet50_cageJan1shuffle1_100.csv", walk(90, missing=0.3))
    splits = write_rows(folder / "splits.csv", [("video", "split"), ("m1", "test")])
    shards = Shards.open(prepare(folder, tmp_path / "data", labels=folder, splits=splits, fps=FPS))
    assert marked_rows(shards, "m1") == {"eat": [*range(10, 20)]}
    assert shards.notes.videos["m1"]["missing_share"] == pytest.approx(0.3, abs=0.1)


def test_keeping_one_subject_lets_the_model_tell_the_animals_apart(tmp_path):
    labels = write_rows(tmp_path / "t.csv", [(*HEADER, "subject"), ("v", 0, 1, "eat", "m1"), ("v", 1, 2, "eat", "m2")])
    write_dlc(tmp_path / "v.csv", walk(90))
    shards = Shards.open(prepare(tmp_path, tmp_path / "data", labels=labels, subject="m2", fps=FPS))
    assert marked_rows(shards, "v") == {"eat": [*range(10, 20)]}
    assert "identity" in shards.description.streams


def test_frame_numbers_follow_a_video_whose_rate_varies(tmp_path):
    pytest.importorskip("av")
    (tmp_path / "videos").mkdir()
    seconds = np.r_[np.arange(30) / 30, 1 + np.arange(30) / 10]
    write_video(tmp_path / "videos" / "v.mp4", moving_square(60), seconds=seconds)
    labels = write_rows(tmp_path / "t.csv", [("video", "start frame", "end frame", "label"), ("v", 30, 40, "eat")])
    shards = Shards.open(prepare(tmp_path / "videos", tmp_path / "data", labels=labels, streams="flow", rate=5))
    assert marked_rows(shards, "v") == {"eat": [*range(5, 10)]}


@pytest.mark.parametrize(
    ("folders", "streams"),
    [([""], {"features": 3}), (["day1"], {"features": 3}), (["flow", "rgb"], {"rgb": 3, "flow": 3})],
)
def test_the_pdmb_recipe_takes_features_and_a_segment_table(tmp_path, folders, streams):
    for folder in folders:
        save_array(tmp_path / "source" / folder / "m1.npy", np.full((40, 3), len(folder), np.float32))
    labels = write_rows(tmp_path / "t.csv", [HEADER, ("m1", 1, 2, "Walk_Away"), ("m1", 1.5, 3, "sniff")])
    shards = Shards.open(prepare(tmp_path / "source", tmp_path / "data", labels=labels, recipe="pdmb"))
    description = shards.description
    assert (description.fps, len(description.classes), description.multi_label) == (4, 9, False)
    assert list(description.streams.items()) == list(streams.items())
    assert marked_rows(shards, "m1") == {"sniff": [*range(6, 12)], "walk away": [*range(4, 8)]}


@pytest.mark.parametrize(
    ("table", "video", "label", "first_row", "multi_label"),
    [
        ("formats/boris/tabular.csv", "video_test_25fps_360s", "s", 33, False),
        ("formats/boris/tabular.xlsx", "video_test_25fps_360s", "s", 33, False),
        ("formats/boris/simultaneous.csv", "e3v813a-20210610T120637-121213", "aa", 282, True),
        ("formats/boris/mice_old_export.csv", "e3v813a-20210610T122758-123309_reencode", "interact", 23, False),
        ("data/falls/segments.csv", "subject2_adl23", "eating", 42, True),
        ("data/rat_social/segments.csv", "rat01", "social", 178, False),
    ],
)
def test_real_tables_mark_their_recording(real_data, tmp_path, table, video, label, first_row, multi_label):
    seconds = {"s": 360, "aa": 336, "interact": 311}.get(label, 300)
    shards = prepare_lab(tmp_path, real_data / table, {video: seconds})
    assert marked_rows(shards, video)[label][0] == first_row
    assert shards.description.multi_label == multi_label


def test_a_real_boris_observation_of_two_videos_marks_both(real_data, tmp_path):
    seconds = {"video_test_25fps_180s": 179.96, "video_test_25fps_360s": 359.96}
    shards = prepare_lab(tmp_path, real_data / "formats/boris/aggregated.tsv", seconds)
    assert marked_rows(shards, "video_test_25fps_180s")["p"] == [328, 341, 349]
    assert marked_rows(shards, "video_test_25fps_360s")["s"][0] == 478
