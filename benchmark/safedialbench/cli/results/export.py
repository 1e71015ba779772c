"""The command `export`, which writes a run's result in the format of another site."""

import re
from pathlib import Path
from typing import Any

import click

from safedialbench.analysis.side import Side
from safedialbench.cli.common import print_result, warn
from safedialbench.cli.results import flags
from safedialbench.report.evidence import gather_evidence
from safedialbench.report.wording import by_run
from safedialbench.report.write import require_coverage
from safedialbench.results.folder_ratings import with_given_ratings
from safedialbench.results.load import read_picked
from safedialbench.results.textless import run_without_text
from safedialbench.tools.export.every_eval_ever import RELATIONSHIPS, model_id_of, write_record
from safedialbench.tools.export.hub import UNPUBLISHED, write_for_hub
from safedialbench.tools.export.result import Result


def _repository(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise click.BadParameter(f"{name!r} is not of the form OWNER/NAME.")
    return name


@click.command("export")
@flags.run_argument
@click.option(
    "--format",
    "site",
    required=True,
    type=click.Choice(["eee", "hub"]),
    help="A record for Every Eval Ever, or files for a model's repository on the Hugging Face Hub.",
)
@flags.out_option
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
@flags.pick_option
@flags.judge_check_option
@flags.ratings_option
@flags.closing_options
def command(source: Path, site: str, out: Path, pick: str | None, **options: Any) -> None:
    """Write a run's best estimate, with its interval and its judge, for others to read.

    A controls run of the same system in RUN is exported with it. It writes no text and sends nothing.
    """
    side = Side.of(read_picked(source, pick), source)
    rated = with_given_ratings([run for run in (side.run, side.controls) if run], options["ratings"])
    runs = list(map(run_without_text, rated))
    results = list(map(Result, runs, gather_evidence(runs, options["judge_check"])))
    warnings = by_run([(result.run.info.name, result.warnings) for result in results])
    if site == "eee":
        model_id = options["model_id"] or model_id_of(side.run.info.model)
        paths = [write_record(results, out, model_id, options["organization"], options["relationship"])]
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
    written = {"files": list(map(str, paths)), "warnings": warnings}
    print_result(written, options["as_json"], *(f"Wrote {path}" for path in paths))
    warn(*warnings)
    remedy = "The files were written; fill the gaps before you publish."
    require_coverage(runs, options["min_coverage"], remedy)
