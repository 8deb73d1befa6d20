"""Shards with the features of another version, for a model that was trained on those."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.processing.cache import fingerprint
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.shards.store import Shards, Video

logger = logging.getLogger(__name__)


class Remade(Shards):
    """Makes each recording's features from its own file, when they are first asked for."""

    def __init__(self, stored: Shards, description: Description) -> None:
        vars(self).update(stored.__getstate__())
        self.description, self._digests, self._made = description, {}, dict[str, np.ndarray]()

    def features(self, video: Video, start: int = 0, stop: int | None = None) -> np.ndarray:
        if video.name not in self._made:
            self._made[video.name] = self._make(video)
        return self._made[video.name][start:stop]

    def _make(self, video: Video) -> np.ndarray:
        origin, processor = self.origin(video), stored_processor(self.description)
        path = Path(origin.path) if origin.path else None
        if path is None or not path.exists() or fingerprint(path, origin.cage) != video.fingerprint:
            raise InputError(
                f"{self.name}: the model needs version {processor.version} of the features, which is made from the "
                f"recordings, but {path or video.name} is not at hand as it was. Prepare them again on this machine."
            )
        fps = (self.prepare_arguments or {}).get("fps")
        return processor.process_cages(path, fps, only=[origin.cage])[origin.cage].features


def in_version_of(model: Description, shards: Shards) -> Shards:
    differences = model.feature_differences(shards.description)
    if differences.keys() != {"version"}:
        return shards
    version, _ = differences["version"]
    logger.info("The model has version %s of the features, which is made anew from the recordings.", version)
    extractor = {**(shards.description.extractor or {}), "version": version}
    return Remade(shards, replace(shards.description, extractor=extractor))
