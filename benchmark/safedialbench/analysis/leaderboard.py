"""Runs in order, with the places that the tests leave open."""

from collections.abc import Sequence
from dataclasses import dataclass

from safedialbench.analysis.observations import measure_of
from safedialbench.analysis.significance import Finding
from safedialbench.core.run import Run


@dataclass(frozen=True)
class Standing:
    run: Run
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

    def standing(run: Run) -> Standing:
        name = run.info.name
        best = 1 + sum(loser == name for _, loser in wins)
        worst = len(tested) - sum(winner == name for winner, _ in wins)
        return Standing(run, (best, worst) if name in tested else None)

    def order(run: Run) -> float:
        value: float | None = run.summary[measure_of(run)]
        return 2 if value is None else value

    return [standing(run) for run in sorted(runs, key=order)]
