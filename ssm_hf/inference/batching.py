"""Which recordings to run together. A call of the model costs about as much as a few hundred rows do."""

from collections.abc import Iterable, Iterator

from ssm_hf.processing.rows import Rows

# Each has a whole memory of its own, however short it is.
MAX_RECORDINGS = 16
# A recording that would add more than this is cheaper to run apart.
MAX_PADDING_ROWS = 256

Named = tuple[str, Rows]


def in_batches(recordings: Iterable[Named], batch_rows: int) -> Iterator[list[Named]]:
    """Consecutive recordings that fit in `batch_rows` when padded to the longest of them, or one alone."""
    batch, longest = list[Named](), 0
    for name, rows in recordings:
        length = len(rows.features)
        padded_rows = (len(batch) + 1) * max(longest, length)
        if batch and padded_rows > min(batch_rows, len(batch) * longest + length + MAX_PADDING_ROWS):
            yield batch
            batch, longest = [], 0
        batch.append((name, rows))
        longest = max(longest, length)
        # Not left waiting for the next, so that two long recordings are not read ahead.
        if len(batch) == MAX_RECORDINGS or (len(batch) + 1) * longest > batch_rows:
            yield batch
            batch, longest = [], 0
    if batch:
        yield batch
