"""Annotations of a whole rack, whose column of subjects says which cage each is about."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from ssm_hf.errors import quote, some
from ssm_hf.formats.annotations.segment import NO_SUBJECT, Labelling, label_key
from ssm_hf.preparing.matching import match_labellings
from ssm_hf.processing.crops import cage_name


def by_cage(
    labellings: Sequence[Labelling], recordings: Collection[str], cages: Sequence[str], source: object
) -> tuple[Labelling, ...]:
    """The labellings as they would be had they named each cage's recording. Others stay as they are."""
    if not any(cages):
        return tuple(labellings)
    named = match_labellings(labellings, recordings, source)
    ending = f"_{cages[0]}"
    videos = [name.removesuffix(ending) for name in recordings if name.endswith(ending)]
    racks = {name: rack for name, rack in match_labellings(labellings, videos, source).items() if name not in named}
    known = {label_key(cage): cage for cage in cages}
    return tuple(part for labelling in labellings for part in _parts(labelling, racks, known))


def _parts(labelling: Labelling, racks: Mapping[str, str], cages: Mapping[str, str]) -> Iterator[Labelling]:
    subjects = {label_key(s.subject): s.subject for s in labelling.segments if s.subject not in ("", NO_SUBJECT)}
    if racks.keys().isdisjoint(labelling.playlist.recordings) or cages.keys().isdisjoint(subjects):
        yield labelling
        return
    for segment in labelling.segments:
        if segment.is_action and label_key(segment.subject) not in subjects:
            raise segment.error(f"{quote(segment.label)} is in no cage. Give it a subject: {some(cages.values())}.")
    for key, subject in subjects.items():
        # A subject that is no cage gets a name that no recording has, and so is reported as left out.
        names = {
            name: cage_name(racks.get(name, name), cages.get(key, subject)) for name in labelling.playlist.recordings
        }
        own = (s for s in labelling.segments if label_key(s.subject) == key or label_key(s.subject) not in subjects)
        # A cage's name is a place in the picture, which does not say that two videos show the same animals.
        segments = tuple(replace(s, recording=names[s.recording], subject="") for s in own)
        playlist = replace(labelling.playlist, recordings=tuple(names[name] for name in labelling.playlist.recordings))
        yield replace(labelling, playlist=playlist, segments=segments, subjects=frozenset(), names_recording=True)
