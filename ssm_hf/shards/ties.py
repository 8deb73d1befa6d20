"""Which recordings must stay on one side of a split, because they share something, even through others."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping


def tied_together(shared: Mapping[str, Collection[Hashable]]) -> list[list[str]]:
    """The sets of names that these things tie together."""
    holders = defaultdict(list)
    for name, own in shared.items():
        for thing in own:
            holders[thing].append(name)
    sets, seen = [], set[str]()
    for first in (name for name in shared if name not in seen):
        members = [first]
        seen.add(first)
        for name in members:
            joined = {other for thing in shared[name] for other in holders.pop(thing, ())} - seen
            seen |= joined
            members += sorted(joined)
        sets.append(members)
    return sets
