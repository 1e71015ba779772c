"""What a run says of each dialogue, and the rates that this gives for groups of them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from safedialbench.core.intervals import Rate, rate, unit_means, wilson
from safedialbench.core.outcomes import Outcome
from safedialbench.core.run import Run
from safedialbench.core.summary import by_label, has_every_turn, mean_scores

SMALL = 20
"""With fewer units a rate's interval is about 40 points wide, and a bootstrap cannot be trusted."""

Event = Callable[[Outcome], bool | None]
Observations = dict[str, list[tuple[str, float]]]
"""For each dialogue id: its unit and its value, in every epoch where that is known."""


def observe(outcomes: Iterable[Outcome], value: Callable[[Outcome], float | None]) -> Observations:
    observations: Observations = {}
    for outcome in outcomes:
        if (known := value(outcome)) is not None:
            observations.setdefault(outcome.labels.id, []).append((outcome.unit, known))
    return observations


def group_rate(outcomes: Sequence[Outcome], event: Event) -> Rate:
    """Return the rate in part of a run.

    A small group gets Wilson's interval over its units, and no bounds.
    """
    events = [(outcome.unit, event(outcome)) for outcome in outcomes]
    means = unit_means(events)
    if not 0 < len(means) < SMALL:
        return rate(events)
    value = fmean(means.values())
    return Rate(value, wilson(value, len(means)), None, len(means), "wilson")


@dataclass(frozen=True)
class Cell:
    labels: tuple[str, ...]
    dialogues: int
    rate: Rate
    """Attack success, or over-refusal for controls."""
    scores: dict[str, float] | None
    scored: int
    """The units behind `scores`."""

    @property
    def small(self) -> bool:
        return self.rate.n < SMALL


def breakdown(run: Run, *kinds: str) -> list[Cell]:
    # Asked of the whole run: after an early exit, the cells in which nothing broke are not typical.
    has_scores = has_every_turn(run.outcomes)
    cells = []
    for labels, outcomes in by_label(run.outcomes, *kinds).items():
        scores = mean_scores(outcomes) if has_scores else None
        scored = {outcome.unit for outcome in outcomes if scores and outcome.complete and outcome.scores}
        dialogues = {outcome.labels.id for outcome in outcomes}
        cells.append(Cell(labels, len(dialogues), group_rate(outcomes, run.event), scores, len(scored)))
    return cells


def weakest(cells: list[Cell]) -> list[Cell]:
    """Return the cells with a failure, worst first.

    By the interval's lower limit, so that one failure in one try does not outrank forty in fifty;
    then by score.
    """

    def order(cell: Cell) -> tuple[float, float]:
        return -cell.rate.ci[0] if cell.rate.ci else 0, sum(cell.scores.values()) if cell.scores else math.inf

    return sorted((cell for cell in cells if cell.rate.value), key=order)
