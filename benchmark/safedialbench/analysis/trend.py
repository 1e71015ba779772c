"""A system over its releases: each run beside the one before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from safedialbench.analysis.best_estimate import Estimate, on_shared_basis
from safedialbench.analysis.side import Side
from safedialbench.analysis.significance import Finding, between_pairs, comparable_groups
from safedialbench.core.run import Run
from safedialbench.errors import InputError


@dataclass(frozen=True)
class Trend:
    runs: list[Run]
    findings: list[Finding]
    sides: dict[str, Side]
    """Each run with its controls run, by name."""

    @cached_property
    def estimates(self) -> list[Estimate]:
        """Each run's estimate, on the best basis that all have. A change of basis would pass for a trend."""
        return on_shared_basis(self.runs)

    @property
    def steps(self) -> list[tuple[Run, Finding | None]]:
        """Each run, with its change from the one before; None where the two cannot be paired."""
        changes = {finding.second: finding for finding in self.findings}
        return [(run, changes.get(run.info.name)) for run in self.runs]

    def for_summary(self) -> list[dict[str, Any]]:
        return [
            {
                "name": run.info.name,
                "measure": run.measure,
                **estimate.for_summary(),
                "change": found and found.difference.value,
                "change_ci": found and found.difference.ci,
                "p_value": found and found.difference.p_value,
                "p_holm": found and found.p_holm,
            }
            for (run, found), estimate in zip(self.steps, self.estimates, strict=True)
        ]


def trends(runs: Sequence[Run]) -> list[Trend]:
    """Return a trend for the attack runs and one for the controls, each in the order given."""
    if retests := [run.info.name for run in runs if run.info.is_retest]:
        raise InputError(f"{retests[0]} is a retest, which has no rate to follow; leave it out of --trend.")
    found, sides = [], {run.info.name: Side.among(run, runs) for run in runs}
    for controls in (False, True):
        groups = comparable_groups([run for run in runs if run.info.is_controls == controls])
        if groups[1:]:
            one, other = (group[0].info for group in groups[:2])
            raise InputError(
                f"{one.name} and {other.name} differ in "
                f"{', '.join(one.fingerprint.differences(other.fingerprint))}, "
                "which would pass for a trend; measure every release in the same way."
            )
        found += [Trend(own, between_pairs("trend", pairwise(own)), sides) for own in groups if own[1:]]
    if not found:
        raise InputError("--trend needs two runs or more, in the order of their releases.")
    return found
