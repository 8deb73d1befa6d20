"""Choosing validation recordings. A random tenth of THUMOS'14 would lack six of its twenty classes."""

import hashlib
import re
from collections.abc import Sequence

import numpy as np

VALIDATION_SHARE = 0.15
# A draw by name is not balanced, so it takes more.
DRAWN_SHARE, MAX_SHARE = 0.2, 1 / 3
_SIZE_WEIGHT = 4
_MAX_ROUNDS = 200


def choose_stable_validation(
    class_rows: np.ndarray, units: Sequence[str], earlier: Sequence[str | None] = ()
) -> np.ndarray:
    """As `choose_validation`, for a collection that will grow. `units` has each one's group, or its name.

    Units are taken in the order of their names, and each is decided by its own name and those before it, so that
    later recordings move none. It is held out if a digest of its name says so, or if it brings a class that
    validation lacks; but never before its classes have been seen in training, or past a third of the units so far.
    `earlier` has the split that each recording had before, if any. Such units come first and stay, unless training
    would lose a class or validation would be empty.
    """
    members: dict[str, list[int]] = {}
    for index, unit in enumerate(units):
        members.setdefault(unit, []).append(index)
    held_out, count = np.zeros(len(units), bool), 0
    trained, validated = np.zeros((2, class_rows.shape[1]), bool)
    was_in = {unit: {earlier[index] for index in own if earlier} for unit, own in members.items()}
    # A unit with a recording that was trained on is not held out.
    stays = {unit: "train" not in own for unit, own in was_in.items() if own & {"train", "validation"}}
    order = sorted(members, key=lambda unit: (unit not in stays, stays.get(unit, False), in_counting_order(unit)))
    for place, unit in enumerate(order):
        classes = class_rows[members[unit]].any(axis=0)
        drawn = int.from_bytes(hashlib.sha256(unit.encode()).digest()[:4]) < DRAWN_SHARE * 2**32
        has_room = count + 1 <= max(1, MAX_SHARE * (place + 1))
        wanted = stays.get(unit, has_room and (drawn or not validated[classes].all()))
        if wanted and classes.any() and trained[classes].all():
            held_out[members[unit]], count = True, count + 1
            validated |= classes
        else:
            trained |= classes
    return held_out if count or not stays else choose_stable_validation(class_rows, units)


def in_counting_order(name: str) -> tuple[str, str]:
    """So that rat10 comes after rat9."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name.casefold()), name


def choose_validation(class_rows: np.ndarray, rows: np.ndarray, groups: Sequence[str | None]) -> np.ndarray:
    """Which training recordings to hold out, as a mask, given their active rows per class [recordings, classes].

    Whole groups are added greedily, so that every class is present and has about the same share of its rows held
    out. No class loses its last training recording, so the mask can be empty.
    """
    units: dict[str | int, int] = {}
    unit_of = np.array([units.setdefault(group or index, len(units)) for index, group in enumerate(groups)])
    class_rows = class_rows[:, class_rows.any(axis=0)]
    shares = np.zeros((len(units), class_rows.shape[1]), np.float32)
    np.add.at(shares, unit_of, (class_rows / class_rows.sum(axis=0)).astype(np.float32))
    sizes = np.bincount(unit_of, rows) / rows.sum()
    present = shares > 0

    chosen = np.zeros(len(units), bool)
    wanted = max(1, round(VALIDATION_SHARE * len(units))) if len(units) > 1 and present.any() else 0
    # Many units are taken several at a time, which keeps the work in proportion to their number.
    per_round = -(-wanted // _MAX_ROUNDS)
    left = present.sum(axis=0)
    while chosen.sum() < wanted:
        free = np.flatnonzero(~chosen & present.any(axis=1) & ~present[:, left == 1].any(axis=1))
        if not free.size:
            break
        target = VALIDATION_SHARE * (chosen.sum() + 1) / wanted
        held = shares[chosen].sum(axis=0) + shares[free]
        cost = (np.abs(held - target) + (held == 0)).mean(axis=1)
        cost += _SIZE_WEIGHT * np.abs(sizes[chosen].sum() + sizes[free] - target)
        for unit in free[np.argsort(cost, kind="stable")[: min(per_round, wanted - chosen.sum())]]:
            if (left[present[unit]] > 1).all():
                chosen[unit] = True
                left -= present[unit]
    return chosen[unit_of]
