"""The benchmarks from simulated videos. Their labels must be those that ready-made features of the same length get."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import HfApi, ModelCard

import ssm_hf
from ssm_hf import InputError, Shards, prepare
from ssm_hf.recipes import load_recipe
from tests.benchmark_builders import thumos_truth, write_lines
from tests.hub_server import running_hub
from tests.recording_builders import moving_square, save_tiny_encoder, write_video
from tests.shard_builders import save_array

EPISODES = {"24_ep1": "GT-train.txt", "24_ep2": "GT-val.txt", "24_ep4": "GT-test.txt"}


def videos(folder, *names, seconds=6):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_video(folder / name, moving_square(100)[number : number + 8 * seconds], fps=8)
    return folder


def test_the_script_leads_from_videos_and_the_real_annotations_to_a_published_card(real_data, tmp_path):
    info, targets = thumos_truth(real_data)
    by_length = sorted(targets, key=lambda name: len(targets[name]))
    names = [name for part in ("validation", "test") for name in [n for n in by_length if part in n][:5]]
    names.append(next(name for name in by_length if targets[name][:, 21].any() and name not in names))
    for number, name in enumerate([*names, "video_test_9999999"]):
        classes = targets.get(name, np.ones((4, 22))).argmax(1)
        pictures = np.broadcast_to((10 * classes + number).astype("u1")[:, None, None, None], (len(classes), 16, 16, 3))
        (folder := tmp_path / "videos" / name.split("_")[1]).mkdir(parents=True, exist_ok=True)
        write_video(folder / f"{name}.mp4", pictures, fps=4)
    # The real annotations of these videos, since the script refuses a download that lacks some.
    for path in (real_data / "formats/thumos").glob("temporal*/*.txt"):
        lines = [line for line in path.read_text().splitlines() if line.partition(" ")[0] in names]
        write_lines(tmp_path / "labels" / path.name, lines)
    command = [sys.executable, "-m", "scripts.publish_benchmark", tmp_path / "videos", tmp_path / "labels"]
    options = ["--work", tmp_path, "--encoder", "org/tiny", "--set", "max_steps=2"]
    with running_hub(tmp_path / "home"):
        HfApi().create_repo("org/tiny")
        for path in save_tiny_encoder(tmp_path / "tiny").iterdir():
            HfApi().upload_file(path_or_fileobj=path, path_in_repo=path.name, repo_id="org/tiny")
        run = subprocess.run([*command, "org", *options], cwd=Path(__file__).parents[2], capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        card, scores = ModelCard.load("org/ssm-thumos"), ssm_hf.evaluate("org/ssm-thumos", tmp_path / "thumos")

    shards = Shards.open(tmp_path / "thumos")
    assert list(shards.description.classes) == info["class_names"] and shards.description.ignored_class == 21
    assert {each.name for each in shards.split("test")} == set(info["test_session_set"]) & set(names)
    assert sorted(each.name for each in shards.recordings) == sorted(names)
    for each in shards.videos:
        np.testing.assert_array_equal(shards.targets(each), targets[each.name])
    first = card.data.eval_results[0]
    assert (first.dataset_split, first.metric_value) == ("test", pytest.approx(scores["detection"]["map"], abs=1e-4))
    assert f"Measured on {scores['videos']} test recordings" in card.text and "the encoder org/tiny," in card.text
    assert str(tmp_path) not in card.content


def test_a_table_of_thumos_labels_keeps_the_test_videos_out_of_training(tmp_path):
    names = ["video_validation_0000001", "video_test_0000002"]
    source = videos(tmp_path / "videos", *(f"{name}.mp4" for name in names))
    labels = tmp_path / "labels.csv"
    write_lines(labels, ["video,start,end,label", *(f"{name},1,2,Diving" for name in names)])
    shards = Shards.open(prepare(source, tmp_path / "data", labels=labels, recipe="thumos", streams="flow"))
    assert [[each.name for each in shards.split(split)] for split in ("train", "test")] == [names[:1], names[1:]]


def tvseries(folder, separator="\t", header=()):
    for name, file in EPISODES.items():
        lines = [(name, "Get in/out of car", "1.1", "2.04", "1", "0", "two people, 1 car"), (name, "Eat", "4", "5")]
        write_lines(folder / file, [*header, *map(separator.join, lines)])
    return folder


@pytest.mark.parametrize("form", [{}, {"separator": " "}, {"separator": ";", "header": ["video;class;start;end"]}])
def test_tvseries_gets_the_published_classes_and_split_from_videos_and_from_features(tmp_path, form):
    labels, source = tvseries(tmp_path / "labels", **form), videos(tmp_path / "v", *(f"{n}.mkv" for n in EPISODES))
    for name in EPISODES:
        save_array(tmp_path / "features" / "rgb" / f"{name}.npy", np.ones((24, 2)))
    expected = [0] * 4 + [18] * 5 + [0] * 7 + [20] * 4 + [0] * 4
    for folder, streams in ((source, "flow"), (tmp_path / "features", "rgb")):
        shards = Shards.open(prepare(folder, tmp_path / streams, labels=labels, streams=streams))
        assert (len(shards.description.classes), shards.recipe.metric) == (31, "mcap")
        assert [each.name for each in shards.split("test")] == ["24_ep4"]
        assert [shards.targets(each).argmax(1).tolist() for each in shards.videos] == [expected] * 3


def test_the_tvseries_recipe_has_the_published_classes_and_test_episodes(real_data):
    info, recipe = (
        json.loads((real_data / "formats/thumos/data_info.json").read_text())["TVSeries"],
        load_recipe("tvseries"),
    )
    assert ["Background", *recipe.classes] == info["class_names"]
    assert set(recipe.test) == set(info["test_session_set"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [("24_ep4\tFly\t1\t2", "'Fly' is no class"), ("24_ep4\tEat\t1", "is not 'video class"), ("", "an empty one")],
)
def test_a_wrong_tvseries_file_is_named(tmp_path, line, cause):
    write_lines(tvseries(tmp_path / "labels") / "GT-test.txt", [line])
    with pytest.raises(InputError, match=cause):
        prepare(videos(tmp_path / "v", "24_ep1.mkv"), tmp_path / "data", labels=tmp_path / "labels")


def test_epic_kitchens_from_its_participants_folders_is_as_from_features(tmp_path):
    header = "narration_id,video_id,start_timestamp,stop_timestamp,verb_class,noun_class"
    for file, name in (("EPIC_100_train.csv", "P01_01"), ("EPIC_100_validation.csv", "P18_01")):
        write_lines(tmp_path / "labels" / file, [header, f"{name}_0,{name},00:00:03.10,00:00:04.50,1,2"])
        save_array(tmp_path / "features" / "rgb" / f"{name}.npy", np.ones((24, 2)))
    source = videos(tmp_path / "EPIC", "P01/videos/P01_01.MP4", "P18/videos/P18_01.MP4")
    shutil.copy(source / "P01/videos/P01_01.MP4", source / "trailer.mp4")
    ours, theirs = (
        Shards.open(prepare(folder, tmp_path / streams, labels=tmp_path / "labels", streams=streams))
        for folder, streams in ((source, "flow"), (tmp_path / "features", "rgb"))
    )
    assert ours.segments.equals(theirs.segments) and ours.description.extractor["kind"] == "video"
    for first, second in zip(ours.recordings, theirs.recordings, strict=True):
        assert (first.name, first.split) == (second.name, second.split)
        np.testing.assert_array_equal(ours.targets(first), theirs.targets(second))
    with pytest.raises(InputError, match="--follow: has no meaning for ready-made features"):
        prepare(tmp_path / "features", tmp_path / "other", labels=tmp_path / "labels", follow=True)
