"""Numbers as tables spell them: with a decimal point or comma, and perhaps with marks between the thousands."""

from collections.abc import Callable, Sequence, Set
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
_DECIMAL_COMMA = "a comma that cannot be between thousands"


def parse_numbers(columns: Sequence[pd.Series], separator: str, refuse: Callable[[int, str], Exception]) -> np.ndarray:
    """Float64 values, one column after the other. NaN where a cell is empty or says that it is missing.

    `refuse(position, cause)` makes the error for a cell that is no number, or that could be two.
    """
    plain = PlainNumbers()
    values = plain.read(*(pa.array(column.array) for column in columns))
    if values is not None and are_certain(plain.marks, separator):
        return values
    texts = _with_decimal_points(pd.concat(columns, ignore_index=True), separator, refuse)
    if (values := PlainNumbers().read(pa.array(texts.array))) is None:
        raise refuse(int(np.argmin(texts.str.fullmatch(_PLAIN) | texts.str.lower().isin(MISSING))), "is not a number")
    return values


class PlainNumbers:
    """Reads numbers with at most one point or comma. Their `marks` tell whether they `are_certain`."""

    def __init__(self) -> None:
        self.marks: set[str] = set()

    def read(self, *columns: pa.Array | pa.ChunkedArray) -> np.ndarray | None:
        """Float64 values, NaN where missing; None if some cell is no such number."""
        values, start = np.empty(sum(map(len, columns))), 0
        for chunk in filter(len, (chunk for column in columns for chunk in getattr(column, "chunks", [column]))):
            chunk = self._with_points_and_nulls(chunk.cast(pa.large_string()))
            numbers = _cast(chunk)
            if numbers is None:
                numbers = _cast(pc.if_else(pc.is_in(pc.utf8_lower(chunk), pa.array(MISSING)), None, chunk))
            if numbers is None:
                return None
            values[start : start + len(chunk)] = numbers
            start += len(chunk)
        return values

    def _with_points_and_nulls(self, cells: pa.LargeStringArray) -> pa.Array:
        """On the bytes of all cells at once, which is several times as fast as Arrow's functions of each cell."""
        _, offsets, data = cells.buffers()
        starts = np.frombuffer(offsets, np.int64, len(cells) + 1, 8 * cells.offset)
        text = data[starts[0] : starts[-1]].to_pybytes() if data else b""
        self.marks |= {mark for mark in ".," if mark.encode() in text}
        if b"," in text and _DECIMAL_COMMA not in self.marks:
            sure = pc.and_not(pc.match_substring(cells, ","), pc.match_substring_regex(cells, f"^{_EITHER}$"))
            self.marks |= {_DECIMAL_COMMA} if pc.any(sure).as_py() else set()
        filled = np.packbits(starts[1:] > starts[:-1], bitorder="little")
        buffers = (filled, starts - starts[0], text.replace(b",", b"."))
        return pa.Array.from_buffers(pa.large_string(), len(cells), list(map(pa.py_buffer, buffers)))


def are_certain(marks: Set[str], separator: str) -> bool:
    """Whether plain numbers with these marks can hold none between thousands."""
    return "," not in marks or ("." not in marks and (separator == ";" or _DECIMAL_COMMA in marks))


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
