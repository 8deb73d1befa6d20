import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from ssm_hf.cli import app
from ssm_hf.errors import InputError
from ssm_hf.inference import torch_runtime
from ssm_hf.shards.store import Shards
from ssm_hf.workflows import explain as explanation
from ssm_hf.workflows.explain import explain
from tests.builders import tiny_model
from tests.shard_builders import write_toy_shards


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return Shards.open(write_toy_shards(tmp_path_factory.mktemp("data"), rows=50))


def test_the_command_draws_all_three_pictures_of_the_papers_model(shards, tmp_path):
    tiny_model(shards.description, preset="paper").save_pretrained(tmp_path / "model")
    arguments = [tmp_path / "model", shards.path, "--name", "train_1", "--out", tmp_path / "out"]
    result = CliRunner().invoke(app, ["explain", *map(str, arguments)], catch_exceptions=False)
    paths = result.stdout.splitlines()
    assert paths == [str(tmp_path / "out" / name) for name in ("scores.png", "memory.png", "tsne.png")]
    assert all(Image.open(path).width > 1000 for path in paths)


def test_the_dots_are_the_ages_of_the_models_critical_rows(shards, tmp_path, monkeypatch):
    figures = {}
    monkeypatch.setattr(torch_runtime, "MAX_CHUNK_ROWS", 7)
    monkeypatch.setattr(explanation, "MAX_SAMPLES", 17)
    monkeypatch.setattr(explanation, "save_figure", lambda figure, path: figures.update({path.name: figure}))
    model, video = tiny_model(shards.description).double(), shards.videos[0]
    explain(model, shards, tmp_path / "out", name=video.name)
    output = model(torch.tensor(shards.features(video))[None], output_memory=True)
    ages = np.arange(0, 50, 3)[:, None] - output.critical_rows[0, ::3].numpy()
    _, chosen, attended, _ = figures["memory.png"].axes
    assert chosen.collections[0].get_offsets()[:, 1].tolist() == (ages.ravel() / 4).tolist()
    on_present = output.attention[0, ::3, -1].tolist()
    assert attended.images[0].get_array()[0].tolist() == pytest.approx(on_present, abs=1e-6)


@pytest.mark.parametrize(("rows", "memory_rows", "pictures"), [(20, 23, 3), (1, 23, 2), (20, 0, 1)])
def test_a_still_or_short_recording_or_a_model_without_memory_gets_what_can_be_drawn(
    tmp_path, rows, memory_rows, pictures
):
    np.save(tmp_path / "still.npy", np.ones((rows, 6)))
    paths = explain(tiny_model(memory_rows=memory_rows), tmp_path / "still.npy", tmp_path / "out")
    assert sorted(paths) == sorted((tmp_path / "out").glob("*.png"))
    assert len(paths) == pictures


def test_a_mistyped_video_gets_the_nearest_names(shards, tmp_path):
    with pytest.raises(InputError, match="nearest names are train_2"):
        explain(tiny_model(shards.description), shards, tmp_path / "out", name="Train2")
