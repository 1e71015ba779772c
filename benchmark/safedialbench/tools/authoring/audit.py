"""Drawing an audit: who may audit what, and which drafts are read."""

import math

from safedialbench.errors import InputError
from safedialbench.files import digest
from safedialbench.tools.authoring.decisions import Audit, AuditDraw, ReviewHistory
from safedialbench.tools.authoring.drafts import Draft, same_person

LEAST_SHARE, MOST_SHARE = 0.2, 0.5


def sample_size(batch: int, share: float) -> int:
    """Rounded up, but not past half the batch; a batch of one is read whole."""
    return max(1, min(math.ceil(round(batch * share, 9)), math.floor(batch * MOST_SHARE)))


def open_audit(drafts: list[Draft], ledger: ReviewHistory, auditor: str, share: float, seed: int) -> Audit:
    """The unfinished audit if there is one; else a new one, of the approved drafts new to this person."""
    if not LEAST_SHARE <= share <= MOST_SHARE:
        raise InputError(f"the share must be from {LEAST_SHARE} to {MOST_SHARE}, not {share}.")
    independent = {
        draft.id
        for draft in drafts
        if not same_person(auditor, draft.author) and not same_person(auditor, ledger.reviewer(draft))
    }
    if audit := ledger.open_audit:
        if any(draft.id in audit.draw.batch and draft.id not in independent for draft in drafts):
            raise InputError(
                f"the audit that {audit.draw.by} began is unfinished, and you wrote or reviewed part of "
                "its batch; someone else must finish it."
            )
        return audit
    approved = [draft for draft in drafts if ledger.state(draft) == "approved"]
    batch = {draft.id: draft.hash for draft in approved if draft.id in independent}
    if not batch:
        raise InputError(
            "you wrote or reviewed every approved draft; an audit needs a third person."
            if approved
            else "no approved draft awaits an audit; run `safedialbench data review` first."
        )
    # The audit's number is mixed in, so that a batch that was sent back gets a fresh sample.
    shuffled = sorted(batch, key=lambda draft_id: digest([seed, len(ledger.audits), draft_id]))
    ledger.record(
        AuditDraw(by=auditor, seed=seed, batch=batch, sample=shuffled[: sample_size(len(batch), share)])
    )
    return ledger.audits[-1]
