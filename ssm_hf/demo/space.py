"""Write the demo as a folder that Hugging Face Spaces can run."""

import json
import shutil
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import h5py
from huggingface_hub import SpaceCardData
from packaging.requirements import Requirement
from packaging.version import Version

import ssm_hf.modeling
from ssm_hf.demo.app import default_title
from ssm_hf.demo.examples import find_examples
from ssm_hf.demo.page import render
from ssm_hf.errors import InputError, import_extra
from ssm_hf.formats.pose.sleap import HDF5_SUFFIXES
from ssm_hf.hub.contents import SPACE_MANIFEST, model_files
from ssm_hf.hub.locate import locate
from ssm_hf.inference.detector import Detector
from ssm_hf.outputs import list_files, output_folder, refuse_output
from ssm_hf.processing.processor import Processor
from ssm_hf.reports.cards import markdown_text

_SLEAP_PATHS = {"video_path", "labels_path", "provenance"}
# What setup.py ships. A checkout may hold other things beside them.
_PACKAGE_FILES = ("*.py", "*.pyi", "*.css", "*.html", "*.js", "*.json", "*.md", "*.npy", "*.txt", "*.yaml", "LICENSE*")


def write_space(
    model: Path | str,
    out: Path | str,
    *,
    examples: Sequence[Path | str] = (),
    title: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a Space that holds the demo, the checkpoint, the examples and this package, ready for `publish`."""
    out = Path(out)
    folder = locate(model, "model")
    refuse_output(out, "demo --space", overwrite, (folder, *examples, ssm_hf.__file__))
    detector = Detector.from_pretrained(model)
    title = title or default_title(detector)
    own_examples = find_examples(examples, detector) if examples else {}
    requirements = _requirements(detector.processor)
    with output_folder(out, "demo --space", overwrite) as stage:
        _copy_package(stage / "ssm_hf")
        for name in model_files(folder):
            _copy(folder / name, stage / "model" / name)
        for path in own_examples.values():
            _copy_example(path, stage / "examples" / path.name)
        card = SpaceCardData(
            title=title,
            sdk="gradio",
            sdk_version=requirements["gradio"],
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
            "requirements.txt": "".join(f"{name}=={version}\n" for name, version in sorted(requirements.items())),
        }
        for name, text in texts.items():
            (stage / name).write_text(text, encoding="utf-8")
        (stage / SPACE_MANIFEST).write_text(json.dumps({"files": list_files(stage)}, indent=1), encoding="utf-8")
    return out


def _requirements(processor: Processor) -> dict[str, str]:
    """The package's dependencies at the versions installed here, so that the Space runs as the demo does."""
    import_extra("gradio", "demo")
    extras = ["demo", "video"] if processor.takes_pictures else ["demo"]
    try:
        needed = [Requirement(line) for line in metadata.requires("ssm-hf") or []]
        return {
            each.name: Version(metadata.version(each.name)).public
            for each in needed
            if each.marker is None or any(each.marker.evaluate({"extra": extra}) for extra in extras)
        }
    except metadata.PackageNotFoundError as error:
        raise InputError(
            f"The Space needs {error.name}, which is not installed: "
            f"run pip install '.[{','.join(extras)}]' in the ssm-hf checkout."
        ) from error


def _copy_package(target: Path) -> None:
    """As source, because a Space installs its requirements before it has the other files, such as a wheel."""
    homes = {Path(ssm_hf.__file__).parent: target, Path(ssm_hf.modeling.__file__).parent: target / "modeling"}
    for home, destination in homes.items():
        for pattern in _PACKAGE_FILES:
            for path in home.rglob(pattern):
                _copy(path, destination / path.relative_to(home))


def _copy_example(source: Path, target: Path) -> None:
    """SLEAP notes in its files where the owner keeps the video and the project, which visitors should not see."""
    _copy(source, target)
    if source.suffix.lower() in HDF5_SUFFIXES:
        with h5py.File(source) as whole, h5py.File(target, "w") as shared:
            shared.attrs.update({key: whole.attrs[key] for key in whole.attrs.keys() - _SLEAP_PATHS})
            for key in whole.keys() - _SLEAP_PATHS:
                whole.copy(key, shared)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
