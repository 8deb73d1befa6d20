import base64
import json
import re
import tomllib
from importlib import metadata
from pathlib import Path

import av
import h5py
import numpy as np
import pytest
from huggingface_hub import SpaceCard
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from typer.testing import CliRunner

import ssm_hf
from ssm_hf.cli import app
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.outputs import list_files
from tests.builders import tiny_model
from tests.hub_server import running_hub
from tests.recording_builders import KEYPOINTS, moving_square, processor_for, walk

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
    assert {"app.py", "examples/walk.html", "model/model.safetensors", "ssm_hf/modeling/modeling_ssm.py"} <= set(files)
    source = list_files(Path(ssm_hf.__file__).parent)
    assert {
        f"ssm_hf/{name}" for name in source if "__pycache__" not in name and name not in ("modeling", "py.typed")
    } <= set(files)
    assert not [name for name in files if name.endswith((".env", ".pt", ".pyc"))]
    assert not [name for name, content in files.items() if str(tmp_path).encode() in content]
    card = SpaceCard(files["README.md"].decode()).data
    assert (card.title, card.sdk, card.sdk_version) == (title, "gradio", metadata.version("gradio"))
    assert repr(title) in files["app.py"].decode()


def requirements_of(space):
    index, *lines = (space / "requirements.txt").read_text().splitlines()
    assert index == "--extra-index-url https://download.pytorch.org/whl/cpu"
    return {canonicalize_name(each.name): each.specifier for each in map(Requirement, lines)}


def test_the_requirements_hold_every_dependency_and_prefer_this_torch_for_the_cpu():
    ours = requirements_of(ssm_hf.write_space("model", "space"))
    needed = [Requirement(each) for each in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["demo"]]
    assert set(ours) == {canonicalize_name(each.name) for each in needed}
    assert all(metadata.version(name) in specifier for name, specifier in ours.items())
    torch = Version(metadata.version("torch")).public
    assert max(ours["torch"].filter(map(Version, [torch, f"{torch}+cpu", "99"]))) == Version(f"{torch}+cpu")


def test_the_requirements_leave_room_for_what_spaces_installs_with_them():
    ours = requirements_of(ssm_hf.write_space("model", "space"))
    theirs = [
        each
        for each in map(Requirement, metadata.requires("gradio"))
        if canonicalize_name(each.name) in ours
        and (not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("oauth", "mcp")))
    ]
    assert "pydantic" in [each.name for each in theirs]
    for each in theirs:
        known = [metadata.version(each.name), *(bound.version for bound in each.specifier)]
        assert list((ours[canonicalize_name(each.name)] & each.specifier).filter(known)), each


def write_noted_sleap():
    with h5py.File("cage.analysis.h5", "w") as file:
        file["tracks"] = walk()[..., :2].transpose(1, 3, 2, 0)
        file["node_names"] = [name.encode() for name in KEYPOINTS]
        file["video_path"] = "/home/ann/cage.mp4"
        file.attrs["video_backend_metadata"] = json.dumps({"filename": "/home/ann/cage.mp4"})
        file["tracks"].attrs["a note that no reader knows"] = "/home/ann/notes"
    return Path("cage.analysis.h5"), {"fps": 30}, "sleap-io"


def write_noted_video():
    with av.open("cage.mp4", "w") as container:
        container.metadata["comment"] = "/home/ann/cage.avi"
        stream = container.add_stream("libx264", rate=30, width=96, height=64)
        for picture in [*(av.VideoFrame.from_ndarray(each) for each in moving_square(30)), None]:
            container.mux(stream.encode(picture))
    return Path("cage.mp4"), {"streams": ["flow"]}, "av"


@pytest.mark.parametrize("write", [write_noted_sleap, write_noted_video])
def test_nothing_that_an_example_notes_reaches_the_space_and_its_reader_does(write):
    example, options, reader = write()
    assert b"/home/ann" in example.read_bytes()
    processor = processor_for([example], **options)
    description = Description(("a", "b"), processor.fps, processor.streams, extractor=processor.extractor)
    tiny_model(description).save_pretrained("own")
    space = ssm_hf.write_space("own", "space", examples=[example])
    assert list_files(space / "examples") == ["cage.html"]
    page = (space / "examples/cage.html").read_bytes()
    assert b"in cage," in page
    embedded = [base64.b64decode(each) for each in re.findall(rb"base64,([\w+/=]+)", page)]
    assert not [each for each in (page, *embedded) if b"/home/ann" in each]
    assert reader in requirements_of(space)


@pytest.mark.parametrize("space", [[], ["--space", "space"]])
def test_the_revision_and_the_device_reach_the_model(space, tmp_path):
    with running_hub(tmp_path / "hf-home") as hub:
        CliRunner().invoke(app, ["demo", "org/name", "--revision", "v2", *space])
    assert "/api/models/org/name/revision/v2" in hub.requests
    result = CliRunner().invoke(app, ["demo", "model", "--device", "abacus", *space])
    assert "abacus" in f"{result.exception} {result.stderr}"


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
