"""A pretrained image or video model from the Hub or a folder, as a function from clips to vectors."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import astuple
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import torch
from transformers import AutoModel

from ssm_hf.bars import quiet_transformers
from ssm_hf.errors import import_extra, some
from ssm_hf.processing.cache import Arrays, Entry
from ssm_hf.processing.video.families import FAMILIES, ImageModel
from ssm_hf.processing.video.graphs import has_integer_products, has_onnx, onnx_graph, run_graph
from ssm_hf.processing.video.pinning import PinnedEncoder, as_input_error
from ssm_hf.processing.video.rounding import RoundedWeights, round_weights

cv2 = import_extra("cv2", "video")
logger = logging.getLogger(__name__)

# How far a graph may move a vector, as a share of the distance between those of two unlike pictures.
_MAX_ERROR = 0.1
_GPU_BATCH_PICTURES = 128
_GRAPH_WEIGHTS = range(10_000_000, 200_000_000)


class Encoder:
    """Holds no state, so streams can share one.

    A GPU takes clips in batches, in half precision. A CPU takes one at a time, in ONNX Runtime where that is possible.

    Args:
        version: Of the video features. From 2 an image model's weights have 8 bits, and from 3 there are families.
        pixels: The side of the pictures, for a model that takes any; by default its own.

    Attributes:
        frames: How many pictures a clip has.
    """

    def __init__(self, pinned: PinnedEncoder, version: int, pixels: int | None = None) -> None:
        options: dict[str, Any] = {"revision": pinned.revision, "trust_remote_code": False}
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        with as_input_error(pinned.name), quiet_transformers():
            model, loading = AutoModel.from_pretrained(
                pinned.name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **options
            )
            # Weights that the checkpoint lacks are drawn anew at each loading. As NaN, they show if a row needs them.
            for key, weights in model.named_parameters():
                if key in loading["missing_keys"]:
                    weights.data.fill_(torch.nan)
            family = FAMILIES.get(model.config.model_type, ImageModel) if version > 2 else ImageModel
            self._network = family(model).eval()
            self.frames, self._processor = self._network.frames, self._network.image_processor(pinned.name, **options)
            layers = round_weights(self._network) if version > 1 and self.frames == 1 else {}
            self._network.to(self._device)
            self._is_half = self._device != "cpu"
            self._batch_clips = max(1, _GPU_BATCH_PICTURES // self.frames) if self._is_half else 1
            self._run: Callable[[np.ndarray], np.ndarray] = self._in_torch
            own_size = self._processor(_test_pictures()[0], return_tensors="np").pixel_values.shape[:-3:-1]
            self._size = (pixels, pixels) if pixels else own_size
            clips = [np.stack([self.resized(picture)] * self.frames) for picture in _test_pictures()]
            if self._is_half and not np.isfinite(self._run(self._pixel_values(clips))).all():
                self._is_half = False  # Some models' values are too large for it.
            # A video model would keep a CPU busy for many seconds with each trial.
            first, *again = (self._run(self._pixel_values(clips[:1])) for _ in range(1 + (self.frames == 1)))
            if np.isnan(first).any():
                raise ValueError(f"its checkpoint lacks weights: {some(sorted(loading['missing_keys']), 3)}")
            # Not exactly alike, since a GPU may add in another order. Half precision holds only three digits.
            slack = (1e-3 if self._is_half else 1e-4) * np.abs(first).max()
            if any(np.abs(first - each).max() > slack for each in again):
                raise ValueError("it gives different rows for the same picture")
        # A smaller model gains nothing by a graph, and a larger video model's would take minutes to make.
        size = sum(weights.numel() for weights in self._network.parameters())
        if (layers or (self.frames > 1 and size in _GRAPH_WEIGHTS)) and self._device == "cpu" and has_onnx():
            key = *astuple(pinned), family.__name__, self._size
            for rounded in [layers, {}] if layers and has_integer_products() else [{}]:
                if self._use_graph(pinned.name, Entry("graph", key, bool(rounded)), rounded, clips):
                    break

    def resized(self, rgb: np.ndarray) -> np.ndarray:
        """The whole picture is squeezed in: the usual centre crop would hide the sides of a cage."""
        return cv2.resize(rgb, self._size, interpolation=cv2.INTER_AREA)

    def __call__(self, clips: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """A vector for each clip of `resized` pictures, [frames, height, width, 3]."""
        clips = iter(clips)
        while batch := list(islice(clips, self._batch_clips)):
            yield from self._run(self._pixel_values(batch))

    def _pixel_values(self, clips: list[np.ndarray]) -> np.ndarray:
        # Planes are normalised four times as fast as interleaved colours.
        planes = [picture.transpose(2, 0, 1).copy() for clip in clips for picture in clip]
        values = self._processor(
            planes, input_data_format="channels_first", do_resize=False, do_center_crop=False, return_tensors="np"
        ).pixel_values
        return values.reshape(len(clips), self.frames, *values.shape[1:])

    @torch.inference_mode()
    def _in_torch(self, values: np.ndarray) -> np.ndarray:
        with torch.autocast(self._device, torch.float16, enabled=self._is_half):
            return self._network(torch.from_numpy(values).to(self._device)).float().cpu().numpy()

    def _use_graph(self, name: str, entry: Entry, rounded: Mapping[str, RoundedWeights], clips: list[Any]) -> bool:
        """Unless the model cannot be converted, or its rows would then stray from those of other machines."""
        trials, way = [self._pixel_values([clip]) for clip in clips], "integers" if rounded else "ONNX"

        def convert() -> Arrays:
            logger.info("Converting %s to %s, once, to run quicker on this processor.", name, way)
            return {"graph": np.frombuffer(onnx_graph(self._network, trials[0], rounded), np.uint8)}

        try:
            if "graph" not in (kept := entry.read_or_make(convert)):
                return False
            run = run_graph(kept["graph"].tobytes())
            exact, quick = (np.concatenate(list(map(each, trials))) for each in (self._in_torch, run))
        except Exception as error:  # The exporter and ONNX Runtime raise many kinds.
            logger.info("%s cannot be converted to %s (%s).", name, way, type(error).__name__)
            return False
        if np.linalg.norm(quick - exact, axis=1).max() > _MAX_ERROR * np.linalg.norm(exact[0] - exact[1]):
            logger.info("%s does not run in %s, which would change its rows too much.", name, way)
            entry.write({"strays": True})  # So that it is not loaded and tried again.
            return False
        self._run = run
        return True


def _test_pictures() -> tuple[np.ndarray, np.ndarray]:
    """One with detail at every scale, and one as of a dark animal on a plain floor."""
    random = np.random.default_rng(0)
    scales = [cv2.resize(random.normal(0, 50, (cells, cells, 3)), (224, 224)) / cells**0.25 for cells in (3, 14, 56)]
    plain = cv2.ellipse(np.full((224, 224, 3), 230, np.uint8), (90, 100), (20, 9), 30, 0, 360, (30, 30, 30), cv2.FILLED)
    return np.clip(128 + sum(scales), 0, 255).astype(np.uint8), plain


load_encoder = lru_cache(maxsize=1)(Encoder)
