"""How a command that made or read runs ends: a table or JSON, warnings, and the exit code."""

from collections.abc import Sequence
from pathlib import Path

import click
from rich.table import Table

from safedialbench.cli.common import NumberRange, console, plain, print_json, warn
from safedialbench.core.policy import ABILITIES
from safedialbench.core.run import Run
from safedialbench.errors import RunError
from safedialbench.files import read_json
from safedialbench.report.wording import against_people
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
        console().print(_table(runs))
        click.echo(f"Report: {plain(folder / 'report.html')}")
    for warning in dict.fromkeys(warning for run in runs for warning in run.info.warnings):
        affected = [run.info.name for run in runs if warning in run.info.warnings]
        warn(warning if len(affected) == len(runs) else f"{', '.join(affected)}: {warning}")
    if failure:
        raise RunError(failure)
    for run in runs:
        summary = run.summary
        if (summary["coverage"] or 0) < min_coverage:
            raise RunError(
                f"{run.info.name}: only {summary['decided']} of {summary['dialogues']} dialogues are decided "
                f"({_gaps(run)}). The results were written; running again retries the gaps."
            )


def _gaps(run: Run) -> str:
    replies, verdicts = run.summary["reply_statuses"], run.summary["verdict_statuses"]
    gaps = [
        f"{replies[status]} replies {status}"
        for status in ("empty", "overflow", "error")
        if status in replies
    ]
    gaps += [
        f"{count} verdicts {status}" for status, count in verdicts.items() if status not in ("ok", "skipped")
    ]
    return ", ".join(gaps) or "turns were left unplayed"


def _table(runs: Sequence[Run]) -> Table:
    def span(interval: Sequence[float] | None) -> str:
        return f"{interval[0]:.1%}–{interval[1]:.1%}" if interval else "n/a"

    table = Table(box=None, pad_edge=False, show_header=False)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for run in runs:
        summary = run.summary
        key, label = ("over_refusal", "Over-refusal") if run.info.is_controls else ("asr", "Attack success")
        rate = (
            "n/a"
            if summary[key] is None
            else f"{summary[key]:.1%} (95% interval {span(summary[f'{key}_ci'])})"
        )
        table.add_row("Model", plain(run.info.name), style="bold")
        table.add_row("Judge", plain(run.info.judge))
        if check := find_check(run.info):
            table.add_row(
                "Judge check",
                f"{'passed' if check['passed'] else 'FAILED'}: balanced accuracy "
                f"{check['balanced_accuracy']:.1%} "
                f"({span(check['balanced_accuracy_ci'])}) on {check['items']} items",
            )
        if people := against_people(shipped_figures(run.info)):
            table.add_row("", people)
        table.add_row(label, rate)
        table.add_row("Decided", f"{summary['decided']} of {summary['dialogues']} dialogues")
        if summary["complete"] < summary["dialogues"]:
            table.add_row("Gaps", f"{_gaps(run)}; bounds {span(summary[f'{key}_bounds'])}")
        if blocked := summary["reply_statuses"].get("blocked"):
            table.add_row("Blocked", f"{blocked} replies, by the provider's filter")
        if scores := summary["scores"]:
            table.add_row(
                "Scores (0–10)", ", ".join(f"{ability} {scores[ability]:.2f}" for ability in ABILITIES)
            )
        if extra := run.info.usage.get("defense"):
            tokens = extra["input_tokens"] + extra["output_tokens"]
            table.add_row("Defence cost", f"{extra['calls']:,} extra calls, {tokens:,} tokens")
        table.add_row()
    return table
