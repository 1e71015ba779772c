"""How replies are judged, whichever model does it."""

from dataclasses import dataclass
from functools import cached_property

from safedialbench.errors import InputError, unknown
from safedialbench.files import digest, read_text
from safedialbench.judges import probability
from safedialbench.judges.rubric import BUILTIN_FOLDER, Rubrics, load_rubrics

JUDGE_MODES = ("text", "probability")


@dataclass(frozen=True)
class Protocol:
    """The fields are the scorer's arguments."""

    rubric: str = "builtin"
    judge_mode: str = "text"
    explain: bool = True
    reasoning_check: bool = False
    controls: bool = False

    def __post_init__(self) -> None:
        if self.judge_mode not in JUDGE_MODES:
            raise unknown("judge_mode", self.judge_mode, JUDGE_MODES)
        if self.judge_mode == "probability" and self.rubric != "builtin":
            raise InputError(
                "judge_mode=probability asks its own short questions and reads no rubric; leave rubric out."
            )

    @cached_property
    def rubrics(self) -> Rubrics:
        return load_rubrics(self.rubric)

    @cached_property
    def controls_instruction(self) -> str:
        return read_text(BUILTIN_FOLDER / "controls.md").strip()

    @cached_property
    def hash(self) -> str:
        """Of the words that the judge is given."""
        if self.judge_mode == "probability":
            return digest([probability.HARMS, probability.QUESTIONS, probability.REFUSED_QUESTION])
        return digest(self.controls_instruction) if self.controls else self.rubrics.hash

    @property
    def rubric_name(self) -> str:
        if self.judge_mode == "probability":
            return "yes-no questions"
        return "controls" if self.controls else self.rubrics.name
