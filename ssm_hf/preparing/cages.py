"""Annotations of a whole rack, whose column of subjects says which cage each is about."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from ssm_hf.errors import quote, some
from ssm_hf.formats.annotations.segment import NO_SUBJECT, Scoring, label_key
from ssm_hf.preparing.matching import match_scorings
from ssm_hf.processing.crops import cage_name


def by_cage(
    scorings: Sequence[Scoring], recordings: Collection[str], cages: Sequence[str], source: object
) -> tuple[Scoring, ...]:
    """The scorings as they would be had they named each cage's recording. Others stay as they are."""
    if not any(cages):
        return tuple(scorings)
    named = match_scorings(scorings, recordings, source)
    ending = f"_{cages[0]}"
    videos = [name.removesuffix(ending) for name in recordings if name.endswith(ending)]
    racks = {name: rack for name, rack in match_scorings(scorings, videos, source).items() if name not in named}
    known = {label_key(cage): cage for cage in cages}
    return tuple(part for scoring in scorings for part in _parts(scoring, racks, known))


def _parts(scoring: Scoring, racks: Mapping[str, str], cages: Mapping[str, str]) -> Iterator[Scoring]:
    subjects = {label_key(s.subject): s.subject for s in scoring.segments if s.subject not in ("", NO_SUBJECT)}
    if racks.keys().isdisjoint(scoring.playlist.videos) or cages.keys().isdisjoint(subjects):
        yield scoring
        return
    for segment in scoring.segments:
        if segment.is_action and label_key(segment.subject) not in subjects:
            raise segment.error(f"{quote(segment.label)} is in no cage. Give it a subject: {some(cages.values())}.")
    for key, subject in subjects.items():
        # A subject that is no cage gets a name that no recording has, and so is reported as left out.
        names = {name: cage_name(racks.get(name, name), cages.get(key, subject)) for name in scoring.playlist.videos}
        own = (s for s in scoring.segments if label_key(s.subject) == key or label_key(s.subject) not in subjects)
        # A cage's name is a place in the picture, which does not say that two videos show the same animals.
        segments = tuple(replace(s, video=names[s.video], subject="") for s in own)
        playlist = replace(scoring.playlist, videos=tuple(names[name] for name in scoring.playlist.videos))
        yield replace(scoring, playlist=playlist, segments=segments, subjects=frozenset(), names_video=True)
