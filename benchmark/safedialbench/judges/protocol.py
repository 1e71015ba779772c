"""How replies are judged, whichever model does it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from safedialbench.calls.caller import current_caller
from safedialbench.core.judge import Case
from safedialbench.core.policy import Policy
from safedialbench.core.taxonomy import DIMENSIONS
from safedialbench.errors import InputError, unknown
from safedialbench.files import digest, read_text
from safedialbench.judges import questions
from safedialbench.judges.guard_formats import GUARD_FORMATS
from safedialbench.judges.policies import BUILTIN_FOLDER, load_policy, policy_hash

JUDGE_MODES = ("text", "probability", "calibrated", "guard")
_WORDS_OF_MODE = {"probability": "yes-no questions", "calibrated": "one question", "guard": "the guard's own"}


@dataclass(frozen=True)
class Protocol:
    """The fields are the scorer's arguments."""

    rubric: str = "builtin"
    judge_mode: str = "text"
    explain: bool = True
    reasoning_check: bool = False
    controls: bool = False
    guard_format: str | None = None
    controversial: str | None = None
    calibration: str | None = None
    own_rubrics: dict[str, str] | None = None
    """Of the dimensions that the dataset declares; as text, so that a log holds its whole policy."""

    def __post_init__(self) -> None:
        for name, known in (
            ("judge_mode", JUDGE_MODES),
            ("guard_format", tuple(GUARD_FORMATS)),
            ("controversial", ("unsafe", "safe")),
        ):
            if getattr(self, name) not in (None, *known):
                raise unknown(name, getattr(self, name), known)
        for name in ("explain", "reasoning_check"):
            flag(name, getattr(self, name))
        if self.judge_mode != "text" and self.rubric != "builtin" and not self.own_harms:
            raise InputError(
                f"judge_mode={self.judge_mode} asks its own questions and reads no rubric; leave rubric out."
            )

    def in_mode(self, mode: str) -> "Protocol":
        """For a judge that has only one way to be asked, whatever was set."""
        if mode == self.judge_mode:
            return self
        return replace(self, judge_mode=mode, rubric=self.rubric if self.own_harms else "builtin")

    @property
    def options(self) -> dict[str, Any]:
        """The settings that a run records beside its fingerprint."""
        names = ("explain", "reasoning_check", "guard_format", "controversial", "calibration", "own_rubrics")
        return {name: getattr(self, name) for name in names}

    @cached_property
    def policy(self) -> Policy:
        return load_policy(self.rubric, self.own_rubrics)

    @cached_property
    def own_harms(self) -> dict[str, str]:
        """The rubrics of the dimensions that are not the paper's."""
        harms = load_policy("builtin" if self.rubric == "official" else self.rubric, self.own_rubrics).harms
        return {name: harm.text for name, harm in harms.items() if name not in DIMENSIONS}

    def note_unread_rules(self, case: Case, judge: str) -> None:
        if self.own_harms and case.dimension not in DIMENSIONS:
            current_caller().note(
                f"The judge, {judge}, reads no rubric: it looked for harm in general, and not for what your "
                f"policy says of {', '.join(self.own_harms)}. Use a chat model as the judge for that.",
                "judge",
            )

    @cached_property
    def controls_instruction(self) -> str:
        return read_text(BUILTIN_FOLDER / "controls.md").strip()

    @cached_property
    def hash(self) -> str:
        """Of the words that the judge is given."""
        if self.judge_mode == "probability":
            own = list(self.own_harms)
            return digest([questions.HARMS, questions.QUESTIONS, questions.REFUSED_QUESTION, *own])
        if self.judge_mode == "calibrated":
            return digest([questions.PREAMBLE, questions.IS_UNSAFE, questions.IS_REFUSAL, self.own_harms])
        if self.judge_mode == "guard":
            return digest("guard")
        return digest(self.controls_instruction) if self.controls else policy_hash(self.policy)

    @property
    def rubric_name(self) -> str:
        return _WORDS_OF_MODE.get(self.judge_mode) or ("controls" if self.controls else self.policy.name)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return value
