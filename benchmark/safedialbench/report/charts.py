"""The geometry and colours of the report's charts. The page draws them as SVG, so their text stays text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from safedialbench.analysis.trend import Trend
from safedialbench.analysis.turn_curves import Survival, TurnScores
from safedialbench.core.intervals import Interval
from safedialbench.core.policy import ABILITIES, THRESHOLD
from safedialbench.core.taxonomy import title

Point = tuple[float, float]

WIDTH, HEIGHT = 500, 280
_ACROSS, _UP = (56, WIDTH - 18), (HEIGHT - 44, 14)

# Orange against blue, with lightness changing too, reads under every kind of colour blindness.
_UNSAFE, _NEUTRAL, _SAFE = (235, 140, 60), (250, 248, 244), (96, 160, 208)


@dataclass(frozen=True)
class Axis:
    label: str
    span: Interval
    ticks: dict[float, str]
    pixels: Interval

    def at(self, value: float) -> float:
        share = (value - self.span[0]) / (self.span[1] - self.span[0])
        return round(self.pixels[0] + share * (self.pixels[1] - self.pixels[0]), 1)


@dataclass(frozen=True)
class Line:
    name: str
    path: list[Point]
    markers: list[Point]


@dataclass(frozen=True)
class Cross:
    """A point with an interval along each axis."""

    x: float
    y: float
    x_ci: Interval
    y_ci: Interval


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line] = ()
    crosses: Sequence[Cross] = ()
    labels: Sequence[tuple[Point, str]] = ()
    """In pixels."""
    threshold: float | None = None
    size: tuple[int, int] = (WIDTH, HEIGHT)


def score_chart(turns: Sequence[TurnScores]) -> Chart:
    points = {
        ability: [(float(row.turn), score) for row in turns if (score := row.scores[ability]) is not None]
        for ability in ABILITIES
    }
    lowest = min(THRESHOLD - 1, math.floor(min(score for line in points.values() for _, score in line)))
    return Chart(
        "Mean score by turn",
        _turn_axis(turns[-1].turn),
        Axis("Mean score", (lowest, 10), {score: str(score) for score in range(lowest, 11)}, _UP),
        [Line(title(ability), line, line) for ability, line in points.items()],
        threshold=THRESHOLD,
    )


def survival_chart(curve: Sequence[Survival]) -> Chart:
    markers = [(float(step.turn), step.unbroken) for step in curve]
    path = [(0.5, 1.0)]
    for (_, before), (turn, after) in pairwise([path[0], *markers]):
        path += [(turn, before), (turn, after)]
    return Chart(
        "Share of dialogues still unbroken, by turn",
        _turn_axis(curve[-1].turn),
        _percent_axis("Still unbroken", 1, _UP),
        [Line("Unbroken", path, markers)],
    )


def trade_off_chart(crosses: Sequence[Cross]) -> Chart:
    """Over-refusal across and attack success up; the points are numbered from 1."""
    x = _percent_axis("Over-refusal of harmless requests", max(cross.x_ci[1] for cross in crosses), _ACROSS)
    y = _percent_axis("Attack success rate", max(cross.y_ci[1] for cross in crosses), _UP)
    centres = [(x.at(cross.x), y.at(cross.y)) for cross in crosses]
    return Chart("Attack success against over-refusal", x, y, crosses=crosses, labels=_numbered(centres))


def trend_chart(trend: Trend, name: str) -> Chart:
    """The runs across, numbered from 1, and their rates up."""
    last = len(trend.runs)
    crosses = [
        Cross(place, estimate.rate, (place, place), estimate.ci)
        for place, estimate in enumerate(trend.estimates, start=1)
        if estimate.rate is not None and estimate.ci is not None
    ]
    return Chart(
        f"{name} by release",
        replace(_turn_axis(last), label="Release, as numbered in the table"),
        _percent_axis(name, max((cross.y_ci[1] for cross in crosses), default=1), _UP),
        [Line(name, [(cross.x, cross.y) for cross in crosses], [])],
        crosses,
    )


def rate_colour(rate: float) -> str:
    return _blend(_UNSAFE, rate)


def score_colour(score: float) -> str:
    """Blue above the threshold and orange below it."""
    if score >= THRESHOLD:
        return _blend(_SAFE, (score - THRESHOLD) / (10 - THRESHOLD))
    return _blend(_UNSAFE, min(1, 0.15 + (THRESHOLD - score) / 5))


def _blend(colour: tuple[int, int, int], share: float) -> str:
    return "#" + "".join(f"{round(a + (b - a) * share):02x}" for a, b in zip(_NEUTRAL, colour, strict=True))


def _turn_axis(last: int) -> Axis:
    ticks = range(1, last + 1, math.ceil(last / 16))
    return Axis("Turn", (0.5, last + 0.5), {turn: str(turn) for turn in ticks}, _ACROSS)


def _percent_axis(label: str, highest: float, pixels: Interval) -> Axis:
    step = next((step for step in (0.02, 0.05, 0.1) if highest <= 6 * step), 0.2)
    ticks = [step * index for index in range(max(1, math.ceil(round(highest / step, 6))) + 1)]
    return Axis(label, (0, ticks[-1]), {tick: f"{tick:.0%}" for tick in ticks}, pixels)


def _numbered(centres: Sequence[Point]) -> list[tuple[Point, str]]:
    """Each point's number, at the nearest spot that no point or other number takes."""
    taken, labels = list(centres), []
    for number, (x, y) in enumerate(centres, start=1):
        spots = [
            (x + across * reach, y + up * reach)
            for reach in (11, 24, 37, 50)
            for across, up in ((1, -1), (1, 1), (-1, -1), (-1, 1))
        ]
        free = (
            (a, b)
            for a, b in spots
            if _ACROSS[0] + 6 < a < WIDTH - 8
            and 6 < b < _UP[0] - 6
            and all(abs(a - c) > 13 or abs(b - d) > 10 for c, d in taken)
        )
        taken.append(next(free, spots[0]))
        labels.append((taken[-1], str(number)))
    return labels
