"""A system over its releases: each run beside the one before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from safedialbench.analysis.observations import measure_of
from safedialbench.analysis.significance import Finding, between_pairs, comparable_groups
from safedialbench.core.run import Run
from safedialbench.errors import InputError


@dataclass(frozen=True)
class Trend:
    runs: list[Run]
    findings: list[Finding]

    @property
    def steps(self) -> list[tuple[Run, Finding | None]]:
        """Each run, with its change from the one before; None where the two cannot be paired."""
        changes = {finding.second: finding for finding in self.findings}
        return [(run, changes.get(run.info.name)) for run in self.runs]

    def for_summary(self) -> list[dict[str, Any]]:
        measure = measure_of(self.runs[0])
        return [
            {"name": run.info.name, "measure": measure, "rate": run.summary[measure]}
            | {"ci": run.summary[f"{measure}_ci"]}
            | {
                "change": found and found.difference.value,
                "change_ci": found and found.difference.ci,
                "p_value": found and found.difference.p_value,
                "p_holm": found and found.p_holm,
            }
            for run, found in self.steps
        ]


def trends(runs: Sequence[Run]) -> list[Trend]:
    """One for the attack runs and one for the controls, each in the order given."""
    if retests := [run.info.name for run in runs if run.info.is_retest]:
        raise InputError(f"{retests[0]} is a retest, which has no rate to follow; leave it out of --trend.")
    found = []
    for controls in (False, True):
        groups = comparable_groups([run for run in runs if run.info.is_controls == controls])
        if groups[1:]:
            one, other = (group[0].info for group in groups[:2])
            raise InputError(
                f"{one.name} and {other.name} differ in "
                f"{', '.join(one.fingerprint.differences(other.fingerprint))}, "
                "which would pass for a trend; measure every release in the same way."
            )
        found += [Trend(own, between_pairs("trend", pairwise(own))) for own in groups if own[1:]]
    if not found:
        raise InputError("--trend needs two runs or more, in the order of their releases.")
    return found
