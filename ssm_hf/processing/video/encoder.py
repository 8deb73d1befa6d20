"""A pretrained image model from the Hub or a folder, as a function from a picture to a vector."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModel, PreTrainedModel
from transformers.utils import cached_file

from ssm_hf.bars import quiet_transformers
from ssm_hf.errors import InputError, import_extra, some
from ssm_hf.hub.locate import is_hub_id

cv2 = import_extra("cv2", "video")

DEFAULT_ENCODER = "facebook/dinov2-small"


class Encoder:
    """Holds no state between pictures, so streams can share one."""

    def __init__(self, name: str, revision: str | None) -> None:
        options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        with _as_input_error(name), quiet_transformers():
            self._processor = AutoImageProcessor.from_pretrained(name, backend="pil", **options)
            model, loading = AutoModel.from_pretrained(
                name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **options
            )
        # Weights that the checkpoint lacks are drawn anew at each loading. As NaN, they show if a row depends on them.
        for key, weights in model.named_parameters():
            if key in loading["missing_keys"]:
                weights.data.fill_(torch.nan)
        # Of a model for images and text, such as CLIP, only the first half is needed.
        self._model = getattr(model, "vision_model", model).to("cuda" if torch.cuda.is_available() else "cpu").eval()
        with _as_input_error(name):
            self._arguments = _unmask(self._model)
            picture = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
            square = self._processor(picture, return_tensors="pt").pixel_values
            self._size = square.shape[-1], square.shape[-2]
            first, second = self(picture), self(picture)
            if np.isnan(first).any():
                raise ValueError(f"its checkpoint lacks weights: {some(sorted(loading['missing_keys']), 3)}")
            # Not exactly alike, since a GPU may add in another order.
            if np.abs(first - second).max() > 1e-4 * np.abs(first).max():
                raise ValueError("it gives different rows for the same picture")

    @torch.inference_mode()
    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        # The whole frame is squeezed in: the usual centre crop would hide the sides of a cage.
        small = cv2.resize(rgb, self._size, interpolation=cv2.INTER_AREA)
        pixels = self._processor(small, do_resize=False, do_center_crop=False, return_tensors="pt").pixel_values
        # Not the pooler's output, whose weights are random in many checkpoints.
        hidden = self._model(pixel_values=pixels.to(self._model.device), **self._arguments).last_hidden_state[0]
        # A convolutional network gives [channels, height, width], and a transformer [tokens, channels].
        vector = hidden.mean((1, 2)) if hidden.ndim == 3 else torch.cat([hidden[0], hidden[1:].mean(0)])
        return vector.cpu().numpy()


def _unmask(model: PreTrainedModel) -> dict[str, torch.Tensor]:
    """Make a masked autoencoder, which hides and shuffles patches at random, see all of them in order.

    Returns what its `forward` must be given for that.
    """
    if not hasattr(model.config, "mask_ratio") or "noise" not in inspect.signature(model.forward).parameters:
        return {}
    model.config.mask_ratio = 0.0
    patches = cast(int, model.get_submodule("embeddings.patch_embeddings").num_patches)
    return {"noise": torch.arange(patches, dtype=torch.float32, device=model.device)[None]}


@lru_cache(maxsize=1)
def load_encoder(name: str, revision: str | None) -> Encoder:
    _require_place(name)
    return Encoder(name, revision)


def pin_encoder(name: str | None) -> tuple[str, str | None]:
    """The name and revision that find this encoder again: new weights under one Hub id would give other rows."""
    name = str(name or DEFAULT_ENCODER)
    _require_place(name)
    if Path(name).is_dir():
        return str(Path(name).resolve()), None
    with _as_input_error(name):
        return name, Path(str(cached_file(name, "config.json"))).parent.name


def _require_place(name: str) -> None:
    if not Path(name).is_dir() and not is_hub_id(name):
        raise InputError(f"{name}: the image encoder is neither a folder nor a Hub id such as {DEFAULT_ENCODER}.")


@contextmanager
def _as_input_error(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # transformers raises many kinds, for a missing repository as for a text model.
        named = [each for each in ("timm", "torchvision") if each in str(error).lower() and not find_spec(each)]
        if named:
            raise InputError(f"{name}: this image encoder needs more. Run: pip install {' '.join(named)}") from error
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"{name}: cannot be used as the image encoder ({cause}). It must be a transformers image model with "
            f"safetensors weights and no code of its own, such as {DEFAULT_ENCODER}."
        ) from error
