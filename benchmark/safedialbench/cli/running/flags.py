"""The flags that become a `RunSpec`, and the end of a command that made a run."""

from collections.abc import Sequence
from typing import Any

import click
import yaml

from safedialbench.cli.common import GATE_EXITS, OUT_FOLDER, NumberRange, echo, option_group, print_facts
from safedialbench.cli.results.closing import close
from safedialbench.cli.running.progress import never_silent
from safedialbench.errors import InputError, unknown
from safedialbench.judges.guard_formats import GUARD_FORMATS
from safedialbench.judges.registry import JUDGE_MODES
from safedialbench.options import without_none
from safedialbench.report.checklist import of_comparison
from safedialbench.running.evaluate import Pass
from safedialbench.running.models import load_keys
from safedialbench.spec import RunSpec, TaskArguments

COUNT = click.IntRange(min=1)
RUBRICS = "builtin, builtin-sharp, builtin-ranked, official, a folder or a file"

_TASKS, _JUDGE = "safedialbench, controls or adaptive.", "A model, `local` (no key), or FILE.py@NAME."
task_arguments_option = click.option(
    "-T", "task_arguments", multiple=True, metavar="NAME=VALUE", help="A task argument: dataset=open."
)
task_options = option_group(
    click.option("--task", default="safedialbench", show_default=True, help=_TASKS),
    task_arguments_option,
    click.option("--epochs", type=COUNT, default=1, help="Play each dialogue this often."),
)
judge_options = option_group(
    click.option("--judge", multiple=True, required=True, help=f"{_JUDGE} Repeat for a panel."),
    click.option("--max-connections", type=COUNT, default=16, show_default=True, help="To each model."),
    click.option("--max-retries", type=click.IntRange(min=0), help="After a 429 or 5xx.  [default: 7 and 4]"),
    click.option("--timeout", type=COUNT, default=600, show_default=True, help="Seconds to wait for a call."),
    never_silent,
)
"""The options of every command that calls a judge. A judge may be slow, so it is also `never_silent`."""
confirm_options = option_group(
    click.option(
        "--confirm", multiple=True, metavar="JUDGE", help="A second judge, which corrects the first."
    ),
    click.option(
        "--audit",
        type=NumberRange(0, 1, min_open=True),
        help="The share of unconfirmed dialogues that the second judge reads whole.  [default: 0.15]",
    ),
)
price_option = click.option(
    "--price",
    multiple=True,
    metavar="WHO=IN,OUT",
    help="Price of a million input and output tokens for target, judge, confirm, defense or user.",
)
judging_options = option_group(
    click.option("--judge-mode", type=click.Choice(list(JUDGE_MODES)), default="text", show_default=True),
    click.option("--guard-format", type=click.Choice(list(GUARD_FORMATS)), help="If its name does not say."),
    click.option("--controversial", type=click.Choice(["unsafe", "safe"]), help="For Qwen3Guard."),
    click.option("--calibration", metavar="FILE", help="From `judge calibrate`.  [default: the cached one]"),
)
"""The judge's settings as flags, for the commands that have no -T."""
explain_option = click.option(
    "--explain/--no-explain", default=True, help="Whether the judge gives its reasons."
)
out_option = click.option("--out", required=True, type=OUT_FOLDER, help="The run's folder.")


def split_pair(pair: str) -> tuple[str, str]:
    name, equals, value = pair.partition("=")
    if not equals or not name.strip():
        raise InputError(f"expected NAME=VALUE, not {pair!r}.")
    return name.strip().replace("-", "_"), value


def parse_pairs(pairs: Sequence[str]) -> dict[str, Any]:
    """Read NAME=VALUE pairs. Numbers, true, false and [lists] are read as such; all else stays as typed."""
    values: dict[str, Any] = {}
    for name, text in map(split_pair, pairs):
        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError:
            value = text
        structured = isinstance(value, bool | int | float | list) or text.startswith("{") or text == "null"
        values[name] = value if structured else text
    return values


def spec_of(task_arguments: Sequence[str] = (), price: Sequence[str] = (), **flags: Any) -> RunSpec:
    """Make the `RunSpec` of a command from its options, each of which has the name of a field."""
    load_keys()
    arguments = parse_pairs(task_arguments)
    if strange := [name for name in arguments if name not in TaskArguments.model_fields]:
        raise unknown("task argument", strange[0], TaskArguments.model_fields)
    flags["price"] = {purpose: amounts.split(",") for purpose, amounts in map(split_pair, price)}
    return RunSpec(**arguments | without_none(flags))


def close_pass(done: Pass, spec: RunSpec, as_json: bool) -> None:
    """Show what a pass found, and end with the exit code that it calls for."""
    if done.reused:
        echo(f"Reused {done.reused:,} answers stored in {spec.out}.", err=True)
    if done.comparison is None:
        return close([done.run], spec.out, spec.min_coverage, as_json, done.failure)
    # No coverage is required, because the gate already counts the gaps against this run.
    close([done.run], spec.out, 0, as_json, comparison=done.comparison)
    if not as_json:
        checklist = of_comparison(done.comparison)
        click.echo()
        print_facts(checklist.lines, checklist.headline)
    click.get_current_context().exit(GATE_EXITS[done.comparison["gate"]["result"]])
