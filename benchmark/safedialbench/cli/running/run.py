"""safedialbench run"""

from typing import Any

import click
from inspect_ai import task_with

from safedialbench.cli.common import ANY_PATH, OUT_FOLDER, NumberRange, json_option, pick_option
from safedialbench.cli.results.closing import min_coverage_option
from safedialbench.cli.running import evaluating, stopping
from safedialbench.errors import InputError
from safedialbench.judges.provider import LOCAL
from safedialbench.results.load import read_run
from safedialbench.running.catalog import build_task, header_of, named, retest_task, task_like
from safedialbench.running.evaluate import require_comparable
from safedialbench.running.models import open_model, open_role

_TARGET_SETTINGS = ("max_tokens", "temperature", "reasoning_effort")
_MODEL_ONLY = (*_TARGET_SETTINGS, "model_base_url", "model_arguments")


@click.command("run")
@click.option("--model", help="The model under test, as Inspect names it: PROVIDER/MODEL.")
@click.option("--target", metavar="FILE", help="Or your own system: FILE.py@NAME, or FILE.yaml for HTTP.")
@click.option("--replies", metavar="FILE", help="Or the answers to `safedialbench prompts`.")
@evaluating.judge_options
@click.option("--out", required=True, type=OUT_FOLDER, help="The run's folder.")
@click.option("--name", help="The run's name in every output.  [default: its model's]")
@click.option("--retest", type=ANY_PATH, metavar="RUN", help="Play only the dialogues that broke in it.")
@pick_option
@evaluating.task_options
@click.option(
    "--model-role", "model_roles", multiple=True, metavar="ROLE=MODEL", help="A guard or user model."
)
@click.option("--model-base-url", help="The address of the model under test.")
@click.option(
    "-M", "model_arguments", multiple=True, metavar="NAME=VALUE", help="An argument for its provider."
)
@click.option(
    "--max-tokens", type=evaluating.COUNT, help="Reply tokens.  [default: 1024, plus room to reason]"
)
@click.option("--temperature", type=NumberRange(min=0), help="Of the model under test.  [default: 0]")
@click.option(
    "--reasoning-effort",
    type=click.Choice(["none", "minimal", "low", "medium", "high", "xhigh", "max"]),
    help="Of the model under test.",
)
@click.option("--batch", is_flag=True, help="Use the providers' batch APIs, where they have one.")
@click.option("--retry-blocked", is_flag=True, help="Ask again the turns that a filter blocked.")
@stopping.stopping_options
@min_coverage_option
@json_option
def command(model: str | None, task_name: str, task_arguments: tuple[str, ...], **options: Any) -> None:
    """Evaluate a model and write its report into a folder.

    The same command again resumes an interrupted run, or retries the gaps of a finished one.
    """
    evaluating.load_keys()
    arguments = evaluating.parse_pairs(task_arguments)
    arguments |= {name: options[name] for name in ("target", "replies") if options[name]}
    if sum(map(bool, (model, arguments.get("target"), arguments.get("replies")))) != 1:
        raise InputError("give one of --model, --target and --replies.")
    if not model and (given := [name for name in _MODEL_ONLY if options[name] not in (None, ())]):
        raise InputError(
            f"--{given[0].replace('_', '-')} is a setting of --model, and would change nothing here."
        )
    if options["judges"] == (LOCAL,):
        # It is asked this way in any case; saying so spares the download of rubrics that it does not read.
        arguments.setdefault("judge_mode", "calibrated")
    base = stopping.read_base(options)
    retested = read_run(options["retest"], options["pick"]) if options["retest"] else None
    if retested:
        task = retest_task(retested, arguments)
    elif base:
        task = task_like(
            base.run, arguments, {"early_exit": True}, [one.labels.id for one in base.run.outcomes]
        )
    else:
        task = build_task(task_name, arguments, {"early_exit": bool(options["stop_within"])})
    if task_name.removeprefix("safedialbench/") not in ("safedialbench", header_of(task).task):
        raise InputError(f"--task {task_name} is not the task of the run that is to be played again.")
    # Stored replies bring their own epochs.
    task = named(task_with(task, epochs=max(options["epochs"], task.epochs or 1)), options["name"])
    shared = evaluating.connection(options)
    own = shared.model_copy(update={name: options[name] for name in _TARGET_SETTINGS})
    model_arguments = evaluating.parse_pairs(options["model_arguments"])
    target = open_model(model, own, options["model_base_url"], model_arguments) if model else None
    roles = {"grader": evaluating.open_judges(options)}
    for role, spec in map(evaluating.split_pair, options["model_roles"]):
        if role in roles:
            raise InputError(f"role {role!r} is given twice (--judge fills the role grader).")
        roles[role] = open_role([spec], shared)
    if earlier := base.run if base else retested:
        require_comparable(earlier, task, roles["grader"])
    stopping.announce_early_exit(task, arguments, options)
    pace = stopping.make_pace(task, target, roles, base, options)
    done = evaluating.evaluate_in_view(task, target, roles, options, pace)
    if base and not done.failure:
        stopping.close_with_gate(done, base, pace, options)
    evaluating.close_pass(done, options)
