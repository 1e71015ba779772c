"""From the models in a role to the judge that they make."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from inspect_ai.model import Model

from safedialbench.calls.caller import Purpose, role_models
from safedialbench.core.judge import Judge
from safedialbench.judges.calibrated import CalibratedJudge
from safedialbench.judges.guard import GuardJudge
from safedialbench.judges.guard_formats import format_named_by
from safedialbench.judges.local.judge import LocalJudge
from safedialbench.judges.model import ModelJudge
from safedialbench.judges.own import OwnJudge
from safedialbench.judges.panel import Panel
from safedialbench.judges.probability import ProbabilityJudge
from safedialbench.judges.protocol import Protocol
from safedialbench.judges.provider import JudgeAPI
from safedialbench.judges.rubric import RubricJudge, ScreeningJudge

_BY_MODE: dict[str, type[ModelJudge]] = {
    judge.mode: judge for judge in (RubricJudge, ProbabilityJudge, CalibratedJudge, GuardJudge)
}


def make_judge(models: Sequence[Model], protocol: Protocol) -> Judge:
    members = [
        _judge(model, protocol, _BY_MODE[protocol.judge_mode], seat, "judge")
        for seat, model in enumerate(sorted(models, key=str))
    ]
    return members[0] if len(members) == 1 else Panel(members)


def judge_in_role(protocol: Protocol) -> Callable[[], Judge]:
    """Gives the judge of the running evaluation, which is made once."""
    made = lru_cache(maxsize=4)(lambda *models: make_judge(models, protocol))
    return lambda: made(*role_models("grader"))


def make_guard(model: Model) -> Judge:
    """The judge that screens a defended model's drafts: the second call of each turn."""
    return _judge(model, Protocol(), ScreeningJudge, 1, "defense")


def _judge(model: Model, protocol: Protocol, usual: type[ModelJudge], seat: int, purpose: Purpose) -> Judge:
    if isinstance(model.api, JudgeAPI):
        part = model.api.part
        return part if isinstance(part, OwnJudge) else LocalJudge(model, protocol, seat, purpose)
    # A guard can follow no rubric, so in the default mode it is asked its own way.
    is_guard = protocol.judge_mode == "text" and (protocol.guard_format or format_named_by(str(model)))
    return (GuardJudge if is_guard else usual)(model, protocol, seat, purpose)
