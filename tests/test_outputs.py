import subprocess
import sys

import pytest

from ssm_hf import InputError
from ssm_hf.outputs import output_folder


def write(out, text="ours", overwrite=True):
    with output_folder(out, "predict", overwrite) as stage:
        (stage / "scores").mkdir()
        (stage / "scores" / "a.csv").write_text(text)
    return out


def test_the_current_folder_is_never_replaced_even_when_empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="holds the current folder"):
        write(tmp_path)
    assert tmp_path.is_dir()


@pytest.mark.parametrize(
    ("name", "fate"),
    [("scores/mine.csv", "not written by"), ("cage.mp4", "not written by"), ("scores/a.csv", "edited")],
)
def test_a_users_file_or_correction_is_never_replaced(tmp_path, name, fate):
    out = write(tmp_path / "out")
    (out / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name}: was {fate}"):
        write(out)
    assert (out / name).read_text() == "mine"


def test_a_file_added_while_the_command_runs_is_kept_too(tmp_path):
    out = write(tmp_path / "out")
    with pytest.raises(InputError, match="not written by"), output_folder(out, "predict", overwrite=True):
        (out / "notes.txt").write_text("mine")
    assert (out / "notes.txt").exists()
    assert (out / "scores" / "a.csv").read_text() == "ours"


def test_a_users_files_in_the_partial_folder_stay(tmp_path):
    (tmp_path / "out.partial").mkdir()
    (tmp_path / "out.partial" / "notes.txt").write_text("mine")
    assert (write(write(tmp_path / "out"), "new") / "scores" / "a.csv").read_text() == "new"
    assert [path.name for path in (tmp_path / "out.partial").iterdir()] == ["notes.txt"]


def test_a_second_process_is_refused_while_the_first_writes(tmp_path):
    second = f"import sys, pathlib, runpy; runpy.run_path({__file__!r})['write'](pathlib.Path(sys.argv[1]), 'second')"
    with output_folder(tmp_path / "out", "predict", overwrite=True) as stage:
        (stage / "first.txt").touch()
        run = subprocess.run([sys.executable, "-c", second, tmp_path / "out"], capture_output=True, text=True)
    assert "another command is writing it now" in run.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [".ssm-hf.json", "first.txt"]
