"""Which files of shards go to the Hub. Paths, raters' names and the user's further columns stay at home."""

from ssm_hf.errors import InputError
from ssm_hf.hub.contents import Contents, present, refuse_local_paths, require_inside
from ssm_hf.processing.saved_rows import times_file, tracks_file
from ssm_hf.shards.card import CARD
from ssm_hf.shards.for_datasets import LISTING, is_withdrawn
from ssm_hf.shards.label_table import LABELS, as_file, without_names
from ssm_hf.shards.old_formats import RATERS
from ssm_hf.shards.store import MANIFEST, SEGMENTS, Shards

# Left from an earlier upload, these would be read as part of a new one.
SHARED_PATTERNS = ["data/*.arrow", "times/*.npz", "tracks/*.npz", SEGMENTS, LABELS, LISTING, RATERS]


def shared_contents(shards: Shards, with_tracks: bool) -> Contents:
    folder, keys = shards.path, [each.key for each in shards.recordings if each.key]
    if is_withdrawn(folder):
        raise InputError(
            f"{folder}: a change to its labels is unfinished. Close the labeller, or prepare it again with --overwrite."
        )
    texts = present(folder, [CARD, MANIFEST, LISTING, RATERS])
    refuse_local_paths(folder, texts)
    rows = [file for each in shards.recordings for file in each.files]
    needed = [*rows, *map(times_file, keys), *([] if shards.segments is None else [SEGMENTS])]
    optional = present(folder, [LABELS, *map(tracks_file, keys if with_tracks else ())])
    files = tuple(dict.fromkeys([*texts, *require_inside(folder, [*needed, *optional])]))
    return Contents("dataset", files, rewritten={LABELS: as_file(without_names(shards.lines))})
