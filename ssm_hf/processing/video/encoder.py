"""A pretrained image model from the Hub or a folder, as a function from a picture to a vector."""

import inspect
import logging
from collections.abc import Callable, Mapping
from dataclasses import astuple
from functools import lru_cache
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoImageProcessor, AutoModel, PreTrainedModel

from ssm_hf.bars import quiet_transformers
from ssm_hf.errors import import_extra, some
from ssm_hf.processing.cache import Arrays, Entry
from ssm_hf.processing.video.integers import has_integer_products, integer_graph, run_graph
from ssm_hf.processing.video.pinning import PinnedEncoder, as_input_error
from ssm_hf.processing.video.rounding import RoundedWeights, round_weights

cv2 = import_extra("cv2", "video")
logger = logging.getLogger(__name__)

# How far integers may move a vector, as a share of the distance between those of two unlike pictures.
_MAX_ERROR = 0.1


class Encoder:
    """Takes one picture at a time and holds no state, so streams can share one and no picture affects another.

    If it is `rounded`, its weights have 8 bits, and it multiplies integers where that is quick and close to float32.
    """

    def __init__(self, pinned: PinnedEncoder, rounded: bool) -> None:
        options: dict[str, Any] = {"revision": pinned.revision, "trust_remote_code": False}
        with as_input_error(pinned.name), quiet_transformers():
            self._processor = AutoImageProcessor.from_pretrained(pinned.name, backend="pil", **options)
            model, loading = AutoModel.from_pretrained(
                pinned.name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **options
            )
        # Weights that the checkpoint lacks are drawn anew at each loading. As NaN, they show if a row depends on them.
        for key, weights in model.named_parameters():
            if key in loading["missing_keys"]:
                weights.data.fill_(torch.nan)
        with as_input_error(pinned.name):
            # Of a model for images and text, such as CLIP, only the first half is needed.
            network = _Network(getattr(model, "vision_model", model)).eval()
            layers = round_weights(network) if rounded else {}
            self._run: Callable[[np.ndarray], np.ndarray] = network.vector
            network.to("cuda" if torch.cuda.is_available() else "cpu")
            picture = _test_pictures()[0]
            self._size = self._processor(picture, return_tensors="pt").pixel_values.shape[:-3:-1]
            first, second = self(picture), self(picture)
            if np.isnan(first).any():
                raise ValueError(f"its checkpoint lacks weights: {some(sorted(loading['missing_keys']), 3)}")
            # Not exactly alike, since a GPU may add in another order.
            if np.abs(first - second).max() > 1e-4 * np.abs(first).max():
                raise ValueError("it gives different rows for the same picture")
        if layers and not torch.cuda.is_available() and has_integer_products():
            self._use_integers(pinned, network, layers)

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        return self._run(self._pixels(rgb))

    def _pixels(self, rgb: np.ndarray) -> np.ndarray:
        # The whole frame is squeezed in: the usual centre crop would hide the sides of a cage.
        small = cv2.resize(rgb, self._size, interpolation=cv2.INTER_AREA)
        planes = small.transpose(2, 0, 1).copy()  # These are normalised four times as fast as interleaved colours.
        return self._processor(
            planes, input_data_format="channels_first", do_resize=False, do_center_crop=False, return_tensors="np"
        ).pixel_values

    def _use_integers(self, pinned: PinnedEncoder, network: "_Network", layers: Mapping[str, RoundedWeights]) -> None:
        """Unless the model cannot be converted, or its rows would then stray from those of other machines."""
        pictures = list(map(self._pixels, _test_pictures()))

        def convert() -> Arrays:
            logger.info("Converting %s to integers, which are quicker on this processor.", pinned.name)
            return {"graph": np.frombuffer(integer_graph(network, pictures[0], layers), np.uint8)}

        entry = Entry("graph", astuple(pinned))
        try:
            run = run_graph(entry.read_or_make(convert)["graph"].tobytes())
            exact, quick = (np.array(list(map(each, pictures))) for each in (network.vector, run))
        except Exception as error:  # The exporter and ONNX Runtime raise many kinds.
            logger.info("%s runs in float32, since it cannot be converted (%s).", pinned.name, type(error).__name__)
            return
        if np.linalg.norm(quick - exact, axis=1).max() <= _MAX_ERROR * np.linalg.norm(exact[0] - exact[1]):
            self._run = run
        else:
            logger.info("%s runs in float32, since integers would change its rows too much.", pinned.name)


class _Network(nn.Module):
    """From one picture's pixel values [1, 3, height, width] to its vector."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model, self._arguments = model, _unmask(model)

    def forward(self, pixels: Tensor) -> Tensor:
        arguments = {name: value.to(pixels.device) for name, value in self._arguments.items()}
        # Not the pooler's output, whose weights are random in many checkpoints.
        hidden = self.model(pixel_values=pixels, **arguments).last_hidden_state[0]
        # A convolutional network gives [channels, height, width], and a transformer [tokens, channels].
        return hidden.mean((1, 2)) if hidden.ndim == 3 else torch.cat([hidden[0], hidden[1:].mean(0)])

    @torch.inference_mode()
    def vector(self, pixels: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(pixels).to(self.model.device)).cpu().numpy()


def _unmask(model: PreTrainedModel) -> dict[str, Tensor]:
    """Make a masked autoencoder, which hides and shuffles patches at random, see all of them in order.

    Returns what its `forward` must be given for that.
    """
    if not hasattr(model.config, "mask_ratio") or "noise" not in inspect.signature(model.forward).parameters:
        return {}
    model.config.mask_ratio = 0.0
    patches = cast(int, model.get_submodule("embeddings.patch_embeddings").num_patches)
    return {"noise": torch.arange(patches, dtype=torch.float32)[None]}


def _test_pictures() -> tuple[np.ndarray, np.ndarray]:
    """One with detail at every scale, and one as of a dark animal on a plain floor."""
    random = np.random.default_rng(0)
    scales = [cv2.resize(random.normal(0, 50, (cells, cells, 3)), (224, 224)) / cells**0.25 for cells in (3, 14, 56)]
    plain = cv2.ellipse(np.full((224, 224, 3), 230, np.uint8), (90, 100), (20, 9), 30, 0, 360, (30, 30, 30), cv2.FILLED)
    return np.clip(128 + sum(scales), 0, 255).astype(np.uint8), plain


@lru_cache(maxsize=1)
def load_encoder(pinned: PinnedEncoder, rounded: bool) -> Encoder:
    return Encoder(pinned, rounded)
