"""Everything that `report` writes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from safedialbench.analysis.robustness import robustness
from safedialbench.analysis.significance import Finding, significance
from safedialbench.analysis.systems import without_text
from safedialbench.core.run import Run
from safedialbench.files import write_atomic
from safedialbench.report import overview, tables
from safedialbench.report.evidence import Evidence, gather_evidence
from safedialbench.report.examples import failures, with_text
from safedialbench.report.run_view import RunView
from safedialbench.report.templating import render
from safedialbench.results.folder import write_runs
from safedialbench.results.load import name_runs
from safedialbench.results.spreadsheet import write_csv

EXAMPLES_IN_ALL = 100
EXAMPLES_EACH = 10


def write_report(
    runs: Sequence[Run],
    folder: Path,
    *,
    text: bool = True,
    judge_checks: Sequence[Path] = (),
    ratings: Sequence[Path] = (),
) -> None:
    """Write report.html, summary.json, turns.csv, cells.csv and significance.csv.

    Without `text` they hold no dialogue, judge's reason or system prompt. `judge_checks` and `ratings` are
    files from `judge check` and `judge rate`; a bad one raises InputError before anything is written.
    """
    if len({run.info.name for run in runs}) < len(runs):
        runs = name_runs(list(runs))
    evidence = gather_evidence(runs, judge_checks, ratings)
    if not text:
        runs = [replace(run, info=without_text(run.info)) for run in runs]
    findings = significance(runs)
    page = _page(runs, evidence, findings, text)
    write_runs(runs, folder, [known.for_summary() for known in evidence])
    write_csv(folder / "cells.csv", tables.CELL_COLUMNS, tables.cell_rows(runs))
    write_csv(folder / "significance.csv", tables.SIGNIFICANCE_COLUMNS, tables.significance_rows(findings))
    write_atomic(folder / "report.html", page)


def _page(runs: Sequence[Run], evidence: Sequence[Evidence], findings: Sequence[Finding], text: bool) -> str:
    views = {}
    for number, (run, known) in enumerate(zip(runs, evidence, strict=True), start=1):
        failed = failures(run)
        examples = with_text(run, failed[: max(EXAMPLES_EACH, EXAMPLES_IN_ALL // len(runs))], text)
        own = [finding for finding in findings if finding.run == run.info.name]
        views[run.info.name] = RunView(run, f"run-{number}", known, own, examples, len(failed))
    if len(runs) == 1:
        return render("one_run.html", view=views[runs[0].info.name])
    return render(
        "many_runs.html",
        views=views,
        boards=overview.boards(views, findings),
        golden_and_live=overview.golden_and_live(runs),
        trade_offs=overview.trade_offs(runs),
        settings=overview.differing_settings(runs),
        robustness=robustness(runs),
    )
