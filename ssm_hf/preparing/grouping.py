"""Each video's split and group. Videos that share an animal or a group, or are copies, stay in one split."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import NO_SUBJECT, Labelling
from ssm_hf.formats.splits import ANIMAL, NAME_THE_GROUPS, Bond, Placement
from ssm_hf.preparing.matching import match_splits
from ssm_hf.preparing.source import Collection, Source
from ssm_hf.shards.store import Video
from ssm_hf.shards.ties import tied_together
from ssm_hf.shards.writer import LabelledVideo

logger = logging.getLogger(__name__)

Bonds = Mapping[str, frozenset[Bond]]


def annotated_animals(labellings: Mapping[str, Sequence[Labelling]]) -> Bonds:
    """The subjects of each recording. None if they tie all together, as the roles "resident" and "intruder" do."""
    subjects = {name: {s for each in own for s in each.subjects} - {NO_SUBJECT} for name, own in labellings.items()}
    bonds = {name: frozenset(Bond.of(ANIMAL, each) for each in own) for name, own in subjects.items() if own}
    return bonds if len(tied_together(bonds)) > 1 else {}


def placed(collection: Collection, source: Source) -> Collection:
    """A video takes the split that --splits gives it or its group, and else stays where the layout has it."""
    old, path, notes = {video.name: video for video in collection.videos}, source.options.splits, source.notes
    places, unknown = _listed(source, old)
    bonds = {name: places.get(name, Placement()).bonds | own for name, own in _own_bonds(collection).items()}
    kinds = sorted({bond.kind for place in places.values() for bond in place.bonds})
    if kinds:
        logger.info("%s: recordings of one %s stay in one split.", path, " or ".join(kinds))
    is_guess = set(kinds) - {ANIMAL} and not source.options.columns_of("group")
    doubt = f" If that column is only a fact about them, {NAME_THE_GROUPS}." if is_guess else ""
    groups, videos = tied_together(bonds), dict(old)
    for members, group in zip(groups, _group_names(groups, bonds), strict=True):
        stated = {name: split for name in members if (split := places.get(name, Placement()).split)}
        if len(set(stated.values())) > 1:
            raise InputError(f"{path}: {_division(stated, members, bonds)}. Keep it in one split.{doubt}")
        for name in members:
            videos[name] = replace(old[name], split=next(iter(stated.values()), old[name].split), group=group)
    _require_undivided(groups, videos, bonds, source, doubt)
    if path is not None:
        if unknown:
            notes.add(f"Listed in {path.name}, but without a labelled recording: {some(unknown, len(unknown))}.")
        if unlisted := [name for name, video in videos.items() if name not in places and video.split == "train"]:
            notes.add(f"Not listed in {path.name}, so used for training: {some(unlisted, len(unlisted))}.")
        moved = [name for name in old if videos[name].split != old[name].split]
        if moved and any(video.split != "train" for video in old.values()):
            notes.add(f"{path.name} moves {len(moved)} videos out of the layout's own split: {some(moved)}.")
    return replace(collection, videos=list(videos.values()))


def _own_bonds(collection: Collection) -> Bonds:
    """What ties videos together whatever --splits says."""
    copies = defaultdict(list)
    for video in collection.videos:
        copies[video.fingerprint].append(video.name)
    bonds = {}
    for video in collection.videos:
        own, same = set(collection.animals.get(video.name, ())), copies[video.fingerprint]
        if video.group:
            own.add(Bond.of("layout's group", video.group))
        if video.fingerprint and len(same) > 1:
            own.add(Bond("twice-saved recording", video.fingerprint, same[0]))
        bonds[video.name] = frozenset(own)
    return bonds


def require_still_held_out(earlier: Iterable[Video], collection: Collection, source: Source) -> None:
    """Shards that replace others keep their test videos and groups, unless the user says otherwise."""
    videos, options = {video.name: video for video in collection.videos}, source.options
    places, kept = _listed(source, videos)[0], [old for old in earlier if old.name in videos]
    stated = {videos[name].group or name for name, place in places.items() if place.split}
    moved = [old.name for old in kept if old.split == "test" != videos[old.name].split and options.fold is None]
    mend = "Pass the --splits that they were made with, or write to a new folder."
    if moved := [name for name in moved if (videos[name].group or name) not in stated]:
        raise InputError(
            f"--overwrite: the earlier shards test on {some(moved)}, which would now be trained on. {mend}"
        )
    sizes = Counter(old.group for old in kept if old.group)
    if not options.splits and (
        lost := [old.name for old in kept if sizes[old.group or ""] > 1 and not videos[old.name].group]
    ):
        raise InputError(f"--overwrite: the earlier shards give groups to {some(lost)}, which would lose them. {mend}")


def _listed(source: Source, videos: Mapping[str, LabelledVideo]) -> tuple[dict[str, Placement], list[str]]:
    table = source.splits_table
    return match_splits(table.places, videos, source.options.splits) if table else ({}, [])


def _require_undivided(
    groups: Sequence[list[str]], videos: Mapping[str, LabelledVideo], bonds: Bonds, source: Source, doubt: str
) -> None:
    """Only a benchmark's recipe keeps a split that divides a group, since its scores compare with published ones."""
    divided = [members for members in groups if len({videos[name].split for name in members}) > 1]
    if divided and source.options.recipe is None:
        division = _division({name: videos[name].split for name in divided[0]}, divided[0], bonds)
        raise InputError(f"{source.path}: {division}. Give it one split in a table for --splits.{doubt}")
    if divided:
        names = some(videos[members[0]].group for members in divided)
        source.notes.add(f"The published split has these groups on both sides, which flatters scores: {names}.")


def _group_names(groups: Sequence[list[str]], bonds: Bonds) -> list[str | None]:
    firsts = [min((bond for name in members for bond in bonds[name]), default=None) for members in groups]
    counts = Counter(first.name for first in firsts if first)
    return [(b.name if counts[b.name] == 1 else f"{b.kind} {b.name}") if b else None for b in firsts]


def _division(splits: Mapping[str, str], members: Sequence[str], bonds: Bonds) -> str:
    """Says what is in two splits."""
    holders: dict[Bond, dict[str, str]] = defaultdict(dict)
    for name, split in splits.items():
        for bond in sorted(bonds[name]):
            holders[bond].setdefault(split, name)
    direct = [bond for bond, own in holders.items() if len(own) > 1]
    places = holders[direct[0]] if direct else {split: name for name, split in splits.items()}
    where = " and ".join(f"{split} ({name})" for split, name in list(places.items())[:2])
    if not direct:
        return f"the videos {some(members)} share animals or groups, but are in both {where}"
    others = f", and so {'are' if direct[2:] else 'is'} {some(quote(b.name) for b in direct[1:])}" if direct[1:] else ""
    return f"the {direct[0].kind} {quote(direct[0].name)} is in both {where}{others}"
