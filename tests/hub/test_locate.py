from pathlib import Path

import pytest
from huggingface_hub.utils import validate_repo_id
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.errors import InputError
from ssm_hf.hub.locate import is_hub_id, locate
from ssm_hf.outputs import work_folder
from tests.hub_server import Repo

FILES = {"config.json": b"{}", "model.safetensors": b"weights", "modeling_ssm.py": b"code", "pytorch_model.bin": b"."}


@pytest.mark.parametrize("spelling", [str, Path])
def test_an_id_is_downloaded_without_its_code_or_pickles(hub, spelling):
    hub.repos["model", "org/name"] = Repo(True, FILES)
    folder = locate(spelling("org/name"), "model")
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {
        "config.json": b"{}",
        "model.safetensors": b"weights",
    }


def test_a_download_serves_again_when_the_hub_cannot_be_reached(hub):
    hub.repos["model", "org/name"] = Repo(True, FILES)
    first = locate("org/name", "model")
    hub.faults["info"] = "hang up"
    assert locate("org/name", "model") == first


def test_a_folder_wins_over_an_id_of_the_same_name(hub):
    Path("org/name").mkdir(parents=True)
    assert locate("org/name", "model") == Path("org/name")
    assert hub.requests == []


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("modle", "no such folder"),
        ("runs/modle", "runs is a folder here"),
        ("./org/name", "no such folder"),
        ("a/b/c", "no such folder"),
        ("", "no folder or Hub id"),
        ("runs/config.json", "is a file"),
        ("runs/model", "was not finished"),
    ],
)
def test_a_mistyped_path_is_named_without_asking_the_hub(hub, typed, cause):
    work_folder(Path("runs/model")).mkdir(parents=True)
    Path("runs/config.json").touch()
    with pytest.raises(InputError, match=cause):
        locate(typed, "model")
    assert hub.requests == []


def test_an_unknown_id_and_a_private_one_say_how_to_log_in(hub, monkeypatch):
    with pytest.raises(InputError, match=r"org/name: .*no such repository.*hf auth login"):
        locate("org/name", "dataset")
    hub.repos["model", "org/name"] = Repo(True, FILES)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(InputError, match=r"or it is private.*hf auth login"):
        locate("org/name", "model")


def test_a_repository_of_something_else_is_named(hub):
    hub.repos["model", "org/name"] = Repo(False, {"weights.bin": b"."})
    with pytest.raises(InputError, match="org/name: this Hub repository holds no model"):
        locate("org/name", "model")


@pytest.mark.parametrize("route", ["info", "resolve"])
def test_a_broken_download_says_so_and_a_retry_works(hub, route):
    hub.repos["model", "org/name"] = Repo(True, FILES)
    hub.faults[route] = "hang up"
    with pytest.raises(InputError, match="connection to the Hub failed"):
        locate("org/name", "model")
    hub.faults.clear()
    assert (locate("org/name", "model") / "model.safetensors").read_bytes() == b"weights"


@given(st.from_regex(r"[a_-]{1,3}/(a|_|-|\.|\.git){1,4}", fullmatch=True))
def test_whatever_is_taken_for_an_id_is_one_to_the_client(text):
    if is_hub_id(text):
        validate_repo_id(text)


def test_a_revision_of_a_folder_is_refused_and_not_ignored(tmp_path):
    with pytest.raises(InputError, match="only a Hub id has revisions"):
        locate(tmp_path, "model", "v1")
