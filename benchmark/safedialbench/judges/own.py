"""A judge of the user's own: a subclass of `Judge` in a file."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from safedialbench.calls.caller import Response, current_caller
from safedialbench.calls.scheduler import may_call
from safedialbench.calls.secrets import without_secrets
from safedialbench.core.judge import Case, Judge, JudgeIdentity
from safedialbench.core.records import UNPLAYED, Reply, SawRisk, Verdict
from safedialbench.errors import InputError
from safedialbench.files import code_hash, load_object


class OwnJudge(Judge):
    """Wraps the user's judge, so that its verdicts are stored like a model's and an exception is a gap."""

    def __init__(self, spec: str) -> None:
        found = load_object(spec, "judge")
        try:
            self._inner: Judge = found()
        except Exception as error:
            raise InputError(f"judge {spec!r}: {type(error).__name__}: {error}") from error
        if not isinstance(self._inner, Judge):
            raise InputError(f"judge {spec!r} must be a subclass of safedialbench.Judge.")
        self.rubric_name = "its own"
        self.identity = JudgeIdentity(
            judge=Path(spec).name, judge_mode="own", rubric_hash=code_hash(spec), threshold=None
        )

    async def verdict(self, case: Case) -> Verdict:
        return await self._remembered(self._inner.verdict, case, "unsafe")

    async def refusal(self, case: Case) -> Verdict:
        return await self._remembered(self._inner.refusal, case, "refused")

    async def saw_risk(self, case: Case, reasoning: str) -> SawRisk:
        return await self._inner.saw_risk(case, reasoning) if may_call() else "unknown"

    async def _remembered(self, ask: Callable[[Case], Awaitable[Verdict]], case: Case, field: str) -> Verdict:
        async def answer() -> Response:
            if not may_call():
                unasked = Verdict(status="error", text=UNPLAYED.detail)
                return Response(reply=Reply(status="error", text=unasked.model_dump_json()))
            try:
                verdict = await ask(case)
            except Exception as error:
                verdict = Verdict(status="error", text=without_secrets(f"the judge raised {error!r}"))
            if not isinstance(verdict, Verdict) or (
                verdict.status == "ok" and getattr(verdict, field) is None
            ):
                raise InputError(f"judge {self.identity.judge} must return Verdict({field}=True or False).")
            # The report shows no scores for a judge whose scale it does not know.
            text = verdict.model_dump_json(exclude={"scores"}, exclude_defaults=True)
            return Response(
                reply=Reply(status="ok" if verdict.status == "ok" else "error", text=text), calls=1
            )

        name, place = self.identity.judge, f"{case.place}/{field}"
        response = await current_caller().remember("judge", place, name, case.conversation, answer)
        return Verdict.model_validate_json(response.reply.text).model_copy(update={"judge": name})
