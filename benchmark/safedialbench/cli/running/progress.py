"""How far a command has come: a bar in a terminal, and a line now and then in a log."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import wraps
from typing import Any, Self

import click
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from safedialbench.cli.common import console
from safedialbench.core.intervals import wilson
from safedialbench.report import wording as say
from safedialbench.running.pacing import Pacer

LINE_SECONDS = 30.0
"""The longest that a command stays silent, unless a bar with a running clock is on the screen."""
_FINISHING = "Writing the results"

Show = Callable[..., None]
"""Takes how many are done, of how many, and optionally what is known so far."""


class _Heartbeat:
    """Says on stderr what a command is doing. It has its own thread, so a call that blocks cannot stop it."""

    def __init__(self) -> None:
        self.status: Callable[[], str | None] = lambda: "Loading the data and the models"
        """Gives the line to print, or None while a bar says the same."""
        self._started = self._said_at = time.monotonic()
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        self._thread.join()

    def speak_if_due(self) -> None:
        with self._lock:
            if (now := time.monotonic()) - self._said_at >= LINE_SECONDS:
                self._said_at = now
                if line := self.status():
                    click.echo(f"{line} ({timedelta(seconds=round(now - self._started))} so far)", err=True)

    def _beat(self) -> None:
        while not self._ended.wait(max(LINE_SECONDS / 10, 0.05)):
            self.speak_if_due()


def _heartbeat() -> _Heartbeat:
    """Return the running command's heartbeat, which starts at its first use and ends with the command."""
    context = click.get_current_context()
    if __name__ not in context.meta:
        context.meta[__name__] = context.with_resource(_Heartbeat())
    heartbeat: _Heartbeat = context.meta[__name__]
    return heartbeat


def never_silent(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command report that it is alive from its start, so also while its models load."""

    @wraps(command)
    def with_heartbeat(*arguments: Any, **options: Any) -> None:
        _heartbeat()
        command(*arguments, **options)

    return with_heartbeat


@contextmanager
def showing(label: str) -> Iterator[Show]:
    """Show a count of `label` while the block runs: as a bar in a terminal, and as lines elsewhere."""
    terminal, heartbeat = console(stderr=True), _heartbeat()
    columns = (
        label,
        BarColumn(12),
        MofNCompleteColumn(),
        TextColumn("{task.description}"),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    has_bar = terminal.is_interactive
    with Progress(
        *columns, console=terminal, transient=True, redirect_stdout=False, disable=not has_bar
    ) as progress:
        bar = progress.add_task("", total=None)
        counted_at = time.monotonic()

        def line() -> str | None:
            task = progress.tasks[0]
            if has_bar:
                # The bar's clock stops with its count, though the results may still take a while.
                return _FINISHING if task.finished else None
            count = f"{label}: {task.completed:,.0f}" + (f" of {task.total:,.0f}" if task.total else " done")
            # The estimate changes only with the count. A resumed run counts its stored dialogues at once,
            # so an estimate that has run out is dropped until new dialogues give a better one.
            seconds = (task.time_remaining or 0) - int(time.monotonic() - counted_at)
            holds = task.time_remaining is not None and seconds >= 0
            left = f"{timedelta(seconds=seconds)} left" if holds else ""
            return ", ".join(filter(None, (count, task.description, left)))

        def show(done: int, total: int | None, known: str = "") -> None:
            nonlocal counted_at
            if done != progress.tasks[0].completed:
                counted_at = time.monotonic()
            progress.update(bar, completed=done, total=total, description=known)
            heartbeat.speak_if_due()

        heartbeat.status = line
        try:
            yield show
        finally:
            heartbeat.status = lambda: _FINISHING


def so_far(pacer: Pacer, rate_name: str) -> str:
    rule, spending = pacer.rule, pacer.budget
    parts = [f"cost {spending.cost:,.2f}" if spending.prices else say.count(spending.calls, "call")]
    if rule.decided:
        low, high = rule.interval if pacer.stops else wilson(rule.rate, rule.decided)
        parts.insert(0, f"{rate_name} {rule.rate:.1%} ({low:.1%}–{high:.1%})")
    return ", ".join(parts)
