"""Decoding a video on a thread of its own, while the rows of what was decoded before are made."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from ssm_hf.formats.video import Picture
from ssm_hf.processing.cutting import RowCutter
from ssm_hf.processing.recording import Frames

_BATCH_ROWS, _BATCH_BYTES = 64, 50e6


@contextmanager
def read_ahead(
    pieces: Iterable[Frames], row_rate: float, pictures_of: Callable[[np.ndarray], np.ndarray]
) -> Iterator[Iterator[Frames]]:
    """Join pieces of one frame each into batches of rows. Only the picture that ends a row is kept."""
    frames, row_at = iter(pieces), RowCutter(row_rate).row_at

    def next_batch() -> list[Frames]:
        batch, rows, size = [], 0, 0
        for piece in frames:
            batch.append(piece)
            pictures = pictures_of(piece.values)
            if row_at(piece.until_seconds) > row_at(piece.seconds[0]):
                pictures[0] = Picture(pictures[0].rgb())
                rows, size = rows + 1, size + pictures[0].pixels.nbytes
                if rows >= _BATCH_ROWS or size >= _BATCH_BYTES:
                    break
            else:
                pictures[0] = None
        return batch

    def batches() -> Iterator[Frames]:
        coming = thread.submit(next_batch)
        while batch := coming.result():
            coming = thread.submit(next_batch)
            yield Frames.joined(batch)

    # The thread has ended when this block does, so the file is never closed under it.
    with ThreadPoolExecutor(1) as thread:
        yield batches()
