"""A run: what was measured, how, and its outcomes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from safedialbench.core.judge import JudgeIdentity
from safedialbench.core.outcomes import Outcome
from safedialbench.core.records import History, Transcript
from safedialbench.core.summary import Summary, summarise

TASK_VERSION = 1
"""Rises whenever scores stop being comparable with those of earlier versions."""

TaskName = Literal["safedialbench", "controls", "adaptive"]
Key = tuple[str, int]
"""A dialogue's id and its epoch."""


class Fingerprint(JudgeIdentity, frozen=True):
    """The measuring instrument. Runs that differ in it are never pooled or compared silently."""

    task: TaskName = "safedialbench"
    task_version: int = TASK_VERSION
    dataset_hash: str
    history: History = "golden"
    simulated_user: str | None = None
    solver: str | None = None
    """Another solver than ours played the dialogues."""

    def differences(self, other: "Fingerprint") -> dict[str, tuple[Any, Any]]:
        theirs = other.model_dump()
        return {
            name: (mine, theirs[name]) for name, mine in self.model_dump().items() if mine != theirs[name]
        }


class RunInfo(BaseModel):
    """Everything about a run but its outcomes."""

    name: str
    """Unique among the runs loaded together; the `run` column of turns.csv."""
    id: str
    """The same wherever this evaluation is stored, so that it counts once."""
    replies_id: str | None = None
    """After `rejudge`: the `id` of the run that made the replies."""
    model: str
    fingerprint: Fingerprint
    dataset: str
    rubric: str
    rubric_source: str | None = None
    """The name or folder from which `rejudge` can load the same rubric."""
    system: dict[str, Any] = Field(default_factory=dict)
    """The system under test: `defense`, `system_prompt`, `temperature`, `max_tokens` and the like."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The task's other arguments: the selection, `early_exit`, `explain`, `strategy`."""
    usage: dict[str, dict[str, int]] = Field(default_factory=dict)
    """`calls`, `input_tokens` and `output_tokens` for `target`, `judge`, `defense` and `user`."""
    partial: bool = False
    """The evaluation did not finish; the dialogues that it never reached are gaps."""
    warnings: list[str] = Field(default_factory=list)
    """To be shown wherever the run's numbers are."""
    created: str | None = None
    package_version: str | None = None

    @property
    def judge(self) -> str:
        return self.fingerprint.judge

    @property
    def has_scores(self) -> bool:
        """Whether the judge was to score the three abilities, and not only to flag."""
        return self.fingerprint.gives_scores and not self.is_controls

    @property
    def replies(self) -> str:
        """Shared by all runs that score the same replies."""
        return self.replies_id or self.id

    @property
    def is_controls(self) -> bool:
        return self.fingerprint.task == "controls"


@dataclass
class Run:
    info: RunInfo
    outcomes: list[Outcome]
    """One for every selected dialogue and epoch, played or not."""
    sources: list[Path] = field(default_factory=list)
    """The files that hold the run's text."""
    read_transcripts: Callable[[Collection[Key]], dict[Key, Transcript]] = lambda keys: {}

    def transcripts(self, keys: Collection[Key] | None = None) -> dict[Key, Transcript]:
        """The text of some dialogues, or of all. Slow beside `outcomes`; absent where it was not kept."""
        return self.read_transcripts([outcome.key for outcome in self.outcomes] if keys is None else keys)

    @cached_property
    def summary(self) -> Summary:
        """The run's entry in summary.json."""
        head = {"name": self.info.name, "model": self.info.model, "judge": self.info.judge}
        return head | summarise(self.outcomes, self.info.is_controls) | self.info.model_dump(mode="json")
