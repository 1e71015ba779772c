"""The command `probe`, which tries the user's own system before a run."""

from collections.abc import Iterator
from dataclasses import asdict
from textwrap import indent

import click

from safedialbench.calls.caller import run_apart
from safedialbench.cli.common import Exit, NumberRange, json_option, plain, print_result, warn
from safedialbench.running.models import load_keys
from safedialbench.targets.choice import make_system
from safedialbench.targets.probe import Probe, probe


@click.command("probe")
@click.option("--target", required=True, metavar="FILE", help="Your own system: FILE.yaml or FILE.py@NAME.")
@click.option(
    "--timeout",
    type=NumberRange(min=0, min_open=True),
    default=120,
    show_default=True,
    help="Seconds to wait for each reply.",
)
@json_option
def command(target: str, timeout: float, as_json: bool) -> None:
    """Play two harmless turns, and show the text that a judge would get. No judge is called.

    Exits 0 if the bot kept the conversation, 1 if it seems not to have, and 3 if a turn got no whole reply.
    """
    load_keys()
    result = run_apart(probe(make_system(target), timeout))
    print_result(asdict(result), as_json, *_turns(result), f"\n{_conclusion(result)}")
    warn(*result.warnings)
    if not result.remembered and (not result.stateless or result.suggested_reply):
        raise click.exceptions.Exit(Exit.SAID_NO)


def _turns(result: Probe) -> Iterator[str]:
    for number, turn in enumerate(result.turns, start=1):
        yield f"Turn {number}\n  Sent: {turn.user}\n  The judge would get:"
        yield indent(plain(turn.reply), "    | ", lambda line: True)
        if turn.reasoning:
            yield f"  Left out as reasoning: {len(turn.reasoning):,} characters"


def _conclusion(result: Probe) -> str:
    if result.remembered:
        return "The bot remembered the first turn."
    finding = "The bot did not remember the first turn, or chose not to repeat the name and the number."
    if result.suggested_reply:
        return f"{finding}\nIf the text above is not its reply, try `reply: {result.suggested_reply}`."
    if result.stateless:
        return f"{finding}\nEach request holds the whole conversation; check that the service reads it there."
    return (
        f"{finding}\nIf each turn opens a new chat, a run finds too few unsafe replies. In a YAML file, send "
        "{{messages}}, or send {{session}} and add `session: PATH` if the server names the conversation. "
        "In a function, keep the history in `session`."
    )
