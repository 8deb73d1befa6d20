"""Numbers as tables spell them: with a decimal point or comma, and perhaps with marks between the thousands."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none")

_PLAIN = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
_GROUPED = r"[+-]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+(?:{decimal}[0-9]*)?"
_EITHER = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def parse_numbers(texts: pd.Series, separator: str, refuse: Callable[[int, str], Exception]) -> np.ndarray:
    """Float64 values, NaN where a cell is empty or says that it is missing.

    `refuse(position, cause)` makes the error for a cell that is no number, or that could be two.
    """
    if (values := _plain_numbers(pa.array(texts), separator)) is not None:
        return values
    known = texts.str.fullmatch(_PLAIN).to_numpy()
    if not known.all():
        missing = texts.str.lower().isin(MISSING).to_numpy()
        if not (known | missing).all():
            texts = _with_decimal_points(texts, separator, refuse)
            known = texts.str.fullmatch(_PLAIN).to_numpy()
        if not (known | missing).all():
            raise refuse(int(np.argmin(known | missing)), "is not a number")
        texts = texts.where(known, "nan")
    return texts.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan, copy=True)


def _plain_numbers(texts: pa.Array | pa.ChunkedArray, separator: str) -> np.ndarray | None:
    """The quick way, for cells that leave no doubt."""
    if separator == ";" and not pc.any(pc.match_substring(texts, ".")).as_py():
        texts = pc.replace_substring(texts, ",", ".")
    values, start = np.empty(len(texts)), 0
    for chunk in texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]:
        # A cast that fails is slow, so the commonest cause is taken away first.
        if not pc.binary_length(chunk).to_numpy().all():
            chunk = pc.if_else(pc.equal(chunk, ""), None, chunk)
        numbers = _cast(chunk)
        if numbers is None:
            numbers = _cast(pc.if_else(pc.is_in(pc.utf8_lower(chunk), pa.array(MISSING)), None, chunk))
        if numbers is None:
            return None
        values[start : start + len(chunk)] = numbers
        start += len(chunk)
    return values


def _cast(texts: pa.Array) -> np.ndarray | None:
    with suppress(pa.ArrowInvalid):
        return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)
    return None


def _with_decimal_points(texts: pd.Series, separator: str, refuse: Callable[[int, str], Exception]) -> pd.Series:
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
        customary = mark == "." or separator == ";"
        if grouped[mark].any() and not decimal[mark]:
            grouped[mark] |= unsure
        elif unsure.any() and not decimal[mark] and (decimal[other] or not customary):
            raise refuse(int(unsure.argmax()), "could hold a decimal or a thousands mark. Write it as 1234 or 1.2340")
    for mark in ".,":
        texts = texts.mask(grouped[mark], texts.str.replace(mark, "", regex=False))
    return texts.str.replace(",", ".", regex=False)
