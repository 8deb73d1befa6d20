import json
import sys
from subprocess import CalledProcessError

import pytest
import typer

from scripts.benchmark_speed import main, run_job
from scripts.speed.bench import CACHE_SETTING, Bench, Run
from scripts.speed.cost import measure
from scripts.speed.jobs.shared import RAT
from scripts.speed.simulate import pose
from scripts.speed.table import Job, whole
from scripts.speed.timed import demo

SPIN = "import time\nwhile time.process_time() < 0.4: pass"
HOLD = "import time; held = b'x' * 200_000_000; time.sleep(0.5)"


def python(code):
    return [sys.executable, "-c", code]


def in_a_child(code):
    return python(f"import subprocess; subprocess.run({python(code)!r})")


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path / "inputs", tmp_path)


def test_cpu_time_counts_children_and_not_sleep(tmp_path):
    cost = measure(in_a_child(SPIN + "\ntime.sleep(1)"), tmp_path, {})
    assert 0.39 < cost.cpu_seconds < 1.2 < cost.wall_seconds


def test_peak_memory_counts_children(tmp_path):
    cost = measure(in_a_child(HOLD), tmp_path, {})
    assert 200 < cost.peak_mb < 300
    assert 150 < cost.unmapped_mb < 300


def test_the_callers_memory_is_not_counted(tmp_path):
    held = b"x" * 200_000_000
    assert measure(python("pass"), tmp_path, {}).peak_mb < len(held) / 2e6


def test_a_failure_carries_its_message(tmp_path):
    with pytest.raises(CalledProcessError) as caught:
        measure(python("raise SystemExit('broken')"), tmp_path, {})
    assert caught.value.stderr == "broken\n"


def test_a_job_that_fails_has_no_figure(bench):
    broken = whole(Run(("-c", "raise SystemExit('broken')")))
    texts, record = run_job(Job("job", broken, "baseline", broken), bench)
    assert texts == ["job", "Failed"]
    assert "ours" not in record


def test_a_cache_is_empty_unless_it_is_another_runs(bench):
    code = f"import os; path = os.environ['{CACHE_SETTING}']; print(os.path.exists(path)); open(path, 'w')"
    first = Run(("-c", code))
    runs = first, Run(("-c", code)), Run(("-c", code), cache_of=first)
    assert [(bench.run(run).folder / "stdout").read_text() for run in runs] == ["False\n", "False\n", "True\n"]


def test_the_demo_answers_the_benchmarks_upload(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "uploads"))
    pose.one_recording(tmp_path, 10)
    assert demo.upload(str(RAT), str(tmp_path / "recordings/rat0.csv"))["seconds"] > 0
    (tmp_path / "empty.csv").write_text("no,tracks")
    with pytest.raises(RuntimeError, match="gave no player"):
        demo.upload(str(RAT), str(tmp_path / "empty.csv"))


def test_the_table_and_the_raw_figures_agree(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("SSM_HF_DATA", raising=False)
    main(only="prepare on (urfall|an hour at 1 kHz)", scale=0.002, work=tmp_path, out=tmp_path / "a.json")
    lines = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    skipped, job = json.loads((tmp_path / "a.json").read_text())["jobs"]
    assert {len(cells) for cells in lines} == {6}
    assert "SSM_HF_DATA" in skipped["skipped"]
    assert float(lines[-1][5]) == pytest.approx(job["ours"]["value"] / job["baseline"]["value"], rel=0.02)
    assert {path.name for path in tmp_path.iterdir()} == {"a.json", "inputs"}


def test_a_pattern_that_matches_nothing_names_the_subjects():
    with pytest.raises(typer.BadParameter, match="Sensors"):
        main(only="no such job")
