import tempfile
from pathlib import Path

import numpy as np
import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats import spool
from ssm_hf.formats.arrays import to_storage
from ssm_hf.formats.remembering import remembered, remembering

VALUES = np.random.default_rng(0).normal(size=(500, 2, 3))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(spool, "MAX_HELD_BYTES", 1000)
    monkeypatch.setattr(spool, "BLOCK_VALUES", 100)


def test_a_long_array_is_mapped_leaves_no_file_and_stays_whole_when_unloaded(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    array = spool.spooled(np.array_split(np.asfortranarray(VALUES), 600))
    assert isinstance(array.base, np.memmap)
    assert not list(tmp_path.iterdir())
    array *= 2
    np.testing.assert_array_equal(np.concatenate(list(spool.blocks(array))), 2 * VALUES)


def test_changes_to_a_users_copy_on_write_map_are_not_lost(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(VALUES[:, 0]))
    array = np.load(tmp_path / "a.npy", mmap_mode="c")
    array += 1
    np.testing.assert_array_equal(to_storage(array, "a", "float32"), (VALUES[:, 0] + 1).astype(np.float32))


@pytest.mark.parametrize("rows", [np.arange(500)[::-1], np.arange(0, 480, 10), np.arange(0)])
def test_rows_are_taken_as_numpy_takes_them(rows):
    np.testing.assert_array_equal(spool.taken(VALUES, rows), VALUES[rows])


def test_a_temporary_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(InputError, match=r"gone: cannot hold.*TMPDIR"):
        spool.spooled([VALUES])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_gives_one_message_and_leaves_nothing_to_fail_later(monkeypatch):
    file = Path("/dev/full").open("wb")  # noqa: SIM115
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: file)
    growing = spool.Spool()
    with pytest.raises(InputError, match="No space left"):
        growing.add(VALUES[:30])
    assert file.closed


def test_a_file_is_remembered_within_one_job_only(tmp_path):
    read, path = remembered(most=1)(lambda path: path.read_text()), tmp_path / "a"
    path.write_text("old")
    with remembering():
        read(path)
        path.write_text("new")
        assert read(path) == "old"
    assert read(path) == "new"
