import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import ssm_hf
from ssm_hf import InputError, Shards, prepare
from ssm_hf.shards import writer
from tests.benchmark_builders import write_lines
from tests.shard_builders import TOY_CLASSES, save_array, toy_video, write_lstr_source

THUMOS_STREAMS = {
    "flow_kinetics_bninception": 2,
    "rgb_kinetics_resnet50": 3,
    "flow_anet_resnet50": 4,
    "rgb_anet_resnet50": 5,
}


@pytest.fixture
def source(tmp_path):
    return write_lstr_source(tmp_path / "source")


def prepared(source, **options):
    return Shards.open(prepare(source, source.parent / "out", overwrite=True, **options))


def named(shards, name):
    return next(video for video in shards.videos if video.name == name)


def edit_info(source, **changes):
    path = source / "data_info.json"
    path.write_text(json.dumps({"Toy": json.loads(path.read_text())["Toy"] | changes}))


def test_the_lstr_layout_is_kept_row_for_row(source):
    shards = prepared(source)
    assert (shards.description.classes, shards.description.fps) == (TOY_CLASSES, 4)
    assert [len(shards.split(split)) for split in ("train", "validation", "test")] == [4, 1, 2]
    assert [video.name for video in shards.split("test")] == ["v5", "v6"]
    for index in range(7):
        features, targets = toy_video(index + 1, rows=60)
        np.testing.assert_array_equal(shards.features(named(shards, f"v{index}")), features.astype(np.float16))
        np.testing.assert_array_equal(shards.targets(named(shards, f"v{index}")), targets)


def test_the_command_says_what_it_found_and_needs_no_torch(source, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "ssm_hf", "prepare", source, tmp_path / "out"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Found the LSTR layout" in result.stderr
    assert "4 train, 1 validation, 2 test videos; 420 rows at 4 a second" in result.stderr
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "pyarrow" in imported and "torch" not in imported


@pytest.mark.parametrize(
    ("options", "streams"),
    [
        ({"recipe": "thumos"}, ["rgb_kinetics_resnet50", "flow_kinetics_bninception"]),
        ({"recipe": "thumos", "streams": "ANet"}, ["rgb_anet_resnet50", "flow_anet_resnet50"]),
        ({"recipe": "tvseries", "streams": "rgb"}, ["rgb_kinetics_resnet50"]),
        ({"streams": "flow_anet_resnet50, rgb_kinetics_resnet50"}, ["rgb_kinetics_resnet50", "flow_anet_resnet50"]),
    ],
)
def test_streams_are_chosen_by_name_or_recipe_and_joined_rgb_first(tmp_path, options, streams):
    source = write_lstr_source(tmp_path / "source", streams=THUMOS_STREAMS)
    shards = prepared(source, **options)
    assert list(shards.description.streams) == streams
    expected = np.hstack([np.load(source / stream / "v5.npy") for stream in streams]).astype(np.float16)
    np.testing.assert_array_equal(shards.features(named(shards, "v5")), expected)


def test_alternative_streams_are_not_guessed(tmp_path):
    with pytest.raises(InputError, match="Name those to use with --streams"):
        prepared(write_lstr_source(tmp_path / "source", streams=THUMOS_STREAMS))


def test_data_info_may_lie_beside_a_linked_folder_whose_name_picks_the_entry(source, tmp_path):
    entry = json.loads((source / "data_info.json").read_text())["Toy"]
    (source / "data_info.json").unlink()
    write_lines(tmp_path / "data" / "data_info.json", [json.dumps({"EK100": entry | {"fps": 2}, "TVSeries": entry})])
    for name in ("ek-100", "other"):
        (tmp_path / "data" / name).symlink_to(source)
    assert prepared(tmp_path / "data" / "ek-100").description.fps == 2
    assert prepared(tmp_path / "data" / "other", recipe="tvseries").description.fps == 4
    with pytest.raises(InputError, match=r"holds EK100, TVSeries\. Pick one with --recipe"):
        prepared(tmp_path / "data" / "other")


@pytest.mark.parametrize(
    ("info", "background", "ignored"),
    [
        ({"ignore_index": 3}, 0, 3),
        ({"ignore_index": 0}, 0, None),
        ({"class_names": list("abcd")}, None, None),
        ({"class_names": list("abcd"), "background_index": 2}, 2, None),
    ],
)
def test_background_and_ignored_classes(source, info, background, ignored):
    edit_info(source, **info)
    description = prepared(source).description
    assert (description.background_class, description.ignored_class) == (background, ignored)


@pytest.mark.parametrize(
    ("shared_rows", "recipe", "overlapping"), [(1, None, False), (2, None, True), (2, "thumos", False)]
)
def test_only_lasting_overlaps_make_classes_independent(source, shared_rows, recipe, overlapping):
    targets = np.zeros((60, 4))
    targets[: 30 + shared_rows, 1] = targets[30:, 2] = 1
    save_array(source / "target_perframe" / "v0.npy", targets)
    assert prepared(source, recipe=recipe).description.multi_label is overlapping


@pytest.mark.parametrize(("rate", "rows"), [(2, [1, 3, 5, 7]), (3, [0, 1, 3, 4])])
def test_a_lower_rate_takes_the_last_row_that_has_ended(source, rate, rows):
    shards = prepared(source, rate=rate)
    features, targets = toy_video(6, rows=60)
    video = named(shards, "v5")
    assert (shards.description.fps, video.rows) == (rate, 15 * rate)
    np.testing.assert_array_equal(shards.features(video, 0, 4), features[rows].astype(np.float16))
    np.testing.assert_array_equal(shards.targets(video)[rate - 1 :: rate], targets[3::4])


def test_classes_are_merged_and_dropped(source):
    shards = prepared(source, rename=["Walk=move", "run=Move", "sit="])
    assert shards.description.classes == ("Background", "move")
    moving = toy_video(6, rows=60)[1][:, 1:3].sum(axis=1)
    np.testing.assert_array_equal(shards.targets(named(shards, "v5")), np.column_stack([1 - moving, moving]))


def test_an_action_is_ignored_only_when_that_is_asked(source):
    edit_info(source, ignore_index=3)
    with pytest.raises(InputError, match="write --rename run=sit"):
        prepared(source, rename=["sit=run"])
    description = prepared(source, rename=["run=sit"]).description
    assert (description.classes, description.ignored_class) == (("Background", "walk", "sit"), 2)


def test_a_class_renamed_to_background_is_the_background(source):
    edit_info(source, class_names=list("abcd"))
    shards = prepared(source, rename=["c=background"])
    assert (shards.description.classes, shards.description.background_class) == (("Background", *"abd"), 0)
    np.testing.assert_array_equal(shards.targets(named(shards, "v5")), toy_video(6, rows=60)[1][:, [2, 0, 1, 3]])


def test_a_forgotten_recipe_and_an_overruled_rate_are_noted(source):
    path = source / "data_info.json"
    path.write_text(path.read_text().replace("Toy", "TVSeries"))
    assert prepared(source, recipe="tvseries", fps=4).notes.messages == []
    rate, recipe = prepared(source, fps=2).notes.messages
    assert "that is what --rate does" in rate and "add --recipe tvseries" in recipe


def test_a_table_of_groups_keeps_the_test_split_and_holds_out_whole_groups(source, tmp_path):
    groups = zip(range(7), "aabbcdd", strict=True)
    write_lines(tmp_path / "groups.csv", ["video,group", *(f"V{index}.npy,{group}" for index, group in groups)])
    shards = prepared(source, splits=tmp_path / "groups.csv")
    assert [video.name for video in shards.split("test")] == ["v5", "v6"]
    assert not {video.group for video in shards.split("train")} & {video.group for video in shards.split("validation")}


def test_only_a_benchmark_keeps_a_split_that_divides_a_group(source, tmp_path):
    write_lines(tmp_path / "groups.csv", ["video,group", "v4,c", "v5,c"])
    with pytest.raises(InputError, match=r"the group 'c' is in both train \(v4\) and test \(v5\)"):
        prepared(source, splits=tmp_path / "groups.csv")
    shards = prepared(source, splits=tmp_path / "groups.csv", recipe="tvseries")
    assert [video.name for video in shards.split("test")] == ["v5", "v6"]
    assert "on both sides, which flatters scores: c." in shards.notes.messages[0]


def with_value(value):
    features = np.ones((60, 8))
    features[9, 2] = value
    return features


FAULTS = {
    r"features/v3.npy: no such file": lambda s: (s / "features/v3.npy").unlink(),
    r"target_perframe/v3.npy: no such file": lambda s: (s / "target_perframe/v3.npy").unlink(),
    r"features/v3.npy: is cut off": lambda s: os.truncate(s / "features/v3.npy", 900),
    r"target_perframe/v3.npy: holds pickled": lambda s: np.save(s / "target_perframe/v3.npy", np.array([[{}]])),
    r"v6.npy: row 9, column 2 .* is NaN": lambda s: np.save(s / "features/v6.npy", with_value(np.nan)),
    r"v6.npy: row 9, column 2 .* is infinite": lambda s: np.save(s / "features/v6.npy", with_value(np.inf)),
    r"v6.npy: row 9, column 2 .* float32 rows hold at most": lambda s: np.save(s / "features/v6.npy", with_value(1e39)),
    r"v3.npy: has 60 rows, but .*v3.npy has 59": lambda s: np.save(s / "features/v3.npy", np.ones((59, 8))),
    r"v3.npy: has width 9, but .*v0.npy has 8": lambda s: np.save(s / "features/v3.npy", np.ones((60, 9))),
    r"v3.npy: has 5 columns, but there are 4": lambda s: np.save(s / "target_perframe/v3.npy", np.ones((60, 5))),
    r"is 0.5, but a target is 0 or 1": lambda s: np.save(s / "target_perframe/v3.npy", np.full((60, 4), 0.5)),
    r"'v1' is in both the train and the test split": lambda s: edit_info(s, test_session_set=["v1"]),
    r"4 class_names, but num_classes is 5": lambda s: edit_info(s, num_classes=5),
    r"lists the class 'a' twice": lambda s: edit_info(s, class_names=list("aabc")),
    r"data_info.json: Toy: fps: Input should be greater than 0": lambda s: edit_info(s, fps=0),
    r"data_info.json: is not valid JSON": lambda s: os.truncate(s / "data_info.json", 40),
    r"but no data_info.json": lambda s: (s / "data_info.json").unlink(),
    r"target_perframe: no such folder": lambda s: shutil.rmtree(s / "target_perframe"),
    r"has no folder of features": lambda s: shutil.rmtree(s / "features"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_bad_input_names_the_file_and_cause_and_leaves_nothing(source, tmp_path, message):
    FAULTS[message](source)
    with pytest.raises(InputError, match=message):
        prepare(source, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 8}, "4 rows a second, so 8 cannot be made"),
        ({"fps": float("nan")}, "--fps nan"),
        ({"streams": "depth"}, "no stream depth. Give --streams from: features"),
        ({"encoder": "org/model"}, "--encoder: has no meaning for the LSTR layout"),
        ({"rename": ["fly=walk"]}, "'fly': .* has no such label"),
        ({"rename": ["walk"]}, "write OLD=NEW"),
        ({"rename": ["Background=Walk"]}, "would leave 'Walk' unscored"),
        ({"recipe": "ek100"}, "has no EPIC-Kitchens annotations"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(source, options, message):
    with pytest.raises(InputError, match=message):
        prepared(source, **options)


def test_a_folder_one_level_off_is_pointed_to_the_right_one(source, tmp_path):
    for wrong in (tmp_path, source / "features"):
        with pytest.raises(InputError, match=r"Give the folder that has, beside the streams: .*source\.$"):
            prepare(wrong, tmp_path / "out")


def test_only_shards_are_replaced_and_only_when_asked(source, tmp_path):
    out = prepare(source, tmp_path / "out")
    with pytest.raises(InputError, match="--overwrite"):
        prepare(source, out)
    for folder in ("thesis", "notes.partial"):
        write_lines(tmp_path / folder / "chapter.txt", ["words"])
    for target in (source, source / "features", tmp_path, tmp_path / "thesis"):
        with pytest.raises(InputError):
            prepare(source, target, overwrite=True)
    prepare(source, tmp_path / "notes")
    assert len(list(tmp_path.glob("*/chapter.txt"))) == 2
    assert Shards.open(prepare(source, out, fps=5, overwrite=True)).description.fps == 5


@pytest.mark.parametrize("name", ["notes.txt", "model/model.safetensors", "data/mine.npy"])
def test_what_was_put_among_the_shards_is_not_replaced_with_them(source, tmp_path, name):
    out = prepare(source, tmp_path / "out")
    write_lines(out / name, ["mine"])
    with pytest.raises(InputError, match=f"{name}: was not written by prepare"):
        prepare(source, out, overwrite=True)
    (out / name).unlink()
    ssm_hf.check(out)
    assert (out / "ethogram.png").exists()
    assert not (prepare(source, out, overwrite=True) / "ethogram.png").exists()


def test_an_interruption_keeps_the_old_shards(source, tmp_path, monkeypatch):
    out = prepare(source, tmp_path / "out")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(writer, "dataset_card", interrupt)
    with pytest.raises(KeyboardInterrupt):
        prepare(source, out, fps=5, overwrite=True)
    assert Shards.open(out).description.fps == 4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "source"]


def test_what_a_killed_run_left_is_not_mixed_in(source, tmp_path):
    write_lines(tmp_path / "out.partial" / "ssm-hf-new" / "data" / "train-00007.arrow", ["half"])
    assert len(list((prepare(source, tmp_path / "out") / "data").iterdir())) == 7


@pytest.mark.parametrize(
    ("name", "videos", "width"), [("hapt", (42, 19), 30), ("50salads", (40, 10), 128), ("gtea", (21, 7), 128)]
)
def test_real_sets_need_no_options_and_validate_on_every_class(real_data, tmp_path, name, videos, width):
    shards = Shards.open(prepare(real_data / "data" / name, tmp_path / "out"))
    assert (len(shards.split("train") + shards.split("validation")), len(shards.split("test"))) == videos
    assert shards.description.feature_size == width
    assert sum(map(shards.class_rows, shards.split("validation"))).all()
