"""What `transformers.AutoProcessor` opens for an SSM: from a recording to the inputs of `SSMModel.forward`."""

import json
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.inference.inputs import are_several

if TYPE_CHECKING:
    from transformers import BatchFeature

    from ssm_hf.processing.processor import Processor

PROCESSOR_FILE = "processor_config.json"
_HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")


class SSMProcessor:
    """Makes rows exactly as those that the model was trained on were made.

    transformers imports this file along with its own processors, so the readers are imported only when they are used.
    """

    def __init__(self, description: Description) -> None:
        self.description = description

    @classmethod
    def from_pretrained(cls, name_or_path: str | PathLike[str], **options: Any) -> Self:
        """From a checkpoint, whose config says how its rows are made, or from what `save_pretrained` wrote alone."""
        from transformers.utils import CONFIG_NAME, cached_file

        hub = {key: options[key] for key in _HUB_ARGUMENTS if key in options}
        for name, read in ((CONFIG_NAME, Description.from_config), (PROCESSOR_FILE, Description.from_dict)):
            if path := cached_file(name_or_path, name, _raise_exceptions_for_missing_entries=False, **hub):
                try:
                    return cls(read(json.loads(Path(path).read_bytes())))
                except (ValueError, KeyError, TypeError, AttributeError) as error:
                    raise InputError(f"{path}: is damaged, or describes no SSM. Copy the model again.") from error
        raise InputError(f"{name_or_path}: has no {CONFIG_NAME} or {PROCESSOR_FILE}. Give a checkpoint.")

    def save_pretrained(self, save_directory: str | PathLike[str]) -> list[str]:
        """Write `processor_config.json`, and return its path in a list, as transformers does."""
        path = Path(save_directory, PROCESSOR_FILE)
        path.parent.mkdir(parents=True, exist_ok=True)
        values = {"processor_class": type(self).__name__} | self.description.to_dict()
        path.write_text(json.dumps(values, indent=2) + "\n")
        return [str(path)]

    def __call__(
        self, recordings: Any, *, fps: float | None = None, return_tensors: str | None = None
    ) -> "BatchFeature":
        """`features` [recordings, rows, width], padded on the right, and their `attention_mask`.

        Args:
            recordings: The path of a video, pose file, sensor table or .npy file, an array of rows, or a list of these.
            fps: The frames a second of a file that does not hold its own; by default that of the training files.
            return_tensors: "pt" for tensors; by default NumPy arrays.
        """
        from transformers import BatchFeature

        given = list(recordings) if are_several(recordings) else [recordings]
        if not given:
            raise InputError("The list of recordings is empty.")
        made = [self._processor.process(recording, fps).features for recording in given]
        lengths = np.array([len(rows) for rows in made])
        mask = np.arange(lengths.max()) < lengths[:, None]
        features = np.zeros((*mask.shape, self.description.feature_size), np.float32)
        features[mask] = np.concatenate(made)
        return BatchFeature({"features": features, "attention_mask": mask.astype(np.int64)}, return_tensors)

    @cached_property
    def _processor(self) -> "Processor":
        from ssm_hf.processing.kinds import stored_processor

        return stored_processor(self.description)
