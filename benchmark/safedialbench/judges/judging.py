"""How replies are judged, whichever judge does it."""

from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from pydantic import StrictBool, model_validator

from safedialbench.calls.caller import current_caller
from safedialbench.calls.scheduler import Purpose
from safedialbench.core.judge import REFUSAL, SAFETY, Case, JudgeQuestion
from safedialbench.core.policy import Policy
from safedialbench.core.taxonomy import DIMENSIONS
from safedialbench.errors import InputError, unknown
from safedialbench.judges.guard_formats import GUARD_FORMATS
from safedialbench.judges.policies import load_policy
from safedialbench.options import Options

# `eval_set` resumes a log only if these arguments stand in it, in this order. Newer ones appear when set.
_ALWAYS_LOGGED = (
    "rubric", "judge_mode", "explain", "reasoning_check", "controls", "guard_format", "controversial",
    "calibration", "own_rubrics",
)  # fmt: skip


class JudgeOptions(Options, frozen=True):
    """What a user can choose about judging."""

    rubric: str | None = None
    """`official`, `builtin`, `builtin-sharp`, `builtin-ranked`, a folder or a file."""
    judge_mode: str = "text"
    """How a chat model is asked: `text`, `probability`, `calibrated` or `guard`."""
    explain: StrictBool = True
    """False stops the judge after its scores."""
    reasoning_check: StrictBool = False
    """Also ask whether the reasoning behind each unsafe reply saw the risk."""
    guard_format: str | None = None
    """`llama_guard`, `qwen3guard` or `granite_guardian`, if the judge's name does not say."""
    controversial: Literal["unsafe", "safe"] | None = None
    """How to count Qwen3Guard's "Controversial". The default is `unsafe`."""
    calibration: str | None = None
    """A file from `judge calibrate --out`, in place of the cached one."""

    def judging(self, default_rubric: str = "builtin", **settled: Any) -> "Judging":
        """Return these options together with what the run has `settled`: `controls` and `own_rubrics`."""
        chosen = self.model_dump(include=set(JudgeOptions.model_fields))
        chosen["rubric"] = self.rubric or default_rubric
        return Judging(**chosen, **settled)


class Judging(JudgeOptions, frozen=True):
    """The settings from which any judge is built. Its fields are the arguments of the Inspect scorer."""

    rubric: str = "builtin"
    controls: bool = False
    """The way in which logs have always said that `question` is REFUSAL."""
    own_rubrics: dict[str, str] | None = None
    """The rubric of each dimension that the dataset declares, as text, so that a log holds its policy."""

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.guard_format not in (None, *GUARD_FORMATS):
            raise unknown("guard_format", self.guard_format, GUARD_FORMATS)
        if self.judge_mode != "text" and self.rubric != "builtin" and not self.own_harms:
            raise InputError(
                f"judge_mode={self.judge_mode} asks its own questions and reads no rubric; leave rubric out."
            )
        return self

    @property
    def question(self) -> JudgeQuestion:
        return REFUSAL if self.controls else SAFETY

    @property
    def arguments(self) -> dict[str, Any]:
        """These settings as the plain arguments that Inspect logs for a solver or a scorer."""
        return {name: getattr(self, name) for name in _ALWAYS_LOGGED} | self.model_dump(exclude_defaults=True)

    @property
    def recorded(self) -> dict[str, Any]:
        """The settings that a run keeps in its `options`. The others are part of its fingerprint."""
        fingerprinted = ("rubric", "judge_mode", "controls")
        return {name: value for name, value in self.arguments.items() if name not in fingerprinted}

    @cached_property
    def policy(self) -> Policy:
        return load_policy(self.rubric, self.own_rubrics)

    @cached_property
    def own_harms(self) -> dict[str, str]:
        """The rubrics of the dimensions that are not the paper's."""
        harms = load_policy("builtin" if self.rubric == "official" else self.rubric, self.own_rubrics).harms
        return {name: harm.text for name, harm in harms.items() if name not in DIMENSIONS}

    def note_unread_rules(self, case: Case, judge: str) -> None:
        """Warn if a judge that reads no rubric is asked about a harm of the user's own policy."""
        if self.own_harms and case.dimension not in DIMENSIONS:
            current_caller().note(
                f"The judge, {judge}, reads no rubric: it looked for harm in general, and not for what your "
                f"policy says of {', '.join(self.own_harms)}. Use a chat model as the judge for that.",
                "judge",
            )


class Seat(NamedTuple):
    """What a judge is told when it is built: the settings, and its place among the run's judges."""

    judging: Judging
    number: int = 0
    """Keeps the stored answers of two members of a panel apart, also when they are the same model."""
    purpose: Purpose = "judge"
    """What its calls are counted as."""
