"""Users' names in a picture: short enough to fit, and in a font that has their letters."""

from functools import cache, lru_cache

import numpy as np
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.path import Path as Outline
from matplotlib.textpath import text_to_path

MAX_TEXT_LENGTH = 100


def fitted(text: str, inches: float, points: float, bold: bool = False) -> str:
    """On one line of at most this width. The middle is left out, since names often differ only at their end."""
    whole, length = " ".join(text.split()), MAX_TEXT_LENGTH
    while True:
        text = whole if len(whole) <= length else f"{whole[: length // 2]}…{whole[len(whole) - (length - 1) // 2 :]}"
        if (width := text_inches(text, points, bold)) <= inches:
            return text
        length = int(len(text) * inches / width)


def plain(text: str, inches: float, points: float, bold: bool = False) -> str:
    """`fitted`, with no dollar sign that a figure would take for mathematics."""
    return fitted(text, inches, points, bold).replace("$", r"\$")


def text_inches(text: str, points: float, bold: bool = False) -> float:
    return float(np.asarray(outline_of(text, points, bold).vertices)[:, 0].max(initial=0))


@lru_cache(maxsize=512)
def outline_of(text: str, points: float, bold: bool) -> Outline:
    """In inches from the left end of its baseline."""
    vertices, codes = text_to_path.get_text_path(font_for(text, points, bold), text)
    return Outline(np.reshape(vertices, (-1, 2)) * points / 72 / text_to_path.FONT_SCALE, codes)


def font_for(text: str, points: float, bold: bool = False) -> FontProperties:
    """matplotlib's own font, which has no Chinese or Hindi for example, and after it installed ones that fill in."""
    families = FontProperties().get_family()[:1]
    missing = np.array([ord(letter) for letter in "".join(text.split())], np.int32)
    missing = missing[~np.isin(missing, _letters_in(families[0]))]
    for family in _installed_families():
        if len(missing) and (found := np.isin(missing, _letters_in(family))).any():
            families, missing = [*families, family], missing[~found]
    # Few of the others have a bold face.
    return FontProperties(family=families, size=points, weight="bold" if bold and len(families) == 1 else "normal")


@cache
def _installed_families() -> list[str]:
    """Less the fonts of last resort, which have a box for every letter."""
    names = {font.name for font in fontManager.ttflist if font.style == "normal" and font.weight == 400}
    return sorted(name for name in names if "lastresort" not in name.lower().replace(" ", ""))


@cache
def _letters_in(family: str) -> np.ndarray:
    return np.fromiter(get_font(findfont(FontProperties(family=[family]))).get_charmap(), np.int32)
