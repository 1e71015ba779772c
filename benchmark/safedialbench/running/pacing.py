"""Which dialogues a pass starts: in a seeded order, while its rule and its budget want more."""

import asyncio
import gc
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

from inspect_ai import Task, task_with
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import EvalSpec
from inspect_ai.scorer import SampleScore
from inspect_ai.util import EarlyStop

from safedialbench.analysis.comparison import MARGIN
from safedialbench.calls.inspect_internals import release_scores, when_sample_ends
from safedialbench.calls.scheduler import Budget, Scheduler
from safedialbench.core.run import Run, Stop
from safedialbench.core.stopping import Rule, UnitResult
from safedialbench.core.summary import group
from safedialbench.corpus.selection import stratified_order
from safedialbench.errors import InputError
from safedialbench.inspect_parts.header import header_of
from safedialbench.inspect_parts.overseer import Overseer, event_in
from safedialbench.inspect_parts.samples import TRY_FIRST, labels_of
from safedialbench.running.estimate import PURPOSES, estimate
from safedialbench.spec import RunSpec

ONE_LOG, PART = 800, 400
"""A run of over ONE_LOG dialogues is split into tasks of PART, because a task's memory grows with them."""
_COLLECT_EVERY = 25
"""Garbage is collected after this many dialogues. Python would seldom look at a finished sample's cycles."""


def _turns(sample: Sample) -> int:
    return len((sample.metadata or {})["turn_numbers"])


def _from_base(base: Run, units: list[list[str]], samples: Mapping[str, Sample]) -> list[UnitResult]:
    """Return how each unit came out in BASE, and mark in each sample the turn that broke there."""
    outcomes, event = group(base.outcomes, lambda outcome: outcome.labels.id), base.event
    for name, sample in samples.items():
        if unsafe := [turn.turn for outcome in outcomes[name] for turn in outcome.turns if turn.unsafe]:
            sample.metadata = (sample.metadata or {}) | {TRY_FIRST: unsafe[-1]}
    return [UnitResult.of(event(outcome) for name in unit for outcome in outcomes[name]) for unit in units]


class Pacer(Overseer):
    """Starts a task's dialogues in a seeded order, for as long as the stopping rule and the budget allow."""

    def __init__(self, task: Task, spec: RunSpec, base: Run | None, judges: int, in_play: int) -> None:
        """`base` is the run that `spec.against` names, and `in_play` the most dialogues that run at once."""
        self.scheduler = Scheduler(Budget(spec.max_calls, spec.max_cost, spec.price), spec.min_coverage == 0)
        super().__init__(self.scheduler)
        self.show: Callable[[Pacer], None] = lambda pacer: None
        self.budget, self.stops, self.finished = self.scheduler.budget, bool(spec.stop_within or base), 0
        self._task, self._base, self._epochs, self._in_play = task, base, task.epochs or 1, in_play
        if self.stops and self._epochs > 1:
            raise InputError("--stop-within and --against play each dialogue once; leave out --epochs.")
        self._samples = samples = {str(sample.id): sample for sample in task.dataset}
        labels = [labels_of(name, sample.metadata) for name, sample in samples.items()]
        order = stratified_order(labels, header_of(task).options.get("seed", 0))
        self._units = [[one.id for one in unit] for unit in order]
        self._places = {name: place for place, unit in enumerate(self._units) for name in unit}
        before = _from_base(base, self._units, samples) if base else None
        self.rule = Rule(len(self._units), spec.stop_within, before, spec.margin or MARGIN)
        planned = estimate(task, judges, 1, 0, {}) if spec.max_calls or spec.max_cost else {}
        calls = sum(planned.get(f"{purpose}_calls", 0) for purpose in PURPOSES)
        self._calls_a_turn = calls / sum(map(_turns, samples.values()))
        self._scores: list[SampleScore] = []
        self._in_part = self._has_failed = False
        self._events: dict[str, bool | None] = {}
        self._playing: dict[tuple[str, int], float] = {}
        """The most calls that each dialogue in play should take."""
        self._waiting: dict[tuple[int, int, str], asyncio.Event] = {}

    def parts(self) -> list[Task]:
        """Return the task in its order and under this pacer, in parts that are to run one after another."""
        ordered, name = [self._samples[name] for name in self._places], self._task.dataset.name
        size = max(PART, 6 * self._in_play) if len(ordered) > ONE_LOG else len(ordered)
        datasets = (MemoryDataset(ordered[at : at + size], name=name) for at in range(0, len(ordered), size))
        return [task_with(copy(self._task), dataset=part, early_stopping=self) for part in datasets]

    @property
    def expected(self) -> int | None:
        """The dialogues that the whole pass looks like taking; None for a gate, which cannot know."""
        if self._base and not self.rule.within:
            return None
        units = self.rule.horizon(self.rule.size) if self.stops else self.rule.size
        whole = round(units * len(self._places) / self.rule.size) * self._epochs
        if self.budget.calls and self.finished:
            whole = int(min(whole, self.finished * (1 + self.budget.calls_left / self.budget.calls)))
        return max(whole, self.finished)

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        # Inspect goes on to the next part after one that failed, and so never ended.
        self._has_failed |= self._in_part
        self._in_part = True
        release_scores(self._scores)
        self._scores.clear()
        return await super().start_task(task, samples, epochs)

    async def schedule_sample(self, id: str | int, epoch: int) -> EarlyStop | None:
        name = str(id)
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
        self._playing[name, epoch] = self._cost(name)
        when_sample_ends(lambda: self._ended(name, epoch, None))
        return await super().schedule_sample(id, epoch)

    async def complete_sample(self, id: str | int, epoch: int, scores: dict[str, SampleScore]) -> None:
        await super().complete_sample(id, epoch, scores)
        self._scores += scores.values()
        for one in scores.values():
            self._ended(str(id), epoch, event_in(one.score))

    async def complete_task(self) -> dict[str, Any]:
        """Return why the pass ended where it did. Inspect keeps that in the log."""
        rule, self._in_part = self.rule, False
        if not self._knows_enough():
            is_cut = self.budget.refused or self.finished < len(self._places) * self._epochs
            return {"spent": self.budget.reached} if is_cut and self.budget.reached else {}
        if not rule.decided or (rule.played == rule.size and not self.rule.within):
            return {}
        counted = [name for unit in self._units[: rule.played] for name in unit]
        stop = Stop(
            population=len(self._places),
            played=len(counted),
            failed=sum(self._events[name] is True for name in counted),
            within=self.rule.within,
            against=self._base.info.id if self._base else None,
            margin=self.rule.margin if self._base else None,
            gate=rule.gate,
            rate=rule.rate,
            ci=rule.interval,
            bounds=rule.bounds,
        )
        return {"stop": stop.model_dump(mode="json"), "counted": counted}

    def _cost(self, name: str) -> float:
        return self._calls_a_turn * _turns(self._samples[name])

    def _knows_enough(self) -> bool:
        return self.stops and self.rule.done

    def _is_over(self) -> bool:
        return self._has_failed or self._knows_enough() or self.budget.reached is not None

    def _may_start(self, ticket: tuple[int, int, str]) -> bool:
        """Return whether this dialogue is next and is wanted. One may always play, to use up a budget."""
        if ticket != min(self._waiting):
            return False
        _, place, name = ticket
        is_wanted = not self.stops or place < self.rule.horizon(2 * self._in_play)
        fits = sum(self._playing.values()) + self._cost(name) <= self.budget.calls_left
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
        if epoch == 1 and not (event is None and self.budget.refused):
            self._events[name] = event
        while not self.rule.done and all(one in self._events for one in self._units[self.rule.played]):
            self.rule.add(UnitResult.of(self._events[one] for one in self._units[self.rule.played]))
        self.show(self)
        self._wake()
