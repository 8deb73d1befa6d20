import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")


def test_imports_run_one_way():
    linter = subprocess.run(
        [Path(sys.executable).with_name("lint-imports"), "--no-cache"], cwd=ROOT, capture_output=True, text=True
    )
    assert linter.returncode == 0 and "1 kept" in linter.stdout, linter.stdout


def test_the_model_needs_only_torch_and_transformers():
    used = {module[0] for path in ROOT.glob("modeling/*.py") for module in imports(path)}
    assert used - sys.stdlib_module_names == {"torch", "transformers"}


def test_help_answers_without_importing_torch():
    run = subprocess.run([sys.executable, "-X", "importtime", "-m", "ssm_hf", "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "quickstart" in run.stdout and "typer" in imported
    assert not imported & {"torch", "transformers", "pandas"}
