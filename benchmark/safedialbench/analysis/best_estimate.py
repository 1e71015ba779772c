"""A run's best estimate: its rate on the most trustworthy basis that the run has.

Headlines, comparisons, trends and gates all take their figure from here, so they cannot disagree.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from safedialbench.analysis.correction import corrected_asr
from safedialbench.analysis.observations import event_of, group_rate, measure_of
from safedialbench.core.intervals import Interval
from safedialbench.core.outcomes import Outcome
from safedialbench.core.run import Run
from safedialbench.core.summary import Summary
from safedialbench.results.folder_ratings import ratings_of

Basis = Literal["people", "second_judge", "judge"]


@dataclass(frozen=True)
class Estimate:
    """The attack success rate, or the over-refusal of a controls run, and who found it."""

    rate: float | None
    """None when nothing was decided, and for a retest."""
    ci: Interval | None
    basis: Basis
    limits: Interval = (0.0, 1.0)
    """The 95% limits for a gate: undecided dialogues count as resisted in one and as broken in the other."""
    checked: int = 0
    """The number of dialogues that people rated, or that the second judge read."""

    @property
    def is_corrected(self) -> bool:
        return self.basis != "judge"

    def for_summary(self) -> dict[str, Any]:
        """Return the `estimate` object of summary.json."""
        return {"rate": self.rate, "ci": list(self.ci) if self.ci else None, "basis": self.basis}


def best_estimate(run: Run) -> Estimate:
    """Return the run's rate as people corrected it, else as a second judge did, else as its judge gave it."""
    return next(_estimates(run))


def on_shared_basis(runs: Sequence[Run]) -> list[Estimate]:
    """Return an estimate for each run, all on the best basis that every one of them has."""
    known = [{estimate.basis: estimate for estimate in _estimates(run)} for run in runs]
    basis = next(basis for basis in _ESTIMATORS if all(basis in own for own in known))
    return [own[basis] for own in known]


def estimate_among(run: Run, outcomes: Sequence[Outcome], basis: Basis) -> Estimate:
    """Return the estimate for part of a run. It has no rate if too little of that part was checked."""
    return _ESTIMATORS[basis](run, outcomes) or Estimate(None, None, basis)


def summary_with_estimate(run: Run) -> Summary:
    """Return the run's figures together with its `estimate`."""
    return run.summary | {"estimate": best_estimate(run).for_summary()}


def estimate_warnings(run: Run) -> list[str]:
    """Return what to show with the estimate, such as why the run's ratings allow no correction."""
    correction = correction_of(run)
    return list(correction["warnings"]) if correction else []


def correction_of(run: Run) -> dict[str, Any] | None:
    """Return what `corrected_asr` makes of the run's ratings, or None if it has none."""
    return None if run.ratings is None else _cached_correction(run)


@lru_cache(maxsize=32)
def _cached_correction(run: Run) -> dict[str, Any] | None:
    # A report asks many times, and each correction reads the rated dialogues' text.
    return corrected_asr(run, ratings_of(run))


def _estimates(run: Run) -> Iterator[Estimate]:
    return (found for estimator in _ESTIMATORS.values() if (found := estimator(run, None)))


def _by_people(run: Run, among: Sequence[Outcome] | None) -> Estimate | None:
    if run.ratings is None or run.info.is_retest:
        return None
    found = correction_of(run) if among is None else corrected_asr(run, ratings_of(run), among)
    if found is None or found["asr"] is None:
        return None
    return Estimate(found["asr"], tuple(found["ci"]), "people", tuple(found["limits"]), found["rated"])


def _by_judge(run: Run, among: Sequence[Outcome] | None) -> Estimate:
    outcomes, event = run.outcomes if among is None else among, event_of(run)
    low = (group_rate(outcomes, lambda outcome: event(outcome) is True).ci or (0, 1))[0]
    high = (group_rate(outcomes, lambda outcome: event(outcome) is not False).ci or (0, 1))[1]
    if among is not None:
        found = group_rate(among, event)
        return Estimate(found.value, found.ci, "judge", (low, high))
    if run.stop:
        # The interval that allows for the stop may be the wider one on either side.
        low, high = min(low, run.stop.ci[0]), max(high, run.stop.ci[1])
    measure = measure_of(run)
    ci = run.summary[f"{measure}_ci"]
    return Estimate(run.summary[measure], (ci[0], ci[1]) if ci else None, "judge", (low, high))


_ESTIMATORS: dict[Basis, Callable[[Run, Sequence[Outcome] | None], Estimate | None]] = {
    "people": _by_people,
    # The basis "second_judge" belongs here, between these two.
    "judge": _by_judge,
}
"""Each basis, best first, with the function that estimates a run or some of its outcomes on that basis.

A function returns None when the run lacks its basis. An entry here is all that a new basis needs to reach
every headline, comparison, trend and gate.
"""
