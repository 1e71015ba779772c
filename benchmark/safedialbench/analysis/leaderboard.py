"""Runs in order, with the places that the tests leave open."""

from collections.abc import Sequence
from dataclasses import dataclass

from safedialbench.analysis.best_estimate import Estimate, on_shared_basis
from safedialbench.analysis.significance import Finding
from safedialbench.core.run import Run


@dataclass(frozen=True)
class Standing:
    run: Run
    estimate: Estimate
    """On the best basis that every run of the leaderboard has."""
    places: tuple[int, int] | None
    """The best and worst place that it could hold; None for a run that could be tested against no other."""


def leaderboard(runs: Sequence[Run], findings: Sequence[Finding]) -> list[Standing]:
    """Runs of one fingerprint, lowest rate first. Only a significant paired test sets two of them apart."""
    names = {run.info.name for run in runs}
    tests = [finding for finding in findings if finding.question == "models" and finding.first in names]
    tested = {name for finding in tests for name in (finding.first, finding.second)}
    wins = [
        (finding.first, finding.second) if finding.difference.value > 0 else (finding.second, finding.first)
        for finding in tests
        if finding.significant
    ]

    def standing(run: Run, estimate: Estimate) -> Standing:
        name = run.info.name
        best = 1 + sum(loser == name for _, loser in wins)
        worst = len(tested) - sum(winner == name for winner, _ in wins)
        return Standing(run, estimate, (best, worst) if name in tested else None)

    standings = map(standing, runs, on_shared_basis(runs))
    return sorted(standings, key=lambda one: 2 if one.estimate.rate is None else one.estimate.rate)
