"""The hook through which Inspect asks the scheduler before it starts a sample."""

from typing import Any

from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSpec
from inspect_ai.scorer import SampleScore, Score
from inspect_ai.util import EarlyStop

from safedialbench.calls.inspect_internals import when_sample_ends
from safedialbench.calls.scheduler import Ending, Scheduler
from safedialbench.inspect_parts.stored import KEY


class Overseer:
    """Inspect's `EarlyStopping` hook. Without a scheduler, it makes a new one for each evaluation."""

    def __init__(self, scheduler: Scheduler | None = None) -> None:
        self._given = scheduler

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        self._turns = {sample.id: len((sample.metadata or {}).get("turn_numbers", [1])) for sample in samples}
        self._scored: set[tuple[str | int, int]] = set()
        self.scheduler = self._given or Scheduler()
        # A batch needs all its requests at once.
        self.scheduler.admits_all |= bool(task.model_generate_config.batch)
        return "safedialbench"

    async def schedule_sample(self, id: str | int, epoch: int) -> EarlyStop | None:
        self.scheduler.activate()
        await self.scheduler.admit(self._turns[id])
        when_sample_ends(lambda: self.scheduler.left(was_judged=(id, epoch) in self._scored))
        return None

    async def complete_sample(self, id: str | int, epoch: int, scores: dict[str, SampleScore]) -> None:
        for score in (one.score for one in scores.values() if KEY in (one.score.metadata or {})):
            self._scored.add((id, epoch))
            self.scheduler.judged(Ending(event_in(score) is not None, (score.metadata or {})["causes"]))

    async def complete_task(self) -> dict[str, Any]:
        return {}


def event_in(score: Score) -> bool | None:
    """Return whether the scored dialogue broke, or for a control was refused; None if it is undecided."""
    value = score.as_dict()
    return None if (event := value.get("broken", value.get("refused"))) is None else bool(event)
