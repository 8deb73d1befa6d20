"""No column that repeats the labels is an input, and no animal is in two splits."""

import numpy as np
import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats.annotations.segment import Segment
from ssm_hf.preparing.label_copies import label_copies
from ssm_hf.preparing.prepare import prepare
from ssm_hf.processing.recording import Frames
from ssm_hf.shards.store import Shards
from tests.lab_builders import HEADER, marked_rows, prepare_lab, write_rows

SECONDS = np.arange(2400) / 20


def active(bouts, shift=0.0):
    return sum((start + shift <= SECONDS) & (end + shift > SECONDS) for start, end in bouts).astype(float)


def simulated(seed):
    """Bouts of two classes, the channels that repeat them, and sensors that only predict them."""
    rng = np.random.default_rng(seed)
    bouts = (3 + rng.uniform(1.5, 4.5, 24).cumsum()).round(2).reshape(-1, 2)
    eat, dig, unannotated = bouts[::3], bouts[1::3], bouts[2::3]
    noise, on = rng.normal(size=len(SECONDS)), active(eat)
    copies = {
        "one-hot": on,
        "inverted": 1 - on,
        "codes": 7 * on + 3 * active(dig),
        "more codes": on + 2 * active(dig) + 3 * active(unannotated),
        "blank between": np.where(on, 1, np.nan),
        "late": active(eat, 0.4),
        "early": active(eat, -1.0),
        "bout number": (np.diff(on, prepend=0) > 0).cumsum() * on,
    }
    sensors = {
        "noise": noise,
        "clean": on + 0.01 * noise,
        "coarse": np.round(5 * on + 0.4 * noise),
        "shaking": on * np.sign(np.sin(12 * SECONDS)),
        "slow switch": active(eat + rng.uniform(0.1, 1.2, eat.shape)),
        "other switch": active(unannotated),
        "battery": np.floor(100 - SECONDS / 7),
        "constant": np.ones(len(SECONDS)),
    }
    return [("eat", eat), ("dig", dig)], copies, sensors


def in_pieces(values):
    return lambda: Frames(SECONDS, values, np.ones(len(values), bool), 120.0).split(97)


@pytest.mark.parametrize("seed", range(5))
def test_copies_of_the_labels_are_told_from_sensors_that_predict_them(seed):
    recordings = []
    for bouts, copies, sensors in (simulated([seed, part]) for part in range(3)):
        values = np.column_stack([*copies.values(), *sensors.values()])
        segments = [Segment("v", *span, label, "t", 1) for label, spans in bouts for span in spans.tolist()]
        recordings.append((in_pieces(values), segments))
    assert [[*copies, *sensors][at] for at in label_copies(recordings)] == list(copies)


def test_a_code_for_a_clip_of_one_activity_is_a_copy_and_a_body_weight_is_not():
    clips = [("walk", 1, 70), ("run", 2, 70), ("walk", 1, 82), ("run", 2, 82)]
    frames = [in_pieces(np.tile(clip[1:], (len(SECONDS), 1)).astype(float)) for clip in clips]
    assert label_copies(zip(frames, ([Segment("v", 0, 120, clip[0], "t", 1)] for clip in clips), strict=True)) == [0]


def with_label_column(folder, name="truth", spell=int):
    (_, eat), *_ = simulated(0)[0]
    noise = np.random.default_rng(0).normal(size=len(SECONDS)).round(2)
    write_rows(
        folder / "rec/a.csv",
        [("time (s)", "noise", name), *zip(SECONDS + 500, noise, map(spell, active(eat)), strict=True)],
    )
    return folder / "rec", write_rows(folder / "t.csv", [HEADER, *(("a", *span, "eat") for span in eat)])


def test_a_label_column_is_no_input_unless_it_is_asked_for(tmp_path):
    source, labels = with_label_column(tmp_path)
    shards = Shards.open(prepare(source, tmp_path / "data", labels=labels))
    assert shards.description.extractor["channels"] == ["noise"]
    assert "'truth' repeats the labels" in shards.notes.messages[0]
    asked = Shards.open(prepare(source, tmp_path / "asked", labels=labels, channels="noise,truth"))
    assert asked.description.extractor["channels"] == ["noise", "truth"]


@pytest.mark.parametrize(("name", "spell"), [("eat", int), ("activity", lambda on: "eat" if on else "")])
def test_labels_may_be_a_column_of_the_recording(tmp_path, name, spell):
    source, labels = with_label_column(tmp_path, name, spell)
    inside, apart = (
        Shards.open(prepare(source, tmp_path / f"{own.name}.data", labels=own)) for own in (source, labels)
    )
    assert inside.description.extractor["channels"] == ["noise"]
    assert marked_rows(inside, "a") == marked_rows(apart, "a")


def with_splits(folder, text, labels=None, **options):
    (folder / "splits.csv").write_text(text)
    labels = labels or [(name, 0, 0.5, "eat") for name in "abcd"]
    return prepare_lab(folder, labels, dict.fromkeys("abcd", 1), splits=folder / "splits.csv", **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,split,group\na,train,m\nb,test,m\n", r"the group 'm' is in both train \(a\) and test \(b\)"),
        ("video,split,group,animal\na,train,x,A\nb,train,x,C\nc,test,y,a\nd,test,y,C\n", "animal 'A' .* so is 'C'"),
        ("video,split,Mouse #\na,train,007\nb,val,7\n", "animal '007' is in both train"),
        ("video,split,resident,intruder\na,train,m1,m2\nb,test,m3,m1\n", "animal 'm1'"),
        ("video,split,animals\na,train,m1+m2\nb,test,m2\n", "animal 'm2'"),
        ("video,split,group,rat\na,train,x,r1\nb,,x,r2\nc,test,y,r2\n", "a, b, c share animals or groups"),
    ],
)
def test_an_animal_in_two_splits_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        with_splits(tmp_path, text)


def test_a_video_without_a_split_follows_its_animal(tmp_path):
    text = "Our splits\n\nClip no;Split;Tier\na;TEST;M1\nb;;m1\nc;Val;\nd;;m2\n"
    shards = with_splits(tmp_path, text, column=["video=Clip no", "subject=Tier"])
    places = {video.name: (video.split, video.group) for video in shards.videos}
    assert places == {"a": ("test", "M1"), "b": ("test", "M1"), "c": ("validation", None), "d": ("train", "m2")}


def test_subjects_in_the_annotations_are_animals_unless_they_are_roles(tmp_path):
    def labels(*subjects):
        rows = [(name, 0, 0.5, "eat", each) for name, own in zip("abcd", subjects, strict=True) for each in own.split()]
        return write_rows(tmp_path / "t.csv", [(*HEADER, "animal"), *rows])

    text = "video,split\na,train\nb,train\nc,train\nd,test\n"
    with pytest.raises(InputError, match="animal 'm1' is in both"):
        with_splits(tmp_path, text, labels("m1", "m2", "m3", "m1"))
    shards = with_splits(tmp_path, text, labels("resident", "resident intruder", "intruder", "resident"))
    assert [video.name for video in shards.split("test")] == ["d"]


def test_example_leaks(real_data, tmp_path):
    case = real_data / "cases/label-column"
    shards = Shards.open(prepare(case / "rec", tmp_path / "data", labels=case / "segments.csv"))
    assert shards.description.extractor["channels"] == ["noise"]
    case = real_data / "cases/pressure"
    with pytest.raises(InputError, match=r"animal 'A' is in both train \(r0\) and test \(r6\)"):
        options = {"splits": case / "splits_with_animals.csv", "column": "group=none"}
        prepare(case / "no_offset", tmp_path / "x", labels=case / "segments.csv", **options)


def test_the_column_of_a_label_that_was_merged_is_a_copy_and_a_pulse_at_its_onsets_is_not():
    (_, eat), (_, dig) = simulated(0)[0]
    values = np.column_stack([active(eat), active(eat[:, :1] + [0, 0.05])])
    segments = [Segment("v", *span, "busy", "t", 1) for span in (*eat.tolist(), *dig.tolist())]
    assert label_copies([(in_pieces(values), segments)]) == [0]


def test_the_note_on_a_copy_gives_the_option_that_keeps_every_channel(tmp_path):
    source, labels = with_label_column(tmp_path, "door open", bool)
    note = Shards.open(prepare(source, tmp_path / "data", labels=labels)).notes.messages[0]
    assert note.endswith("--channels 'noise,door open'.")
    kept = Shards.open(prepare(source, tmp_path / "kept", labels=labels, channels="noise,door open"))
    np.testing.assert_array_equal(
        kept.features(kept.videos[0])[:, 1], active(simulated(0)[0][0][1]).reshape(-1, 2).mean(1)
    )
