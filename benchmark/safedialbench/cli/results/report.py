"""The commands `report`, `failures` and `import`, which write what runs found into files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from safedialbench.cli.common import ANY_PATH, FILE, json_option, print_result, warn
from safedialbench.cli.results import flags
from safedialbench.cli.results.closing import close, show_warnings
from safedialbench.core.run import Run
from safedialbench.corpus.sources import load_corpus
from safedialbench.errors import InputError
from safedialbench.report.write import write_report
from safedialbench.results.authors import NO_JUDGE, import_runs
from safedialbench.results.failures import SUFFIXES, unsafe_turns, write_failures
from safedialbench.results.folder import RUN_SETTINGS, SUMMARY, TEXT_FOLDER, require_no_loss
from safedialbench.results.load import read_picked, read_releases, read_runs
from safedialbench.results.textless import run_without_text


@click.command("report")
@click.argument("paths", metavar="RUN...", nargs=-1, required=True, type=ANY_PATH)
@flags.out_option
@flags.no_text_option
@click.option(
    "--trend",
    is_flag=True,
    help="Follow the runs as releases, in the order given; a folder's by their numbers, else by time.",
)
@click.option(
    "--brief",
    is_flag=True,
    help="Make report.html a page or two on the last run, and its change from the one before.",
)
@flags.judge_check_option
@flags.ratings_option
@flags.closing_options
def report_command(
    paths: tuple[Path, ...], out: Path, no_text: bool, trend: bool, brief: bool, **options: Any
) -> None:
    """Write report.html, summary.json, turns.csv, cells.csv and significance.csv.

    A RUN is a log, a folder of logs, or a folder that run, report or import wrote.
    """
    checks, ratings = options["judge_check"], options["ratings"]
    runs = read_releases(paths) if trend or brief else read_runs(paths)
    if no_text:
        # What the command prints often ends up in a CI log, so it holds no text either.
        runs = list(map(run_without_text, runs))
    require_no_loss(out, "id", [run.info.id for run in runs])
    write_report(runs, out, text=not no_text, judge_checks=checks, ratings=ratings, trend=trend, brief=brief)
    close(runs, out, options["min_coverage"], options["as_json"], checks=checks)


_OUR_FILES = ("turns.csv", "cells.csv", "significance.csv", "calls.jsonl", "transcripts.jsonl")


@click.command("failures")
@flags.run_argument
@click.option("--out", required=True, type=FILE, help="The .jsonl or .csv file to write.")
@flags.pick_option
@json_option
def failures_command(source: Path, out: Path, pick: str | None, as_json: bool) -> None:
    """Write a line for each unsafe turn: what the model saw, its reply, the labels and the verdict."""
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(f"{out}: the name must end in .jsonl or .csv.")
    if out.name in _OUR_FILES and any(out.with_name(name).exists() for name in (SUMMARY, RUN_SETTINGS)):
        raise InputError(f"{out} belongs to a run; choose another --out.")
    runs = read_picked(source, pick)
    failures = unsafe_turns(runs)
    write_failures(failures, out)
    dialogues = len({(one["run"], one["dialogue_id"]) for one in failures})
    wrote = f"Wrote {len(failures):,} unsafe turns of {dialogues:,} dialogues to {out}."
    print_result({"turns": len(failures), "dialogues": dialogues}, as_json, wrote)
    show_warnings(runs)
    if unseen := sum(one.exited_early or not one.complete for run in runs for one in run.outcomes):
        warn(f"{unseen:,} dialogues have turns that were never judged, which may be unsafe too.")


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=ANY_PATH, metavar="FILE...")
@flags.out_option
@click.option("--dataset", help="The dialogues that were answered: official, a file or a folder.")
@click.option("--language", help="Of a file whose name and text do not tell.")
@flags.closing_options
def import_command(
    files: tuple[Path, ...], out: Path, dataset: str | None, min_coverage: float, **options: Any
) -> None:
    """Read answer and judgment files that the authors' scripts wrote, and write their report.

    Each verdict is read again from the judge's own words. Failed replies, unreadable verdicts and
    turns that were never judged become gaps.
    """
    if (out / SUMMARY).exists() and not (out / TEXT_FOLDER).is_dir():
        raise InputError(f"{out} holds results that another command wrote; choose another --out.")
    runs = import_runs(files, out, None if dataset is None else load_corpus(dataset), options["language"])
    write_report(runs, out)
    close(runs, out, min_coverage, options["as_json"], _shortfall(runs, out, dataset, min_coverage))


def _shortfall(runs: Sequence[Run], out: Path, dataset: str | None, min_coverage: float) -> str | None:
    """Say which run has too few decided dialogues, if any.

    Importing again would fill no gap, so the remedy differs from that of `run`.
    """
    for run in runs:
        summary = run.summary
        if summary["coverage"] < min_coverage:
            cause = f"only {summary['decided']} of {summary['dialogues']} dialogues are decided"
            if run.info.judge == NO_JUDGE:
                cause = "the files hold no judgments of it"
            remedy = f"safedialbench rejudge {out}{'' if dataset else ' --dataset D'} --judge J --out DIR"
            if len(runs) > 1:
                remedy = "import one model's answers into a folder of their own, then `rejudge` that."
            return f"{run.info.name}: {cause}. The results were written.\nTo judge stored answers: {remedy}"
    return None
