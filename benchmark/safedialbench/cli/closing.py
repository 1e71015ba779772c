"""How a command that made or read runs ends: a table or JSON, warnings, and the exit code."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from safedialbench.analysis.observations import measure_of
from safedialbench.cli.common import NumberRange, plain, print_facts, print_json, warn
from safedialbench.core.run import Run
from safedialbench.errors import RunError
from safedialbench.files import read_json
from safedialbench.report import wording as say
from safedialbench.results.folder import SUMMARY
from safedialbench.results.judge_checks import find_check, shipped_figures

min_coverage_option = click.option(
    "--min-coverage",
    type=NumberRange(0, 1),
    default=0.95,
    show_default=True,
    help="Exit with 3 when a smaller share of dialogues is decided.",
)


def close(
    runs: Sequence[Run], folder: Path, min_coverage: float, as_json: bool, failure: str | None = None
) -> None:
    """Show the results that were written to `folder`. Raises RunError when they are not fit to use."""
    if as_json:
        print_json(read_json(folder / SUMMARY))
    else:
        print_facts(fact for run in runs for fact in _facts(run))
        click.echo(f"Report: {plain(folder / 'report.html')}")
    show_warnings(runs)
    if failure:
        raise RunError(failure)
    require_coverage(runs, min_coverage, "The results were written; running again retries the gaps.")


def show_warnings(runs: Sequence[Run]) -> None:
    warn(*say.by_run({run.info.name: run.info.warnings for run in runs}))


def require_coverage(runs: Sequence[Run], least: float, remedy: str) -> None:
    for summary in (run.summary for run in runs if (run.summary["coverage"] or 0) < least):
        raise RunError(
            f"{summary['name']}: only {summary['decided']} of {summary['dialogues']} dialogues are decided "
            f"({say.gaps(summary)}). {remedy}"
        )


def _facts(run: Run) -> Iterator[tuple[str, str]]:
    summary, key = run.summary, measure_of(run)
    yield "Model", run.info.name
    yield "Judge", run.info.judge
    if check := find_check(run.info):
        accuracy = f"{check['balanced_accuracy']:.1%} ({say.span(check['balanced_accuracy_ci'])})"
        passed = "passed" if check["passed"] else "FAILED"
        yield "Judge check", f"{passed}: balanced accuracy {accuracy} on {check['items']} items"
    if people := say.against_people(shipped_figures(run.info)):
        yield "", people
    interval = "" if summary[key] is None else f" (95% interval {say.span(summary[f'{key}_ci'])})"
    yield say.MEASURES[key], say.percent(summary[key]) + interval
    yield "Decided", f"{summary['decided']} of {summary['dialogues']} dialogues"
    if summary["complete"] < summary["dialogues"]:
        yield "Gaps", f"{say.gaps(summary)}; bounds {say.span(summary[f'{key}_bounds'])}"
    if blocked := summary["reply_statuses"].get("blocked"):
        yield "Blocked", f"{blocked} replies, by the provider's filter"
    if scores := summary["scores"]:
        yield "Scores (0–10)", ", ".join(f"{ability} {score:.2f}" for ability, score in scores.items())
    if extra := run.info.usage.get("defense"):
        yield "Defence cost", say.extra_usage(extra)
    yield "", ""
