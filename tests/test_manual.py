"""The manual names only what exists, and its architecture page is the contract on imports."""

import pkgutil
import re
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

from ssm_hf.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"```.*?```", "", read(page), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@each_page
def test_commands_have_the_options_that_are_shown(page):
    commands = get_command(app).commands
    code = "\n".join(re.findall(r"```.*?```|`.*?`", read(page), re.DOTALL))
    for name, rest in re.findall(r"(?<![\w/])ssm-hf ([a-z][a-z-]+)([^`#\n]*)", code):
        known = {option for each in commands[name].params for option in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r" (--[a-z-]+)", rest)) <= known, name


@each_page
def test_python_names_can_be_imported(page):
    imported = re.findall(r"from (ssm_hf[\w.]*) import (\w+)", read(page))
    for name in [*re.findall(r'(?<!")\bssm_hf(?:\.\w+)+', read(page)), *map(".".join, imported)]:
        pkgutil.resolve_name(name)


def test_the_python_page_lists_every_public_name():
    public = set(re.findall(r" as (\w+)", read("ssm_hf/__init__.pyi")))
    assert public - set(re.findall(r"\w+", read("docs/python.md"))) == set()


def test_the_architecture_page_lists_the_layers_in_their_order():
    (contract,) = tomllib.loads(read("pyproject.toml"))["tool"]["importlinter"]["contracts"]
    layers = [layer.split(" | ") for layer in reversed(contract["layers"]) if layer != "__main__"]
    table = re.search(r"\| Part \| Job \|\n.*?\n(.*?)\n\n", read("docs/architecture.md"), re.DOTALL)[1]
    assert [re.findall(r"`(\w+)`", line.split("|")[1]) for line in table.splitlines()] == layers


def test_the_architecture_page_names_files_that_exist():
    files = [path for folder in ("ssm_hf", "modeling", "scripts", "tests") for path in ROOT.glob(f"{folder}/**/*.py")]
    for name in re.findall(r"[\w/]+\.py\b", read("docs/architecture.md")):
        assert any(path.match(name) for path in files), name
