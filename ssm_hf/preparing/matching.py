"""Which recording each name in a table means. Whatever finds no partner is named in the notes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path, PureWindowsPath

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.folders import recording_name
from ssm_hf.formats.splits import Placement, read_splits


def file_name(written: str) -> str:
    """A name without its folders, whichever system's slashes they have."""
    return PureWindowsPath(written).name or written


def match_names(written: Iterable[str], recordings: Collection[str], source: object) -> dict[str, str]:
    """The recording of each name that has one. Folders, suffixes, case and leading zeros need not agree."""
    matches: dict[str, str] = {}
    names = list(dict.fromkeys(written))
    # A looser rule only pairs what the stricter ones left over, so `7` is not `007` where the table has both.
    for keys in ((str, _bare, _folded), (_loose,)):
        free = set(recordings) - set(matches.values())
        for key in keys:
            matches |= _match_by(key, [name for name in names if name not in matches], free, source)

    folders: dict[str, str] = {}
    for name, recording in matches.items():
        if name != file_name(name):
            other = folders.setdefault(recording, name)
            if PureWindowsPath(other).parent != PureWindowsPath(name).parent:
                raise InputError(
                    f"{source}: {quote(other)} and {quote(name)} would both be the recording {quote(recording)}. "
                    "Give every recording its own name, or write it one way."
                )
    return matches


def match_splits(splits: Path, videos: Collection[str]) -> tuple[dict[str, Placement], list[str]]:
    """The place of each video that the table at `splits` lists, and the names in it that match no video."""
    listed = read_splits(splits)
    matches = match_names(listed, videos, splits)
    if not matches:
        raise InputError(f"{splits}: names {some(listed, 4)}, but the videos are {some(videos, 4)}. Rename either.")
    places: dict[str, Placement] = {}
    for name, video in matches.items():
        if places.setdefault(video, listed[name]) != listed[name]:
            raise InputError(f"{splits}: {quote(video)} is in two splits or groups. Keep one of its rows.")
    return places, [file_name(name) for name in listed if name not in matches]


def _match_by(key: Callable[[str], str], names: list[str], recordings: set[str], source: object) -> dict[str, str]:
    partners = defaultdict(list)
    for recording in sorted(recordings):
        partners[key(recording)].append(recording)
    found = {name: partners[key(name)] for name in names}
    for name, candidates in found.items():
        if len(candidates) > 1:
            raise InputError(f"{source}: {quote(name)} could be any of {some(candidates)}. Write the name in full.")
    return {name: candidates[0] for name, candidates in found.items() if candidates}


def _bare(name: str) -> str:
    return unicodedata.normalize("NFC", recording_name(file_name(name)))


def _folded(name: str) -> str:
    return " ".join(_bare(name).casefold().split())


def _loose(name: str) -> str:
    """Without what a label file adds to its video's name, and as a spreadsheet leaves a name that is a number."""
    name = re.sub(r"[ _.-](labels?|annotations?|events|bouts|boris|targets)$", "", _folded(name))
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", name)
