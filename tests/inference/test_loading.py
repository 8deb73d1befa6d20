import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

from ssm_hf import Detector, LiveDetector
from ssm_hf.errors import InputError
from ssm_hf.inference.loading import choose_device, load_model
from tests.builders import tiny_model
from tests.hub_server import Repo, running_hub


@pytest.fixture
def folder(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    return tmp_path


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_loaded_model_gives_the_saved_outputs_without_running_the_folders_code(folder):
    for path in folder.glob("*.py"):
        path.write_text("raise SystemExit('ran')")
    features, loaded = torch.randn(1, 9, 6), load_model(folder).cpu()
    assert not loaded.training
    assert torch.equal(loaded(features).detection_logits, tiny_model()(features).detection_logits)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 99}, "Update ssm-hf"),
        ({"model_type": "bert"}, "describes no SSM"),
        ({"hidden_size": 32}, "does not fit config.json"),
        ({"shared_classifier": False}, "does not fit config.json"),
        ({"fps": "fast"}, "config.json"),
        ({"clusters": 0}, "clusters"),
    ],
)
def test_a_wrong_config_is_named(folder, changes, cause):
    edit_config(folder, **changes)
    with pytest.raises(InputError, match=cause):
        load_model(folder)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_cut_off_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-40])
    with pytest.raises(InputError, match=name):
        load_model(folder)
    (folder / name).unlink()
    with pytest.raises(InputError, match=f"{name}.* missing"):
        load_model(folder)


def test_pickled_weights_are_not_read(folder):
    (folder / "model.safetensors").unlink()
    torch.save(tiny_model().state_dict(), folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="never from a pickle"):
        load_model(folder)


@pytest.fixture
def sharded(tmp_path):
    tiny_model().save_pretrained(tmp_path / "sharded", max_shard_size="40KB")
    assert len(list(tmp_path.glob("sharded/*.safetensors"))) > 1
    return tmp_path / "sharded"


def test_a_sharded_checkpoint_runs_live_from_a_folder_and_from_the_hub(sharded, tmp_path, monkeypatch):
    expected = tiny_model()(torch.ones(1, 1, 6)).logits[0, 0].softmax(-1).tolist()
    monkeypatch.chdir(tmp_path)
    with running_hub(tmp_path / "hf-home") as hub:
        hub.repos["model", "org/name"] = Repo(False, {path.name: path.read_bytes() for path in sharded.iterdir()})
        for place in (sharded, "org/name"):
            (reading,) = LiveDetector(place).step([1] * 6)
            assert list(reading.detection.values()) == pytest.approx(expected, abs=1e-5)


def test_a_missing_shard_is_named_and_an_index_cannot_name_a_pickle(sharded):
    last, index = max(sharded.glob("*.safetensors")), sharded / "model.safetensors.index.json"
    torch.save(load_file(last), sharded / "weights.bin")
    last.unlink()
    with pytest.raises(InputError, match=f"{last.name}: is missing"):
        load_model(sharded)
    index.write_text(index.read_text().replace(last.name, "weights.bin"))
    with pytest.raises(InputError, match="other files than safetensors"):
        load_model(sharded)


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta", "0"])
def test_a_device_that_is_not_there_is_refused_with_the_choices(folder, device):
    with pytest.raises(InputError, match=f"--device {device}: .*Choose from cpu"):
        load_model(folder, device=device)


def test_apples_gpu_is_the_default_where_torch_reports_it(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: torch.device("mps"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    assert [choose_device(name).type for name in (None, "MPS", "cpu")] == ["mps", "mps", "cpu"]


def test_inference_needs_no_float64_which_apples_gpu_lacks(tmp_path):
    class Types(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            seen.add(getattr(result, "dtype", None))
            return result

    tiny_model().double().save_pretrained(tmp_path)
    seen, detector = set(), Detector.from_pretrained(tmp_path)
    with Types():
        detector(np.ones((30, 6)))
        LiveDetector(detector).step(np.ones(6))
    assert torch.float32 in seen
    assert torch.float64 not in seen
