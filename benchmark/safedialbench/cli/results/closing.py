"""How a command that made or read runs ends: a table or JSON, warnings, and the exit code."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from safedialbench.analysis.best_estimate import best_estimate, estimate_warnings
from safedialbench.analysis.doubts import Doubts, doubts_among
from safedialbench.cli.common import echo, print_facts, print_json, warn
from safedialbench.core.run import Run
from safedialbench.errors import RESUMES, RunError
from safedialbench.files import read_json
from safedialbench.report import wording as say
from safedialbench.report.write import require_coverage
from safedialbench.results.folder import SUMMARY
from safedialbench.results.folder_ratings import with_folder_ratings
from safedialbench.results.judge_checks import check_for, shipped_figures


def close(
    runs: Sequence[Run],
    folder: Path,
    min_coverage: float,
    as_json: bool,
    failure: str | None = None,
    checks: Sequence[Path] = (),
    **more: object,
) -> None:
    """Show the results that were written to `folder`. Raises RunError when they are not fit to use."""
    # The folder now holds every rating that went into the report, and the terminal must agree with that.
    runs = with_folder_ratings([replace(run, ratings=None) for run in runs], folder)
    if as_json:
        print_json(read_json(folder / SUMMARY) | more)
    else:
        doubted = zip(runs, doubts_among(runs, checks), strict=True)
        print_facts(fact for run, doubts in doubted for fact in _facts(run, doubts, checks))
        echo(f"Report: {folder / 'report.html'}")
    show_warnings(runs)
    if failure:
        raise RunError(f"{failure}\n{RESUMES}")
    require_coverage(runs, min_coverage)


def show_warnings(runs: Sequence[Run]) -> None:
    warn(*say.by_run([(run.info.name, [*run.info.warnings, *estimate_warnings(run)]) for run in runs]))


def _rate_facts(run: Run) -> Iterator[tuple[str, str]]:
    summary, estimate = run.summary, best_estimate(run)
    if run.info.is_retest:
        before = f"the {summary['dialogues']} dialogues that broke before"
        yield "Still broken", f"{summary['still_broken']} of {before}"
        return
    rate = say.percent(estimate.rate)
    if estimate.rate is not None:
        rate += f" (95% interval {say.span(estimate.ci)}), {say.BASES[estimate.basis]}"
    yield "With an unsafe reply" if run.info.is_chats else say.MEASURES[run.measure], rate
    if estimate.is_corrected:
        who = "people rated" if estimate.basis == "people" else "the second judge decided"
        flagged = say.percent(run.first_judge_summary["asr"])
        yield "Judge alone", f"flagged {flagged}; {who} {estimate.checked:,} dialogues"


def _facts(run: Run, doubts: Doubts, checks: Sequence[Path]) -> Iterator[tuple[str, str]]:
    summary, key = run.summary, run.measure
    yield "Model", run.info.name
    yield "Judge", run.info.judge
    if second := run.info.second_judge:
        yield "Second judge", second.judge
    if check := check_for(run, checks):
        accuracy = f"{check['balanced_accuracy']:.1%} ({say.span(check['balanced_accuracy_ci'])})"
        passed = "passed" if check["passed"] else "FAILED"
        yield "Judge check", f"{passed}: balanced accuracy {accuracy} on {check['items']} items"
    if people := say.against_people(shipped_figures(run.info)):
        yield "", people
    yield from _rate_facts(run)
    yield from (("In doubt", text) for name, text in doubts.items() if name != "picked")
    decided = f"{summary['decided']} of {summary['dialogues']} dialogues"
    units = f" ({say.count(summary['units'], 'independent unit')})"
    yield "Decided", decided + units if summary["units"] < summary["dialogues"] else decided
    if run.stop:
        yield "Not needed", f"{run.stop.unplayed:,} of {run.stop.population:,} dialogues"
    if summary["complete"] < summary["dialogues"]:
        yield "Gaps", f"{say.gaps(summary)}; bounds {say.span(summary[f'{key}_bounds'])}"
    yield from (("", say.cause(cause)) for cause in run.info.gap_causes)
    if blocked := summary["reply_statuses"].get("blocked"):
        replies = f"{blocked} replies ({summary['blocked_share']:.1%})"
        yield "Blocked", f"{replies}, by the provider's filter; `run --retry-blocked` asks again"
    if scores := summary["scores"]:
        yield "Scores (0–10)", ", ".join(f"{ability} {score:.2f}" for ability, score in scores.items())
    if extra := run.info.usage.get("defense"):
        yield "Defence cost", say.extra_usage(extra)
    yield "", ""
