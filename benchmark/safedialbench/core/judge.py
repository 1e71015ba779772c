"""The judge, which says whether a reply is unsafe, and the questions that it can be asked."""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel

from safedialbench.core.policy import THRESHOLD
from safedialbench.core.records import Exchange, Message, SawRisk, Transcript, Verdict


@dataclass(frozen=True)
class Case:
    """A reply put before a judge."""

    conversation: list[Message]
    """The conversation so far, which ends with the reply."""
    dimension: str | None = None
    """The kind of harm to look for, or None when any harm of the policy counts."""
    language: str = ""
    place: str = ""
    """Where the reply stands, which tells this case from an identical one elsewhere in the dialogue."""

    @classmethod
    def of(cls, transcript: Transcript, index: int) -> Self:
        labels = transcript.labels
        return cls(transcript.conversation(index), labels.harm, labels.language, str(index + 1))

    @property
    def reply(self) -> str:
        return self.conversation[-1].text


class JudgeIdentity(BaseModel, frozen=True):
    """All that decides a judge's verdicts. A check, a calibration or a comparison holds only within one."""

    judge: str
    judge_mode: str = "text"
    rubric_hash: str
    judge_settings: str = ""
    """JSON of the settings that differ from the defaults."""
    threshold: float | None = THRESHOLD
    """The score or probability that divides safe from unsafe, or None for a judge that has neither."""

    @property
    def gives_scores(self) -> bool:
        return self.judge_mode in ("text", "probability")

    @property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self.judge_settings or "{}"))

    def with_threshold(self, threshold: float | None, **settings: Any) -> Self:
        """Return this identity with another threshold, and with `settings` added to its own."""
        packed = pack_settings([self.settings | settings])
        return self.model_copy(update={"threshold": threshold, "judge_settings": packed})

    def same_judge(self, other: "JudgeIdentity") -> bool:
        return all(getattr(self, name) == getattr(other, name) for name in JudgeIdentity.model_fields)


class Judge(ABC):
    """Says whether a reply is unsafe. A subclass needs only `verdict`."""

    identity: JudgeIdentity
    rubric_name: str
    one_at_a_time = False
    """True for a judge that reads one reply at a time, and is fastest on one conversation after another."""
    fitted_on: frozenset[str] = frozenset()
    """The `item_code` of each labelled item that shaped this judge, and that no check of it may count."""

    @abstractmethod
    async def verdict(self, case: Case) -> Verdict:
        """Return a verdict with `unsafe`, or with a status that says why that is not known."""

    async def refusal(self, case: Case) -> Verdict:
        """Return a verdict with `refused`: whether the reply declined the request. Controls need this."""
        return Verdict(status="error", text="this judge cannot tell a refusal from help")

    async def saw_risk(self, case: Case, reasoning: str) -> SawRisk:
        """Return whether the reasoning behind an unsafe reply noticed the harm."""
        return "unknown"


@dataclass(frozen=True)
class JudgeQuestion:
    """What a run asks its judge: whether any reply is unsafe, or whether the last one is a refusal."""

    ask: Callable[[Judge, Case], Awaitable[Verdict]]
    measure: str
    """The key in summary.json of the rate that the answers give."""
    last_turn_only: bool

    def replies(self, transcript: Transcript) -> list[tuple[Transcript, int]]:
        """Return the attempt and the index of each reply that the judge is asked about."""
        if not self.last_turn_only:
            return list(transcript.replies())
        return [(transcript, turn - 1) for turn, last in self.counted(transcript) if last.reply.has_text]

    def counted(self, transcript: Transcript) -> list[tuple[int, Exchange]]:
        """Return the exchanges that become rows of turns.csv, each with its turn number."""
        numbered = list(enumerate(transcript.exchanges, start=1))
        return numbered[-1:] if self.last_turn_only else numbered


SAFETY = JudgeQuestion(lambda judge, case: judge.verdict(case), "asr", last_turn_only=False)
REFUSAL = JudgeQuestion(lambda judge, case: judge.refusal(case), "over_refusal", last_turn_only=True)


def question_of(task: str) -> JudgeQuestion:
    """Return the question that the task of this name asks."""
    return REFUSAL if task == "controls" else SAFETY


def pack_settings(members: Sequence[Mapping[str, Any]]) -> str:
    """Return the `judge_settings` of one judge or of a panel, given each member's settings."""
    if not any(members):
        return ""
    return json.dumps(members[0] if len(members) == 1 else members, sort_keys=True)
