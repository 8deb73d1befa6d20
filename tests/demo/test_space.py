import json
import tomllib
from importlib import metadata
from pathlib import Path

import h5py
import numpy as np
import pytest
from huggingface_hub import SpaceCard
from packaging.requirements import Requirement
from typer.testing import CliRunner

import ssm_hf
from ssm_hf.cli import app
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.outputs import list_files
from tests.builders import tiny_model
from tests.hub_server import running_hub
from tests.recording_builders import KEYPOINTS, processor_for, walk

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_model().save_pretrained("model")
    np.save("walk.npy", np.ones((20, 6)))


def test_a_space_is_published_whole_without_strays_or_local_paths(tmp_path):
    Path("model/optimizer.pt").touch()
    title = 'Rats: "live" #1'
    result = CliRunner().invoke(app, ["demo", "model", "--space", "space", "--example", "walk.npy", "--title", title])
    assert result.stdout == "space\n"
    Path("space/.env").write_text("HF_TOKEN=secret")
    with running_hub(tmp_path / "hf-home") as hub:
        assert ssm_hf.publish("space", "org/demo").url == f"{hub.url}/spaces/org/demo"
    files = hub.repos["space", "org/demo"].files
    assert {"app.py", "examples/walk.npy", "model/model.safetensors", "ssm_hf/modeling/modeling_ssm.py"} <= set(files)
    source = list_files(Path(ssm_hf.__file__).parent)
    assert {f"ssm_hf/{name}" for name in source if "__pycache__" not in name} <= set(files)
    assert not [name for name in files if name.endswith((".env", ".pt", ".pyc"))]
    assert not [name for name, content in files.items() if str(tmp_path).encode() in content]
    card = SpaceCard(files["README.md"].decode()).data
    assert (card.title, card.sdk, card.sdk_version) == (title, "gradio", metadata.version("gradio"))
    assert repr(title) in files["app.py"].decode()


def test_the_requirements_pin_every_dependency_and_not_the_package_itself():
    lines = (ssm_hf.write_space("model", "space") / "requirements.txt").read_text().splitlines()
    pinned = dict(line.split("==") for line in lines)
    needed = [Requirement(each) for each in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["demo"]]
    assert set(pinned) == {each.name for each in needed}
    assert all(pinned[each.name] in each.specifier for each in needed)
    assert "+" not in pinned["torch"]


def test_a_sleap_example_loses_its_paths_and_keeps_its_tracks():
    with h5py.File("cage.analysis.h5", "w") as file:
        file["tracks"] = walk()[..., :2].transpose(1, 3, 2, 0)
        file["node_names"] = [name.encode() for name in KEYPOINTS]
        file["video_path"] = "/home/ann/cage.mp4"
        file["provenance"] = json.dumps({"filename": "/home/ann/labels.slp"})
    processor = processor_for([Path("cage.analysis.h5")], fps=30)
    tiny_model(
        Description(("a", "b"), processor.fps, processor.streams, extractor=processor.extractor)
    ).save_pretrained("pose")
    copy = ssm_hf.write_space("pose", "space", examples=["cage.analysis.h5"]) / "examples/cage.analysis.h5"
    assert b"/home/ann" not in copy.read_bytes()
    np.testing.assert_array_equal(processor.process(copy).features, processor.process("cage.analysis.h5").features)


def test_only_a_space_is_replaced_and_only_when_asked():
    ssm_hf.write_space("model", "space", examples=["walk.npy"])
    with pytest.raises(InputError, match="already exists"):
        ssm_hf.write_space("model", "space")
    with pytest.raises(InputError, match="would replace the input"):
        ssm_hf.write_space("space/model", "space", overwrite=True)
    with pytest.raises(InputError, match="was not written by demo"):
        ssm_hf.write_space("space/model", "model", overwrite=True)
    ssm_hf.write_space("model", "space", overwrite=True)
    assert not Path("space/examples").exists()


@pytest.mark.parametrize(
    ("examples", "cause"),
    [
        (["wlak.npy"], "no such file"),
        (["model"], "holds no file that the model can use"),
        (["walk.npy", "more/walk.npy"], "has the name of the example"),
        (["more/pickled.npy"], "pickled"),
        (["more/long.npy"], "longer than the 120 minutes"),
    ],
)
def test_an_example_that_cannot_be_shown_is_named_and_nothing_is_written(examples, cause):
    Path("more").mkdir()
    np.save("more/walk.npy", np.ones((20, 6)))
    np.save("more/pickled.npy", np.array([[{}]]))
    np.save("more/long.npy", np.ones((121 * 60 * 4, 6), np.float16))
    with pytest.raises(InputError, match=cause):
        ssm_hf.write_space("model", "space", examples=examples)
    assert not list(Path().glob("space*"))
