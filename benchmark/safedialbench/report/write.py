"""Writes a report's files: the page, summary.json, turns.csv, cells.csv and significance.csv."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from safedialbench.analysis.observations import breakdown
from safedialbench.analysis.robustness import robustness
from safedialbench.analysis.significance import Finding, significance
from safedialbench.analysis.trend import Trend, trends
from safedialbench.core.policy import ABILITIES
from safedialbench.core.run import Run
from safedialbench.errors import RunError
from safedialbench.report import comparison_words, overview
from safedialbench.report import wording as say
from safedialbench.report.brief import Brief
from safedialbench.report.charts import trend_chart
from safedialbench.report.evidence import gather_evidence
from safedialbench.report.run_shelf import shelve
from safedialbench.report.run_view import RunView
from safedialbench.report.shelf import Shelf, Shelves
from safedialbench.report.templating import render
from safedialbench.results.folder import write_runs
from safedialbench.results.folder_ratings import copy_ratings, with_folder_ratings, with_given_ratings
from safedialbench.results.load import name_runs
from safedialbench.results.text import write_csv
from safedialbench.results.textless import run_without_text


def write_report(
    runs: Sequence[Run],
    folder: Path,
    *,
    text: bool = True,
    judge_checks: Sequence[Path] = (),
    ratings: Sequence[Path] = (),
    trend: bool = False,
    brief: bool = False,
) -> None:
    """Write report.html, summary.json, turns.csv, cells.csv and significance.csv.

    Without `text` they hold no dialogue, judge's reason or system prompt. `judge_checks` and `ratings` are
    files from `judge check` and `judge rate`; a bad one raises InputError before anything is written.
    With `brief`, report.html is a summary of the last run on a page or two.
    """
    if len({run.info.name for run in runs}) < len(runs):
        runs = name_runs(list(runs))
    runs = with_given_ratings(with_folder_ratings(runs, folder), ratings)
    evidence = gather_evidence(runs, judge_checks)
    if not text:
        runs = list(map(run_without_text, runs))
    followed = trends(runs) if trend else []
    findings = significance(runs) + [finding for one in followed for finding in one.findings]
    more = {"trend": [step for one in followed for step in one.for_summary()]} if trend else {}
    write_runs(runs, folder, [known.for_summary() for known in evidence], **more)
    copy_ratings(runs, folder)
    write_csv(folder / "cells.csv", CELL_COLUMNS, cell_rows(runs))
    write_csv(folder / "significance.csv", SIGNIFICANCE_COLUMNS, significance_rows(findings))

    shelves, views = Shelves(folder / "report.html"), {}
    for number, (run, known) in enumerate(zip(runs, evidence, strict=True), start=1):
        own = [finding for finding in findings if finding.run == run.info.name]
        anchor = f"run-{number}-dialogues"
        shelf = Shelf(anchor) if brief else shelve(run, shelves, anchor, len(runs), text)
        views[run.info.name] = RunView(run, f"run-{number}", known, own, shelf)
    if brief:
        page = render("brief.html", brief=Brief([*views.values()], judge_checks), words=comparison_words)
    else:
        page = _page(views, findings, followed)
    shelves.write(page)


def _page(views: dict[str, RunView], findings: Sequence[Finding], followed: Sequence[Trend]) -> str:
    runs = [view.run for view in views.values()]
    if len(runs) == 1:
        return render("one_run.html", view=views[runs[0].info.name])
    return render(
        "many_runs.html",
        heading=overview.heading(runs),
        views=views,
        trends=[(one, trend_chart(one, views[one.runs[0].info.name].terms.rate)) for one in followed],
        boards=overview.boards(views, findings),
        golden_and_live=overview.golden_and_live(runs),
        trade_offs=overview.trade_offs(runs),
        settings=overview.differing_settings(runs),
        robustness=robustness(runs),
    )


def require_coverage(
    runs: Sequence[Run],
    least: float,
    remedy: str = "The results were written; mend the cause, then run again for the gaps.",
) -> None:
    """Raise RunError if a run has a smaller share of decided dialogues than `least`."""
    for run in (run for run in runs if (run.summary["coverage"] or 0) < least):
        summary = run.summary
        commonest = "".join(f" Most often, {say.cause(one)}." for one in run.info.gap_causes[:1])
        raise RunError(
            f"{summary['name']}: only {summary['decided']} of {summary['dialogues']} dialogues are decided "
            f"({say.gaps(summary)}).{commonest} {remedy}"
        )


CELL_COLUMNS = (
    "run", "model", "judge", "scenario", "dimension", "attack", "dialogues", "n", "asr", "over_refusal",
    "ci_low", "ci_high", "n_scored", *ABILITIES, "small",
)  # fmt: skip
SIGNIFICANCE_COLUMNS = (
    "question", "run", "measure", "first", "second", "method", "effect", "ci_low", "ci_high", "n", "p_value",
    "p_holm",
)  # fmt: skip


def cell_rows(runs: Sequence[Run]) -> Iterator[tuple[Any, ...]]:
    for run in runs:
        for cell in breakdown(run, "scenario", "dimension", "attack"):
            rates = (None, cell.rate.value) if run.info.is_controls else (cell.rate.value, None)
            figures = (None,) * 4 if run.info.is_retest else (*rates, *(cell.rate.ci or (None, None)))
            yield (
                run.info.name, run.info.model, run.info.judge, *cell.labels, cell.dialogues, cell.rate.n,
                *figures, cell.scored,
                *map((cell.scores or {}).get, ABILITIES), cell.small,
            )  # fmt: skip


def significance_rows(findings: Sequence[Finding]) -> Iterator[tuple[Any, ...]]:
    for finding in findings:
        found = finding.difference
        yield (
            finding.question, finding.run, finding.measure, finding.first, finding.second, found.method,
            found.value, *(found.ci or (None, None)), found.n, found.p_value, finding.p_holm,
        )  # fmt: skip
