"""A Space's requirements.txt.

Spaces installs it in one pip command with requirements of its own, which cap pydantic and torch among others. So no
version is pinned. Each package is capped at the version installed here, which pip then takes unless it must go lower.
"""

from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ssm_hf.errors import InputError

# PyPI's torch for Linux brings gigabytes of CUDA. Here 2.13.0 is 2.13.0+cpu, which pip ranks above it.
CPU_TORCH_INDEX = "https://download.pytorch.org/whl/cpu"
_GRADIO_EXTRAS = ("oauth", "mcp")


def space_requirements(extras: Sequence[str]) -> str:
    # A cap on one of these could fall below what the Space's Gradio asks for.
    left_to_gradio = {"gradio", *(canonicalize_name(each.name) for each in _requires("gradio", _GRADIO_EXTRAS))}
    needed = _requires("ssm-hf", extras)
    for each in needed:
        each.marker = None
        if canonicalize_name(each.name) not in left_to_gradio:
            with suppress(metadata.PackageNotFoundError):
                each.specifier &= f"<={Version(metadata.version(each.name)).public}"
    return "\n".join([f"--extra-index-url {CPU_TORCH_INDEX}", *sorted(map(str, needed), key=str.lower), ""])


def _requires(package: str, extras: Sequence[str]) -> list[Requirement]:
    try:
        listed = map(Requirement, metadata.requires(package) or [])
    except metadata.PackageNotFoundError as error:
        raise InputError(
            f"Writing a Space needs {package} to be installed: run pip install '.[demo]' in the ssm-hf checkout."
        ) from error
    return [each for each in listed if not each.marker or any(each.marker.evaluate({"extra": e}) for e in extras)]
