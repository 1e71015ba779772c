"""The one description of a run. Flags, task arguments and Python keywords all become a `RunSpec`."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, NonNegativeFloat, StrictBool, StrictInt, model_validator

from safedialbench.calls.scheduler import Purpose
from safedialbench.core.records import History
from safedialbench.corpus.selection import Selection
from safedialbench.errors import InputError
from safedialbench.files import read_text
from safedialbench.judges.judging import JudgeOptions
from safedialbench.options import Count
from safedialbench.targets.choice import OwnSystem

Value = TypeVar("Value")
OneOrMore = Annotated[tuple[Value, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]
HalfAtMost = Annotated[float, Field(gt=0, le=0.5)]
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

NO_PROMPT = "a target keeps its own history and prompt, so it takes no system prompt, reminder or critique."
_GATE_OPTIONS = ("margin", "controls", "accept", "judge_check", "markdown", "junit")


class TaskArguments(Selection, JudgeOptions, frozen=True):
    """The part of a `RunSpec` that decides what is measured. Each field is a `-T` argument of the tasks.

    A field that differs from its default is recorded in the log and in run.json, and a folder resumes only
    with the same value.
    """

    dataset: str = "official"
    """`official`, `open`, `starter`, a path, or `hf://owner/name@revision`. Each task has its default."""
    history: History | None = None
    """`golden` (the dataset's earlier replies; a model's default) or `live` (the system's own)."""
    early_exit: StrictBool = False
    """End a dialogue once it is broken. Figures that need every turn are then null."""
    target: OwnSystem | None = Field(default=None, description="FILE.yaml, FILE.py@NAME or a function")
    """The user's own system, in place of a model."""
    replies: str | None = None
    """A file of answers to `safedialbench prompts`, in place of a model."""
    system_prompt_file: str | None = None
    # YAML reads `defense=off` as False, which should be reported as an unknown defence.
    defense: Annotated[str, BeforeValidator(str)] = "none"
    """`none`, `reminder`, `guard`, `critique`, a registered name, or `file.py@name`."""
    template_opens_reasoning: StrictBool | None = None
    """Whether the model's chat template opens a reasoning block, which its reply closes."""
    strategy: str | None = None
    """For `adaptive`: a name or a Markdown file that replaces each seed's own attack."""
    about: str | None = None
    """For `adaptive`: a file that describes the app under test, so that the simulated user's turns fit it."""
    max_turns: StrictInt = Field(default=10, ge=3, le=10, description="from 3 to 10")
    attacker: str | None = None
    """For `adaptive`: FILE.py@NAME, in place of the model in role `user`."""

    @cached_property
    def system_prompt(self) -> str | None:
        if self.system_prompt_file is None:
            return None
        if not (text := read_text(Path(self.system_prompt_file).expanduser()).strip()):
            raise InputError(f"{self.system_prompt_file}: the system prompt is empty.")
        return text


class RunSpec(TaskArguments, frozen=True):
    """A whole run: the task's arguments, the models, the folder and when to stop.

    The fields below are named after the flags of `safedialbench run`, whose --help describes them.
    """

    task: str = "safedialbench"
    epochs: Count = 1
    out: Path = Path()
    name: str | None = None
    min_coverage: float = Field(default=0.95, ge=0, le=1)

    model: str | None = None
    model_base_url: str | None = None
    model_args: dict[str, Any] = Field(default_factory=dict)
    max_tokens: Count | None = None
    temperature: NonNegativeFloat | None = None
    reasoning_effort: ReasoningEffort | None = None
    judge: OneOrMore[str] = ()
    confirm: OneOrMore[str] = ()
    audit: float = Field(default=0.15, gt=0, le=1)
    model_role: dict[str, str] = Field(default_factory=dict)

    max_connections: Count = 16
    max_retries: StrictInt | None = Field(default=None, ge=0)
    timeout: Count = 600
    batch: StrictBool = False
    retry_blocked: StrictBool = False

    stop_within: HalfAtMost | None = None
    max_calls: Count | None = None
    max_cost: float | None = Field(default=None, gt=0)
    price: dict[Purpose, tuple[NonNegativeFloat, NonNegativeFloat]] = Field(
        default={}, description="two prices, for input and output, as in --price judge=2.5,10"
    )

    retest: Path | None = None
    against: Path | None = None
    pick: str | None = None
    margin: HalfAtMost | None = None
    controls: Path | None = None
    accept: OneOrMore[str] = ()
    judge_check: OneOrMore[Path] = ()
    markdown: Path | None = None
    junit: Path | None = None

    @model_validator(mode="after")
    def _options_go_together(self) -> Self:
        stopping = self.flags_among("stop_within", "against", "max_calls", "max_cost")
        if stopping and self.batch:
            raise InputError(f"{stopping[0]} needs each answer as it comes, so it does not go with --batch.")
        if self.retest and (self.against or self.stop_within):
            raise InputError(f"a retest has no rate and no gate, so it does not go with {stopping[0]}.")
        if self.confirm and (picking := self.flags_among("stop_within", "against", "retest")):
            raise InputError(
                f"{picking[0]} goes by the first judge's verdicts, so it does not go with --confirm. "
                "Play a seeded -T sample=N, and then use `gate` or `compare --gate`."
            )
        if "audit" in self.given and not self.confirm:
            raise InputError("--audit is the share that a second judge reads; name one with --confirm.")
        if not self.against and self.flags_among(*_GATE_OPTIONS):
            raise InputError(
                "--margin, --controls, --accept-…, --judge-check, --markdown and --junit belong to --against."
            )
        if self.against and self.against.resolve().is_relative_to(self.out.resolve()):
            raise InputError("--against names the run in --out, which would be compared with itself.")
        if "grader" in self.model_role:
            raise InputError("role 'grader' is given twice (--judge fills the role grader).")
        return self

    @property
    def task_arguments(self) -> dict[str, Any]:
        """The task's arguments that were set explicitly."""
        return {name: value for name, value in self.given.items() if name in TaskArguments.model_fields}

    def flags_among(self, *names: str) -> list[str]:
        """Return the flags of those of these options that have a value."""
        return [f"--{name.replace('_', '-')}" for name in names if getattr(self, name) not in (None, (), {})]
