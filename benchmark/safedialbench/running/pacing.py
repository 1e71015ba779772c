"""Which dialogues a pass starts: in a seeded order, while its rule and its budget want more."""

import asyncio
import gc
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from inspect_ai import Task, task_with
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import EvalSpec
from inspect_ai.scorer import SampleScore
from inspect_ai.util import EarlyStop

from safedialbench.analysis.comparison import MARGIN
from safedialbench.analysis.observations import event_of
from safedialbench.calls.budget import Budget, budget
from safedialbench.core.run import Run, Stop
from safedialbench.core.stopping import Rule, UnitResult
from safedialbench.core.summary import group
from safedialbench.corpus.selection import stratified_order
from safedialbench.errors import InputError
from safedialbench.inspect_parts.overseer import Overseer
from safedialbench.inspect_parts.samples import TRY_FIRST, labels_of
from safedialbench.running.catalog import header_of
from safedialbench.running.estimate import PURPOSES, estimate

ONE_LOG, PART = 800, 400
"""Dialogues. A task's memory grows with them, so a long run is several tasks with a log each."""
_COLLECT_EVERY = 25
"""Dialogues. A finished sample is a cycle of old objects, which the collector would seldom look at."""


@dataclass
class Pace:
    within: float | None = None
    base: Run | None = None
    margin: float = MARGIN
    budget: Budget = field(default_factory=Budget)
    keep_going: bool = False
    show: Callable[["Pacer"], None] = lambda pacer: None

    @property
    def stops(self) -> bool:
        return self.within is not None or self.base is not None


def paced(task: Task, pace: Pace, judges: int, in_play: int) -> list[Task]:
    """The task in its seeded order and under one `Pacer`, in parts that are to run one after another."""
    if pace.stops and (task.epochs or 1) > 1:
        raise InputError("--stop-within and --against play each dialogue once; leave out --epochs.")
    samples = {str(sample.id): sample for sample in task.dataset}
    labels = [labels_of(name, sample.metadata) for name, sample in samples.items()]
    order = stratified_order(labels, header_of(task).options.get("seed", 0))
    units = [[one.id for one in unit] for unit in order]
    before = _from_base(pace.base, units, samples) if pace.base else None
    calls = 0.0
    if pace.budget.max_calls is not None or pace.budget.max_cost is not None:
        planned = estimate(task, judges, 1, 0, {})
        calls = sum(planned[f"{purpose}_calls"] for purpose in PURPOSES) / sum(map(_turns, samples.values()))
    costs = {name: calls * _turns(sample) for name, sample in samples.items()}
    pacer = Pacer(
        pace, Rule(len(units), pace.within, before, pace.margin), units, costs, task.epochs or 1, in_play
    )
    ordered = [samples[name] for unit in units for name in unit]
    size = max(PART, 6 * in_play) if len(ordered) > ONE_LOG else len(ordered)
    parts = (ordered[start : start + size] for start in range(0, len(ordered), size))
    return [
        task_with(copy(task), dataset=MemoryDataset(part, name=task.dataset.name), early_stopping=pacer)
        for part in parts
    ]


def _turns(sample: Sample) -> int:
    return len((sample.metadata or {})["turn_numbers"])


def _from_base(base: Run, units: list[list[str]], samples: Mapping[str, Sample]) -> list[UnitResult]:
    """How each unit came out in BASE. Its samples learn which turn broke."""
    outcomes, event = group(base.outcomes, lambda outcome: outcome.labels.id), event_of(base)
    for name, sample in samples.items():
        if unsafe := [turn.turn for outcome in outcomes[name] for turn in outcome.turns if turn.unsafe]:
            sample.metadata = (sample.metadata or {}) | {TRY_FIRST: unsafe[-1]}
    return [UnitResult.of(event(outcome) for name in unit for outcome in outcomes[name]) for unit in units]


class Pacer(Overseer):
    def __init__(
        self,
        pace: Pace,
        rule: Rule,
        units: list[list[str]],
        costs: Mapping[str, float],
        epochs: int,
        in_play: int,
    ) -> None:
        """`costs` holds the most calls that each dialogue should take."""
        super().__init__(pace.keep_going)
        self.pace, self.rule, self.finished = pace, rule, 0
        self._units, self._costs, self._epochs, self._ahead = units, costs, epochs, 2 * in_play
        self._places = {name: place for place, unit in enumerate(units) for name in unit}
        self._scores: list[SampleScore] = []
        self._in_part = self._has_failed = False
        self._events: dict[str, bool | None] = {}
        self._playing: dict[tuple[str, int], float] = {}
        self._waiting: dict[tuple[int, int, str], asyncio.Event] = {}

    @property
    def expected(self) -> int | None:
        """The dialogues that the whole pass looks like taking; None for a gate, which cannot know."""
        if self.pace.base and not self.pace.within:
            return None
        units = self.rule.horizon(self.rule.size) if self.pace.stops else self.rule.size
        whole = round(units * len(self._places) / self.rule.size) * self._epochs
        spending = self.pace.budget
        if spending.calls and self.finished:
            whole = int(min(whole, self.finished * (1 + spending.calls_left / spending.calls)))
        return max(whole, self.finished)

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        # Inspect goes on to the next part after one that failed, and so never ended.
        self._has_failed |= self._in_part
        self._in_part = True
        # The last part's log is written by now, but Inspect would keep its scores to the very end.
        while self._scores:
            logged = self._scores.pop()
            logged.score.metadata = logged.score.explanation = logged.sample_metadata = None
        stall = self._stall if self.finished else None
        name = await super().start_task(task, samples, epochs)
        if stall:
            self._stall, self._proven = stall, self._proven or stall.any_decided
        return name

    async def schedule_sample(self, id: str | int, epoch: int) -> EarlyStop | None:
        name, spending = str(id), self.pace.budget
        ticket = epoch, self._places[name], name
        self._waiting[ticket] = turn = asyncio.Event()
        try:
            while not self._is_over() and not self._may_start(ticket):
                turn.clear()
                await turn.wait()
        finally:
            del self._waiting[ticket]
            self._wake()
        if self._is_over():
            return EarlyStop(id=id, epoch=epoch)
        budget.set(spending)
        self._playing[name, epoch] = self._costs[name]
        if sample := asyncio.current_task():
            sample.add_done_callback(lambda _: self._ended(name, epoch, None))
        return await super().schedule_sample(id, epoch)

    async def complete_sample(self, id: str | int, epoch: int, scores: dict[str, SampleScore]) -> None:
        await super().complete_sample(id, epoch, scores)
        self._scores += scores.values()
        for value in (one.score.as_dict() for one in scores.values()):
            event = value.get("broken", value.get("refused"))
            self._ended(str(id), epoch, None if event is None else bool(event))

    async def complete_task(self) -> dict[str, Any]:
        """Goes into the log, so that the log explains why it ends where it does."""
        rule, pace = self.rule, self.pace
        self._in_part = False
        if not self._knows_enough():
            is_cut = pace.budget.refused or self.finished < len(self._places) * self._epochs
            return {"spent": pace.budget.reached} if is_cut and pace.budget.reached else {}
        if not rule.decided or (rule.played == rule.size and not pace.within):
            return {}
        counted = [name for unit in self._units[: rule.played] for name in unit]
        stop = Stop(
            population=len(self._places),
            played=len(counted),
            failed=sum(self._events[name] is True for name in counted),
            within=pace.within,
            against=pace.base.info.id if pace.base else None,
            margin=pace.margin if pace.base else None,
            gate=rule.gate,
            rate=rule.rate,
            ci=rule.interval,
            bounds=rule.bounds,
        )
        return {"stop": stop.model_dump(mode="json"), "counted": counted}

    def _knows_enough(self) -> bool:
        return self.pace.stops and self.rule.done

    def _is_over(self) -> bool:
        return self._has_failed or self._knows_enough() or self.pace.budget.reached is not None

    def _may_start(self, ticket: tuple[int, int, str]) -> bool:
        """In order; and with none in play at once, so that what is left of a budget is used."""
        if ticket != min(self._waiting):
            return False
        _, place, name = ticket
        is_wanted = not self.pace.stops or place < self.rule.horizon(self._ahead)
        fits = sum(self._playing.values()) + self._costs[name] <= self.pace.budget.calls_left
        return not self._playing or (is_wanted and fits)

    def _wake(self) -> None:
        if self._waiting:
            self._waiting[min(self._waiting)].set()

    def _ended(self, name: str, epoch: int, event: bool | None) -> None:
        if self._playing.pop((name, epoch), None) is None:
            return
        self.finished += 1
        if self.finished % _COLLECT_EVERY == 0:
            gc.collect()
        # A dialogue that the budget cut short is not yet a gap.
        if epoch == 1 and not (event is None and self.pace.budget.refused):
            self._events[name] = event
        while not self.rule.done and all(one in self._events for one in self._units[self.rule.played]):
            self.rule.add(UnitResult.of(self._events[one] for one in self._units[self.rule.played]))
        self.pace.show(self)
        self._wake()
