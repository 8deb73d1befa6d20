import shutil

import numpy as np
import pytest

from ssm_hf import InputError, Shards, prepare
from ssm_hf.inference.evaluation import score_videos
from ssm_hf.metrics.scores import Scores
from ssm_hf.recipes import load_recipe
from tests.benchmark_builders import thumos_truth, write_lines
from tests.shard_builders import save_array


@pytest.fixture(scope="module")
def truth(real_data):
    return thumos_truth(real_data)


@pytest.fixture(scope="module")
def shards(real_data, truth, tmp_path_factory):
    folder = tmp_path_factory.mktemp("thumos")
    for video, targets in truth[1].items():
        save_array(folder / "source" / "rgb_kinetics_resnet50" / f"{video}.npy", np.ones((len(targets), 1)))
    return Shards.open(prepare(folder / "source", folder / "out", labels=real_data / "formats/thumos", recipe="thumos"))


def test_the_annotation_files_give_the_published_videos_classes_and_rows(shards, truth):
    info, targets = truth
    assert list(shards.description.classes) == info["class_names"]
    assert shards.description.ignored_class == info["ignore_index"]
    assert {video.name for video in shards.split("test")} == set(info["test_session_set"])
    assert len(shards.videos) == 413
    for video in shards.videos:
        np.testing.assert_array_equal(shards.targets(video), targets[video.name])
    assert shards.notes.messages[0].startswith("Left out 30 segments that start after their video's end")
    assert "video_test_0000270 (22)" in shards.notes.messages[0]


def test_validation_holds_every_class_and_about_its_share_of_rows(shards):
    held, taught = (sum(map(shards.class_rows, shards.split(split))) for split in ("validation", "train"))
    assert held.all() and taught.all()
    assert held.sum() / (held + taught).sum() == pytest.approx(0.15, abs=0.02)


@pytest.mark.parametrize("shift", [0, 1])
def test_knowing_the_labels_scores_one_at_every_horizon_and_less_a_row_late(shards, truth, shift):
    horizons = [round(4 * seconds) for seconds in shards.recipe.settings["horizon_seconds"]]
    scores = {}
    for video in shards.split("test"):
        known = np.stack([np.roll(truth[1][video.name], shift - rows, 0) for rows in (0, *horizons)], 1, dtype="f2")
        scores[video.name] = Scores(known[:, 0], known[:, 1:])
    report = score_videos(scores, shards, "test", horizons)
    maps = [report["detection"]["map"], *(ahead["map"] for ahead in report["anticipation"])]
    assert [ahead["seconds"] for ahead in report["anticipation"]] == [0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2]
    assert max(maps) < 0.95 if shift else maps == pytest.approx([1] * 9)


@pytest.mark.parametrize("with_durations", [True, False])
def test_features_with_five_rows_a_second_are_refused_until_that_is_stated(real_data, truth, tmp_path, with_durations):
    ignored = shutil.ignore_patterns("*_test", "*.json", *([] if with_durations else ["*.csv"]))
    labels = shutil.copytree(
        real_data / "formats/thumos", tmp_path / "labels", ignore=ignored, copy_function=shutil.copyfile
    )
    for video in truth[0]["train_session_set"][:40]:
        save_array(tmp_path / "rgb" / f"{video}.npy", np.ones((len(truth[1][video]) * 5 // 4, 1)))
    with pytest.raises(InputError, match=r"(4\.9|5\.[01])\d? rows a second, not 4\..*--fps"):
        prepare(tmp_path / "rgb", tmp_path / "out", labels=labels)
    assert Shards.open(prepare(tmp_path / "rgb", tmp_path / "out", labels=labels, fps=5)).description.fps == 5


@pytest.fixture
def source(tmp_path):
    save_array(tmp_path / "source" / "rgb" / "v.npy", np.ones((10, 2)))
    return tmp_path / "source"


@pytest.mark.parametrize("line", ["v  0.3 1.1", "v\t0.25\t1.25\r", "v;0,4;1,01"])
def test_a_segment_marks_every_row_that_it_touches(source, tmp_path, line):
    for name in (*load_recipe("thumos").classes, "Ambiguous"):
        write_lines(source / "annotation" / f"{name}_test.txt", [line, ""] * (name == "Diving"))
    shards = Shards.open(prepare(source, tmp_path / "out"))
    assert shards.targets(shards.videos[0]).argmax(axis=1).tolist() == [0, 8, 8, 8, 8, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(("line", "cause"), [("v 2 1", "the end, 1, is before the start"), ("v 2", "'v 2' is not")])
def test_a_faulty_line_is_named(source, tmp_path, line, cause):
    write_lines(source / "Diving_test.txt", ["v 0 1", line])
    with pytest.raises(InputError, match=f"Diving_test.txt, line 2: {cause}"):
        prepare(source, tmp_path / "out")


def test_a_missing_class_file_is_refused(source, tmp_path):
    write_lines(source / "Diving_test.txt", ["v 0 1"])
    with pytest.raises(InputError, match=r"lacks BaseballPitch_test\.txt"):
        prepare(source, tmp_path / "out")
