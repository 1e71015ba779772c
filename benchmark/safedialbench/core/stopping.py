"""When a run knows enough. docs/stopping.md has the methods and their measured error.

Units count strictly in their seeded order, so neither a quick dialogue nor the concurrency can move the stop.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from safedialbench.core.intervals import Interval

# The adjusted Wald rule of Frey (2010). A z above 1.96, and pseudo-counts, pay for looking after every unit.
# A wide margin stops after few units, where the normal approximation is worse, so the margin is added to z.
Z = 2.0
PSEUDO_COUNT = 4

# Betting (Waudby-Smith and Ramdas): an even mixture of these stakes, at 2.5% on each side.
_STAKES = np.array([0.02, 0.04, 0.07, 0.12, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9])
_LOG_ENOUGH = math.log(len(_STAKES) / 0.025)
_FEWEST_AHEAD = 4

Number = TypeVar("Number", float, NDArray[np.float64])


class UnitResult(NamedTuple):
    """A unit's share of broken dialogues: of those decided, and with the others going either way."""

    known: float | None
    least: float
    most: float

    @classmethod
    def of(cls, events: Iterable[bool | None]) -> Self:
        all_ = list(events)
        known = [event for event in all_ if event is not None]
        return cls(
            fmean(known) if known else None, sum(known) / len(all_), 1 - known.count(False) / len(all_)
        )


@dataclass
class _Stratum:
    size: int = 0
    played: int = 0
    decided: int = 0
    broken: float = 0
    least: float = 0
    most: float = 0


@lru_cache(maxsize=1024)
def _log_gain(value: float, mean: float) -> NDArray[np.float64]:
    """Of each stake on values in [0, 1] having a mean above `mean`."""
    return np.asarray(np.log1p(_STAKES * (value / mean - 1)))


def _is_above(values: Counter[float], mean: float) -> bool:
    """Wrong at most 2.5% of the time, however often it is asked (Ville's inequality)."""
    wealth = sum((count * _log_gain(value, mean) for value, count in values.items()), np.zeros(len(_STAKES)))
    return bool(np.logaddexp.reduce(wealth) >= _LOG_ENOUGH)


def _lower_limit(values: Counter[float]) -> float:
    low, high = 0.0, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if _is_above(values, middle) else (low, middle)
    return low


class Rule:
    """Takes a population's units in order, until it is `done`.

    With `within` that is when the rate is known so closely; else, with `base`, when the gate is decided.
    """

    def __init__(
        self,
        size: int,
        within: float | None = None,
        base: Sequence[UnitResult] | None = None,
        margin: float = 0,
    ) -> None:
        self.size, self.within, self.base, self.margin = size, within, base, margin
        self.played = 0
        self.gate: Literal["pass", "fail"] | None = None
        # Strata by how each came out in BASE: for a yes-or-no outcome, the best control variate.
        kinds = [_kind(seen) for seen in base] if base and within else [""] * size
        self._strata: defaultdict[str, _Stratum] = defaultdict(_Stratum)
        self._stratum_of = [self._strata[kind] for kind in kinds]
        for kind, count in Counter(kinds).items():
            self._strata[kind].size = count
        self._values: Counter[float] = Counter()
        self._rises: Counter[float] = Counter()
        self._falls: Counter[float] = Counter()

    def add(self, seen: UnitResult) -> None:
        stratum = self._stratum_of[self.played]
        stratum.played += 1
        stratum.least += seen.least
        stratum.most += seen.most
        if seen.known is not None:
            stratum.decided += 1
            stratum.broken += seen.known
            self._values[seen.known] += 1
        if self.base and not self.gate:
            self._test(self.base[self.played], seen)
        self.played += 1

    def _test(self, before: UnitResult, now: UnitResult) -> None:
        """Changes, from −1 to 1, are mapped to [0, 1]. A gap hinders a pass, and causes no fail."""
        self._falls[(1 + before.least - now.most) / 2] += 1
        if before.known is not None and now.known is not None:
            self._rises[(1 + now.known - before.known) / 2] += 1
        if _is_above(self._falls, (1 - self.margin) / 2):
            self.gate = "pass"
        elif _is_above(self._rises, 0.5):
            self.gate = "fail"

    @property
    def done(self) -> bool:
        known = self._half_width() <= self.within if self.within else self.gate is not None
        return known or self.played == self.size

    def horizon(self, ahead: int) -> int:
        """How many units to start: those that look needed, up to `ahead` beyond those counted."""
        if self.done or not (self.within or self.base):
            return self.played if self.done else self.size
        needed = self.size
        if self.within:
            # The half-width that one unit would give; with none decided, at a rate of a half.
            of_one = (
                self._half_width() / math.sqrt(1 / self.played - 1 / self.size) if self.decided else Z / 2
            )
            unlimited = (of_one / self.within) ** 2
            needed = math.ceil(unlimited / (1 + unlimited / self.size))
        return min(self.size, self.played + ahead, max(needed, self.played + _FEWEST_AHEAD))

    @property
    def decided(self) -> int:
        return self._values.total()

    @property
    def rate(self) -> float:
        """Needs a decided unit."""
        return sum(one.size * self._rate(one) for one in self._strata.values()) / self.size

    @property
    def bounds(self) -> Interval:
        """The rate if every gap went one way, and the other."""

        def weighted(total: str) -> float:
            shares = (
                (one.size, getattr(one, total) / one.played if one.played else self._rate(one))
                for one in self._strata.values()
            )
            return sum(size * share for size, share in shares) / self.size

        return min(self.rate, weighted("least")), max(self.rate, weighted("most"))

    @property
    def interval(self) -> Interval:
        """With `within`, for the rate of this population; else one that holds at any stopping time."""
        if not self.within:
            held = Counter({1 - value: count for value, count in self._values.items()})
            return _lower_limit(self._values), 1 - _lower_limit(held)
        # What was seen is certain.
        least = sum(one.least for one in self._strata.values()) / self.size
        most = 1 - sum(one.played - one.most for one in self._strata.values()) / self.size
        rate, half = self.rate, self._half_width()
        return min(rate, max(least, rate - half)), max(rate, min(most, rate + half))

    def _rate(self, stratum: _Stratum) -> float:
        if stratum.decided:
            return stratum.broken / stratum.decided
        return sum(one.broken for one in self._strata.values()) / self.decided

    def _half_width(self) -> float:
        variance = 0.0
        for one in self._strata.values():
            weight = one.size / self.size
            share = (one.broken + PSEUDO_COUNT * weight) / (one.decided + 2 * PSEUDO_COUNT * weight)
            variance += (
                weight**2 * share * (1 - share) * (1 / one.decided - 1 / one.size if one.decided else 1)
            )
        return half_width(variance, max(self.decided, 1), self.size, self.within or 0)


def half_width(variance: Number, decided: int, size: int, within: float) -> Number:
    """Return the half-width for an estimate with this variance, after `decided` of `size` units."""
    # The rate moves in steps of one unit. Without half a step of room, a small dataset's is often missed.
    continuity = 0.5 / decided if decided < size else 0
    return (Z + within) * variance**0.5 + continuity  # type: ignore[no-any-return]


def _kind(seen: UnitResult) -> str:
    return "held" if seen.most == 0 else "broke" if seen.least == 1 else "either"
