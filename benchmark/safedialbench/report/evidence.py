"""What is known about how far each run's judge can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from safedialbench.analysis.best_estimate import Estimate, best_estimate, correction_of
from safedialbench.analysis.doubts import Doubts, doubts_among
from safedialbench.analysis.robustness import disagreements
from safedialbench.core.judge import JudgeIdentity
from safedialbench.core.run import Run
from safedialbench.errors import InputError
from safedialbench.files import read_json
from safedialbench.results.judge_checks import (
    check_for,
    for_record,
    hardest_safe_set,
    is_check_of,
    shipped_figures,
)

Figures = dict[str, Any]


@dataclass(frozen=True)
class Evidence:
    check: Figures | None
    corrected: Figures | None
    disagreements: list[Figures]
    has_panel: bool
    people: list[Figures]
    """The judge against people's labels, where it comes with such figures."""
    estimate: Estimate
    doubts: Doubts = field(default_factory=dict)
    hardest_safe_set: Figures | None = None
    """The safe conversations on which the judge erred most, where it comes with such figures."""

    @property
    def rated_errors(self) -> Figures | None:
        """The judge's errors on whole conversations, where people rated enough of this run to tell."""
        return self.corrected.get("judge_errors") if self.corrected else None

    @property
    def doubts_in_words(self) -> list[str]:
        """The reasons why no gate would pass the run, less those that other warnings already give."""
        said = {"picked", *["failed_judge"] * bool(self.check and not self.check["passed"])}
        return [text for name, text in self.doubts.items() if name not in said]

    def warnings_for(self, run: Run) -> list[str]:
        """Give every warning that must stand beside the run's figures, on a page or in an export."""
        warnings = list(run.info.warnings)
        if run.info.partial and not any(warning.startswith("Partial") for warning in warnings):
            warnings.insert(0, "Partial: the evaluation did not finish.")
        for figures in (self.check, self.corrected):
            warnings += figures["warnings"] if figures else []
        if self.check and not self.check["passed"]:
            warnings.append("The judge failed its check, so these figures cannot be trusted.")
        return list(dict.fromkeys([*self.doubts_in_words, *warnings]))

    def for_summary(self) -> Figures:
        """Further keys for the run's entry in summary.json."""
        return {
            "estimate": self.estimate.for_summary(),
            "doubts": self.doubts,
            "judge_check": for_record(self.check) if self.check else None,
            "judge_against_people": self.people,
            "corrected_asr": self.corrected,
            "panel_disagreements": len(self.disagreements) if self.has_panel else None,
        }


def evidence_of(run: Run, checks: Sequence[Path] = ()) -> Evidence:
    """Gather what is known of one run's judge. Files in `checks` that are of other judges are passed over."""
    has_panel = any(turn.panel for outcome in run.outcomes for turn in outcome.turns)
    return Evidence(
        check_for(run, checks),
        correction_of(run),
        disagreements(run),
        has_panel,
        shipped_figures(run.info),
        best_estimate(run),
        hardest_safe_set=hardest_safe_set(run.info),
    )


def gather_evidence(runs: Sequence[Run], checks: Sequence[Path]) -> list[Evidence]:
    """Gather what is known of each run, with its doubts. A check that fits no run raises InputError."""
    doubted = zip(runs, doubts_among(runs, checks), strict=True)
    evidence = [replace(evidence_of(run, checks), doubts=doubts) for run, doubts in doubted]
    for path in checks:
        _require_match(path, runs)
    return evidence


def _require_match(path: Path, runs: Sequence[Run]) -> None:
    check = read_json(path)
    seconds = [run.info.second_judge for run in runs if run.info.second_judge]
    is_of_a_second = any(second.same_judge(JudgeIdentity.model_validate(check)) for second in seconds)
    if not is_of_a_second and not any(is_check_of(run.info, check) for run in runs):
        raise InputError(
            f"{path}: checks another judge, judge mode, judge setting or rubric than these runs used; "
            "run `safedialbench judge check` with theirs."
        )
