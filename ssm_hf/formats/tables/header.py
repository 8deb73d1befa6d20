"""Where a table's header is, and where its body starts."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Self

from ssm_hf.formats.tables.numbers import MISSING
from ssm_hf.formats.tables.sheets import Row

# A number, or a date or time however it is spelled.
_VALUE = re.compile(
    r"[-+−(]?(?:[.,]?\d[-+\d.,/'’\s_)]*(?:e[-+]?\d+)?(?:\s?s)?|inf|infinity)|(?:.*\d\W*t?)?\d:\d\d.{0,22}"
)
# What a spreadsheet shows in place of a number, in any language: #DIV/0!, #NAME?, #WERT!, #NV, Err:502.
_FAILED_FORMULA = re.compile(r"#\S+[!?]|#n/?[a-z]|err:\d+")
_UNIT = re.compile(
    r"[\[(].*[\])]|.*[/°%²^].*|[cdhkmnuμ]?(?:s|secs?|g|v|pa|t|m|n|hz)|seconds|min|deg|degrees|rad|bpm|c|no.units|-"
    r"|px|pixels?|inch(?:es)?|counts?|frames|lux|db|rpm|ppm|mmhg|m?bar|a\.?u\.?"
)
_DASHES = re.compile(r"[-\N{EN DASH}\N{EM DASH}\s]+")
_CLOCK_NAME = re.compile(r"(?i)time|date|frame|sample|index|second|\b(?:t|ms|secs?)\b")


@dataclass(frozen=True)
class Head:
    """The top of a table, by position among its first rows.

    Attributes:
        names: The header's cells; none if there is no header.
        above: How many rows come before the header.
        body: The first row after the header.
    """

    names: list[str]
    above: int
    body: int

    @classmethod
    def at(cls, top: list[Row], header: int | None) -> Self:
        if header is None:
            return cls([], 0, 0)
        below = [cells for _, cells in top[header + 1 : header + 3]]
        # Dashes alone, straight above numbers, say that no column has a unit.
        has_units = len(below) == 2 and _DASHES.fullmatch("".join(below[0])) and "n" in map(_kind, below[1])
        return cls(top[header][1], header, header + 1 + bool(has_units))


def guess_head(top: list[Row]) -> Head:
    """The header is the first row as wide as most are, unless it holds only numbers."""
    widths = [_width(cells) for _, cells in top]
    usual = Counter(reversed(widths)).most_common(1)[0][0]
    at = next(at for at, width in enumerate(widths) if width >= usual)
    numeric = all(re.fullmatch(r"[-+\d.,]+(e[-+]?\d+)?|nan|", cell.strip().lower()) for cell in top[at][1])
    return Head.at(top, None if numeric else at)


def head_of_samples(top: list[Row]) -> Head:
    """For a table of numbers, whose body is found first: a device's preamble may be of any length and width."""
    kinds = ["".join(map(_kind, cells)) for _, cells in top]
    lower = kinds[-max(2, len(kinds) // 4) :]
    counts = Counter((at, kind) for row in lower for at, kind in enumerate(row))
    numeric = [at for at in range(max(map(len, lower))) if counts[at, "n"] >= max(1, counts[at, "t"])]
    shapes = ["".join(row[at : at + 1] or " " for at in numeric) for row in kinds]
    body = next((at for at in range(len(top)) if _starts_body(shapes[at : at + 5])), None)
    if not numeric or body is None:
        return guess_head(top)

    def is_wide(at: int) -> bool:
        return at >= 0 and _width(top[at][1]) > numeric[-1] and 2 * shapes[at].count(" ") <= len(numeric)

    def is_sample(at: int) -> bool:
        """Of a row with text where numbers belong. It must reach the reader of numbers, which names the cell."""
        numbers = [top[at][1][column].strip() for column, kind in zip(numeric, shapes[at], strict=True) if kind == "n"]
        if not numbers or shapes[at][0] == "n":
            return bool(numbers)
        if is_wide(at - 1):
            return not ({number.strip("()") for number in numbers} <= {"1", "1/s"} and _holds_units(top[at][1]))
        are_names = _may_be_names(numbers) and not _fits_in(top[at][1], [cells for _, cells in top[at + 1 :]])
        return 2 * len(numbers) >= len(numeric) and not are_names

    while body and not _numbers_its_columns(top[body : body + 2]) and is_sample(body - 1):
        body -= 1
    if _numbers_its_columns(top[body : body + 2]):
        return Head.at(top, body)
    header = next((at for at in range(body - 1, body - 4, -1) if is_wide(at)), None)
    if header == body - 2 and _holds_units(top[body - 1][1]) and "t" in kinds[body - 1]:
        header = body - 1  # Columns that have no unit leave the row of units short.
    if header is None:
        # Names over rows that have more cells, as with decimal commas between commas, must not pass for a title.
        adjacent = body and top[body - 1][0] == top[body][0] - 1
        too_few = adjacent and kinds[body - 1].count("t") > 1 and "n" not in kinds[body - 1]
        return Head.at(top, body - 1) if too_few else Head([], body, body)
    if is_wide(header - 1) and "n" not in kinds[header - 1] and _holds_units(top[header][1]):
        units = [cell.strip(" []()") for cell in top[header][1]] + [""] * len(top[header - 1][1])
        names = [f"{n.strip()} ({u})" if u else n for n, u in zip(top[header - 1][1], units, strict=False)]
        return Head(names, header - 1, body)
    return Head(top[header][1], header, max(body, Head.at(top, header).body))


def _width(cells: list[str]) -> int:
    return 1 + max(at for at, cell in enumerate(cells) if cell.strip())


def _kind(cell: str) -> str:
    """One letter: a number or time, text, a mark of a missing value, or a space for an empty cell."""
    text = cell.strip().lower()
    if text in MISSING:
        return "m" if text else " "
    return "n" if _VALUE.fullmatch(text) or _FAILED_FORMULA.fullmatch(text) else "t"


def _starts_body(shapes: list[str]) -> bool:
    """A lone number in a preamble is followed by more text."""
    first, sparse = shapes[0], 2 * shapes[0].count(" ") >= len(shapes[0])
    return "t" not in first and bool(first.strip()) and not (sparse and any("t" in shape for shape in shapes))


def _numbers_its_columns(rows: list[Row]) -> bool:
    """pandas heads unnamed columns 0, 1, 2."""
    names = [cell.strip() for cell in rows[0][1]]
    counted = names[not names[0] :]
    fractions_follow = any(re.search(r"\d[.,]\d", cell) for cell in rows[-1][1])
    return len(names) > 1 and counted == list(map(str, range(len(counted)))) and len(counted) > 2 and fractions_follow


def _may_be_names(numbers: list[str]) -> bool:
    """Channels and animals are called by whole numbers, and the many bands of a spectrum by rising ones."""
    if not all(re.fullmatch(r"\d+(?:[.,]\d+)?", number) for number in numbers):
        return False
    values = [float(number.replace(",", ".")) for number in numbers]
    is_spectrum = len(values) > 4 and values == sorted(values)
    return len(set(values)) == len(values) and (is_spectrum or all(map(str.isdigit, numbers)))


def _fits_in(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row's whole numbers are like those under them, so that it is a sample with a bad cell."""
    if any(map(_CLOCK_NAME.search, cells)):
        return False
    for column, cell in enumerate(cells):
        if cell.strip().isdecimal():
            texts = [row[column].strip() for row in below if column < len(row)]
            others = [float(text) for text in texts if re.fullmatch(r"-?\d+", text)]
            if 2 * len(others) <= len(texts):
                return False
            margin = max(max(others) - min(others), abs(others[0]) / 10)
            if not min(others) - margin <= float(cell) <= max(others) + margin:
                return False
    return any(cell.strip().isdecimal() for cell in cells)


def _holds_units(cells: list[str]) -> bool:
    filled = [text for cell in cells if (text := cell.strip().casefold())]
    return sum(bool(_UNIT.fullmatch(text)) for text in filled) > 0.6 * len(filled)
