"""The change between two runs whose rates were both corrected, by people or by a second judge."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from safedialbench.analysis.best_estimate import Estimate, estimate_among
from safedialbench.analysis.differences import Difference
from safedialbench.core.intervals import Z_95, Interval
from safedialbench.core.run import Run

METHOD = "Newcombe interval from the two corrected rates, taken as independent"


@dataclass(frozen=True)
class CorrectedChange:
    before: float
    after: float
    difference: Difference
    with_gaps: Difference
    """The same change, with an interval that lets the undecided dialogues go either way."""


def corrected_change(base: Run, new: Run, before: Estimate, after: Estimate) -> CorrectedChange | None:
    """Return the change on the dialogues that both runs selected, given their estimates on one basis.

    The result is None if too few of those dialogues were checked. Each run has its own sample of checked
    dialogues, so the pairing is not used. Runs on the same dialogues err together, if at all, and so that
    only makes the interval wider than it need be.
    """
    shared = {one.labels.id for one in base.outcomes} & {one.labels.id for one in new.outcomes}

    def on_shared(run: Run, whole: Estimate) -> Estimate:
        part = [outcome for outcome in run.outcomes if outcome.labels.id in shared]
        return whole if len(part) == len(run.outcomes) else estimate_among(run, part, whole.basis)

    if not shared:
        return None
    first, second = on_shared(base, before), on_shared(new, after)
    if first.rate is None or second.rate is None or first.ci is None or second.ci is None:
        return None
    units = len({outcome.unit for outcome in new.outcomes if outcome.labels.id in shared})
    return CorrectedChange(
        first.rate,
        second.rate,
        _difference(first.rate, first.ci, second.rate, second.ci, units),
        _difference(first.rate, first.limits, second.rate, second.limits, units),
    )


def _difference(
    before: float, before_ci: Interval, after: float, after_ci: Interval, units: int
) -> Difference:
    change = after - before
    down = math.hypot(after - after_ci[0], before_ci[1] - before)
    up = math.hypot(after_ci[1] - after, before - before_ci[0])
    # The p-value is read from the interval's side that faces zero, so that the two always agree.
    toward_zero = max(down if change > 0 else up, 1e-12)
    p_value = 2 * NormalDist().cdf(-Z_95 * abs(change) / toward_zero)
    return Difference(change, (max(-1.0, change - down), min(1.0, change + up)), p_value, units, METHOD)
