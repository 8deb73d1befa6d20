"""Columns in which a tracker or logger marks the frames that it lost, whose numbers are then stale or made up."""

import logging
import re
from collections.abc import Iterable

import numpy as np

from ssm_hf.errors import quote
from ssm_hf.formats.tables.numbers import MISSING
from ssm_hf.formats.tables.table import Table
from ssm_hf.formats.tables.times import name_words

logger = logging.getLogger(__name__)

_FLAG = re.compile(
    r"(?:(?:frame|sample|data|signal|track|tracking|pose|animal) )?(?:is )?"
    r"(?:(?P<lost>lost|missing|invalid)|valid|success|tracked|detected|found)(?: frame| flag)?"
)
_YES, _NO = ("1", "1.0", "1,0", "true", "yes"), ("0", "0.0", "0,0", "false", "no")


def find_flags(table: Table, columns: Iterable[int]) -> tuple[list[int], np.ndarray]:
    """Which of these columns flag lost frames, and [rows] whether one of them marks the row."""
    flags, lost = [], np.zeros(len(table.cells), bool)
    for column in columns:
        name = _FLAG.fullmatch(name_words(table.header[column]))
        if name and (cells := table.text(column).str.lower()).isin((*_YES, *_NO, *MISSING)).all():
            flags.append(column)
            marked = cells.isin(_YES if name["lost"] else _NO).to_numpy()
            lost |= marked
            if marked.mean() > 0.5:
                logger.warning(
                    "%s: the column %s marks most frames as lost. Rename it if it means something else.",
                    table.source,
                    quote(table.header[column]),
                )
    return flags, lost
