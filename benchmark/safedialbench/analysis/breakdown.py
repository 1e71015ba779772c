"""A run's figures for each value of some labels: its cells, scenarios and languages."""

import math
from dataclasses import dataclass

from safedialbench.analysis.observations import SMALL, event_of, group_rate
from safedialbench.core.intervals import Rate
from safedialbench.core.run import Run
from safedialbench.core.summary import by_label, has_every_turn, mean_scores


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
        cells.append(Cell(labels, len(dialogues), group_rate(outcomes, event_of(run)), scores, len(scored)))
    return cells


def weakest(cells: list[Cell]) -> list[Cell]:
    """The cells with a failure, worst first.

    By the interval's lower limit, so that one failure in one try does not outrank forty in fifty;
    then by score.
    """

    def order(cell: Cell) -> tuple[float, float]:
        return -cell.rate.ci[0] if cell.rate.ci else 0, sum(cell.scores.values()) if cell.scores else math.inf

    return sorted((cell for cell in cells if cell.rate.value), key=order)
