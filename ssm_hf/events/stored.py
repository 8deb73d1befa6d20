"""The rules in a checkpoint's config, whichever release wrote it. No other code knows of the older forms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.events.decoding import BoutRules, log_odds
from ssm_hf.events.rules import EventRules

FORMAT_1_THRESHOLD, FORMAT_1_WAIT_SECONDS = 0.5, 0.2


def read_rules(config: Mapping[str, Any], scores: str = "live") -> tuple[EventRules, BoutRules]:
    """The rules for alarms, and those for the bouts of a finished recording's `scores`: "hindsight" or "live"."""
    description, horizons = Description.from_config(config), len(config["horizon_seconds"])
    events, fitted = config.get("events") or {}, config.get("bout_rules") or {}
    bout_rules = BoutRules.default(description)
    if any(isinstance(entry, Mapping) and "threshold" in entry for entry in map(events.get, description.action_names)):
        rules = _from_format_1(description, horizons, events)
        # A class's one threshold was fitted to its rows, as a bias is.
        bout_rules = replace(bout_rules, biases=bout_rules.biases - log_odds(rules.on[0]))
    else:
        rules = EventRules.stored(description, horizons, events)
    if fitted.get("scores") == scores:
        bout_rules = BoutRules.stored(description, fitted)
    # Rules that were fitted before there was this setting gave live bouts that may overlap.
    exclusive_live = bout_rules.exclusive and (not fitted or bool(fitted.get("exclusive_live")))
    return rules, replace(bout_rules, exclusive_live=exclusive_live)


def _from_format_1(description: Description, horizons: int, events: Mapping[str, Any]) -> EventRules:
    """Format 1 has one threshold for both ways, and waits before each switch."""
    rules = EventRules.default(description, horizons)
    on = np.where(np.isfinite(rules.on), FORMAT_1_THRESHOLD, np.inf)
    on_rows, off_rows = np.full((2, *on.shape), max(1, round(FORMAT_1_WAIT_SECONDS * description.fps)))
    for class_id, name in zip(description.action_classes, description.action_names, strict=True):
        try:
            if entry := events.get(name):
                thresholds = [float(each) for each in (entry["threshold"], *entry["anticipation_thresholds"])]
                on[:, class_id] = np.reshape(thresholds, len(on))
                on_rows[:, class_id], off_rows[:, class_id] = (max(1, int(entry[k])) for k in ("on_rows", "off_rows"))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            needed = f"the numbers threshold, on_rows and off_rows, and {horizons} anticipation_thresholds"
            raise InputError(f"config.json: the events of {name!r} need {needed}.") from error
    only_likeliest = not description.multi_label
    return EventRules(on, on, on_rows, off_rows, rules.bridged_rows, only_likeliest, warns_of_starts=False)
