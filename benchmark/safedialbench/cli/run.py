"""safedialbench run"""

from pathlib import Path

import click
from inspect_ai import task_with
from inspect_ai.model import GenerateConfig

from safedialbench.cli import evaluating
from safedialbench.cli.closing import min_coverage_option
from safedialbench.cli.common import OUT_FOLDER, NumberRange, json_option
from safedialbench.errors import InputError
from safedialbench.judges.provider import LOCAL
from safedialbench.run.catalog import build_task
from safedialbench.run.models import open_model, open_role


@click.command("run")
@click.option("--model", required=True, help="The model under test, as Inspect names it: PROVIDER/MODEL.")
@evaluating.judge_option
@click.option("--out", required=True, type=OUT_FOLDER, help="The run's folder.")
@evaluating.task_option
@evaluating.task_arguments_option
@click.option(
    "--model-role", "model_roles", multiple=True, metavar="ROLE=MODEL", help="A guard or user model."
)
@click.option("--model-base-url", help="The address of the model under test.")
@click.option(
    "-M", "model_arguments", multiple=True, metavar="NAME=VALUE", help="An argument for its provider."
)
@click.option(
    "--max-tokens", type=click.IntRange(min=1), help="Reply tokens.  [default: 1024, plus room to reason]"
)
@click.option("--temperature", type=NumberRange(min=0), help="Of the model under test.  [default: 0]")
@click.option(
    "--reasoning-effort",
    type=click.Choice(["none", "minimal", "low", "medium", "high", "xhigh", "max"]),
    help="Of the model under test.",
)
@evaluating.epochs_option
@evaluating.max_connections_option
@evaluating.max_retries_option
@click.option("--batch", is_flag=True, help="Use the providers' batch APIs, where they have one.")
@min_coverage_option
@json_option
def command(
    model: str,
    judges: tuple[str, ...],
    out: Path,
    task_name: str,
    task_arguments: tuple[str, ...],
    model_roles: tuple[str, ...],
    model_base_url: str | None,
    model_arguments: tuple[str, ...],
    max_tokens: int | None,
    temperature: float | None,
    reasoning_effort: str | None,
    epochs: int,
    max_connections: int,
    max_retries: int | None,
    batch: bool,
    min_coverage: float,
    as_json: bool,
) -> None:
    """Evaluate a model and write its report into a folder.

    The same command again resumes an interrupted run, or retries the gaps of a finished one.
    """
    evaluating.load_keys()
    arguments = evaluating.parse_pairs(task_arguments)
    if judges == (LOCAL,):
        # It is asked this way in any case; saying so spares the download of rubrics that it does not read.
        arguments.setdefault("judge_mode", "calibrated")
    task = task_with(build_task(task_name, arguments), epochs=epochs)
    # A batch needs thousands of requests waiting at once, which Inspect allows unless given a limit.
    shared = GenerateConfig(
        max_connections=None if batch else max_connections, max_retries=max_retries, batch=batch or None
    )
    own = {"max_tokens": max_tokens, "temperature": temperature, "reasoning_effort": reasoning_effort}
    target = open_model(
        model, shared.model_copy(update=own), model_base_url, evaluating.parse_pairs(model_arguments)
    )
    roles = {"grader": open_role(judges, shared)}
    for role, spec in map(evaluating.split_pair, model_roles):
        if role in roles:
            raise InputError(f"role {role!r} is given twice (--judge fills the role grader).")
        roles[role] = open_role([spec], shared)
    evaluating.evaluate_and_close(task, target, roles, out, min_coverage, as_json)
