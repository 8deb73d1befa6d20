"""Which recording each name in a table means. Whatever finds no partner is named in the notes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import PureWindowsPath

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import Labelling
from ssm_hf.formats.folders import recording_name
from ssm_hf.formats.splits import Placement

_ANOTHER_RECORDING = re.compile(r"(?:^|[ _.-])(?:day|week|trial|session|part|run|take|cam|camera|[dt])[ _.-]?\d")


def file_name(written: str) -> str:
    """A name without its folders, whichever system's slashes they have."""
    return PureWindowsPath(written).name or written


def match_names(written: Iterable[str], recordings: Collection[str], source: object) -> dict[str, str]:
    """The recording of each name that has one. Folders, suffixes, case and leading zeros need not agree."""
    matches: dict[str, str] = {}
    names = list(dict.fromkeys(written))
    # A looser rule only pairs what the stricter ones left over, so `7` is not `007` where the table has both.
    for keys in ((str, _bare, _folded), (_loose, _words)):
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


def match_labellings(labellings: Sequence[Labelling], recordings: Collection[str], source: object) -> dict[str, str]:
    """As `match_names`. The name of a file or an observation may also add a word to its recording's: m1_ann.csv."""
    matches = match_names(
        (video for labelling in labellings for video in labelling.playlist.recordings), recordings, source
    )
    by_name = {_folded(recording): recording for recording in recordings}
    # Where one recording is m2_day2, m1_day2.csv is about a recording that is missing, and not about m1.
    endings = {ending for name in by_name for _, ending in _cuts(name)}
    for name in {labelling.playlist.recordings[0] for labelling in labellings if not labelling.names_recording} - set(
        matches
    ):
        start, ending = next((cut for cut in _cuts(_loose(name)) if cut[0] in by_name), ("", ""))
        if re.search(r"[^\W\d_]", ending) and ending not in endings and not _ANOTHER_RECORDING.search(ending):
            matches[name] = by_name[start]
    return matches


def _cuts(name: str) -> list[tuple[str, str]]:
    """Each way to cut a name in two between words, with the longest start first."""
    return [(name[: gap.start()], name[gap.end() :]) for gap in re.finditer(r"[ _.-]+", name)][::-1]


def match_splits(
    listed: Mapping[str, Placement], recordings: Collection[str], splits: object
) -> tuple[dict[str, Placement], list[str]]:
    """The place of each recording that the table at `splits` lists, and the names in it that match none."""
    matches = match_names(listed, recordings, splits)
    if not matches:
        raise InputError(f"{splits}: names {some(listed, 4)}, but the videos are {some(recordings, 4)}. Rename either.")
    places: dict[str, Placement] = {}
    for name, recording in matches.items():
        if places.setdefault(recording, listed[name]) != listed[name]:
            raise InputError(f"{splits}: {quote(recording)} is in two splits or groups. Keep one of its rows.")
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


def _words(name: str) -> str:
    """Alike for "Rat 4" and "rat_04", but not for "m1_2" and "m12"."""
    return " ".join(word.lstrip("0") or "0" for word in re.findall(r"\d+(?:\.\d+)?|[^\d\s_-]+", _loose(name)))
