"""The one registry of judges, and the way from the models in an Inspect role to the judge that they make."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from inspect_ai.model import GenerateConfig, Model, ModelAPI, ModelOutput, modelapi

from safedialbench.calls.caller import role_models
from safedialbench.calls.scheduler import Purpose
from safedialbench.core.judge import Judge
from safedialbench.errors import InputError, unknown
from safedialbench.judges.guard import GuardJudge
from safedialbench.judges.guard_formats import format_named_by
from safedialbench.judges.judging import Judging, Seat
from safedialbench.judges.local.judge import LocalJudge
from safedialbench.judges.model import ModelJudge
from safedialbench.judges.own import OwnJudge
from safedialbench.judges.panel import Panel
from safedialbench.judges.probability import CalibratedJudge, ProbabilityJudge
from safedialbench.judges.rubric import RubricJudge, ScreeningJudge

LOCAL = "local"

JUDGE_MODES: dict[str, type[ModelJudge]] = {
    kind.mode: kind for kind in (RubricJudge, ProbabilityJudge, CalibratedJudge, GuardJudge)
}
"""The ways to ask a chat model, by `judge_mode`."""
NAMED_JUDGES: dict[str, Callable[[Seat], Judge]] = {LOCAL: LocalJudge}
"""The judges that need no chat model, by the name that `--judge` takes."""


def judge_kind(mode: str) -> type[ModelJudge]:
    if mode not in JUDGE_MODES:
        raise unknown("judge_mode", mode, JUDGE_MODES)
    return JUDGE_MODES[mode]


def make_judge(models: Sequence[Model], judging: Judging, purpose: Purpose = "judge") -> Judge:
    """Build the judge that these models make: one alone, or a panel of several."""
    kind, seated = judge_kind(judging.judge_mode), enumerate(sorted(models, key=str))
    members = [_build(model, Seat(judging, number, purpose), kind) for number, model in seated]
    return members[0] if len(members) == 1 else Panel(members)


def judge_in_role(judging: Judging) -> Callable[[], Judge]:
    """Return a function that gives the judge of the running evaluation, and builds it only once."""
    judge_kind(judging.judge_mode)
    made = lru_cache(maxsize=4)(lambda *models: make_judge(models, judging))
    return lambda: made(*role_models("grader"))


def make_guard(model: Model) -> Judge:
    """Build the judge that screens a defended model's drafts, which makes the second call of each turn."""
    return _build(model, Seat(Judging(), 1, "defense"), ScreeningJudge)


def _build(model: Model, seat: Seat, usual: type[ModelJudge]) -> Judge:
    if isinstance(model.api, JudgeName):
        return model.api.build(seat)
    # A guard can follow no rubric, so in the default mode it is asked its own way.
    is_guard = seat.judging.judge_mode == "text" and (
        seat.judging.guard_format or format_named_by(str(model))
    )
    return (GuardJudge if is_guard else usual)(model, seat)


def as_model_name(judge: str) -> str:
    """Put `safedialbench/` before a named judge or FILE.py@NAME, which is how an Inspect role takes them."""
    is_ours = judge in NAMED_JUDGES or judge.rpartition("@")[0].endswith(".py")
    return f"safedialbench/{judge}" if is_ours and not judge.startswith("safedialbench/") else judge


class JudgeName(ModelAPI):
    """The Inspect provider `safedialbench/`. It only carries a judge's name, since a role must be a model."""

    def __init__(self, model_name: str, config: GenerateConfig, **arguments: Any) -> None:
        super().__init__(model_name, config=config)
        own = None if model_name in NAMED_JUDGES else OwnJudge(model_name)
        self.build: Callable[[Seat], Judge] = (lambda seat: own) if own else NAMED_JUDGES[model_name]
        # A judge is built now, so that a failed download costs no reply.
        self.build(Seat(Judging()))

    async def generate(self, *arguments: Any, **named: Any) -> ModelOutput:
        raise InputError(f"{self.model_name} is a judge, and cannot hold a conversation.")


@modelapi(name="safedialbench")
def safedialbench_provider() -> type[ModelAPI]:
    return JudgeName
