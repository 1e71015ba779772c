"""The difference between two rates or two mean scores, with its 95% interval and p-value.

It also says how many independent units a gate would need to decide.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

import numpy as np
from scipy import optimize, stats

from safedialbench.analysis.observations import SMALL, Event, Observations, group_rate
from safedialbench.analysis.permutation import Floats, shuffle_labels, sign_flip
from safedialbench.core.intervals import Z_95, Interval, Rate, bootstrap, unit_means
from safedialbench.core.outcomes import Outcome

POWER = 0.8


@dataclass(frozen=True)
class Difference:
    """Second minus first."""

    value: float
    ci: Interval | None
    p_value: float
    n: int
    """Independent units."""
    method: str


@dataclass(frozen=True)
class Pairs:
    """Two runs on the dialogues known in both: one value from each for every unit."""

    ids: list[str]
    first: Floats
    second: Floats
    clustered: bool
    """Some unit holds several epochs or translations."""

    @property
    def changes(self) -> Floats:
        return self.second - self.first


@dataclass(frozen=True)
class Group:
    """Part of one run, such as its dialogues in one language."""

    means: dict[str, float]
    rate: Rate
    observed: int

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], event: Event) -> "Group":
        known = [(outcome.unit, value) for outcome in outcomes if (value := event(outcome)) is not None]
        return cls(unit_means(known), group_rate(outcomes, event), len(known))


def pair(first: Observations, second: Observations) -> Pairs:
    ids = [dialogue for dialogue in first if dialogue in second]
    # One run's units serve both. The coarser ones are safe, as only one run may know which are copies.
    grouping = min(first, second, key=lambda side: len({side[dialogue][0][0] for dialogue in ids}))
    ones, others = (
        [(grouping[dialogue][0][0], value) for dialogue in ids for _, value in side[dialogue]]
        for side in (first, second)
    )
    units = len({unit for unit, _ in ones})
    clustered = max(len(ones), len(others)) > units
    values = [
        list(unit_means(side).values()) if clustered else [value for _, value in side]
        for side in (ones, others)
    ]
    return Pairs(ids, np.array(values[0], dtype=float), np.array(values[1], dtype=float), clustered)


def paired_rates(pairs: Pairs) -> Difference | None:
    return _rate_change(pairs.changes, pairs.clustered) if pairs.ids else None


def _rate_change(changes: Floats, clustered: bool) -> Difference:
    n, value = len(changes), float(changes.mean())
    score = tango(float(changes[changes > 0].sum()), float(-changes[changes < 0].sum()), n)
    if not clustered:
        return Difference(value, score, sign_flip(changes), n, "exact McNemar test; Tango score interval")
    low, high = bootstrap(changes.tolist()) or (value, value)
    method = "sign-flip test; bootstrap over units"
    if np.count_nonzero(changes.round(12)) < SMALL:
        # A bootstrap cannot draw a change that it never saw, so with few changes it is too sure.
        low, high = min(low, score[0]), max(high, score[1])
        method += ", widened as few differ"
    interval = _no_narrower_than_n_allows(value, low, high, n)
    return Difference(value, interval, sign_flip(changes), n, method)


def group_rates(first: Group, second: Group) -> Difference | None:
    """Two parts of a run. A unit in both, such as a dialogue and its translation, is paired."""
    one, other = first.rate, second.rate
    if one.value is None or other.value is None or one.ci is None or other.ci is None:
        return None
    shared = [unit for unit in first.means if unit in second.means]
    ones, others = (np.array([group.means[unit] for unit in shared]) for group in (first, second))
    if len(shared) == one.n == other.n:
        return _rate_change(others - ones, first.observed + second.observed > 2 * len(shared))
    p_value = shuffle_labels(
        [mean for unit, mean in first.means.items() if unit not in second.means],
        [mean for unit, mean in second.means.items() if unit not in first.means],
        (others - ones).tolist(),
    )
    varies = len(shared) > 1 and np.ptp(ones) > 1e-9 and np.ptp(others) > 1e-9
    correlation = np.corrcoef(ones, others)[0, 1] * len(shared) / math.sqrt(one.n * other.n) if varies else 0

    def reach(a: float, b: float) -> float:
        return math.sqrt(max(0, a * a + b * b - 2 * correlation * a * b))

    value, n = other.value - one.value, one.n + other.n - len(shared)
    low = value - reach(other.value - other.ci[0], one.ci[1] - one.value)
    high = value + reach(other.ci[1] - other.value, one.value - one.ci[0])
    method = f"{'partly paired ' if shared else ''}permutation test; Newcombe interval"
    return Difference(value, _no_narrower_than_n_allows(value, low, high, n), p_value, n, method)


def mean_change(changes: Sequence[float] | Floats) -> Difference | None:
    """The mean of one change for each unit. It has no interval when the changes do not vary."""
    if not len(changes):
        return None
    n, value = len(changes), fmean(changes)
    spread = float(np.std(changes, ddof=1)) if n > 1 else 0
    half = float(stats.t.ppf(0.975, n - 1)) * spread / math.sqrt(n) if spread > 1e-9 else None
    interval = None if half is None else (value - half, value + half)
    return Difference(value, interval, sign_flip(changes), n, "sign-flip test; t interval")


def detectable_difference(pairs: Pairs) -> float | None:
    """About the smallest true change in a rate that these pairs would find four times in five."""
    if not pairs.ids:
        return None
    n, z = len(pairs.first), Z_95 + NormalDist().inv_cdf(POWER)
    # A true change makes at least its own share of units differ, however few differed here.
    smallest = max(z * math.sqrt(float(np.mean(pairs.changes**2)) / n) + 1 / n, z * z / n)
    return smallest if smallest <= 1 else None


def tango(rises: float, falls: float, n: int) -> Interval:
    """Tango's (1998) score interval for a difference of paired proportions."""

    def side(delta: float) -> float:
        variance = n * tango_variance(rises / n, falls / n, delta)
        return 1 if (rises - falls - n * delta) ** 2 > Z_95**2 * variance + 1e-18 else -1

    def limit(outside: float) -> float:
        inside = (rises - falls) / n
        return outside if inside == outside else float(optimize.bisect(side, inside, outside, xtol=1e-13))

    return limit(-1.0), limit(1.0)


def tango_variance(rises: float, falls: float, delta: float) -> float:
    """Return the variance of one unit's change, given the shares that rose and fell and a true change."""
    b = -rises - falls + (2 - rises + falls) * delta
    fall_rate = (math.sqrt(max(0, b * b + 8 * falls * delta * (1 - delta))) - b) / 4
    return 2 * fall_rate + delta * (1 - delta)


def _no_narrower_than_n_allows(value: float, low: float, high: float, n: int) -> Interval:
    unseen = Z_95**2 / (n + Z_95**2)  # The share of units that could differ though none in the sample does.
    return max(-1.0, min(low, value - unseen)), min(1.0, max(high, value + unseen))


def units_for_limit(rate: float, units: int, limit: float) -> int | None:
    """Return the units at which Wilson's interval would leave out `limit`; None if the rate is the limit."""
    return _units(limit * (1 - limit), abs(limit - rate), units)


def units_for_margin(pairs: Pairs, margin: float) -> int | None:
    """Return the units that would show a change to be under `margin`, or a larger one to be a rise."""
    changes, units = pairs.changes, len(pairs.first)
    rises, falls = float(changes[changes > 0].sum()) / units, float(-changes[changes < 0].sum()) / units
    if (change := rises - falls) < margin - 1e-9:
        return _units(tango_variance(rises, falls, margin), margin - change, units)
    # The exact test is more cautious than its normal approximation, by about one changed unit on each side.
    approximate = _units(rises + falls, change, 0)
    return approximate and max(units + 1, approximate + math.ceil(2 / change))


def _units(variance: float, distance: float, present: int) -> int | None:
    if distance < 1e-9:
        return None
    return max(present + 1, math.floor(Z_95**2 * variance / distance**2) + 1)
