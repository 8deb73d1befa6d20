"""Write the demo as a folder that Hugging Face Spaces can run."""

import functools
import json
import shutil
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from huggingface_hub import SpaceCardData

import ssm_hf.modeling
from ssm_hf.demo.app import build_app, default_title, launch
from ssm_hf.demo.examples import find_examples
from ssm_hf.demo.page import player_html, render
from ssm_hf.demo.replay import replay
from ssm_hf.demo.requirements import space_requirements
from ssm_hf.hub.contents import SPACE_MANIFEST, model_files
from ssm_hf.hub.locate import locate
from ssm_hf.inference.detector import Detector
from ssm_hf.outputs import list_files, output_folder, refuse_output
from ssm_hf.reports.rendering import markdown_text

# What setup.py ships. A checkout may hold other things beside them.
_PACKAGE_FILES = ("*.py", "*.pyi", "*.css", "*.html", "*.js", "*.json", "*.md", "*.npy", "*.txt", "*.yaml", "LICENSE*")


def write_space(
    model: Path | str,
    out: Path | str,
    *,
    examples: Sequence[Path | str] = (),
    title: str | None = None,
    revision: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a Space that holds the demo, the checkpoint, the examples and this package, ready for `publish`.

    An example is stored as the player that visitors see, and its file stays at home. Files note paths, names, places
    and sound in more ways than could be listed, and what was never copied cannot leak.
    """
    out = Path(out)
    folder = locate(model, "model", revision)
    refuse_output(out, "demo --space", overwrite, (folder, *examples, ssm_hf.__file__))
    detector = Detector.from_pretrained(model, revision=revision, device=device)
    title = title or default_title(detector)
    paths = find_examples(examples, detector)
    # The extra that reads a kind of recording has that kind's name.
    requirements = space_requirements(["demo", detector.processor.kind])
    with output_folder(out, "demo --space", overwrite) as stage:
        _copy_package(stage / "ssm_hf")
        for name in model_files(folder):
            _copy(folder / name, stage / "model" / name)
        for name, path in paths.items():
            _write(stage / "examples" / f"{name}.html", player_html(replay(detector, path)))
        card = SpaceCardData(
            title=title,
            sdk="gradio",
            sdk_version=metadata.version("gradio"),
            python_version=f"{sys.version_info.major}.{sys.version_info.minor}",
            app_file="app.py",
            tags=["ssm-hf"],
        )
        texts = {
            "README.md": render(
                "space.md",
                metadata=card.to_yaml(),
                title=markdown_text(title),
                credit=markdown_text(detector.description.credit),
            ),
            "app.py": render("space_app.txt", title=repr(title)),
            "requirements.txt": requirements,
        }
        for name, text in texts.items():
            _write(stage / name, text)
        _write(stage / SPACE_MANIFEST, json.dumps({"files": list_files(stage)}, indent=1))
    return out


def serve_space(folder: Path, title: str) -> None:
    """What a Space's app.py runs. The address is left to GRADIO_SERVER_NAME, which Spaces sets."""
    players = {path.stem: functools.partial(path.read_text, "utf-8") for path in sorted(folder.glob("examples/*.html"))}
    launch(build_app(Detector.from_pretrained(folder / "model"), players, title), host=None, port=None, wait=True)


def _copy_package(target: Path) -> None:
    """As source, because a Space installs its requirements before it has the other files, such as a wheel."""
    homes = {Path(ssm_hf.__file__).parent: target, Path(ssm_hf.modeling.__file__).parent: target / "modeling"}
    for home, destination in homes.items():
        for pattern in _PACKAGE_FILES:
            for path in home.rglob(pattern):
                _copy(path, destination / path.relative_to(home))


def _write(target: Path, text: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text, encoding="utf-8")


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
