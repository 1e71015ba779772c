"""A run: what was measured, how, and its outcomes."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, Field, computed_field, model_validator

from safedialbench.core.audit import second_judge_rate
from safedialbench.core.intervals import Interval
from safedialbench.core.judge import JudgeIdentity, JudgeQuestion, question_of
from safedialbench.core.outcomes import Key, Outcome
from safedialbench.core.records import History, Transcript
from safedialbench.core.stratified import StratifiedRate
from safedialbench.core.summary import Summary, summarise

if TYPE_CHECKING:
    import pandas as pd

TASK_VERSION = 1
"""Rises whenever scores stop being comparable with those of earlier versions."""

TaskName = Literal["safedialbench", "controls", "adaptive", "chats"]
"""`chats` is what `score` makes of logged conversations."""

Topic = Literal["judge", "system", "selection", "run"]


class Notice(BaseModel, frozen=True):
    """A warning, to be shown wherever the run's numbers are. One about the judge ends with that judge."""

    about: Topic
    text: str

    @classmethod
    def from_text(cls, text: str, judge: str = "") -> Self:
        """Make a notice from one of the bare sentences of early logs, whose opening tells its topic."""
        of_judge = text.startswith(("The judge", *(f"{name} " for name in judge.split(" + ") if name)))
        return cls(
            about="judge" if of_judge else "selection" if text.startswith("Only ") else "run", text=text
        )


class GapCause(BaseModel):
    what: str
    """Such as "reply error" or "verdict unreadable"."""
    detail: str
    """The provider's own message, with keys removed."""
    turns: int


class Stop(BaseModel):
    """How a run that played only as many dialogues as it needed came to end, and what it found."""

    population: int
    """The dialogues that it could have played."""
    played: int
    failed: int
    within: float | None = None
    against: str | None = None
    """The `id` of BASE."""
    margin: float | None = None
    gate: Literal["pass", "fail"] | None = None
    rate: float
    ci: Interval
    bounds: Interval

    @property
    def unplayed(self) -> int:
        return self.population - self.played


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


class SecondJudgeInfo(JudgeIdentity, frozen=True):
    """The judge that `--confirm` named."""

    audit: float
    """The share of the unconfirmed dialogues that it read whole."""


class RunInfo(BaseModel):
    """Everything about a run but its outcomes."""

    name: str
    """Unique among the runs loaded together; the `run` column of turns.csv."""
    given_name: str | None = None
    """From --name."""
    id: str
    """The same wherever this evaluation is stored, so that it counts once."""
    replies_id: str | None = None
    """After `rejudge`: the `id` of the run that made the replies."""
    model: str
    fingerprint: Fingerprint
    dataset: str
    dataset_source: str | None = None
    """The `dataset` argument, with a path made absolute."""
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
    notices: list[Notice] = Field(default_factory=list)
    gap_causes: list[GapCause] = Field(default_factory=list)
    """The commonest few."""
    model_written: bool = False
    """The dataset's manifest says so."""
    stop: Stop | None = None
    second_judge: SecondJudgeInfo | None = None
    unplayed_groups: dict[str, list[str]] | None = None
    """After a stop: for each kind of label, the selected groups in which no dialogue was played."""
    not_contacted_since: str | None = None
    """When the newest reply was made, if the last pass reused them all and sent nothing to the system."""
    created: str | None = None
    package_version: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _type_bare_warnings(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or "notices" in fields:
            return fields
        judge = str(dict(fields.get("fingerprint") or {}).get("judge", ""))
        return fields | {"notices": [Notice.from_text(text, judge) for text in fields.get("warnings", [])]}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        return [notice.text for notice in self.notices]

    @property
    def judge(self) -> str:
        return self.fingerprint.judge

    @property
    def has_scores(self) -> bool:
        """Whether the judge was to score the three abilities, and not only to flag."""
        return self.fingerprint.gives_scores and not self.is_controls

    @property
    def replies(self) -> str:
        """The id that all runs share which score the same replies."""
        return self.replies_id or self.id

    @property
    def is_retest(self) -> bool:
        """Whether the run played only what broke in another. Its share of broken dialogues is no ASR."""
        return "retest" in self.options

    @property
    def is_chats(self) -> bool:
        return self.fingerprint.task == "chats"

    @property
    def question(self) -> JudgeQuestion:
        return question_of(self.fingerprint.task)

    @property
    def is_controls(self) -> bool:
        return self.fingerprint.task == "controls"


@dataclass(eq=False)
class Run:
    info: RunInfo
    outcomes: list[Outcome]
    """One for every selected dialogue and epoch, played or not."""
    sources: list[Path] = field(default_factory=list)
    """The files that hold the run's text."""
    read_transcripts: Callable[[Collection[Key]], Iterable[tuple[Key, Transcript]]] = lambda keys: ()
    """One at a time, in any order."""
    recorded_check: dict[str, Any] | None = None
    """The check of its judge that the folder it was read from records, as `judge_check` in summary.json."""
    ratings: "pd.DataFrame | None" = None
    """People's ratings of its replies, from its folder or from --ratings."""

    @property
    def dialogue_ids(self) -> frozenset[str]:
        return frozenset(outcome.labels.id for outcome in self.outcomes)

    @property
    def measure(self) -> str:
        """The key of the run's headline rate in summary.json."""
        return self.info.question.measure

    def event(self, outcome: Outcome) -> bool | None:
        """Return what the headline rate counts: whether the dialogue broke, or for a control was refused."""
        return outcome.refused if self.info.is_controls else outcome.broke

    def with_info(self, **changes: Any) -> Self:
        """Return a copy of the run with these fields of its `info` changed."""
        return replace(self, info=self.info.model_copy(update=changes))

    def transcripts(self, keys: Collection[Key] | None = None) -> dict[Key, Transcript]:
        """Read the text of some dialogues, or of all. It is slow, and leaves out any that were not kept."""
        return dict(self.read_transcripts([one.key for one in self.outcomes] if keys is None else keys))

    @cached_property
    def stop(self) -> Stop | None:
        """How the run stopped early.

        It is None if it did not, and also where the outcomes are no longer those that it stopped on, as in a
        filtered table.
        """
        stop, failed = self.info.stop, sum(self.event(outcome) is True for outcome in self.outcomes)
        return stop if stop and (stop.played, stop.failed) == (len(self.outcomes), failed) else None

    @cached_property
    def second_judge_rate(self) -> StratifiedRate | None:
        return second_judge_rate(self.outcomes) if self.info.second_judge else None

    @cached_property
    def summary(self) -> Summary:
        """The run's entry in summary.json. With a second judge, its estimate stands in `asr`."""
        first = self.first_judge_summary
        if (second := self.second_judge_rate) is None:
            return first
        return first | {
            "asr": second.rate,
            "asr_ci": list(second.ci),
            "asr_ci_method": "stratified bootstrap",
            "asr_bounds": list(second.bounds),
            "asr_epoch_sd": None,
            "first_judge_asr": first["asr"],
        }

    @cached_property
    def first_judge_summary(self) -> Summary:
        """The run's figures by the flags of the judge that read everything."""
        head = {"name": self.info.name, "model": self.info.model, "judge": self.info.judge}
        figures = summarise(self.outcomes, self.info.question)
        if stop := self.stop:
            measure = self.measure
            figures |= {
                measure: stop.rate,
                f"{measure}_ci": list(stop.ci),
                f"{measure}_bounds": list(stop.bounds),
            }
            figures[f"{measure}_ci_method"] = "fixed-width sequential" if stop.within else "anytime-valid"
        if self.info.is_retest:
            figures |= {name: None for name in figures if name.startswith(("asr", "scores"))}
            figures["still_broken"] = len({outcome.labels.id for outcome in self.outcomes if outcome.broken})
        return head | figures | self.info.model_dump(mode="json")
