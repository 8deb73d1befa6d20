"""An animal's heading points to its first keypoints, so a skeleton that is listed otherwise is put head first."""

import re
from collections.abc import Sequence

from ssm_hf.formats.tables.times import name_words

# From front to back, in words that may have a side stuck on, as "leftear" and "earl" do.
_PARTS = (
    "nose|snout|beak|muzzle|rostrum|proboscis",
    "head[a-z]*|forehead|face|mouth|eyes?|ears?|antennae?",
    "neck|nape",
    "shoulders?|thorax|chest|fore[a-z]*|front[a-z]*",
    None,
    "hips?|hind[a-z]*|rear[a-z]*|abdomen|rump|anus|pelvis",
    "tail[a-z]*",
)
_HEAD, _UNKNOWN = 1, _PARTS.index(None)


def head_first(names: Sequence[str]) -> tuple[str, ...]:
    """The names from front to back, as far as they tell. An order that someone chose head first is kept."""
    places = [_place(name) for name in names]
    starts_in_front = places[0] <= _HEAD or (min(places) > _HEAD and places[0] <= _UNKNOWN)
    return tuple(names if starts_in_front and not are_alphabetical(names) else sorted(names, key=_place))


def are_alphabetical(names: Sequence[str]) -> bool:
    """As in SLEAP's CSV, which sorts its columns "NAME.x". A few names are so by chance."""
    return len(names) > 3 and list(names) in (sorted(names), sorted(names, key=lambda name: f"{name}."))


def _place(name: str) -> int:
    words = name_words(name)
    side = r"(?:left|right|l|r)?"
    found = (
        at for at, part in enumerate(_PARTS) if part and re.search(rf"\b{side}(?:{part})(?:tip|{side})\d*\b", words)
    )
    # The hindmost word counts, since "rear" could be a right ear, and "tail_head" is no head.
    return max(found, default=_UNKNOWN)
