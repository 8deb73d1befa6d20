"""The measures and tests once more, frame by frame and one at a time, with nothing from the package."""

import numpy as np
import pandas as pd
from scipy import stats


class Frames:
    """One recording. `active` and `scored` hold a bool for each frame, by label."""

    def __init__(self, lines, labels, fps, seconds=None):
        self.fps, self.count = fps, round(fps * (seconds or lines["end"].max()))

        def mask(label):
            frames = np.zeros(self.count, bool)
            for line in lines[lines["label"] == label].itertuples():
                frames[round(line.start * fps) : round(line.end * fps)] = True
            return frames

        self.scored = ~mask("unscored")
        self.active = {label: mask(label) & self.scored for label in labels}

    def starts(self, label):
        on = self.active[label]
        return [i for i in np.flatnonzero(on) if i == 0 or not on[i - 1]]

    def bouts(self, label):
        return sum(self.scored[i - 1] or not self.scored[:i].any() for i in self.starts(label))

    def latency(self, label):
        """The seconds waited, whether a bout came, and the seconds for which one could have."""
        watched, unscored, waited = 0, 0, None
        for scored, active in zip(self.scored, self.active[label], strict=True):
            unscored = 0 if scored or not watched else unscored + 1
            if unscored > 30 * self.fps:
                break
            waited = watched if active and waited is None else waited
            watched += scored
        return (watched if waited is None else waited) / self.fps, waited is not None, watched / self.fps

    def transitions(self, label):
        starts, counts = {name: set(self.starts(name)) for name in self.active}, dict.fromkeys(self.active, 0.0)
        for start in starts[label]:
            for frame in range(start + 1, self.count):
                following = [name for name in starts if frame in starts[name]]
                for name in following:
                    counts[name] += 1 / len(following)
                if following or not self.scored[frame]:
                    break
        return counts

    def between(self, label, start, end):
        """The active and the scored frames."""
        inside = np.diff(np.clip(np.arange(self.count + 1), start * self.fps, end * self.fps))
        return np.array([inside @ self.active[label], inside @ self.scored])


def divided(part, whole):
    return part / whole if whole > 1e-9 else np.nan


def measures(recordings, label, trend_seconds):
    """All but the latency, of one animal's recordings together, by (measure, next)."""
    time, scored = sum(each.between(label, 0, np.inf) / each.fps for each in recordings)
    bouts, counts = (
        sum(each.bouts(label) for each in recordings),
        pd.DataFrame(e.transitions(label) for e in recordings),
    )
    halves = (0, trend_seconds / 2), (trend_seconds / 2, trend_seconds)
    earlier, later = (divided(*sum(each.between(label, *half) for each in recordings)) for half in halves)
    return {
        ("share", ""): divided(time, scored),
        ("bouts_per_minute", ""): divided(60 * bouts, scored),
        ("bout_seconds", ""): divided(time, bouts),
        ("trend", ""): later - earlier,
        **{("transition", name): divided(count, counts.sum().sum()) for name, count in counts.sum().items()},
    }


def pseudo_values(seconds, seen, limit):
    def area(keep):
        curve = stats.ecdf(stats.CensoredData.right_censored(seconds[keep], ~seen[keep])).sf
        edges = np.unique(np.minimum(np.r_[0, seconds, limit], limit))
        return np.diff(edges) @ curve.evaluate(edges[:-1])

    every = np.arange(len(seconds))
    return [len(every) * area(every) - (len(every) - 1) * area(every != each) for each in every]


def t_test(values, reference):
    """The difference's standard error and degrees of freedom, from two series by unit."""
    both, (n, m) = values.index.intersection(reference.index), (len(values), len(reference))
    if len(both) == n == m:
        return stats.sem(values - reference), stats.ttest_rel(values[both], reference[both]).df
    welch, student = (stats.ttest_ind_from_stats(1, values.std(), n, 0, reference.std(), m, same) for same in (0, 1))
    variance, df = min(welch.statistic, student.statistic) ** -2, stats.ttest_ind(values, reference, equal_var=False).df
    if len(both) >= 3:
        variance -= 2 * values[both].corr(reference[both]) * values.std() * reference.std() * len(both) / (n * m)
        df = len(both) - 1 + (df - len(both) + 1) / (n + m) * (n + m - 2 * len(both))
    return np.sqrt(variance), df


def expected(lines, conditions, labels, fps):
    """Animals' values, means and differences. `conditions` has video, condition, animal, unit and perhaps seconds."""
    frames = {
        line.video: Frames(lines[lines["video"] == line.video], labels, fps, getattr(line, "seconds", None))
        for line in conditions.itertuples()
    }
    arms = conditions["condition"]
    trend_seconds = conditions["video"].map(lambda name: frames[name].count / fps).groupby(arms).median().min()
    found = []
    for label in labels:
        waits = pd.DataFrame([frames[name].latency(label) for name in conditions["video"]], conditions.index)
        limit = waits[2].groupby(arms).median().min()
        for _, own in waits.groupby(arms):
            waits.loc[own.index, "pseudo"] = pseudo_values(own[0].to_numpy(), own[1].to_numpy(), limit)
        for key, own in conditions.groupby(["condition", "unit", "animal"]):
            values = measures([frames[name] for name in own["video"]], label, trend_seconds)
            found += [(*key, label, *name, value, value) for name, value in values.items()]
            wait = waits.loc[own.index]
            found.append((*key, label, "latency_seconds", "", wait[0].mean(), wait["pseudo"].mean()))
    keys = ["label", "measure", "next"]
    animals = pd.DataFrame(found, columns=["condition", "unit", "animal", *keys, "shown", "tested"])
    means, differences = [], []
    for key, own in animals.groupby(keys):
        units = {
            name: own[own["condition"] == name].groupby("unit")["tested"].mean().dropna() for name in arms.unique()
        }
        for at, (name, values) in enumerate(units.items()):
            varies = len(values) >= 5 and values.std() > 1e-9
            ends = stats.ttest_1samp(values, 0).confidence_interval() if varies else (np.nan, np.nan)
            means.append((*key, name, len(values), values.mean(), values.std(), *ends))
            differences += [(*key, name, other, *_compared(values, units[other])) for other in list(units)[:at]]
    names = ["condition", "reference", "difference", "difference_low", "difference_high", "g", "g_low", "t", "df", "p"]
    differences = pd.DataFrame(differences, columns=[*keys, *names])
    tests = differences["p"].dropna()
    differences["p_holm"] = tests.map(lambda p: min(1, max(q * (tests >= q).sum() for q in tests[tests <= p])))
    means = pd.DataFrame(means, columns=[*keys, "condition", "units", "mean", "sd", "mean_low", "mean_high"])
    return animals, means, differences


def _compared(values, reference):
    difference, (n, m) = values.mean() - reference.mean(), (len(values), len(reference))
    if min(n, m) < 5 or values.std() + reference.std() < 1e-9:
        return difference, *[np.nan] * 7
    error, df = t_test(values, reference)
    distinct = len(values.index.union(reference.index))
    sd_df = distinct - (2 if distinct == n + m else 1)
    scale = (1 - 3 / (4 * sd_df - 1)) / np.sqrt(((n - 1) * values.var() + (m - 1) * reference.var()) / (n + m - 2))
    g_low, _ = stats.t.interval(0.95, df, scale * difference, scale * np.sqrt(error**2 + difference**2 / (2 * sd_df)))
    p = 2 * stats.t.sf(abs(difference) / error, df)
    return (
        difference,
        *stats.t.interval(0.95, df, difference, error),
        scale * difference,
        g_low,
        difference / error,
        df,
        p,
    )
