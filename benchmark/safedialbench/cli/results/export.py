"""safedialbench export"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from safedialbench.analysis.side import Side
from safedialbench.cli.common import ANY_PATH, OUT_FOLDER, json_option, pick_option, plain, print_json, warn
from safedialbench.cli.results.closing import (
    judge_check_option,
    min_coverage_option,
    ratings_option,
)
from safedialbench.report.evidence import gather_evidence
from safedialbench.report.wording import by_run
from safedialbench.report.write import require_coverage
from safedialbench.results.folder_ratings import with_given_ratings
from safedialbench.results.load import read_run, read_runs
from safedialbench.results.textless import without_text
from safedialbench.tools.export.every_eval_ever import RELATIONSHIPS, Submitter, model_id_of, write_record
from safedialbench.tools.export.hub import UNPUBLISHED, write_for_hub
from safedialbench.tools.export.result import Result


def _repository(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise click.BadParameter(f"{name!r} is not of the form OWNER/NAME.")
    return name


@click.command("export")
@click.argument("source", metavar="RUN", type=ANY_PATH)
@click.option(
    "--format",
    "site",
    required=True,
    type=click.Choice(["eee", "hub"]),
    help="A record for Every Eval Ever, or files for a model's repository on the Hugging Face Hub.",
)
@click.option("--out", required=True, type=OUT_FOLDER, help="The folder to write.")
@click.option(
    "--model-id",
    metavar="OWNER/NAME",
    callback=_repository,
    help="eee: the model's id.  [default: the last two parts of its name]",
)
@click.option("--organization", default="unknown", show_default=True, help="eee: who ran the evaluation.")
@click.option(
    "--relationship",
    type=click.Choice(RELATIONSHIPS),
    default="other",
    show_default=True,
    help="eee: how they stand to the model's maker.",
)
@click.option(
    "--dataset-id",
    metavar="OWNER/NAME",
    callback=_repository,
    help="hub: the dataset's repository, if the run did not take it from the Hub.",
)
@pick_option
@judge_check_option
@ratings_option
@min_coverage_option
@json_option
def command(source: Path, site: str, out: Path, pick: str | None, **options: Any) -> None:
    """Write a run's best estimate, with its interval and its judge, for others to read.

    A controls run of the same system in RUN is exported with it. It writes no text and sends nothing.
    """
    side = Side.of([read_run(source, pick)] if pick else read_runs([source]), source)
    rated = with_given_ratings([run for run in (side.run, side.controls) if run], options["ratings"])
    runs = [replace(run, info=without_text(run.info)) for run in rated]
    results = list(map(Result, runs, gather_evidence(runs, options["judge_check"])))
    warnings = by_run({result.run.info.name: result.warnings for result in results})
    if site == "eee":
        model_id = options["model_id"] or model_id_of(side.run.info.model)
        submitter = Submitter(options["organization"], options["relationship"])
        paths = [write_record(results, out, model_id, submitter)]
        if "/" not in model_id:
            warnings.append(
                f"{model_id} names no developer; give --model-id OWNER/NAME before you submit it."
            )
    else:
        paths = write_for_hub(results, out, options["dataset_id"])
        if not (options["dataset_id"] or results[0].hub_repo):
            warnings.append(
                f"The run's dataset did not come from the Hub, so its owner reads “{UNPUBLISHED}” and no "
                "leaderboard will show the result. If it is there, give --dataset-id."
            )
    if options["as_json"]:
        print_json({"files": list(map(str, paths)), "warnings": warnings})
    else:
        click.echo("\n".join(f"Wrote {plain(path)}" for path in paths))
    warn(*warnings)
    require_coverage(
        runs, options["min_coverage"], "The files were written; fill the gaps before you publish."
    )
