"""What the user asks of the rows that a processor makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ssm_hf.errors import InputError
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.processing.crops import Crop


@dataclass(frozen=True)
class FeatureOptions(ReadOptions):
    """What the user asks of the rows. Each is an option of `prepare`.

    Attributes:
        recipe_rate: The rows a second that the recipe asks for, which `rate` overrules.
        identity: Whether the labels concern one of several animals, which the rows must then tell apart.
        features_version: An earlier version of the features, for a model that was trained on it.
    """

    rate: float | None = None
    recipe_rate: float | None = None
    encoder: str | None = None
    streams: Sequence[str] = ()
    identity: bool = False
    crops: tuple[Crop, ...] = ()
    features_version: int | None = None

    def choose_rate(self, usual: float, source_fps: float) -> float:
        return self.rate or self.recipe_rate or min(usual, source_fps)

    def choose_streams(self, possible: Sequence[str], path: Path) -> dict[str, int]:
        """The feature streams to make, with their widths still to be found."""
        chosen = dict.fromkeys((name.strip().lower() for name in self.streams or possible), 0)
        for name in chosen:
            if name not in possible:
                raise InputError(f"{path}: gives no stream {name!r}. Choose --streams from {','.join(possible)}.")
        return chosen
