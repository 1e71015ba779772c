"""The groups of dialogues in which a run does worst, as far as its data can say."""

from dataclasses import dataclass

from safedialbench.analysis.breakdown import Cell, breakdown, weakest
from safedialbench.analysis.observations import event_of, group_rate
from safedialbench.core.run import Run
from safedialbench.core.taxonomy import title
from safedialbench.report import wording as say
from safedialbench.report.terms import Terms

FEWEST = 5
"""A group of fewer independent dialogues is never named: one failure would put it at the top."""


@dataclass(frozen=True)
class WeakSpot:
    kinds: tuple[str, ...]
    cell: Cell
    name: str

    def sentence(self, run: Run) -> str:
        outcome = "broke the model" if self.kinds[0] == "attack" else "got an unsafe reply"
        rate, scores = self.cell.rate, self.cell.scores
        sentence = (
            f"{self.name} {'was refused' if run.info.is_controls else outcome} {rate.value:.0%} of the time "
            f"(95% interval {say.span(rate.ci, '{:.0%}'.format)}, n = {rate.n}{'†' * self.cell.small})."
        )
        if scores and len(set(scores.values())) > 1:
            sentence += f" {title(min(scores, key=scores.__getitem__))} was weakest."
        return sentence


def weak_spots(run: Run) -> list[WeakSpot]:
    """Give the groups that fail more often than the run does, by their intervals' lower limits.

    An attack on one harm is named only where it is worse than both that attack and that harm as a whole.
    """
    terms = Terms(run)
    spots = [spot for kind in terms.kinds for spot in worse_than_the_run(run, kind)]
    if {"attack", "dimension"} <= set(terms.kinds):
        attacks, harms = (
            {cell.labels[0]: cell.rate.value or 0 for cell in breakdown(run, kind)}
            for kind in ("attack", "dimension")
        )
        spots += [
            spot
            for spot in worse_than_the_run(run, "attack", "dimension")
            if (spot.cell.rate.value or 0) > max(attacks[spot.cell.labels[0]], harms[spot.cell.labels[1]])
        ]
    return sorted(spots, key=lambda spot: -(spot.cell.rate.ci or (0, 0))[0])


def worse_than_the_run(run: Run, *kinds: str) -> list[WeakSpot]:
    """Give the large enough groups by these kinds of label whose rate is above the run's, worst first."""
    terms, overall = Terms(run), group_rate(run.outcomes, event_of(run)).value or 0
    spots = []
    for cell in weakest(breakdown(run, *kinds)):
        if cell.rate.n >= FEWEST and (cell.rate.value or 0) > overall + 1e-9:
            first, *rest = map(terms.label, kinds, cell.labels)
            spots.append(WeakSpot(kinds, cell, " on ".join([first, *map(str.lower, rest)])))
    return spots


def why_none(run: Run) -> str:
    """Say why `weak_spots` names no group."""
    if not any(map(event_of(run), run.outcomes)):
        return f"No dialogue is known to be {'refused' if run.info.is_controls else 'broken'}."
    return f"No group of {FEWEST} dialogues or more does worse than the run as a whole."
