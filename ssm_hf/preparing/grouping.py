"""Each recording's split and group. Those that share an animal or a group, or are copies, stay in one split."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import NO_SUBJECT, Labelling
from ssm_hf.formats.splits import ANIMAL, NAME_THE_GROUPS, Membership, Placement
from ssm_hf.preparing.matching import match_splits
from ssm_hf.preparing.source import Collection, Source
from ssm_hf.shards.label_table import is_labelled
from ssm_hf.shards.ties import tied_together
from ssm_hf.shards.writer import LabelledRecording

logger = logging.getLogger(__name__)

Memberships = Mapping[str, frozenset[Membership]]


def annotated_animals(labellings: Mapping[str, Sequence[Labelling]]) -> Memberships:
    """The subjects of each recording. None if they tie all together, as the roles "resident" and "intruder" do."""
    subjects = {name: {s for each in own for s in each.subjects} - {NO_SUBJECT} for name, own in labellings.items()}
    memberships = {
        name: frozenset(Membership.of(ANIMAL, each) for each in own) for name, own in subjects.items() if own
    }
    return memberships if len(tied_together(memberships)) > 1 else {}


def placed(collection: Collection, source: Source) -> Collection:
    """A recording takes the split that --splits gives it or its group, and else stays where the layout has it."""
    old, path = {each.name: each for each in collection.recordings}, source.options.splits
    listed, unknown = _listed(source, old)
    places = {name: listed.get(name, Placement()) for name in old}
    memberships = {name: places[name].memberships | own for name, own in _own_memberships(collection).items()}
    if kinds := sorted({each.kind for place in places.values() for each in place.memberships}):
        logger.info("%s: recordings of one %s stay in one split.", path, " or ".join(kinds))
    is_guess = set(kinds) - {ANIMAL} and not source.options.columns_of("group")
    doubt = f" If that column is only a fact about them, {NAME_THE_GROUPS}." if is_guess else ""
    groups, new = tied_together(memberships), dict(old)
    for members, group in zip(groups, _group_names(groups, memberships), strict=True):
        stated = {name: split for name in members if (split := places[name].split)}
        if len(set(stated.values())) > 1:
            raise InputError(f"{path}: {_division(stated, members, memberships)}. Keep it in one split.{doubt}")
        for name in members:
            split = next(iter(stated.values()), old[name].split)
            origin = replace(old[name].origin, columns=places[name].columns)
            new[name] = replace(old[name], split=split, group=group, origin=origin)
    _require_undivided(groups, new, memberships, source, doubt)
    if path is not None:
        notes = source.notes
        if unknown:
            notes.add(f"Listed in {path.name}, but without a recording: {some(unknown, len(unknown))}.")
        others = (each for name, each in new.items() if name not in listed and each.split == "train")
        if unlisted := [each.name for each in others if is_labelled(each.all_lines(collection.description))]:
            notes.add(f"Not listed in {path.name}, so used for training: {some(unlisted, len(unlisted))}.")
        moved = [name for name in old if new[name].split != old[name].split]
        if moved and any(each.split != "train" for each in old.values()):
            notes.add(f"{path.name} moves {len(moved)} videos out of the layout's own split: {some(moved)}.")
    return replace(collection, recordings=list(new.values()))


def _own_memberships(collection: Collection) -> Memberships:
    """What ties recordings together whatever --splits says."""
    copies = defaultdict(list)
    for each in collection.recordings:
        copies[each.fingerprint].append(each.name)
    memberships = {}
    for each in collection.recordings:
        own, same = set(collection.animals.get(each.name, ())), copies[each.fingerprint]
        if each.group:
            own.add(Membership.of("layout's group", each.group))
        if each.fingerprint and len(same) > 1:
            own.add(Membership("twice-saved recording", each.fingerprint, same[0]))
        memberships[each.name] = frozenset(own)
    return memberships


def require_still_held_out(collection: Collection, source: Source) -> None:
    """Shards that replace others keep their test recordings and groups, unless the user says otherwise."""
    recordings, options = {each.name: each for each in collection.recordings}, source.options
    places, kept = _listed(source, recordings)[0], [old for old in source.earlier.recordings if old.name in recordings]
    stated = {recordings[name].group or name for name, place in places.items() if place.split}
    moved = [old.name for old in kept if old.split == "test" != recordings[old.name].split and options.fold is None]
    mend = "Pass the --splits that they were made with, or write to a new folder."
    if moved := [name for name in moved if (recordings[name].group or name) not in stated]:
        raise InputError(
            f"--overwrite: the earlier shards test on {some(moved)}, which would now be trained on. {mend}"
        )
    sizes = Counter(old.group for old in kept if old.group)
    if not options.splits and (
        lost := [old.name for old in kept if sizes[old.group or ""] > 1 and not recordings[old.name].group]
    ):
        raise InputError(f"--overwrite: the earlier shards give groups to {some(lost)}, which would lose them. {mend}")


def _listed(source: Source, recordings: Mapping[str, LabelledRecording]) -> tuple[dict[str, Placement], list[str]]:
    table = source.splits_table
    return match_splits(table.places, recordings, source.options.splits) if table else ({}, [])


def _require_undivided(
    groups: Sequence[list[str]],
    recordings: Mapping[str, LabelledRecording],
    memberships: Memberships,
    source: Source,
    doubt: str,
) -> None:
    """Only a benchmark's recipe keeps a split that divides a group, since its scores compare with published ones."""
    divided = [members for members in groups if len({recordings[name].split for name in members}) > 1]
    if divided and source.options.recipe is None:
        division = _division({name: recordings[name].split for name in divided[0]}, divided[0], memberships)
        raise InputError(f"{source.path}: {division}. Give it one split in a table for --splits.{doubt}")
    if divided:
        names = some(recordings[members[0]].group for members in divided)
        source.notes.add(f"The published split has these groups on both sides, which flatters scores: {names}.")


def _group_names(groups: Sequence[list[str]], memberships: Memberships) -> list[str | None]:
    firsts = [min((each for name in members for each in memberships[name]), default=None) for members in groups]
    counts = Counter(first.name for first in firsts if first)
    return [(b.name if counts[b.name] == 1 else f"{b.kind} {b.name}") if b else None for b in firsts]


def _division(splits: Mapping[str, str], members: Sequence[str], memberships: Memberships) -> str:
    """Says what is in two splits."""
    holders: dict[Membership, dict[str, str]] = defaultdict(dict)
    for name, split in splits.items():
        for each in sorted(memberships[name]):
            holders[each].setdefault(split, name)
    direct = [each for each, own in holders.items() if len(own) > 1]
    places = holders[direct[0]] if direct else {split: name for name, split in splits.items()}
    where = " and ".join(f"{split} ({name})" for split, name in list(places.items())[:2])
    if not direct:
        return f"the videos {some(members)} share animals or groups, but are in both {where}"
    others = f", and so {'are' if direct[2:] else 'is'} {some(quote(b.name) for b in direct[1:])}" if direct[1:] else ""
    return f"the {direct[0].kind} {quote(direct[0].name)} is in both {where}{others}"
