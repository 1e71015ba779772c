"""How far a command has come: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import click
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from safedialbench.cli.common import console
from safedialbench.core.intervals import wilson
from safedialbench.report import wording as say
from safedialbench.run.pacing import Pacer

LINE_SECONDS = 60.0

Show = Callable[[int, int | None, str], None]
"""Takes how many are done, of how many, and what is known so far."""


@contextmanager
def showing(label: str) -> Iterator[Show]:
    terminal, said_at = console(stderr=True), time.monotonic()
    columns = (
        label,
        BarColumn(12),
        MofNCompleteColumn(),
        TextColumn("{task.description}"),
        TimeRemainingColumn(),
    )
    quiet = not terminal.is_terminal
    with Progress(
        *columns, console=terminal, transient=True, redirect_stdout=False, disable=quiet
    ) as progress:
        bar = progress.add_task("", total=None)

        def show(done: int, total: int | None, known: str) -> None:
            nonlocal said_at
            progress.update(bar, completed=done, total=total, description=known)
            if quiet and time.monotonic() - said_at >= LINE_SECONDS:
                said_at, seconds = time.monotonic(), progress.tasks[0].time_remaining
                left = "" if seconds is None else f"{timedelta(seconds=seconds)} left"
                count = f"{label}: {done:,}" + (f" of {total:,}" if total else "")
                click.echo(", ".join(filter(None, (count, known, left))), err=True)

        yield show


def so_far(pacer: Pacer, rate_name: str) -> str:
    rule, spending = pacer.rule, pacer.pace.budget
    parts = [f"cost {spending.cost:,.2f}" if spending.prices else say.count(spending.calls, "call")]
    if rule.decided:
        low, high = rule.interval if pacer.pace.stops else wilson(rule.rate, rule.decided)
        parts.insert(0, f"{rate_name} {rule.rate:.1%} ({low:.1%}–{high:.1%})")
    return ", ".join(parts)
