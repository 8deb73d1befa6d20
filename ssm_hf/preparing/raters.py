"""Whose annotations count, where a recording has several. Two raters' are added up only if the user says so."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import Labelling, label_key
from ssm_hf.formats.tables.table import name_key
from ssm_hf.shards.store import Notes


@dataclass(frozen=True, eq=False)
class NamedLabelling:
    """A labelling of one recording, under the name that --rater knows it by."""

    name: str
    labelling: Labelling


@dataclass(frozen=True)
class Choice:
    chosen: list[Labelling]
    others: list[NamedLabelling]


def choose_raters(labellings: Mapping[str, Sequence[Labelling]], rater: str | None, notes: Notes) -> dict[str, Choice]:
    """For each recording that has any, the labellings to learn from.

    `rater` is a name; or "A,B" for B wherever A did not score; or "A+B" for both together. A table that nobody
    contests is kept beside them, unless it is by another rater.
    """
    named = {recording: _named(recording, _without_copies(own)) for recording, own in labellings.items()}
    rivals = {each.name for own in named.values() for pair in _rival_pairs(own) for each in pair}
    wishes = _wishes(rater, [each for own in named.values() for each in own]) if rater else []
    choices = {}
    for recording, own in named.items():
        wished = next(filter(any, ([_called(name, own) for name in wish] for wish in wishes)), [])
        neutral = [each for each in own if not (rater and (each.labelling.rater or each.name in rivals))]
        for pair in _rival_pairs(neutral) + [pair for called in wished for pair in _rival_pairs(called)]:
            raise _several(recording, pair, own)
        chosen = [each for each in own if each in neutral or any(each in called for called in wished)]
        if chosen:
            choices[recording] = Choice(
                [each.labelling for each in chosen], [each for each in own if each not in chosen]
            )
    if unchosen := sorted(set(labellings) - set(choices)):
        notes.add(
            f"Kept without labels, since only other raters scored them: {some(unchosen)}. --rater A,B takes them too."
        )
    if joined := [recording for recording, choice in choices.items() if len({s.origin for s in choice.chosen}) > 1]:
        notes.add(f"Joined several tables, observations or tiers for each of: {some(joined)}.")
    return choices


def _several(
    recording: str, pair: tuple[NamedLabelling, NamedLabelling], named: Sequence[NamedLabelling]
) -> InputError:
    first, second = pair
    sources = " and ".join(dict.fromkeys(each.labelling.source for each in pair))
    return InputError(
        f"{sources}: {quote(recording)} was scored more than once, by {some(quote(o.name) for o in named)}, and two "
        f"opinions are not added up. Choose with --rater {quote(first.name)}. If they are parts of one opinion, join "
        f"them with --rater {quote(f'{first.name}+{second.name}')}."
    )


def _rival_pairs(named: Sequence[NamedLabelling]) -> list[tuple[NamedLabelling, NamedLabelling]]:
    return [(a, b) for a, b in combinations(named, 2) if not _complement(a.labelling, b.labelling)]


def _complement(a: Labelling, b: Labelling) -> bool:
    """Whether they are plainly about different things: other subjects, other behaviours or other stretches."""
    if a.origin == b.origin:
        return True
    if label_key(a.rater) != label_key(b.rater):
        return False
    subjects = [frozenset(map(label_key, each.subjects)) for each in (a, b)]
    if any(x and y and x.isdisjoint(y) for x, y in (subjects, (a.topics, b.topics))):
        return True
    if a.coverage != "bouts" or b.coverage != "bouts":
        return False
    spans = [{(s.start, s.end, s.label) for s in each.segments} for each in (a, b)]
    return not any(x[0] < y[1] and y[0] < x[1] for x in spans[0] - spans[1] for y in spans[1] - spans[0])


def _without_copies(labellings: Sequence[Labelling]) -> list[Labelling]:
    """A table that was saved twice, say as CSV and as a workbook, counts once."""
    if len(labellings) == 1:
        return list(labellings)
    by_content: dict[object, Labelling] = {}
    for each in labellings:
        bouts = frozenset((s.start, s.end, s.label, s.subject, s.scored) for s in each.segments)
        place = each.place.rpartition(".")[0]
        by_content.setdefault((place, each.playlist, each.rater, each.part, each.coverage, bouts), each)
    return list(by_content.values())


def _named(recording: str, labellings: Sequence[Labelling]) -> list[NamedLabelling]:
    named = [NamedLabelling(each.rater or _own_words(recording, each) or recording, each) for each in labellings]
    alike = {each for a, b in _rival_pairs(named) if _key(a.name) == _key(b.name) for each in (a, b)}
    return [replace(each, name=_full_name(each.labelling)) if each in alike else each for each in named]


def _full_name(labelling: Labelling) -> str:
    return " ".join(filter(None, (labelling.rater, labelling.place, labelling.part))) or "unnamed"


def _own_words(recording: str, labelling: Labelling) -> str:
    """What a file's or observation's name says beside the recording and the behaviour: "ann" for ann/m1_groom.csv."""
    pieces = (*re.sub(r"(?i)\.(csv|tsv|txt|xlsx)(\.gz)?\b", "", labelling.place).split("/"), labelling.part)
    words = [
        word for piece in pieces for word in f" {name_key(piece)} ".replace(f" {name_key(recording)} ", " ", 1).split()
    ]
    return " ".join(word for word in dict.fromkeys(words) if word not in labelling.topics)


def _key(name: str) -> str:
    return label_key(name_key(name))


def _called(name: str, named: Sequence[NamedLabelling]) -> list[NamedLabelling]:
    """Those with this name or, failing any, those that have it as words in their file's or observation's name."""
    exact = [each for each in named if _key(name) in (_key(each.name), _key(each.labelling.rater) or None)]
    unnamed = (each for each in named if not each.labelling.rater)
    return exact or [each for each in unnamed if f" {name_key(name)} " in f" {name_key(_full_name(each.labelling))} "]


def _wishes(rater: str, named: Sequence[NamedLabelling]) -> list[list[str]]:
    """The names to join, in order of preference."""
    if any(rater == each.name for each in named):
        return [[rater]]
    wishes = [wish.split("+") for wish in rater.split(",")]
    for name in (name for wish in wishes for name in wish if not _called(name, named)):
        known = some(map(quote, dict.fromkeys(each.name for each in named)))
        raise InputError(
            f"--rater {quote(name)}: the annotations are by {known}. "
            "If a column names the raters, give it with --column rater=NAME."
        )
    return wishes
