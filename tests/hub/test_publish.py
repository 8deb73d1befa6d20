import json
import logging
import shutil
import subprocess
import sys
from pathlib import Path

import evaluate
import numpy as np
import pytest
from safetensors.numpy import save_file
from transformers.dynamic_module_utils import get_relative_import_files
from typer.testing import CliRunner

from ssm_hf.cli import app
from ssm_hf.errors import InputError
from ssm_hf.hub.contents import CHECKPOINT_LINE
from ssm_hf.metrics.modules import write_metric
from ssm_hf.outputs import work_folder
from ssm_hf.shards.store import Shards
from ssm_hf.workflows.publish import publish
from tests.hub_server import Repo
from tests.lab_builders import HEADER, prepare_pose_lab
from tests.shard_builders import write_toy_shards

SENT = {"README.md", "config.json", "model.safetensors", "modeling_ssm.py", "mixture.py"}
STRAYS = ["optimizer.pt", "training_args.bin", "notes.py", ".env", "checkpoint-5/model.safetensors", "scores.json"]


@pytest.fixture
def model(hub):
    """A checkpoint's files and some strays. test_round_trip.py publishes a trained one."""
    folder = Path("model")
    (folder / "checkpoint-5").mkdir(parents=True)
    write_config(folder)
    save_file({"weight": np.arange(2000.0)}, folder / "model.safetensors")
    (folder / "modeling_ssm.py").write_text("from .mixture import fit\n")
    (folder / "mixture.py").write_text("import torch\n")
    (folder / "README.md").write_text(f"---\ntags: [a]\n---\n{CHECKPOINT_LINE}\n")
    for name in STRAYS:
        (folder / name).write_text("private")
    return folder


def write_config(folder, **values):
    config = {"model_type": "ssm", "auto_map": {"AutoModel": "modeling_ssm.SSMModel"}}
    (folder / "config.json").write_text(json.dumps(config | values))


def held(hub, kind="model"):
    return set(hub.repos[kind, "org/name"].files) - {".gitattributes"}


def test_only_the_checkpoint_is_sent_privately_and_all_is_listed(hub, model, caplog):
    caplog.set_level(logging.INFO, "ssm_hf")
    publication = publish(model, "org/name")
    repo = hub.repos["model", "org/name"]
    assert held(hub) == set(publication.files) == SENT
    assert repo.private
    assert publication.url == f"{hub.url}/org/name"
    assert repo.files["model.safetensors"] == (model / "model.safetensors").read_bytes()
    assert b'checkpoint = "org/name"' in repo.files["README.md"]
    sent, left_out = caplog.text.split("Left out:")
    assert all(name in sent for name in SENT)
    assert all(name in left_out for name in STRAYS)


def test_a_dry_run_needs_no_token_and_asks_the_hub_nothing(hub, model, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    result = CliRunner().invoke(app, ["publish", "model", "org/name", "--dry-run"])
    assert result.exit_code == 0
    assert "Would send to the private model org/name" in result.stderr
    assert all(name in result.stderr for name in SENT)
    assert hub.requests == []


def test_it_is_public_when_asked(hub, model):
    result = CliRunner().invoke(app, ["publish", "model", "org/name", "--public"])
    assert result.stdout == f"{hub.url}/org/name\n"
    assert not hub.repos["model", "org/name"].private


def test_a_public_repository_gets_nothing_unasked(hub, model):
    hub.repos["model", "org/name"] = Repo(private=False)
    with pytest.raises(InputError, match="exists and is public"):
        publish(model, "org/name", overwrite=True)
    assert held(hub) == set()


@pytest.mark.parametrize(("files", "stays_private"), [({}, False), ({"secret.txt": b"."}, True)])
def test_a_private_repository_is_opened_only_if_it_held_nothing(hub, model, files, stays_private):
    hub.repos["model", "org/name"] = Repo(True, dict(files))
    publish(model, "org/name", public=True, overwrite=True)
    assert hub.repos["model", "org/name"].private == stays_private
    assert held(hub) == SENT | set(files)


def test_published_shards_are_replaced_only_when_asked_and_leave_no_stale_split(hub):
    publish(write_toy_shards("all"), "org/name")
    fewer = write_toy_shards("fewer", test=0)
    with pytest.raises(InputError, match=r"already holds files.*--overwrite"):
        publish(fewer, "org/name")
    assert "data/test-00000.arrow" in held(hub, "dataset")
    publish(fewer, "org/name", overwrite=True)
    rows = {f"data/{path.name}" for path in fewer.glob("data/*")}
    assert held(hub, "dataset") == {"README.md", "shards.json", "labels.parquet", ".huggingface.yaml", *rows}
    ours, theirs = Shards.open(fewer), Shards.open("org/name")
    assert theirs.videos == ours.videos
    np.testing.assert_array_equal(theirs.features(theirs.videos[-1]), ours.features(ours.videos[-1]))


def test_the_raters_of_format_2_go_with_their_shards_and_do_not_outlive_them(hub):
    publish(Path(__file__).parents[1] / "stored/format2/shards", "org/name")
    assert "raters.json" in held(hub, "dataset")
    assert len(Shards.open("org/name").videos) == 4
    publish(write_toy_shards("plain"), "org/name", overwrite=True)
    assert "raters.json" not in held(hub, "dataset")


def test_paths_names_and_further_columns_stay_at_home_and_so_do_tracks_unless_asked(hub):
    labels = [(*HEADER, "rater"), ("m0", 1, 2, "rear", "Annika"), ("m0", 1, 3, "rear", "Bodil")]
    ours = prepare_pose_lab(
        Path("secret-lab"), labels, [("video", "split", "diagnosis"), ("m0", "test", "epilepsy")], rater="Annika"
    )
    publish(ours.path, "org/name")
    sent = b"".join(hub.repos["dataset", "org/name"].files.values())
    theirs = Shards.open("org/name")
    assert not any(word in sent for word in (b"secret-lab", b"epilepsy"))
    assert set(theirs.label_table["rater"]) == {"", "rater 2"}
    (video,) = theirs.videos
    assert (theirs.tracks(video), theirs.origin(video).path, len(theirs.unlabelled)) == (None, None, 2)
    np.testing.assert_array_equal(theirs.targets(video), ours.targets(video))
    np.testing.assert_equal(vars(theirs.other_raters(video)["rater 2"]), vars(ours.other_raters(video)["rater 2"]))
    publish(ours.path, "org/name", tracks=True, overwrite=True)
    np.testing.assert_array_equal(Shards.open("org/name").tracks(video).points, ours.tracks(video).points)
    publish(ours.path, "org/name", overwrite=True)
    assert not any(name.startswith("tracks") for name in held(hub, "dataset"))
    with pytest.raises(InputError, match="holds no pose tracks"):
        publish(write_toy_shards("plain"), "org/name", tracks=True)


def split_weights(folder, names=("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")):
    (folder / "model.safetensors").unlink()
    for name in names:
        save_file({name: np.arange(9.0)}, folder / name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {name: name for name in names}}))
    return {*names, "model.safetensors.index.json"}


def test_a_sharded_checkpoint_and_its_processor_replace_a_plain_one_and_back(hub, model):
    plain = shutil.copytree(model, "plain")
    publish(plain, "org/name")
    weights = split_weights(model)
    processors = {"processor_config.json", "preprocessor_config.json"}
    for name in processors:
        (model / name).write_text("{}")
    publish(model, "org/name", overwrite=True)
    assert held(hub) == SENT - {"model.safetensors"} | weights | processors
    publish(plain, "org/name", overwrite=True)
    assert held(hub) == SENT


def test_a_sharded_checkpoint_with_a_part_cut_off_is_refused(model):
    split_weights(model)
    (model / "model-00002-of-00002.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"00002-of-00002.safetensors: is missing, cut off"):
        publish(model, "org/name")


def test_an_index_cannot_send_weights_from_outside_its_folder(model):
    split_weights(model, ["../other.safetensors"])
    with pytest.raises(InputError, match="names other files"):
        publish(model, "org/name")


def test_a_local_path_in_the_processor_is_never_sent(model):
    (model / "preprocessor_config.json").write_text('{"encoder": "/home/ann/encoder"}')
    with pytest.raises(InputError, match=r"preprocessor_config.json: holds the local path"):
        publish(model, "org/name")


@pytest.fixture
def metric(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate.config, "HF_ENDPOINT", hub.url)
    monkeypatch.setattr(evaluate.config, "HUB_EVALUATE_URL", hub.url + "/spaces/{path}/resolve/{revision}/{name}")
    monkeypatch.setattr(evaluate.config, "HF_EVALUATE_OFFLINE", False)
    monkeypatch.setattr(evaluate.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)  # It would tell a host on the internet.
    for cache in ("HF_EVALUATE_CACHE", "HF_METRICS_CACHE", "DOWNLOADED_EVALUATE_PATH", "EXTRACTED_EVALUATE_PATH"):
        monkeypatch.setattr(evaluate.config, cache, tmp_path / "cache")
    monkeypatch.setattr(evaluate.config, "HF_MODULES_CACHE", tmp_path / "modules")
    return write_metric("map", "map")


@pytest.mark.parametrize(("repo_id", "public"), [("org/map", False), ("org/row-map", True)])
def test_a_published_metric_is_opened_by_its_id(hub, metric, repo_id, public):
    (metric / "notes.py").write_text("private")
    assert publish(metric, repo_id, public=public).url == f"{hub.url}/spaces/{repo_id}"
    assert hub.repos["space", repo_id].private != public
    assert "notes.py" not in hub.repos["space", repo_id].files
    assert f'evaluate.load("{repo_id}")' in hub.repos["space", repo_id].files["README.md"].decode()
    loaded = evaluate.load(repo_id)
    # The positives rank first and third.
    scores = loaded.compute(predictions=[[0.9], [0.8], [0.7]], references=[[1], [0], [1]])
    assert scores["map"] == pytest.approx((1 + 2 / 3) / 2)


def test_a_metric_is_refused_a_name_that_evaluate_cannot_import(metric):
    with pytest.raises(InputError, match="with a dot in its name"):
        publish(metric, "org/map.v2")


def test_a_protected_space_does_not_pass_for_private(hub, model):
    shutil.copytree(model, "space/model")
    for name in ("README.md", "app.py", "requirements.txt"):
        Path("space", name).write_text("---\nsdk: gradio\n---\n")
    Path("space/space.json").write_text('{"files": ["app.py"]}')
    repo = hub.repos["space", "org/name"] = Repo(True, {"old.py": b""}, protected=True)
    with pytest.raises(InputError, match=r"is protected, so anyone can use its app.*--public"):
        publish("space", "org/name", overwrite=True)
    assert set(repo.files) == {"old.py"}
    publish("space", "org/name", public=True, overwrite=True)
    assert "app.py" in repo.files
    assert repo.visibility == "protected"


def test_a_missing_or_wrong_token_says_how_to_log_in(hub, model, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(InputError, match=r"none is set.*hf auth login"):
        publish(model, "org/name")
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(InputError, match=r"does not accept your token.*hf auth login"):
        publish(model, "org/name")


def test_another_owners_name_is_refused(hub, model):
    with pytest.raises(InputError, match=r"others/name: not published: the Hub refused.*owner's name"):
        publish(model, "others/name")


@pytest.mark.parametrize(
    ("route", "fault", "cause"),
    [
        ("create", "hang up", "connection to the Hub failed"),
        ("create", 402, "Space needs a paid plan"),
        ("validate", 400, r"refused the header of README.md \(as the test asked"),
        ("batch", 403, "the Hub refused"),
        ("upload", "hang up", "connection to the Hub failed"),
        ("upload", 503, r"the Hub failed \(503"),
        ("commit", 413, r"the Hub refused \(413"),
        ("commit", "hang up", "connection to the Hub failed"),
    ],
)
def test_a_failed_upload_leaves_nothing_and_a_retry_works(hub, model, route, fault, cause):
    hub.faults[route] = fault
    with pytest.raises(InputError, match=f"org/name: not published: .*{cause}") as raised:
        publish(model, "org/name")
    assert "\n" not in str(raised.value)
    assert not hub.repos or held(hub) == set()
    hub.faults.clear()
    publish(model, "org/name")
    assert held(hub) == SENT


@pytest.mark.parametrize(
    "path",
    ["/home/ann/encoder", "~/models/encoder", "C:\\Users\\ann\\encoder", "/Volumes/Lab Data/x", "\\\\nas\\lab\\x"],
)
def test_a_local_path_is_never_sent(hub, model, path):
    write_config(model, extractor={"kind": "video", "encoder": path})
    with pytest.raises(InputError, match=r"config.json: holds the local path"):
        publish(model, "org/name")
    assert hub.requests == []


@pytest.mark.parametrize("text", ["facebook/dinov2-small", "see https://example.org/a/b", "sit / stand / lie", "a/b/c"])
def test_ids_addresses_and_class_names_are_not_taken_for_paths(model, text):
    write_config(model, credit=text)
    assert publish(model, "org/name", dry_run=True).kind == "model"


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_a_cut_off_checkpoint_is_refused(model, name):
    (model / name).write_bytes((model / name).read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{name}: is missing, cut off or damaged"):
        publish(model, "org/name")


def test_a_dry_run_lists_the_code_that_transformers_asks_for_without_importing_it():
    folder = Path(__file__).parents[2] / "model_cards/ssm-rat-social"
    command = [sys.executable, "-X", "importtime", "-m", "ssm_hf", "publish", folder, "org/name", "--dry-run"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    last_words = {line.split()[-1] for line in lines}
    needed = {Path(file).name for file in get_relative_import_files(folder / "modeling_ssm.py")}
    assert {word for word in last_words if word.endswith(".py")} == needed | {"modeling_ssm.py"}
    assert "safetensors" in last_words and not last_words & {"torch", "transformers"}


def test_a_checkpoint_without_its_code_is_refused(model):
    (model / "mixture.py").unlink()
    with pytest.raises(InputError, match=r"mixture.py: is missing"):
        publish(model, "org/name")


def test_cut_off_shards_are_refused(hub):
    (write_toy_shards("data") / "data/test-00000.arrow").write_bytes(b"ARROW")
    with pytest.raises(InputError, match=r"test-00000.arrow: is missing, cut off"):
        publish("data", "org/name")


def test_a_manifest_cannot_send_a_file_from_outside_its_folder(model):
    Path("space").mkdir()
    Path("space/space.json").write_text('{"files": ["../model/.env"]}')
    with pytest.raises(InputError, match=r"\.env: is missing"):
        publish("space", "org/name")


@pytest.mark.parametrize(
    ("path", "repo_id", "cause"),
    [
        ("modle", "org/name", "no such folder"),
        (".", "org/name", "is not a checkpoint, shards, a metric or a Space"),
        ("run", "org/name", "unfinished"),
        ("run.partial", "org/name", "unfinished"),
        ("run.partial/ssm-hf-work/checkpoint-5", "org/name", "unfinished"),
        ("model", "name", "is not a Hub id"),
        ("model", "org/my name", "is not a Hub id"),
    ],
)
def test_wrong_arguments_are_named(hub, model, path, repo_id, cause):
    shutil.copytree(model, work_folder(Path("run")) / "checkpoint-5")
    with pytest.raises(InputError, match=cause):
        publish(path, repo_id)
    assert hub.requests == []
