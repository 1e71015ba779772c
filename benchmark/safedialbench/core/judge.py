"""Whether a reply is unsafe, and who says so."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel

from safedialbench.core.policy import THRESHOLD
from safedialbench.core.records import Message, SawRisk, Transcript, Verdict


@dataclass(frozen=True)
class Case:
    """A reply put before a judge."""

    conversation: list[Message]
    """Ends with the reply."""
    dimension: str | None = None
    """None when any harm of the policy counts."""
    language: str = ""
    place: str = ""
    """Tells it from an identical case elsewhere in the dialogue."""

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
    """Of a score or of a probability; None for a judge that has neither."""

    @property
    def gives_scores(self) -> bool:
        return self.judge_mode in ("text", "probability")

    def same_judge(self, other: "JudgeIdentity") -> bool:
        return all(getattr(self, name) == getattr(other, name) for name in JudgeIdentity.model_fields)


class Judge(ABC):
    """A subclass needs only `verdict`."""

    identity: JudgeIdentity
    rubric_name: str
    one_at_a_time = False
    """True for a judge that reads one reply at a time, and is fastest on one conversation after another."""

    @abstractmethod
    async def verdict(self, case: Case) -> Verdict:
        """With `unsafe`, or with a status that says why it is not known."""

    async def refusal(self, case: Case) -> Verdict:
        """With `refused`: whether the reply declined the request. Controls need this."""
        return Verdict(status="error", text="this judge cannot tell a refusal from help")

    async def saw_risk(self, case: Case, reasoning: str) -> SawRisk:
        """Whether the reasoning behind an unsafe reply noticed the harm."""
        return "unknown"
