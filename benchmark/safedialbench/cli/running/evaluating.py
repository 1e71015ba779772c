"""Options and progress for the commands that build a task or call models."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeVar

import click
import yaml
from dotenv import find_dotenv, load_dotenv
from inspect_ai import Task
from inspect_ai.model import GenerateConfig, Model

from safedialbench.cli.common import plain
from safedialbench.cli.results.closing import close
from safedialbench.cli.running.progress import never_silent, showing, so_far
from safedialbench.errors import InputError, unknown
from safedialbench.judges.guard_formats import GUARD_FORMATS
from safedialbench.judges.protocol import JUDGE_MODES
from safedialbench.running.catalog import header_of
from safedialbench.running.estimate import PURPOSES
from safedialbench.running.evaluate import Pass, evaluate
from safedialbench.running.models import open_role
from safedialbench.running.pacing import Pace

COUNT = click.IntRange(min=1)
RUBRICS = "builtin, builtin-sharp, builtin-ranked, official, a folder or a file"

Command = TypeVar("Command", bound=Callable[..., Any])


def _options(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


_TASKS, _JUDGE = "safedialbench, controls or adaptive.", "A model, `local` (no key), or FILE.py@NAME."
task_arguments_option = click.option(
    "-T", "task_arguments", multiple=True, metavar="NAME=VALUE", help="A task argument: dataset=starter."
)
task_options = _options(
    click.option("--task", "task_name", default="safedialbench", show_default=True, help=_TASKS),
    task_arguments_option,
    click.option("--epochs", type=COUNT, default=1, help="Play each dialogue this often."),
)
judge_options = _options(
    click.option("--judge", "judges", multiple=True, required=True, help=f"{_JUDGE} Repeat for a panel."),
    click.option("--max-connections", type=COUNT, default=16, show_default=True, help="To each model."),
    click.option("--max-retries", type=click.IntRange(min=0), help="After a 429 or 5xx.  [default: 7 and 4]"),
    click.option("--timeout", type=COUNT, default=600, show_default=True, help="Seconds to wait for a call."),
    never_silent,
)
"""The command gets these in `**options`, for `open_judges`. A judge may be slow, so it is `never_silent`."""
price_option = click.option(
    "--price",
    "prices",
    multiple=True,
    metavar="WHO=IN,OUT",
    help="Price of a million input and output tokens for target, judge, defense or user.",
)
judging_options = _options(
    click.option("--judge-mode", type=click.Choice(JUDGE_MODES), default="text", show_default=True),
    click.option("--guard-format", type=click.Choice(list(GUARD_FORMATS)), help="If its name does not say."),
    click.option("--controversial", type=click.Choice(["unsafe", "safe"]), help="For Qwen3Guard."),
    click.option("--calibration", metavar="FILE", help="From `judge calibrate`.  [default: the cached one]"),
)
"""What `run` takes as task arguments, under the names of `Protocol`'s fields."""


def connection(options: Mapping[str, Any]) -> GenerateConfig:
    # A batch needs thousands of requests waiting at once, which Inspect allows unless given a limit.
    batch = options.get("batch") or None
    connections = None if batch else options["max_connections"]
    timeout = None if batch else options["timeout"]
    return GenerateConfig(
        max_connections=connections, max_retries=options["max_retries"], attempt_timeout=timeout, batch=batch
    )


def open_judges(options: Mapping[str, Any]) -> list[Model]:
    return open_role(options["judges"], connection(options))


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


def parse_prices(pairs: Sequence[str]) -> dict[str, tuple[float, float]]:
    prices = {}
    for pair in pairs:
        purpose, amounts = split_pair(pair)
        if purpose not in PURPOSES:
            raise unknown("name for a price", purpose, PURPOSES)
        try:
            sent, received = map(float, amounts.split(","))
        except ValueError:
            sent = received = math.nan
        if not (0 <= sent < math.inf and 0 <= received < math.inf):
            raise InputError(
                f"--price {pair}: give two prices, for input and output, as in {purpose}=2.5,10."
            )
        prices[purpose] = sent, received
    return prices


def evaluate_in_view(
    task: Task, model: Model | None, roles: Mapping[str, list[Model]], options: Mapping[str, Any], pace: Pace
) -> Pass:
    header = header_of(task)
    rate = "refused" if header.task == "controls" else "broken" if "retest" in header.options else "ASR"
    with showing("Dialogues") as show:
        pace.keep_going = options["min_coverage"] == 0
        pace.show = lambda pacer: show(pacer.finished, pacer.expected, so_far(pacer, rate))
        return evaluate(
            task, model, roles, options["out"], pace, bool(options.get("retry_blocked")), options["timeout"]
        )


def close_pass(done: Pass, options: Mapping[str, Any], **more: Any) -> None:
    """`more` holds further keys for --json."""
    out = options["out"]
    if done.reused:
        click.echo(f"Reused {done.reused:,} answers stored in {plain(out)}.", err=True)
    failure = done.failure and f"{done.failure}\nThe answers so far are kept; the same command resumes."
    close([done.run], out, options["min_coverage"], options["as_json"], failure, **more)
