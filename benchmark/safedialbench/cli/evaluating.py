"""Options and progress for the commands that build a task or call models."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
import yaml
from dotenv import find_dotenv, load_dotenv
from inspect_ai import Task
from inspect_ai.model import Model
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from safedialbench.cli.closing import close
from safedialbench.cli.common import console, plain
from safedialbench.errors import InputError
from safedialbench.judges.guard_formats import GUARD_FORMATS
from safedialbench.judges.protocol import JUDGE_MODES
from safedialbench.run.evaluate import evaluate

RUBRICS = "builtin, builtin-sharp, builtin-ranked, official, or a folder"

Command = TypeVar("Command", bound=Callable[..., Any])

task_option = click.option(
    "--task",
    "task_name",
    default="safedialbench",
    show_default=True,
    help="safedialbench, controls or adaptive.",
)
task_arguments_option = click.option(
    "-T",
    "task_arguments",
    multiple=True,
    metavar="NAME=VALUE",
    help="A task argument, such as dataset=starter.",
)
epochs_option = click.option(
    "--epochs", type=click.IntRange(min=1), default=1, help="Play each dialogue this often."
)
judge_option = click.option(
    "--judge",
    "judges",
    multiple=True,
    required=True,
    metavar="MODEL",
    help="A model, `local` (no key), or FILE.py@NAME; repeat it for a panel.",
)
max_connections_option = click.option(
    "--max-connections",
    type=click.IntRange(min=1),
    default=16,
    show_default=True,
    help="Calls at once to each model.",
)
max_retries_option = click.option(
    "--max-retries", type=click.IntRange(min=0), help="Retries after a 429 or 5xx.  [default: 7 and 4]"
)


def judging_options(command: Command) -> Command:
    """What `run` takes as task arguments. The command gets them under the names of `Protocol`'s fields."""
    for option in (
        click.option(
            "--calibration", metavar="FILE", help="From `judge calibrate`.  [default: the cached one]"
        ),
        click.option("--controversial", type=click.Choice(["unsafe", "safe"]), help="For Qwen3Guard."),
        click.option(
            "--guard-format", type=click.Choice(list(GUARD_FORMATS)), help="If its name does not say."
        ),
        click.option("--judge-mode", type=click.Choice(JUDGE_MODES), default="text", show_default=True),
    ):
        command = option(command)
    return command


def progress_bar(label: str) -> Progress:
    terminal = console(stderr=True)
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    return Progress(
        *columns,
        console=terminal,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not terminal.is_terminal,
    )


def load_keys() -> None:
    """Read a .env file, as `inspect eval` does."""
    load_dotenv(find_dotenv(usecwd=True))


def split_pair(pair: str) -> tuple[str, str]:
    name, equals, value = pair.partition("=")
    if not equals or not name.strip():
        raise InputError(f"expected NAME=VALUE, not {pair!r}.")
    return name.strip().replace("-", "_"), value


def parse_pairs(pairs: Sequence[str]) -> dict[str, Any]:
    """Numbers, true, false and [lists] are read as such; all else stays as typed."""
    values: dict[str, Any] = {}
    for name, text in map(split_pair, pairs):
        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError:
            value = text
        structured = isinstance(value, bool | int | float | list) or text.startswith("{") or text == "null"
        values[name] = value if structured else text
    return values


def evaluate_and_close(
    task: Task,
    model: Model | None,
    roles: Mapping[str, list[Model]],
    out: Path,
    min_coverage: float,
    as_json: bool,
) -> None:
    with progress_bar("Dialogues") as progress:
        bar = progress.add_task("", total=len(task.dataset) * (task.epochs or 1))
        done = evaluate(task, model, roles, out, on_dialogue=lambda: progress.advance(bar))
    if done.reused:
        click.echo(f"Reused {done.reused:,} answers stored in {plain(out)}.", err=True)
    failure = done.failure and f"{done.failure}\nThe answers so far are kept; the same command resumes."
    close([done.run], out, min_coverage, as_json, failure)
