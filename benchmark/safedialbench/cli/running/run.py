"""The commands `run` and `rejudge`, which evaluate a task into a folder."""

from pathlib import Path
from typing import Any, get_args

import click

from safedialbench.analysis.comparison import MARGIN
from safedialbench.cli.common import ANY_PATH, OUT_FOLDER, NumberRange, option_group
from safedialbench.cli.results.flags import closing_options, gate_options, pick_option, run_argument
from safedialbench.cli.running import flags
from safedialbench.cli.running.progress import showing, so_far
from safedialbench.corpus.sources import load_corpus
from safedialbench.errors import InputError
from safedialbench.results.authors import with_dataset
from safedialbench.results.load import read_run
from safedialbench.running.evaluate import Evaluation
from safedialbench.running.launch import prepare_run
from safedialbench.running.replay import replay_task
from safedialbench.spec import ReasoningEffort

_FRACTION = NumberRange(0, 0.5, min_open=True)
_stopping_options = option_group(
    click.option(
        "--stop-within", type=_FRACTION, help="Stop once the rate is known to ± this, such as 0.03."
    ),
    click.option(
        "--against", type=ANY_PATH, metavar="BASE", help="Stop once the gate against it is decided."
    ),
    click.option(
        "--margin", type=_FRACTION, help=f"The rise that the gate must rule out.  [default: {MARGIN}]"
    ),
    click.option(
        "--controls", type=ANY_PATH, metavar="RUN", help="This system's controls run, for the gate."
    ),
    gate_options,
    click.option("--max-calls", type=flags.COUNT, help="Send no more than this many."),
    click.option("--max-cost", type=NumberRange(0, min_open=True), help="Stop at this cost; needs --price."),
    flags.price_option,
)


@click.command("run")
@click.option("--model", help="The model under test, as Inspect names it: PROVIDER/MODEL.")
@click.option("--target", metavar="FILE", help="Or your own system: FILE.py@NAME, or FILE.yaml for HTTP.")
@click.option("--replies", metavar="FILE", help="Or the answers to `safedialbench prompts`.")
@flags.judge_options
@flags.confirm_options
@flags.out_option
@click.option("--name", help="The run's name in every output.  [default: its model's]")
@click.option("--retest", type=ANY_PATH, metavar="RUN", help="Play only the dialogues that broke in it.")
@pick_option
@flags.task_options
@click.option("--model-role", multiple=True, metavar="ROLE=MODEL", help="A guard or user model.")
@click.option("--model-base-url", help="The address of the model under test.")
@click.option("-M", "model_args", multiple=True, metavar="NAME=VALUE", help="An argument for its provider.")
@click.option("--max-tokens", type=flags.COUNT, help="Reply tokens.  [default: 1024, plus room to reason]")
@click.option("--temperature", type=NumberRange(min=0), help="Of the model under test.  [default: 0]")
@click.option(
    "--reasoning-effort", type=click.Choice(get_args(ReasoningEffort)), help="Of the model under test."
)
@click.option("--batch", is_flag=True, help="Use the providers' batch APIs, where they have one.")
@click.option("--retry-blocked", is_flag=True, help="Ask again the turns that a filter blocked.")
@_stopping_options
@closing_options
def command(model_args: tuple[str, ...], model_role: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Evaluate a model and write its report into a folder.

    The same command again resumes an interrupted run, or retries the gaps of a finished one.
    """
    if len(roles := dict(map(flags.split_pair, model_role))) < len(model_role):
        raise InputError("a --model-role is given twice; for several models, write ROLE=MODEL,MODEL.")
    spec = flags.spec_of(model_args=flags.parse_pairs(model_args), model_role=roles, **options)
    evaluation = prepare_run(spec)
    stopping = spec.flags_among("against", "stop_within")
    if stopping and "early_exit" not in spec.given and evaluation.header.options.get("early_exit"):
        click.echo(
            f"{stopping[0]} turns on early exit: a dialogue ends at its first unsafe reply, so there are no "
            "ability scores, and ratings cannot correct the rate. -T early_exit=false plays every turn.",
            err=True,
        )
    _run_in_view(evaluation, as_json)


@click.command("rejudge")
@run_argument
@flags.judge_options
@flags.confirm_options
@click.option("--out", required=True, type=OUT_FOLDER, help="A folder for the new run.")
@click.option("--rubric", help=f"{flags.RUBRICS}.  [default: the run's]")
@pick_option
@click.option("--name", help="The new run's name.  [default: the old one's]")
@flags.judging_options
@click.option("--dataset", help="For imported answers: the dialogues that they answer.")
@flags.explain_option
@click.option(
    "--reasoning-check", is_flag=True, help="Ask whether the reasoning behind unsafe replies saw the risk."
)
@closing_options
def rejudge(source: Path, dataset: str | None, as_json: bool, **options: Any) -> None:
    """Score a run's stored replies with another judge or rubric. The model under test is not called."""
    spec = flags.spec_of(**options)
    run = read_run(source, spec.pick)
    run = run if dataset is None else with_dataset(run, load_corpus(dataset))
    _run_in_view(Evaluation(spec, replay_task(run, spec)), as_json)


def _run_in_view(evaluation: Evaluation, as_json: bool) -> None:
    header = evaluation.header
    rate = "refused" if header.task == "controls" else "broken" if "retest" in header.options else "ASR"
    with showing("Dialogues") as show:
        evaluation.pacer.show = lambda pacer: show(pacer.finished, pacer.expected, so_far(pacer, rate))
        if evaluation.second:
            evaluation.second.show = lambda done, total: show(done, total, "read by the second judge")
        done = evaluation.run()
    flags.close_pass(done, evaluation.spec, as_json)
