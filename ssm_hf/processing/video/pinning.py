"""Which encoder a name stands for. This is found without torch, whose import alone takes seconds."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from ssm_hf.errors import InputError
from ssm_hf.hub.locate import is_hub_id
from ssm_hf.processing.cache import content_digest, stamp

DEFAULT_ENCODER = "facebook/dinov2-small"


@dataclass(frozen=True)
class PinnedEncoder:
    """New weights under one name would give other rows, so this tells them apart.

    Attributes:
        name: Its Hub id, or its folder's full path.
        revision: The commit of a Hub id.
        digest: Of the settings and weights in a folder.
    """

    name: str
    revision: str | None = None
    digest: str | None = None

    @classmethod
    def find(cls, name: str, revision: str | None = None) -> Self:
        if not Path(name).is_dir() and not is_hub_id(name):
            raise InputError(f"{name}: the encoder is neither a folder nor a Hub id such as {DEFAULT_ENCODER}.")
        with as_input_error(name):
            if Path(name).is_dir():
                folder = Path(name).resolve()
                files = sorted(path for path in folder.iterdir() if path.name.endswith(("config.json", ".safetensors")))
                return cls(str(folder), digest=_digest(tuple((path, stamp(path)) for path in files)))
            from huggingface_hub import hf_hub_download

            return cls(name, Path(hf_hub_download(name, "config.json", revision=revision)).parent.name)


@lru_cache(maxsize=4)
def _digest(stamped_files: tuple[tuple[Path, object], ...]) -> str:
    return hashlib.sha256(ascii([(path.name, content_digest(path)) for path, _ in stamped_files]).encode()).hexdigest()


@contextmanager
def as_input_error(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # transformers raises many kinds, for a missing repository as for a text model.
        from huggingface_hub.errors import LocalEntryNotFoundError

        if isinstance(error, LocalEntryNotFoundError):
            raise InputError(
                f"{name}: this encoder is not on this machine, and the Hub cannot be reached. "
                "Run the command once with a connection, and without HF_HUB_OFFLINE."
            ) from error
        named = [each for each in ("timm", "torchvision") if each in str(error).lower() and not find_spec(each)]
        if named:
            raise InputError(f"{name}: this encoder needs more. Run: pip install {' '.join(named)}") from error
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"{name}: cannot be used as the encoder ({cause}). It must be a transformers image or video model with "
            f"safetensors weights and no code of its own, such as {DEFAULT_ENCODER}."
        ) from error
