"""How each family of pretrained models turns a clip into a vector. A new one is a class, listed in `FAMILIES`."""

import inspect
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn
from transformers import AutoImageProcessor, PreTrainedModel, ViTImageProcessorPil


class Family(nn.Module):
    """`forward` leads from pixel values [clips, frames, 3, height, width] to vectors [clips, width].

    Attributes:
        frames: How many pictures a clip has, of which the last is the newest.
    """

    frames = 1

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model: Any = model

    def image_processor(self, name: str, **options: Any) -> Any:
        """What scales a picture's values, and knows its size."""
        return AutoImageProcessor.from_pretrained(name, backend="pil", **options)


class ImageModel(Family):
    """Any vision transformer or convolutional network."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__(getattr(model, "vision_model", model))
        self._arguments = _unmask(self.model)

    def forward(self, pixels: Tensor) -> Tensor:
        arguments = {name: value.to(pixels.device).expand(len(pixels), -1) for name, value in self._arguments.items()}
        # Not the pooler's output, whose weights are random in many checkpoints.
        hidden = self.model(pixel_values=pixels[:, 0], **arguments).last_hidden_state
        # A convolutional network gives [clips, channels, height, width], and a transformer [clips, tokens, channels].
        return hidden.mean((2, 3)) if hidden.ndim == 4 else torch.cat([hidden[:, 0], hidden[:, 1:].mean(1)], 1)


class ImageTower(Family):
    """The embedding that CLIP or SigLIP compares with text."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__(model)
        del self.model.text_model

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model.get_image_features(pixel_values=pixels[:, 0]).pooler_output


class VideoModel(Family):
    """Its vector describes the whole clip, and then its newest frames, which say best what is happening now."""

    settings_file: ClassVar[str] = "preprocessor_config.json"

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__(model)
        self._config = getattr(model.config, "vision_config", model.config)
        self.frames = self.frames if self.frames > 1 else self._config.num_frames

    def image_processor(self, name: str, **options: Any) -> Any:
        # The library's video processors need torchvision, and scale values just as this does.
        size = dict.fromkeys(("height", "width"), self._config.image_size)
        return ViTImageProcessorPil.from_pretrained(
            name, image_processor_filename=self.settings_file, size=size, do_center_crop=False, **options
        )

    def _pooled(self, tokens: Tensor) -> Tensor:
        """From [clips, tokens, channels], in order of time."""
        newest = tokens.shape[1] * self._config.tubelet_size // self.frames
        return torch.cat([tokens.mean(1), tokens[:, -newest:].mean(1)], 1)


class XClip(VideoModel):
    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__(model)
        del self.model.text_model, self.model.prompts_generator

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model.get_video_features(pixel_values=pixels)
        return torch.cat([output.pooler_output, output.last_hidden_state[self.frames - 1 :: self.frames, 0]], 1)


class VideoMae(VideoModel):
    def forward(self, pixels: Tensor) -> Tensor:
        return self._pooled(self.model(pixel_values=pixels).last_hidden_state)


class VJepa2(VideoModel):
    frames = 16  # It takes any number. The 64 of some checkpoints' names cost over four times as much.
    settings_file = "video_preprocessor_config.json"

    def forward(self, pixels: Tensor) -> Tensor:
        return self._pooled(self.model.get_vision_features(pixels))


# By the `model_type` of a config.json. Any other is taken for an `ImageModel`.
FAMILIES: dict[str, type[Family]] = {
    "clip": ImageTower,
    "siglip": ImageTower,
    "xclip": XClip,
    "videomae": VideoMae,
    "vjepa2": VJepa2,
}


def _unmask(model: PreTrainedModel) -> dict[str, Tensor]:
    """Make a masked autoencoder, which hides and shuffles patches at random, see all of them in order.

    Returns what its `forward` must be given for that.
    """
    if not hasattr(model.config, "mask_ratio") or "noise" not in inspect.signature(model.forward).parameters:
        return {}
    model.config.mask_ratio = 0.0
    patches = cast(int, model.get_submodule("embeddings.patch_embeddings").num_patches)
    return {"noise": torch.arange(patches, dtype=torch.float32)[None]}
