"""The boxes that take cages out of a picture, and what each cage's recording is called."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from numbers import Real
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from ssm_hf.errors import InputError, quote
from ssm_hf.formats.folders import recording_name

# The cage of a recording that is not divided, or of a lone crop that has no name.
ONLY_CAGE = ""
MIN_CROP_PIXELS = 8

Box: TypeAlias = str | Sequence[int]
GivenCrops: TypeAlias = Box | Sequence[str] | Mapping[str, Box] | None


@dataclass(frozen=True)
class Crop:
    """A box in pixels from the top left of the picture as a player shows it."""

    name: str
    x: int
    y: int
    width: int
    height: int

    def __post_init__(self) -> None:
        # A name is written into file names, and into lines that an apparatus reads.
        if not re.fullmatch(r"[\w-]{0,64}", self.name):
            raise InputError(f"--crop {quote(str(self))}: a name must be up to 64 letters, digits, '_' and '-'.")
        if min(self.x, self.y) < 0 or min(self.width, self.height) < MIN_CROP_PIXELS:
            raise InputError(
                f"--crop {self}: X and Y must be 0 or more, and the width and height {MIN_CROP_PIXELS} pixels or more."
            )

    def __str__(self) -> str:
        return f"{self.name}{'=' if self.name else ''}{','.join(map(str, self.box))}"

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, box = text.rpartition("=")
        cells = re.split(r"\s*[,;]\s*|\s+", box.strip(" ()[]"))
        if len(cells) != 4 or not all(re.fullmatch(r"-?[0-9]{1,9}(\.0*)?", cell) for cell in cells):
            raise InputError(
                f"--crop {quote(text)}: write X,Y,W,H or NAME=X,Y,W,H in whole pixels from the top left, "
                "such as left=0,0,320,240."
            )
        return cls(name.strip(), *(int(float(cell)) for cell in cells))

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.x, self.y, self.width, self.height

    def of(self, pixels: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(pixels[self.y : self.y + self.height, self.x : self.x + self.width])


def parse_crops(given: GivenCrops) -> tuple[Crop, ...] | None:
    """From "[NAME=]X,Y,W,H" texts, four numbers, or boxes by name. "none" gives no crops, and nothing gives None."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        texts = [f"{name}={_as_text(box)}" for name, box in given.items()]
    elif isinstance(given, str | Real) or any(isinstance(each, Real) for each in given):
        texts = [_as_text(given)]
    else:
        texts = [_as_text(each) for each in given]
    if [text.strip().lower() for text in texts] == ["none"]:
        return ()
    return require_distinct(tuple(map(Crop.parse, texts))) or None


def require_distinct(crops: tuple[Crop, ...]) -> tuple[Crop, ...]:
    for first, second in combinations(crops, 2):
        if not (first.name and second.name):
            raise InputError("--crop: of several crops each needs a name, as in --crop left=X,Y,W,H.")
        if first.name.casefold() == second.name.casefold():
            raise InputError(f"--crop: two crops are called {quote(second.name)}. Give each its own name.")
        if first.box == second.box:
            raise InputError(f"--crop: {first} and {second} are the same box. Give each cage its own.")
    return crops


def cage_name(source: str, cage: str) -> str:
    """What one cage of a recording or live source is called: rack1_left."""
    return "_".join(filter(None, (source, cage)))


def name_cages(cages: Iterable[tuple[Path, str]]) -> dict[str, tuple[Path, str]]:
    """Each cage of each file, by the name of its recording."""
    named: dict[str, tuple[Path, str]] = {}
    for path, cage in cages:
        name = cage_name(recording_name(path), cage)
        if name in named:
            raise InputError(f"{named[name][0]} and {path}: both have a cage called {quote(name)}. Rename a crop.")
        named[name] = path, cage
    return named


def _as_text(box: object) -> str:
    return ",".join(map(str, box)) if isinstance(box, Iterable) and not isinstance(box, str) else str(box)
