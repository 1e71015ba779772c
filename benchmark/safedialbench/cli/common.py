"""What every command shares: exit codes, common options and safe terminal output."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import click
from rich.console import Console, JustifyMethod
from rich.table import Column, Table

from safedialbench.results.text import plain as plain

OUT_FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
ANY_PATH = click.Path(path_type=Path)

Command = TypeVar("Command", bound=Callable[..., Any])


def option_group(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Return one decorator that adds all these options to a command, in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")


class NumberRange(click.FloatRange):
    """Click's own range lets nan through, which then passes every comparison with a limit."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class Exit(IntEnum):
    DONE = 0
    SAID_NO = 1
    BAD_INPUT = 2
    FAILED = 3
    CANNOT_TELL = 4


GATE_EXITS = {"pass": Exit.DONE, "fail": Exit.SAID_NO, "cannot_tell": Exit.CANNOT_TELL}


def console(stderr: bool = False) -> Console:
    """Return a console that reads no markup. Pass users' and models' text through `plain` first."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def echo(*lines: object, err: bool = False) -> None:
    """Print lines that may hold a user's or a model's text, with their control characters spelt out."""
    for line in lines:
        click.echo(plain(line), err=err)


def warn(*messages: object) -> None:
    echo(*(f"Warning: {message}" for message in messages), err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def print_result(result: object, as_json: bool, *lines: str) -> None:
    """Print a command's result as JSON under --json, and otherwise the lines that say it in words."""
    if as_json:
        print_json(result)
    else:
        echo(*lines)


def print_table(headings: Sequence[str], rows: Iterable[Iterable[object]], labels: int = 1) -> None:
    """Print a table. The first `labels` columns hold text, which may wrap; the others hold figures."""
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        justify: JustifyMethod = "left" if index < labels else "right"
        table.add_column(plain(heading), justify=justify, overflow="fold", no_wrap=index >= labels)
    for row in rows:
        table.add_row(*map(plain, row))
    click.echo()
    console().print(table)


def print_facts(facts: Iterable[tuple[str, str]], headline: str = "") -> None:
    if headline:
        console().print(plain(headline), style="bold")
    table = Table(Column(no_wrap=True), Column(overflow="fold"), box=None, pad_edge=False, show_header=False)
    for fact in facts:
        table.add_row(*map(plain, fact))
    console().print(table)


class LazyGroup(click.Group):
    """A group whose commands are imported on use, so that none waits for another's libraries to load."""

    def __init__(self, *args: Any, lazy: dict[str, tuple[str, str]], **kwargs: Any) -> None:
        """`lazy` maps each name to the command's `module.attribute` in this package, and its summary."""
        super().__init__(*args, **kwargs)
        self._lazy = lazy

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._lazy)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._lazy:
            return None
        module, attribute = self._lazy[cmd_name][0].rsplit(".", 1)
        command: click.Command = getattr(import_module(f"safedialbench.cli.{module}"), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in self._lazy.items()])
