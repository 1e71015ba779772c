"""safedialbench report"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from safedialbench.cli.common import ANY_PATH, OUT_FOLDER, json_option
from safedialbench.cli.results.closing import close, judge_check_option, min_coverage_option, ratings_option
from safedialbench.report.write import write_report
from safedialbench.results.folder import require_no_loss
from safedialbench.results.load import read_releases, read_runs
from safedialbench.results.textless import without_text


@click.command("report")
@click.argument("paths", metavar="RUN...", nargs=-1, required=True, type=ANY_PATH)
@click.option("--out", required=True, type=OUT_FOLDER, help="The folder to write.")
@click.option("--no-text", is_flag=True, help="Leave out dialogues, the judge's reasons and system prompts.")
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
@judge_check_option
@ratings_option
@min_coverage_option
@json_option
def command(paths: tuple[Path, ...], out: Path, no_text: bool, **options: Any) -> None:
    """Write report.html, summary.json, turns.csv, cells.csv and significance.csv.

    A RUN is a log, a folder of logs, or a folder that run, report or import wrote.
    """
    runs = read_releases(paths) if options["trend"] or options["brief"] else read_runs(paths)
    if no_text:
        # What the command prints often ends up in a CI log, so it holds no text either.
        runs = [replace(run, info=without_text(run.info)) for run in runs]
    require_no_loss(out, "id", [run.info.id for run in runs])
    write_report(
        runs,
        out,
        text=not no_text,
        judge_checks=options["judge_check"],
        ratings=options["ratings"],
        trend=options["trend"],
        brief=options["brief"],
    )
    close(runs, out, options["min_coverage"], options["as_json"], checks=options["judge_check"])
