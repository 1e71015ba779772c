"""Stops an evaluation that is paying for calls and deciding nothing."""

import asyncio
from typing import Any

from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSpec
from inspect_ai.scorer import SampleScore
from inspect_ai.util import EarlyStop

from safedialbench.calls.watch import MOST_CALLS, Stall, overseer
from safedialbench.inspect_parts.stored import KEY

_CALLS_A_TURN = 3
"""A reply, a verdict, and the verdict's second try."""


class Overseer:
    """Inspect's `EarlyStopping` hook. Until one dialogue is decided, it lets only a few be in play."""

    def __init__(self, keep_going: bool = False) -> None:
        self.keep_going = keep_going

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        self._turns = {sample.id: len((sample.metadata or {}).get("turn_numbers", [1])) for sample in samples}
        self._stall = Stall(keep_going=True) if self.keep_going else Stall()
        self._promised = self._in_play = 0
        self._scored: set[tuple[str | int, int]] = set()
        # A batch needs all its requests at once.
        self._proven = self._stall.keep_going or bool(task.model_generate_config.batch)
        self._changed = asyncio.Event()
        return "safedialbench"

    async def schedule_sample(self, id: str | int, epoch: int) -> EarlyStop | None:
        overseer.set(self._stall.before_call)
        cost = _CALLS_A_TURN * self._turns[id]
        while not self._proven and self._in_play and self._promised + cost > MOST_CALLS:
            self._changed.clear()
            await self._changed.wait()
        if not self._proven and (sample := asyncio.current_task()):
            self._promised += cost
            self._in_play += 1
            sample.add_done_callback(lambda _: self._left(id, epoch))
        return None

    async def complete_sample(self, id: str | int, epoch: int, scores: dict[str, SampleScore]) -> None:
        for score in (one.score for one in scores.values() if KEY in (one.score.metadata or {})):
            self._scored.add((id, epoch))
            value, judged = score.as_dict(), score.metadata or {}
            self._stall.finished(value.get("broken", value.get("refused")) is not None, judged["causes"])
            self._proven |= self._stall.any_decided
            self._changed.set()

    async def complete_task(self) -> dict[str, Any]:
        return {}

    def _left(self, id: str | int, epoch: int) -> None:
        self._in_play -= 1
        # Under --no-score nothing is ever decided.
        self._proven |= (id, epoch) not in self._scored
        self._changed.set()
