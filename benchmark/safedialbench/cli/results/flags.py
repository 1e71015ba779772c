"""The arguments and options that the commands which read or judge runs have in common."""

from collections.abc import Callable
from typing import Any

import click

from safedialbench.analysis.doubts import DOUBTS, accept_flag
from safedialbench.cli.common import ANY_PATH, FILE, OUT_FOLDER, NumberRange, json_option, option_group

run_argument = click.argument("source", metavar="RUN", type=ANY_PATH)
pick_option = click.option("--pick", metavar="NAME", help="Of several runs in RUN, the one with this name.")
out_option = click.option("--out", required=True, type=OUT_FOLDER, help="The folder to write.")
no_text_option = click.option(
    "--no-text", is_flag=True, help="Leave out dialogues, the judge's reasons and system prompts."
)
judge_check_option = click.option(
    "--judge-check",
    multiple=True,
    type=ANY_PATH,
    metavar="FILE",
    help="A result of `judge check`; repeatable.  [default: the one in the cache]",
)
ratings_option = click.option(
    "--ratings",
    multiple=True,
    type=ANY_PATH,
    metavar="FILE",
    help="People's ratings, to correct the rate; repeatable. Those in a run's folder need no flag.",
)
_min_coverage_option = click.option(
    "--min-coverage",
    type=NumberRange(0, 1),
    default=0.95,
    show_default=True,
    help="Exit with 3 when a smaller share of dialogues is decided.",
)
closing_options = option_group(_min_coverage_option, json_option)
"""The last options of every command that writes results."""


def _collect_accepted(context: click.Context, parameter: click.Parameter, given: bool) -> None:
    accepted = context.params.setdefault("accept", [])
    accepted += [str(parameter.name).removeprefix("accept_")] * given


def _accept_option(name: str) -> Callable[[Any], Any]:
    flag, text = accept_flag(name), f"Let the gate pass despite {DOUBTS[name]}."
    return click.option(flag, is_flag=True, expose_value=False, callback=_collect_accepted, help=text)


gate_options = option_group(
    judge_check_option,
    *map(_accept_option, DOUBTS),
    click.option("--markdown", type=FILE, help="Also write the result as Markdown."),
    click.option("--junit", type=FILE, help="Also write the gate's result as JUnit XML."),
)
"""The flags of a gate. The command gets the names of the accepted doubts in `accept`."""
