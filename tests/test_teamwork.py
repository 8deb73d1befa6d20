"""Commands under a real `torchrun`, against the same command in one process."""

import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

import ssm_hf
from ssm_hf.errors import InputError
from ssm_hf.outputs import list_files
from tests.builders import QUICK_TRAINING
from tests.lab_builders import HEADER, write_rows
from tests.recording_builders import moving_square, write_video
from tests.shard_builders import write_toy_shards

VIDEOS = 8


def launch(*arguments, program=("-m", "ssm_hf")):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    return subprocess.Popen(
        [*command, "--nproc-per-node=2", "--tee=2", *map(str, (*program, *arguments))],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "SSM_HF_CACHE_GB": "0"},
    )


def finish(*arguments, **options):
    with launch(*arguments, **options) as process:
        output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output
    return output


def assert_same(first, second, *ignored):
    names = [name for name in list_files(first) if not name.endswith(ignored)]
    assert list_files(first) == list_files(second) and names
    for name in names:
        if name.endswith(".npz"):  # An archive holds the time of its writing.
            np.testing.assert_equal(dict(np.load(first / name)), dict(np.load(second / name)))
        else:
            assert (first / name).read_bytes() == (second / name).read_bytes(), name


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "videos").mkdir()
    for number in range(VIDEOS):
        write_video(folder / "videos" / f"v{number}.mp4", moving_square(100 + number), fps=4)
    labels = write_rows(folder / "labels.csv", [HEADER, *((f"v{number}", 1, 9, "a") for number in range(VIDEOS))])
    data = ssm_hf.prepare(folder / "videos", folder / "data", labels=labels, streams="flow")
    ssm_hf.train(data, folder / "model", settings=QUICK_TRAINING | {"max_steps": 2})
    return folder


def test_prepare_goes_on_after_a_process_is_killed_and_gives_the_shards_of_one(lab, tmp_path):
    arguments = "prepare", lab / "videos", tmp_path / "data", "--labels", lab / "labels.csv", "--streams", "flow"
    with launch(*arguments) as process:
        begun = (line for line in process.stdout if "Making features of" in line)
        ranks = set()
        # Each process has finished one video as it begins its second.
        while len(ranks) < 2 or len(list(tmp_path.glob("*.partial/*/data/*.arrow"))) < 2:
            ranks.add(next(begun).partition(":")[0])
        psutil.Process(process.pid).children()[1].kill()
        process.communicate(timeout=600)
    assert process.returncode and not (tmp_path / "data").exists()
    output = finish(*arguments)
    assert 0 < output.count("Making features of") <= VIDEOS - 2
    assert output.count("Wrote ") == output.count("Behaviours (1)") == 1
    assert_same(tmp_path / "data", lab / "data")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_two_processes_predict_as_one_does(lab, tmp_path):
    output = finish("predict", lab / "model", lab / "videos", "--out", tmp_path / "two")
    assert output.count(f"Recordings: {VIDEOS}.") == 1
    assert_same(tmp_path / "two", ssm_hf.predict(lab / "model", lab / "videos", tmp_path / "one").folder)


def test_two_processes_cross_validate_as_one_does(tmp_path):
    data, settings = write_toy_shards(tmp_path / "data"), QUICK_TRAINING | {"max_steps": 4}
    options = [f"--set={key}={value}" for key, value in settings.items()]
    output = finish("cross-validate", data, tmp_path / "two", "--folds", 2, *options)
    assert output.count("Report:") == 1
    ssm_hf.cross_validate(data, tmp_path / "one", folds=2, settings=settings, jobs=1)
    assert_same(tmp_path / "two", tmp_path / "one", ".html")


@pytest.fixture
def damaged(lab, tmp_path):
    """The videos, of which the largest is damaged after its header."""
    (folder := tmp_path / "videos").mkdir()
    for path in (lab / "videos").iterdir():
        (folder / path.name).write_bytes(path.read_bytes())
    bad = write_video(folder / "v0.mp4", moving_square(300), fps=4, options={"movflags": "faststart"})
    bad.write_bytes(bad.read_bytes()[:-1000])
    return folder


@pytest.mark.parametrize("command", ["prepare", "predict"])
def test_a_bad_video_is_named_and_the_work_on_the_others_is_kept(lab, damaged, tmp_path, monkeypatch, command):
    def run(out):
        if command == "prepare":
            return ssm_hf.prepare(damaged, out, labels=lab / "labels.csv", streams="flow")
        return ssm_hf.predict(lab / "model", damaged, out).folder

    monkeypatch.setenv("SSM_HF_CACHE_GB", "0")
    with pytest.raises(InputError, match=r"v0\.mp4: is cut off.* the others is kept"):
        run(tmp_path / "out")
    assert not (tmp_path / "out").exists()
    (damaged / "v0.mp4").write_bytes((lab / "videos" / "v0.mp4").read_bytes())
    read, rows_of = [], ssm_hf.processing.processor.Processor.rows_of
    monkeypatch.setattr(
        "ssm_hf.processing.processor.Processor.rows_of",
        lambda self, recording, path, *more, **named: (
            read.append(path.name) or rows_of(self, recording, path, *more, **named)
        ),
    )
    resumed = run(tmp_path / "out")
    assert read == ["v0.mp4"]
    assert_same(resumed, run(tmp_path / "other" / "out"))


def test_every_process_reports_the_first_ones_refusal(lab):
    with launch("prepare", lab / "videos", lab / "data", "--streams", "flow") as process:
        output = process.communicate(timeout=600)[0]
    assert process.returncode and "already exists. Choose another name" in output


def test_a_process_that_comes_after_the_end_fails_nothing(lab, tmp_path):
    (tmp_path / "late.py").write_text(
        "import os, sys, time, ssm_hf\n"
        "while os.environ['RANK'] == '1' and not os.path.exists(sys.argv[3]): time.sleep(0.1)\n"
        "print('Got', type(ssm_hf.predict(*sys.argv[1:])).__name__)\n"
    )
    output = finish(lab / "model", lab / "videos" / "v1.mp4", tmp_path / "out", program=[tmp_path / "late.py"])
    assert "Got Prediction" in output and "Got NoneType" in output
