"""Two opinions of one recording are never added up unasked, and a checked stretch says nothing of the rest."""

import pytest

from ssm_hf.errors import InputError
from ssm_hf.shards.folds import make_folds
from tests.lab_builders import HEADER, marked_rows, prepare_lab, write_rows

ANN, BO = ("a", 1, 2, "eat"), ("a", 3, 4, "dig")
BORIS = ("Observation id", "Media file", "Time offset (s)", "Start (s)", "Stop (s)", "Behavior")
ELAN = ("Begin Time - ss.msec", "End Time - ss.msec", "ann", "bo")
TO_CHECK = (*HEADER, "guess", "doubt")
TWO_OPINIONS = {
    "column": {"t.csv": [(*HEADER, "Observer"), (*ANN, "Ann"), (*BO, "bo")]},
    "folders": {"ann/a.csv": [HEADER[1:], ANN[1:]], "bo/a.csv": [HEADER[1:], BO[1:]]},
    "file names": {"a_ann.csv": [HEADER[1:], ANN[1:]], "a_bo.csv": [HEADER[1:], BO[1:]]},
    "a model": {"ann.csv": [HEADER, ANN], "bouts.csv": [(*HEADER, "duration", "score"), (*BO, 1, 0.9)]},
    "observations": {"t.csv": [BORIS, ("a ann", "a.mp4", 0, *ANN[1:]), ("a bo", "a.mp4", 0, *BO[1:])]},
    "tiers": {"a.txt": [ELAN, (1, 2, "eat", ""), (3, 4, "", "eat")]},
    "per frame": {
        "a.csv": [
            ("time", "eat", "rater"),
            *((t, int(t == s), r) for r, s in (("ann", 1), ("bo", 3)) for t in range(10)),
        ]
    },
}


def labels_in(folder, files):
    for name, rows in files.items():
        write_rows(folder / "labels" / name, rows)
    return folder / "labels"


def other_bouts(shards):
    return shards.label_table.query("use == 'other rater' and kind == 'bout'")


@pytest.mark.parametrize("way", TWO_OPINIONS)
def test_one_of_two_opinions_must_be_chosen_and_the_other_is_kept_aside(tmp_path, way):
    labels = labels_in(tmp_path, TWO_OPINIONS[way])
    with pytest.raises(InputError, match=r"'a' was scored more than once.*--rater"):
        prepare_lab(tmp_path, labels)
    shards = prepare_lab(tmp_path, labels, rater="ann")
    assert marked_rows(shards, "a") == {"eat": [*range(10, 20)]}
    assert other_bouts(shards)[["video", "start", "end"]].to_numpy().tolist() == [["a", 3, 4]]


def test_raters_can_be_ranked_or_joined_and_reports_give_them_numbers(tmp_path):
    rows = [(*HEADER, "rater"), (*ANN, "ann"), (*BO, "bo"), ("b", 5, 6, "dig", "bo"), ("a", "", "", "", "cy")]
    labels, seconds = write_rows(tmp_path / "t.csv", rows), {"a": 7, "b": 7}
    only, ranked, joined = (
        prepare_lab(tmp_path / str(at), labels, seconds, rater=rater, rename=["dig=nest"])
        for at, rater in enumerate(("ann", "ann,bo", "ann+bo"))
    )
    assert [video.name for video in only.videos] == ["a"]
    assert [(line.rater, line.use, line.kind, line.label) for line in only.lines["a"]] == [
        ("ann", "truth", "watched", None),
        ("ann", "truth", "bout", "eat"),
        ("bo", "other rater", "watched", None),
        ("bo", "other rater", "bout", "nest"),
        ("cy", "other rater", "watched", None),
    ]
    assert list(only.other_raters(only.videos[0])) == ["rater 2", "rater 3"]
    assert [list(marked_rows(ranked, name)) for name in "ab"] == [["eat"], ["nest"]]
    assert list(marked_rows(joined, "a")) == ["eat", "nest"]
    with pytest.raises(InputError, match="--rater 'dee': the annotations are by 'ann', 'bo', 'cy'"):
        prepare_lab(tmp_path, labels, seconds, rater="dee")


def test_a_second_scoring_of_one_recording_leaves_the_other_recordings_in(tmp_path):
    files = {"a.csv": [HEADER, ANN], "a_again.csv": [HEADER, BO], "b.csv": [HEADER[1:], ANN[1:]]}
    shards = prepare_lab(tmp_path, labels_in(tmp_path, files), {"a": 5, "b": 5}, rater="a")
    assert [marked_rows(shards, name) for name in "ab"] == [{"eat": [*range(10, 20)]}] * 2


@pytest.mark.parametrize(
    "files",
    [
        {"eat.csv": [HEADER, ANN], "dig.csv": [HEADER, BO]},
        {"x.csv": [(*HEADER, "subject"), (*ANN, "m1")], "y.csv": [(*HEADER, "subject"), (*BO, "m2")]},
        {"a.txt": [ELAN, (1, 2, "eat", ""), (3, 4, "", "dig")]},
        {"t.csv": [HEADER, ANN, BO], "t.xlsx": [HEADER, ANN, BO]},
    ],
)
def test_tables_about_different_things_are_one_opinion(tmp_path, files):
    shards = prepare_lab(tmp_path, labels_in(tmp_path, files))
    assert marked_rows(shards, "a") == {"dig": [*range(30, 40)], "eat": [*range(10, 20)]}
    assert other_bouts(shards).empty


def test_real_raters(real_data, tmp_path):
    labels, column = real_data / "formats/raters/three_raters.csv", ["video=ID", "label=type"]
    options = {"seconds": {"EPM_11": 640}, "column": column}
    with pytest.raises(InputError, match="'rater1', 'rater2', 'rater3'"):
        prepare_lab(tmp_path, labels, **options)
    shards = prepare_lab(tmp_path, labels, rater="rater1", **options)
    assert len(marked_rows(shards, "EPM_11")["Protected Stretch"]) == pytest.approx(225, abs=5)
    others = other_bouts(shards).query("label == 'Protected Stretch'")
    assert (others["end"] - others["start"]).groupby(others["rater"]).sum().round(1).tolist() == [8.3, 29.0]


def scored_rows(shards, name):
    targets = shards.targets(next(video for video in shards.videos if video.name == name))
    return [row for row, own in enumerate(targets) if (own >= 0).all()]


CHECKED = [("a", 1, 2, "eat"), ("a", 3, 4, "Background"), ("a", 5, 6, "jump")]


@pytest.mark.parametrize(
    "files",
    [
        {"mine.csv": [TO_CHECK, *((*row, "dig", 0.4) for row in [*CHECKED, ("a", 7, 8, ""), ("c", 1, 2, "")])]},
        {"to_check.csv": [HEADER, *CHECKED[:2]], "to_check_2.csv": [HEADER, CHECKED[2]]},
        {"mine.csv": [HEADER, ("a", "", "", "unscored"), *CHECKED]},
    ],
)
def test_only_the_checked_stretches_are_scored(tmp_path, files):
    labels = labels_in(tmp_path, files | {"full.csv": [HEADER, ("b", 1, 2, "eat")]})
    shards = prepare_lab(tmp_path, labels, dict.fromkeys("abc", 10), rename=["jump="])
    assert sorted(video.name for video in shards.videos) == ["a", "b"]
    assert marked_rows(shards, "a") == {"eat": [*range(10, 20)]}
    assert scored_rows(shards, "a") == [*range(10, 20), *range(30, 40), *range(50, 60)]
    assert scored_rows(shards, "b") == [*range(100)]


def test_a_list_to_check_that_nobody_filled_in_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no rows with a label"):
        prepare_lab(tmp_path, write_rows(tmp_path / "t.csv", [TO_CHECK, ("a", 1, 2, "", "eat", 0.4)]))


def test_a_guess_of_two_classes_that_is_copied_to_the_label_gives_both(tmp_path):
    shards = prepare_lab(tmp_path, write_rows(tmp_path / "t.csv", [TO_CHECK, ("a", 1, 2, "eat + dig", "eat", 0.4)]))
    assert marked_rows(shards, "a") == {"dig": [*range(10, 20)], "eat": [*range(10, 20)]}


def test_stretches_that_a_model_chose_are_trained_on_and_never_judged_by(tmp_path):
    whole, checked = "wxyz", "abcdefgh"
    files = {"full.csv": [HEADER, *((name, 1, 2, "eat") for name in whole)]}
    files["to_check.csv"] = [HEADER, *((name, 1, 2, "eat") for name in checked)]
    splits = write_rows(tmp_path / "splits.csv", [("video", "group"), ("a", "rat"), ("w", "rat")])
    shards = prepare_lab(tmp_path, labels_in(tmp_path, files), dict.fromkeys(whole + checked, 3), splits=splits)
    assert shards.split("validation")
    folds = make_folds(shards, 4)
    assert sorted(video.name for fold in folds for video in fold.split("test")) == list(whole)
    for dealt in (shards, *folds):
        split_of = {video.name: video.split for video in dealt.videos}
        assert {split_of[name] for name in checked[1:]} == {"train"}
        assert split_of.get("a", "test") == split_of["w"]
