"""Rates and means over independent units, with their 95% intervals."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist, fmean, pvariance

import numpy as np

Z_95 = NormalDist().inv_cdf(0.975)
RESAMPLES = 10_000
FEW_UNITS = 20
"""With fewer units than this on either side, a bootstrap is too narrow and is widened to Wilson's limits."""

Interval = tuple[float, float]


@lru_cache(maxsize=4096)
def wilson(share: float, n: float) -> Interval:
    # Imported on use, as everywhere below the analysis: it takes a second to load.
    from statsmodels.stats.proportion import proportion_confint

    low, high = proportion_confint(share * n, n, method="wilson")
    return (0.0 if share == 0 else float(low)), (1.0 if share == 1 else float(high))


def bootstrap(values: Sequence[float]) -> Interval | None:
    """Seeded percentile interval for the mean; None when the values do not vary."""
    distinct, counts = np.unique(np.round(values, 12), return_counts=True)
    if len(distinct) < 2:
        return None
    # Drawing counts of the distinct values equals resampling, and ignores the units' order.
    generator = np.random.default_rng(0)
    means = [
        generator.multinomial(len(values), counts / len(values), RESAMPLES // 20) @ distinct / len(values)
        for _ in range(20)
    ]
    low, high = np.quantile(np.concatenate(means), [0.025, 0.975])
    return float(low), float(high)


def unit_means(values: Iterable[tuple[str, float | None]]) -> dict[str, float]:
    """Each unit's mean over its known values. Units with none are left out."""
    by_unit: defaultdict[str, list[float]] = defaultdict(list)
    for unit, value in values:
        if value is not None:
            by_unit[unit].append(value)
    return {unit: fmean(known) for unit, known in by_unit.items()}


def mean_over_units(values: Iterable[tuple[str, float | None]]) -> float | None:
    means = unit_means(values)
    return fmean(means.values()) if means else None


@dataclass(frozen=True)
class Rate:
    value: float | None
    ci: Interval | None
    bounds: Interval | None
    """The rate if every unknown went one way, and if every one went the other."""
    n: int
    """Units with a known event."""
    method: str | None


def rate(events: Sequence[tuple[str, bool | None]]) -> Rate:
    """The share of true events. Each comes with its unit, and is None when unknown."""
    least = mean_over_units((unit, event is True) for unit, event in events)
    most = mean_over_units((unit, event is not False) for unit, event in events)
    bounds = None if least is None or most is None else (least, most)
    means = list(unit_means(events).values())
    if not means:
        return Rate(None, None, bounds, 0, None)
    value = fmean(means)
    clustered = len({unit for unit, _ in events}) < len(events)
    # When all units agree a bootstrap has no width, which would claim certainty: Wilson stands in.
    if not clustered or (interval := bootstrap(means)) is None:
        return Rate(value, wilson(value, len(means)), bounds, len(means), "wilson")
    if min(sum(mean > 0 for mean in means), sum(mean < 1 for mean in means)) < FEW_UNITS:
        # As many independent yes-or-no events as would make the mean vary this much.
        effective = len(means) * value * (1 - value) / pvariance(means)
        low, high = wilson(value, min(effective, len(events)))
        interval = min(interval[0], low), max(interval[1], high)
    return Rate(value, interval, bounds, len(means), "bootstrap")
