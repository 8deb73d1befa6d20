"""What the user asks of the rows that a processor makes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ssm_hf.errors import InputError
from ssm_hf.formats.recording_format import Kind, ReadOptions
from ssm_hf.processing.crops import Crop

KIND_NAMES = {"video": "a video", "pose": "pose tracks", "table": "a sensor table", "features": "ready-made features"}
PICTURE_GROUPS = ("rgb", "flow")
_OPTION_KINDS = {"keypoints": "pose", "animals": "pose", "channels": "table", "encoder": "video", "follow": "video"}


@dataclass(frozen=True)
class FeatureOptions(ReadOptions):
    """What the user asks of the rows. Each is an option of `prepare`.

    Attributes:
        recipe_rate: The rows a second that the recipe asks for, which `rate` overrules.
        slowest_rate: The frames a second of the slowest recording that has been met, which the rows' default suits.
        identity: Whether the labels concern one of several animals, which the rows must then tell apart.
    """

    rate: float | None = None
    recipe_rate: float | None = None
    encoder: str | None = None
    streams: Sequence[str] = ()
    identity: bool = False
    crops: tuple[Crop, ...] = ()
    slowest_rate: float = math.inf
    follow: bool = False

    @property
    def wants_pictures(self) -> bool:
        return self.follow or bool(self.encoder) or any(name.strip().lower() in PICTURE_GROUPS for name in self.streams)

    def require_kind(self, kind: Kind, source: object) -> None:
        """Raise if an option is given that has no meaning for recordings of this kind."""
        require_croppable(kind, self.crops, source)
        for name, own in _OPTION_KINDS.items():
            # A pose file may have its video beside it, and the subjects that are followed may be counted.
            is_shared = (kind, own) == ("pose", "video") or (name == "animals" and self.follow)
            if getattr(self, name) and own != kind and not is_shared:
                raise InputError(
                    f"{source}: is {KIND_NAMES[kind]}, and --{name} applies only to {KIND_NAMES[own]}. Leave it out"
                    + (", or add --follow." if (name, kind) == ("animals", "video") else ".")
                )

    def choose_row_rate(self, usual: float, frame_rate: float) -> float:
        return self.rate or self.recipe_rate or min(usual, frame_rate, self.slowest_rate)

    def rate_of_ready_made_rows(self, source: object) -> float:
        rate = self.fps or self.rate or self.recipe_rate
        if rate is None:
            raise InputError(f"{source}: the features do not hold their rate. Pass their rows a second with --fps.")
        if self.rate not in (None, rate):
            raise InputError(f"{source}: ready-made features keep their own rate. Leave out --rate.")
        return rate

    def choose_feature_groups(self, possible: Sequence[str], path: Path) -> dict[str, int]:
        """Those to make, with their widths still to be found."""
        chosen = dict.fromkeys((name.strip().lower() for name in self.streams or possible), 0)
        for name in chosen:
            if name not in possible:
                raise InputError(f"{path}: gives no stream {name!r}. Choose --streams from {','.join(possible)}.")
        return chosen


def require_croppable(kind: Kind, crops: Sequence[Crop] | None, source: object) -> None:
    if crops and kind != "video":
        raise InputError(
            f"{source}: --crop applies only to videos, and not to {KIND_NAMES[kind]}. "
            "Leave it out, and give each cage a recording of its own."
        )
