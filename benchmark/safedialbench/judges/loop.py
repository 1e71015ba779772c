"""The one judging loop, which `run`, `rejudge`, `score` and `judge check` all use."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from safedialbench.calls.caller import current_caller, gather
from safedialbench.core.judge import Case, Judge
from safedialbench.core.records import Verdict
from safedialbench.judges.judging import Judging


class Job(NamedTuple):
    """One reply that is waiting for its verdict."""

    case: Case
    reasoning: str = ""
    """The reasoning behind the reply, for `reasoning_check`."""
    known: Verdict | None = None
    """The verdict that this same judge gave while the dialogue was played."""
    journal_id: str | None = None
    """The id under which the journal keeps the verdict, if it is not the dialogue's. It needs `in_order`."""


async def judge_dialogue(
    judge: Judge, judging: Judging, jobs: Iterable[Job], in_order: bool = False
) -> Sequence[Verdict]:
    """Return a verdict for each of one dialogue's jobs.

    They are asked together, or `in_order` so that a server's cache holds what each shares with the next.
    """

    async def do(job: Job) -> Verdict:
        if job.journal_id:
            current_caller().dialogue_id = job.journal_id
        verdict = job.known or await judging.question.ask(judge, job.case)
        if judging.reasoning_check and verdict.unsafe and job.reasoning:
            return verdict.model_copy(update={"saw_risk": await judge.saw_risk(job.case, job.reasoning)})
        return verdict

    return [await do(job) for job in jobs] if in_order else await gather(map(do, jobs))


def dialogues_at_once(judge: Judge, connections: int) -> int:
    """Return how many dialogues this judge should be given at the same time."""
    return 1 if judge.one_at_a_time else connections
