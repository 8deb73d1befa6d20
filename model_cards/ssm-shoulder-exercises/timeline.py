# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""The remembered rows and a chunk's as one sequence, so that rows share the work on their common past."""

import math
from typing import NamedTuple

from torch import Tensor, arange
from torch.nn import functional as F

from .configuration_ssm import SSMConfig

# Attention costs rows × (memory + rows), so a long chunk is cut into pieces.
PIECE_ROWS = 128


class Timeline(NamedTuple):
    """A chunk in overlapping pieces, which are worked on as one batch. Each has its rows, after those before them."""

    slots: Tensor  # [batch × pieces, before + piece rows, size]
    rows_seen: Tensor  # [batch × pieces], how many rows of its stream precede each piece's own
    before: int
    pieces: int
    rows: int  # of the chunk; the last piece may be padded

    @staticmethod
    def of(slots: Tensor, rows: int, rows_seen: Tensor, config: SSMConfig) -> "Timeline":
        """From remembered rows that are followed by a chunk's `rows`: [batch, length, size]."""
        before = slots.shape[1] - rows
        # Whole periods, so that a stream's refits fall alike in all its pieces.
        length = config.refit_rows * math.ceil(rows / math.ceil(rows / PIECE_ROWS) / config.refit_rows)
        if (pieces := math.ceil(rows / length)) == 1:
            return Timeline(slots, rows_seen, before, 1, rows)
        reach = min(config.memory_rows, before + (pieces - 1) * length)
        slots = F.pad(slots, (0, 0, reach - before, pieces * length - rows)).unfold(1, reach + length, length).mT
        starts = rows_seen[:, None] + length * arange(pieces, device=slots.device)
        return Timeline(slots.flatten(0, 1).contiguous(), starts.flatten(), reach, pieces, rows)

    def places(self) -> Tensor:
        """The index of each slot."""
        return arange(self.slots.shape[1], device=self.slots.device)

    def filled(self) -> Tensor:
        """[batch × pieces, 1, length], the slots that hold a row."""
        return self.places() >= self.before - self.rows_seen[:, None, None]

    def cut(self, values: Tensor) -> Tensor:
        """Values of the chunk's rows [batch, rows, size] to [batch × pieces, piece rows, size]."""
        if self.pieces == 1:
            return values
        length = self.slots.shape[1] - self.before
        return F.pad(values, (0, 0, 0, self.pieces * length - self.rows)).reshape(-1, length, values.shape[2])

    def join(self, values: Tensor) -> Tensor:
        """Values of the pieces' rows or fits [batch × pieces, count, ...] to those of each stream, in order."""
        return values if self.pieces == 1 else values.unflatten(0, (-1, self.pieces)).flatten(1, 2)[:, : self.rows]

    def select(self, streams: Tensor) -> "Timeline":
        """Of a timeline in one piece, the streams with these indices."""
        return self._replace(slots=self.slots.index_select(0, streams), rows_seen=self.rows_seen[streams])
