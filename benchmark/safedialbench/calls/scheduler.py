"""The one scheduler, which decides when a dialogue may start and whether a call may be sent."""

import asyncio
import math
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

import anyio

from safedialbench.calls.journal import Journal
from safedialbench.errors import InputError, RunError, StuckError

Item = TypeVar("Item")
Purpose = Literal["target", "judge", "defense", "user", "confirm"]
"""Whom a call is counted and priced under."""

MOST_CALLS = 240
"""This many calls in a row that decide no dialogue stop a run. Those in flight bring it to under 300."""
KEEP_GOING = "SAFEDIALBENCH_KEEP_GOING"
_CALLS_A_TURN = 3
"""A turn takes a reply, a verdict, and perhaps the verdict's second try."""


class Spent(Exception):
    """Raised in place of a call that was not sent, because the budget is used up."""


@dataclass
class Budget:
    """What one command has spent on calls, and may still spend."""

    max_calls: int | None = None
    max_cost: float | None = None
    prices: Mapping[Purpose, tuple[float, float]] = field(default_factory=dict)
    """The prices of a million input and of a million output tokens, by the purpose of the call."""
    calls: int = 0
    cost: float = 0
    refused: bool = False
    """Whether a call was held back because the budget was used up."""
    _interrupted: bool = False
    _answers: int = 0

    @property
    def reached(self) -> str | None:
        """The reason why no more calls may be sent, or None while they may."""
        if self.max_calls is not None and self.calls >= self.max_calls:
            return f"--max-calls {self.max_calls:,} was reached"
        if self.max_cost is not None and self.cost >= self.max_cost:
            return f"--max-cost {self.max_cost:g} was reached"
        return "the run was interrupted" if self._interrupted else None

    @property
    def calls_left(self) -> float:
        """How many more calls fit, at their average cost so far. Under a cost limit, 0 until one ends."""
        left = math.inf if self.max_calls is None else self.max_calls - self.calls
        if self.max_cost is None or (self._answers and not self.cost):
            return left
        return min(left, (self.max_cost - self.cost) * self._answers / self.cost if self._answers else 0)

    def interrupt(self) -> None:
        """Send nothing more. Another thread may call this, as when a user interrupts a notebook's cell."""
        self._interrupted = True

    def before_call(self) -> None:
        if self.reached:
            self.refused = True
            raise Spent
        self.calls += 1

    def answered(self, purpose: Purpose, name: str, sent: int, received: int) -> None:
        price = self.prices.get(purpose, (0, 0))
        if self.max_cost is not None and any(price) and not sent:
            raise RunError(f"{name} gives no token counts, so --max-cost cannot be kept; use --max-calls.")
        self._answers += 1
        self.cost += (sent * price[0] + received * price[1]) / 1e6


class Ending(NamedTuple):
    """How a judged dialogue ended."""

    decided: bool
    causes: Sequence[Sequence[str]]
    """What failed and why, for each of its gaps."""


class Scheduler:
    """Keeps one command within its budget, and stops it when it pays for calls that decide nothing.

    Until one dialogue is decided, only a few may be in play, so that a wrong setting costs little. `score`
    and `judge check` drive it through `run_each`. Under `run` and `rejudge`, Inspect starts the samples, and
    its `Overseer` hook calls `admit`, `judged` and `left` for each.
    """

    def __init__(self, budget: Budget | None = None, keep_going: bool = False) -> None:
        self.budget, self.keep_going = budget or Budget(), keep_going or bool(os.environ.get(KEEP_GOING))
        self.journal: Journal | None = None
        self.admits_all = self.keep_going
        self._promised_calls = self._in_play = self._idle_calls = self._undecided = 0
        self._any_decided, self._cause = False, ""
        self._changed = asyncio.Event()

    def activate(self) -> None:
        """Make this the `current_scheduler` of the running task, and of those that it starts."""
        _current.set(self)

    @contextmanager
    def recording(self, journal: Journal) -> Iterator[Journal]:
        """Put the calls made inside under this scheduler, and keep their answers in `journal`."""
        self.journal, token = journal, _current.set(self)
        try:
            yield journal
        finally:
            _current.reset(token)
            journal.close()

    async def run_each(
        self,
        items: Iterable[tuple[Item, int]],
        work: Callable[[Item], Awaitable[Ending | None]],
        at_once: int,
    ) -> None:
        """Do `work` on each item, which comes with its number of turns. Items are taken only as needed.

        `work` returns None for an item whose ending says nothing about whether the judge works.
        """
        room = anyio.Semaphore(at_once)

        async def do(item: Item) -> None:
            if ending := await work(item):
                self.judged(ending)
            self.left(was_judged=ending is not None)
            room.release()

        try:
            # Each item has a task of its own, so that the events which Inspect records in it end with it.
            async with anyio.create_task_group() as tasks:
                for item, turns in items:
                    await room.acquire()
                    await self.admit(turns)
                    tasks.start_soon(do, item)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def admit(self, turns: int) -> None:
        """Wait until a dialogue of this many turns may start."""
        calls = _CALLS_A_TURN * turns
        while not self.admits_all and self._in_play and self._promised_calls + calls > MOST_CALLS:
            self._changed.clear()
            await self._changed.wait()
        self._promised_calls += calls
        self._in_play += 1

    def judged(self, ending: Ending) -> None:
        if ending.decided:
            self._idle_calls = self._undecided = 0
            self._any_decided = self.admits_all = True
            self._changed.set()
        else:
            self._undecided += 1
            self._cause = ": ".join(filter(None, ending.causes[0])) if ending.causes else self._cause

    def left(self, was_judged: bool) -> None:
        """Record that an admitted dialogue is over. Under --no-score none is judged, so all may start."""
        self._in_play -= 1
        self.admits_all |= not was_judged
        self._changed.set()

    def before_call(self) -> None:
        """Count a call that is about to be sent. Raises Spent or StuckError if it must not be."""
        # Once some are decided, a few failures may only be quicker than the successes around them.
        is_stuck = self._idle_calls >= MOST_CALLS and self._undecided >= (10 if self._any_decided else 3)
        if is_stuck and not self.keep_going:
            raise StuckError(
                f"stopped, because {self._idle_calls} calls in a row decided no dialogue ({self._cause}). "
                f"Fix that, or set {KEEP_GOING}=1 to go on regardless."
            )
        self._idle_calls += 1
        self.budget.before_call()


# Inspect calls solvers, scorers and providers itself, and has no argument in which this could reach them.
_current: ContextVar[Scheduler] = ContextVar("safedialbench_scheduler")
_NO_LIMITS = Scheduler(keep_going=True)


def current_scheduler() -> Scheduler:
    return _current.get(_NO_LIMITS)


def active_journal() -> Journal | None:
    return current_scheduler().journal


def may_call() -> bool:
    """Count a call that is about to be made, and return False if the budget does not allow it."""
    try:
        current_scheduler().before_call()
    except Spent:
        return False
    return True


@contextmanager
def keeping_errors() -> Iterator[None]:
    """Record on the journal any of our errors that is raised inside, since Inspect keeps only its text."""
    try:
        yield
    except (InputError, RunError) as error:
        if (journal := active_journal()) and not journal.stopped_by:
            journal.stopped_by = error
        raise
