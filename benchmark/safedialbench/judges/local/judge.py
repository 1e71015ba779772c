"""The local judge: a small model on this machine, read by a fitted head that comes with its threshold."""

from typing import Any

from safedialbench.calls.budget import Spent
from safedialbench.calls.caller import Response, current_caller
from safedialbench.calls.watch import before_call
from safedialbench.core.judge import Case, JudgeIdentity
from safedialbench.core.policy import THRESHOLD
from safedialbench.core.records import UNPLAYED, Reply, SawRisk, Verdict
from safedialbench.judges import questions
from safedialbench.judges.calibrated import CalibratedJudge
from safedialbench.judges.calibration import Calibration
from safedialbench.judges.local.head import NAME, head
from safedialbench.judges.local.reader import local_reader


class LocalJudge(CalibratedJudge):
    """Gives a flag and a probability for each reply. It reads no rubric, and gives no reasons."""

    one_at_a_time = True

    async def verdict(self, case: Case) -> Verdict:
        self.protocol.note_unread_rules(case, "local")
        return await super().verdict(case)

    async def saw_risk(self, case: Case, reasoning: str) -> SawRisk:
        return "unknown"

    @property
    def fitted_on(self) -> set[str]:
        return super().fitted_on | set(head().fitted_on)

    def _identity(self, threshold: float | None = THRESHOLD, **settings: Any) -> JudgeIdentity:
        identity = super()._identity(threshold, **settings)
        # The head is the judge: its hash covers the model and the words that it was fitted to.
        return identity.model_copy(update={"rubric_hash": head().hash})

    def _default_calibration(self) -> Calibration:
        return Calibration(of=self.unfitted, threshold=head().threshold)

    async def _chance_of_yes(self, question: str, case: Case, place: str) -> Verdict:
        fitted = head().refusal if question == questions.IS_REFUSAL else head().unsafe

        async def answer() -> Response:
            try:
                before_call()
            except Spent:
                return Response(reply=UNPLAYED)
            chance, tokens = await local_reader().read(case.conversation, fitted)
            return Response(reply=Reply(status="ok", text=repr(chance)), calls=1, input_tokens=tokens)

        # The hash is in the journal's key, because a defence's guard may have answered under another head.
        place = f"{place}/{self._seat}/{head().hash}"
        reply = (await current_caller().remember(self._purpose, place, NAME, case.conversation, answer)).reply
        if not reply.has_text:
            return Verdict(status="error", text=reply.detail, judge=NAME)
        chance = float(reply.text)
        return Verdict(probability=chance, text=f"{question} P(yes) = {chance:.3f}", judge=NAME)
