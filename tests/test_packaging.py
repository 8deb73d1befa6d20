import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from ssm_hf.outputs import list_files

ROOT = Path(__file__).parents[1]


def test_a_wheel_made_from_a_source_archive_without_the_link_holds_the_whole_package(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "ssm_hf", source / "ssm_hf", ignore=shutil.ignore_patterns("modeling", "__pycache__"))
    shutil.copytree(ROOT / "modeling", source / "modeling", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {f"ssm_hf/{name}" for name in list_files(source / "ssm_hf")}
    expected |= {f"ssm_hf/modeling/{name}" for name in list_files(source / "modeling")}

    done = subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_a_clone_without_links_finds_its_own_model(tmp_path):
    for name in ("ssm_hf", "modeling"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("modeling", "__pycache__"))
    (tmp_path / "ssm_hf/modeling").write_text("../modeling")
    code = "from ssm_hf.modeling import modeling_ssm; print(modeling_ssm.__file__)"
    done = subprocess.run([sys.executable, "-E", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert Path(done.stdout.strip()) == tmp_path / "modeling/modeling_ssm.py", done.stderr
