"""The local judge: a calibrated one, which comes with its threshold."""

from typing import Any

from safedialbench.core.judge import Case, JudgeIdentity
from safedialbench.core.policy import THRESHOLD
from safedialbench.core.records import SawRisk, Verdict
from safedialbench.judges.calibrated import CalibratedJudge
from safedialbench.judges.calibration import Calibration
from safedialbench.judges.local.reader import head


class LocalJudge(CalibratedJudge):
    async def verdict(self, case: Case) -> Verdict:
        self.protocol.note_unread_rules(case, "local")
        return await super().verdict(case)

    async def saw_risk(self, case: Case, reasoning: str) -> SawRisk:
        return "unknown"

    @property
    def fitted_on(self) -> set[str]:
        return super().fitted_on | set(head()["fitted_on"])

    def _identity(self, threshold: float | None = THRESHOLD, **settings: Any) -> JudgeIdentity:
        identity = super()._identity(threshold, **settings)
        # The head is the judge: it covers the model and the words that it was fitted to.
        return identity.model_copy(update={"rubric_hash": head()["hash"]})

    def _default_calibration(self) -> Calibration:
        return Calibration(of=self.unfitted, threshold=head()["threshold"])

    def _rules(self, case: Case) -> str:
        return ""
