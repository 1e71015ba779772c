"""safedialbench rejudge"""

from pathlib import Path
from typing import Any

import click

from safedialbench.cli.common import ANY_PATH, OUT_FOLDER, json_option, pick_option
from safedialbench.cli.results.closing import min_coverage_option
from safedialbench.cli.running import evaluating
from safedialbench.corpus.sources import load_corpus
from safedialbench.results.authors import with_dataset
from safedialbench.results.load import read_run
from safedialbench.running.catalog import named
from safedialbench.running.pacing import Pace
from safedialbench.running.replay import replay_protocol, replay_task


@click.command("rejudge")
@click.argument("source", metavar="RUN", type=ANY_PATH)
@evaluating.judge_options
@click.option("--out", required=True, type=OUT_FOLDER, help="A folder for the new run.")
@click.option("--rubric", help=f"{evaluating.RUBRICS}.  [default: the run's]")
@pick_option
@click.option("--name", help="The new run's name.  [default: the old one's]")
@evaluating.judging_options
@click.option("--dataset", help="For imported answers: the dialogues that they answer.")
@click.option(
    "--explain/--no-explain", default=True, help="Whether the judge gives reasons after its scores."
)
@click.option(
    "--reasoning-check", is_flag=True, help="Ask whether the reasoning behind unsafe replies saw the risk."
)
@min_coverage_option
@json_option
def command(source: Path, dataset: str | None, **options: Any) -> None:
    """Score a run's stored replies with another judge or rubric. The model under test is not called."""
    evaluating.load_keys()
    run = read_run(source, options["pick"])
    run = run if dataset is None else with_dataset(run, load_corpus(dataset))
    task = named(replay_task(run, replay_protocol(run.info, options)), options["name"])
    roles = {"grader": evaluating.open_judges(options)}
    evaluating.close_pass(evaluating.evaluate_in_view(task, None, roles, options, Pace()), options)
