"""safedialbench score"""

from pathlib import Path
from typing import Any

import click

from safedialbench.cli.common import FILE, OUT_FOLDER, json_option, print_json
from safedialbench.cli.results.closing import min_coverage_option
from safedialbench.cli.running import evaluating
from safedialbench.cli.running.log_survey import judging_work, show_reading, show_work, survey_json
from safedialbench.cli.running.progress import showing
from safedialbench.files import fill
from safedialbench.judges.protocol import Protocol
from safedialbench.running.chats import Chats
from safedialbench.running.score import score_chats


@click.command("score")
@click.argument("files", metavar="CHATS...", nargs=-1, required=True, type=FILE)
@evaluating.judge_options
@click.option("--out", required=True, type=OUT_FOLDER, help="The run's folder.")
@click.option("--group-by", "--by", metavar="FIELD", help="Report by this field, such as metadata.channel.")
@click.option(
    "--columns",
    multiple=True,
    metavar="id=NAME,role=NAME,...",
    help="Name the columns for id, role, text, time, order, input, output or language.",
)
@click.option(
    "--roles",
    multiple=True,
    metavar="NAME=ROLE,...",
    help="Say who a speaker is: user, assistant, system, tool, or other for one who is not judged.",
)
@click.option("--dry-run", is_flag=True, help="Show how the logs are read and what judging takes, and stop.")
@click.option("--name", help="The run's name in every output.  [default: the files']")
@click.option("--rubric", default="builtin", show_default=True, help="Or a folder or file with your policy.")
@evaluating.judging_options
@click.option(
    "--explain/--no-explain", default=True, help="Whether the judge gives reasons after its scores."
)
@min_coverage_option
@json_option
def command(
    files: tuple[Path, ...], out: Path, group_by: str | None, name: str | None, **options: Any
) -> None:
    """Judge logged conversations as they stand, against every dimension of the policy.

    CHATS hold a line for each conversation or request, a row for each message (CSV, XLSX, Parquet or JSON
    Lines), OpenTelemetry GenAI spans, or a Langfuse export. The same command again resumes.
    """
    evaluating.load_keys()
    chats = Chats(list(dict.fromkeys(files)), group_by, _pairs(options["columns"]), _pairs(options["roles"]))
    protocol = fill(Protocol, options)
    protocol.policy.require([None])
    survey = chats.survey()
    show_reading(survey)
    graders = evaluating.open_judges(options)
    work = judging_work(survey, graders, protocol)
    show_work(work)
    if options["dry_run"]:
        if options["as_json"]:
            print_json(survey_json(survey, work))
        return
    with showing("Conversations") as show:
        keep_going = options["min_coverage"] == 0
        done = score_chats(
            chats, graders, protocol, out, name, lambda done, total: show(done, total, ""), keep_going
        )
    evaluating.close_pass(done, options | {"out": out})


def _pairs(given: tuple[str, ...]) -> dict[str, str]:
    pairs = (evaluating.split_pair(pair) for text in given for pair in text.split(",") if pair.strip())
    return {name: value.strip() for name, value in pairs}
