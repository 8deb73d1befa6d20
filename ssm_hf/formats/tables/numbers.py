"""Numbers as tables spell them: with a decimal point or comma, and perhaps with marks between the thousands."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
LIKE_A_NUMBER = r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"  # Enough to tell what a row or column is for.

_PLAIN = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
_GROUPED = r"[+-]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+(?:{decimal}[0-9]*)?"
_EITHER = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"

Refusal = Callable[[np.ndarray, str], None]  # Raises, with this cause, if the mask is true for any cell.


def plain_numbers(cells: pa.Array, has_commas: bool = False) -> np.ndarray:
    """Float64 values, NaN where missing. Raises `ArrowInvalid` for a cell with any mark but its decimal one."""
    if pa.types.is_floating(cells.type):
        return np.asarray(cells)
    if has_commas:  # A point beside decimal commas may be between thousands, so it is made to fail.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.asarray(pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64()))
    return np.asarray(pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)), None, cells).cast(pa.float64()))


def shows_decimal_commas(columns: Iterable[pa.Array], decimal_comma: bool) -> bool:
    """Whether some cell has a comma that is not between thousands. `decimal_comma` settles that for 1,800."""
    texts = [column for column in columns if not pa.types.is_floating(column.type)]
    with_comma = (own for cells in texts if len(own := cells.filter(pc.match_substring(cells, ","))))
    return any(decimal_comma or not pc.all(pc.match_substring_regex(own, f"^{_EITHER}$")).as_py() for own in with_comma)


def any_numbers(texts: pd.Series, decimal_comma: bool, refuse: Refusal) -> np.ndarray:
    """As `plain_numbers`, for every spelling. It is many times slower, and needs all the cells at once."""
    texts = _with_decimal_points(texts, decimal_comma, refuse)
    refuse(~(texts.str.fullmatch(_PLAIN) | texts.str.lower().isin(MISSING)).to_numpy(), "is not a number")
    return plain_numbers(pa.array(texts.array))


def _with_decimal_points(texts: pd.Series, decimal_comma: bool, refuse: Refusal) -> pd.Series:
    texts = texts.str.replace("\N{MINUS SIGN}", "-")
    spaced = texts.str.fullmatch(_GROUPED.format(mark="[ '\u00a0\u202f\u2019]", decimal="[.,]"))
    texts = texts.mask(spaced, texts.str.replace("[ '\u00a0\u202f\u2019]", "", regex=True))

    # 1,234 and 1.234 can each be read two ways, so the other cells must show which mark is the decimal one.
    doubtful = texts.str.fullmatch(_EITHER)
    has = {mark: texts.str.contains(mark, regex=False) for mark in ".,"}
    grouped = {
        ",": texts.str.fullmatch(_GROUPED.format(mark=",", decimal=r"\.")) & ~doubtful,
        ".": texts.str.fullmatch(_GROUPED.format(mark=r"\.", decimal=",")) & ~doubtful,
    }
    decimal = {mark: (has[mark] & ~doubtful & ~grouped[mark]).any() for mark in ".,"}
    for mark, other in (".,", ",."):
        unsure = doubtful & has[mark]
        customary = mark == "." or decimal_comma
        if grouped[mark].any() and not decimal[mark]:
            grouped[mark] |= unsure
        elif not decimal[mark] and (decimal[other] or not customary):
            refuse(unsure.to_numpy(), "could hold a decimal or a thousands mark. Write it as 1234 or 1.2340")
    for mark in ".,":
        texts = texts.mask(grouped[mark], texts.str.replace(mark, "", regex=False))
    return texts.str.replace(",", ".", regex=False)
