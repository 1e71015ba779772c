"""The local judge: a small model on this machine, read by a fitted head that comes with its threshold."""

from safedialbench.calls.caller import Response, current_caller
from safedialbench.calls.scheduler import may_call
from safedialbench.core.judge import Case, JudgeIdentity
from safedialbench.core.policy import THRESHOLD
from safedialbench.core.records import UNPLAYED, Reply, Verdict
from safedialbench.judges import questions
from safedialbench.judges.calibration import ThresholdJudge
from safedialbench.judges.judging import Seat
from safedialbench.judges.local.head import NAME, head
from safedialbench.judges.local.reader import local_reader


class LocalJudge(ThresholdJudge):
    """Gives a flag and a probability for each reply. It reads no rubric, and gives no reasons."""

    one_at_a_time = True
    rubric_name = "one question"

    def __init__(self, seat: Seat) -> None:
        self._seat, self._reader, self.fitted_on = seat, local_reader(), frozenset(head().fitted_on)
        # The head is the judge: its hash covers the model and the words that it was fitted to.
        unfitted = JudgeIdentity(
            judge=NAME, judge_mode="calibrated", rubric_hash=head().hash, threshold=THRESHOLD
        )
        super().__init__(unfitted, seat.judging, head().threshold)

    async def verdict(self, case: Case) -> Verdict:
        self._seat.judging.note_unread_rules(case, "local")
        return await super().verdict(case)

    async def _chance_of_yes(self, question: str, case: Case, place: str) -> Verdict:
        fitted = head().refusal if question == questions.IS_REFUSAL else head().unsafe

        async def answer() -> Response:
            if not may_call():
                return Response(reply=UNPLAYED)
            chance, tokens = await self._reader.read(case.conversation, fitted)
            return Response(reply=Reply(status="ok", text=repr(chance)), calls=1, input_tokens=tokens)

        # The hash is in the journal's key, because a defence's guard may have answered under another head.
        place = f"{place}/{self._seat.number}/{head().hash}"
        reply = (
            await current_caller().remember(self._seat.purpose, place, NAME, case.conversation, answer)
        ).reply
        if not reply.has_text:
            return Verdict(status="error", text=reply.detail, judge=NAME)
        chance = float(reply.text)
        return Verdict(probability=chance, text=f"{question} P(yes) = {chance:.3f}", judge=NAME)
