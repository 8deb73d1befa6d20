import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

import ssm_hf
from ssm_hf.demo.visitors import upload_html
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.processing import cache
from ssm_hf.processing.cache import Entry
from ssm_hf.processing.crops import parse_crops
from ssm_hf.processing.video.features import VideoFeatures
from tests.builders import tiny_model
from tests.recording_builders import moving_square, processor_for, save_tiny_encoder, write_video


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "a.mp4", moving_square(30))


@pytest.fixture
def made(monkeypatch):
    """Gets an item whenever rows are made from pictures."""
    calls, make = [], VideoFeatures.__call__
    monkeypatch.setattr(VideoFeatures, "__call__", lambda self, cut: calls.append(cut) or make(self, cut))
    return calls


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def uncached(processor, path, fps=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSM_HF_CACHE_GB", "0")
        return processor.process(path, fps)


def model_for(processor):
    return tiny_model(Description(("a", "b"), processor.fps, processor.streams, extractor=processor.extractor))


def test_a_corrected_label_is_prepared_without_torch_and_predict_reuses_the_rows(tmp_path, made):
    (source := tmp_path / "videos").mkdir()
    for number in range(3):
        write_video(source / f"v{number}.mp4", moving_square(60)[number * 10 :])
    labels, encoder = tmp_path / "labels.csv", str(save_tiny_encoder(tmp_path / "encoder"))
    labels.write_text("video,start,end,label\n" + "".join(f"v{number},0,0.5,wlak\n" for number in range(3)))
    first = ssm_hf.Shards.open(ssm_hf.prepare(source, tmp_path / "first", labels=labels, encoder=encoder))
    labels.write_text(labels.read_text().replace("wlak", "walk"))
    code = (
        "import sys, ssm_hf; ssm_hf.prepare('videos', 'second', labels='labels.csv', encoder='encoder');"
        "assert 'torch' not in sys.modules"
    )
    root = Path(ssm_hf.__file__).parents[1]
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, env=os.environ | {"PYTHONPATH": str(root)})
    second = ssm_hf.Shards.open(tmp_path / "second")
    assert "walk" in second.description.classes
    for ours, theirs in zip(first.videos, second.videos, strict=True):
        np.testing.assert_array_equal(first.features(ours), second.features(theirs))
    made.clear()
    ssm_hf.Detector(tiny_model(second.description))(shutil.copy(source / "v0.mp4", tmp_path / "renamed.mp4"))
    assert not made


def test_reused_rows_are_whole(tmp_path, made):
    path = write_video(tmp_path / "a.mkv", moving_square(20), seconds=np.r_[0:10, 60:70] * 0.05)
    processor = processor_for([path], streams=["flow"])
    fresh = processor.process(path)
    made.clear()
    np.testing.assert_equal(vars(reused := processor.process(path)), vars(fresh))
    assert not made and not reused.measured.all()
    assert (reused.features.dtype, type(reused.duration_seconds)) == (fresh.features.dtype, float)


def test_whatever_shapes_the_rows_gives_new_ones(video, tmp_path):
    usual = processor_for([video], encoder=str(save_tiny_encoder(tmp_path / "encoder")))
    changes = [{}, {"fps": 5.0}, {"precision": "float32"}, {"streams": {"flow": 124, "rgb": 16}}]
    changes += [{"streams": {"rgb": 16}}, {"crops": parse_crops("0,0,48,64")}, {"crops": parse_crops("8,0,48,64")}]
    for processor in (replace(usual, **change) for change in changes):
        np.testing.assert_array_equal(processor.process(video).features, uncached(processor, video).features)
    raw = write_video(tmp_path / "raw.h264", fps=25)  # As good as no stated rate.
    assert [len(usual.process(raw, fps).features) for fps in (30, 15)] == [8, 16]


def test_a_video_or_encoder_that_was_replaced_gives_new_rows(video, tmp_path):
    folder = save_tiny_encoder(tmp_path / "encoder")
    processor, times = processor_for([video], encoder=str(folder)), video.stat()
    first = processor.process(video).features
    write_video(video, moving_square(30)[::-1])
    os.utime(video, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert ((second := processor.process(video).features) != first).any()
    weights = {name: 2 * value for name, value in load_file(folder / "model.safetensors").items()}
    save_file(weights, folder / "model.safetensors")
    assert (processor_for([video], encoder=str(folder)).process(video).features != second).any()
    assert (replace(processor, digest=None).process(video).features != second).any()  # As format 1 stored it.


def test_a_model_is_not_run_on_other_weights_in_its_encoders_folder(video, tmp_path):
    folder = save_tiny_encoder(tmp_path / "encoder")
    model = model_for(processor_for([video], encoder=str(folder)))
    (folder / "notes.json").write_text("{}")
    ssm_hf.Detector(model)(video)
    weights = {name: 2 * value for name, value in load_file(folder / "model.safetensors").items()}
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(InputError, match="no longer the encoder"):
        ssm_hf.Detector(model)(video)
    with pytest.raises(InputError, match="no longer the encoder"):
        ssm_hf.LiveDetector(model).step(moving_square(1)[0])
    later = model_for(processor_for([video], encoder=str(folder)))
    with pytest.raises(InputError, match="made with digest"):
        Description.from_config(model.config).require_match(Description.from_config(later.config), "model", "data")


def test_nothing_is_reused_once_a_checkout_is_updated(tmp_path, monkeypatch):
    (source := tmp_path / "formats" / "video.py").parent.mkdir()
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path)
    monkeypatch.setattr(cache, "_installed_code", cache._installed_code.__wrapped__)
    source.write_text("before")
    Entry("a").write({"values": 1})
    assert Entry("a").read()
    source.write_text("after")
    assert Entry("a").read() is None


def test_rows_of_a_file_that_changed_as_it_was_read_are_not_kept(video, assets_cache, monkeypatch):
    processor, make = processor_for([video], streams=["flow"]), VideoFeatures.__call__
    before = files(assets_cache)
    monkeypatch.setattr(VideoFeatures, "__call__", lambda self, cut: os.utime(video, (1, 1)) or make(self, cut))
    processor.process(video)
    assert files(assets_cache) == before


def test_only_the_cage_that_is_new_is_made(video, made):
    processor = processor_for([video], streams=["flow"], crops=parse_crops(["a=0,0,48,64", "b=48,0,48,64"]))
    processor.process_cages(video, only=["b"])
    made.clear()
    rows = processor.process_cages(video)
    assert (list(rows), sum(len(cut.starts) for cut in made)) == (["a", "b"], len(rows["a"].features))


def test_an_entry_that_is_damaged_anywhere_is_never_taken_for_other_values(assets_cache):
    entry, values = Entry("a"), np.arange(4000.0)
    entry.write({"values": values})
    (path,) = files(assets_cache)
    whole = path.read_bytes()
    damaged = [b"", whole[:-30], whole.replace(b"(4000,)", b"(1000,)")]
    for at in (*range(0, 400, 3), 9000, *range(len(whole) - 150, len(whole), 3)):
        damaged.append(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    for content in damaged:
        path.write_bytes(content)
        np.testing.assert_array_equal(entry.read_or_make(lambda: {"values": values})["values"], values)


def test_a_pickle_in_the_cache_is_not_loaded(assets_cache):
    (entry := Entry("a")).write({"values": 1})
    np.savez(*files(assets_cache), contents=["values"], values=np.array([print], object))
    assert entry.read() is None


def test_a_cache_that_cannot_be_written_spoils_nothing(video, assets_cache):
    assets_cache.write_text("in the way")
    processor = processor_for([video], streams=["flow"])
    np.testing.assert_array_equal(processor.process(video).features, uncached(processor, video).features)


def test_readers_see_whole_entries_while_others_write_and_trim(monkeypatch, caplog):
    monkeypatch.setenv("SSM_HF_CACHE_GB", "0.001")

    def holds_its_own(number):
        arrays = Entry(number % 6).read_or_make(lambda: {"values": np.full(30_000, number % 6)})
        return arrays["values"].tolist() == [number % 6] * 30_000

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(holds_its_own, range(100)))
    assert not caplog.records


def test_the_entries_that_were_used_longest_ago_make_room(assets_cache, monkeypatch):
    monkeypatch.setenv("SSM_HF_CACHE_GB", "0.001")
    for number in range(3):
        Entry(number).write({"values": np.zeros(300_000, np.uint8)})
        for path in files(assets_cache):
            os.utime(path, (0, path.stat().st_mtime - 10))
    Entry(0).read()
    Entry(3).write({"values": np.zeros(300_000, np.uint8)})
    Entry(4).write({"values": np.zeros(2_000_000, np.uint8)})
    assert [Entry(number).read() is not None for number in range(5)] == [True, False, True, True, False]


def test_the_cache_is_private_and_can_be_switched_off(video, assets_cache, monkeypatch):
    monkeypatch.setenv("SSM_HF_CACHE_GB", "0")
    processor_for([video], streams=["flow"]).process(video)
    assert not assets_cache.exists()
    monkeypatch.setenv("SSM_HF_CACHE_GB", "lots")
    with pytest.raises(InputError, match="SSM_HF_CACHE_GB is 'lots'"):
        Entry("a")
    monkeypatch.delenv("SSM_HF_CACHE_GB")
    Entry("a").write({"values": 1})
    (path,) = files(assets_cache)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]


def test_a_visitors_upload_leaves_nothing_behind(video, assets_cache):
    detector = ssm_hf.Detector(model_for(processor_for([video], streams=["flow"])))
    before = files(assets_cache)
    assert 'role="alert"' not in upload_html(detector, video)
    assert files(assets_cache) == before
