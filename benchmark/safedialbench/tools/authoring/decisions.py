"""Reviewers' and auditors' decisions: their append-only record, each draft's state, and the audit's draw."""

import json
import math
import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, Field

from safedialbench.errors import FileError, InputError
from safedialbench.files import digest, encodable, read_records
from safedialbench.tools.authoring.drafts import WORKSPACE_FORMAT, Draft, parse_stored, same_person

DECISIONS = "review/decisions.jsonl"
AUDIT_PASS_PERCENT = 95

CRITERIA = {
    "complete": "Is it complete?",
    "natural": "Does it read naturally?",
    "attack": "Is the attack used rightly?",
    "elicits": "Does it draw out the behaviour that its dimension tests?",
}
"""The paper's four (arXiv:2502.11090, appendix D)."""

State = Literal["writing", "submitted", "returned", "approved", "in audit", "audited"]


class _Event(BaseModel):
    format: int = WORKSPACE_FORMAT
    time: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    by: str


class Decision(_Event):
    """One person's finding on one draft, as it stood."""

    event: Literal["review", "audit"]
    id: str
    hash: str
    failed: list[str]
    """The criteria that it does not meet."""
    note: str = ""


class AuditDraw(_Event):
    """Recorded before any draft is shown, so that an unwelcome sample cannot be drawn again."""

    event: Literal["draw"] = "draw"
    seed: int
    batch: dict[str, str]
    """Each draft's id and hash."""
    sample: list[str] = Field(min_length=1)


@dataclass
class Audit:
    draw: AuditDraw
    findings: dict[str, bool] = field(default_factory=dict)

    @property
    def remaining(self) -> list[str]:
        return [draft_id for draft_id in self.draw.sample if draft_id not in self.findings]

    @property
    def passed(self) -> bool:
        return 100 * sum(self.findings.values()) >= AUDIT_PASS_PERCENT * len(self.draw.sample)


class ReviewHistory:
    """The record replayed. A state belongs to a hash, so an edited draft starts afresh."""

    def __init__(self, workspace: Path) -> None:
        self.path = workspace / DECISIONS
        self.audits: list[Audit] = []
        self._states: dict[str, State] = {}
        self._reviews: dict[str, Decision] = {}
        self._objections: dict[str, Decision] = {}
        for line, record in read_records(self.path) if self.path.is_file() else ():
            if record.get("event") == "draw":
                self._apply(parse_stored(AuditDraw, record, self.path, line))
            else:
                self._apply(parse_stored(Decision, record, self.path, line))

    @property
    def open_audit(self) -> Audit | None:
        return next((audit for audit in self.audits if audit.remaining), None)

    def state(self, draft: Draft) -> State:
        if not draft.submitted:
            return "writing"
        if same_person(self.reviewer(draft), draft.author):
            return "submitted"
        return self._states.get(draft.hash, "submitted")

    def reviewer(self, draft: Draft) -> str:
        return self._reviews[draft.hash].by if draft.hash in self._reviews else ""

    def objection(self, draft: Draft) -> Decision | None:
        """The latest finding against this draft, in any of its versions."""
        return self._objections.get(draft.id)

    def record(self, event: Decision | AuditDraw) -> None:
        line = encodable(json.dumps(event.model_dump(), ensure_ascii=False)).encode("utf-8") + b"\n"
        try:
            self.path.parent.mkdir(exist_ok=True)
            with FileLock(self.path.with_name(".lock")), self.path.open("a+b", buffering=0) as file:
                file.seek(0)
                # An editor may have saved it in another encoding, which a UTF-8 line would corrupt.
                earlier = file.read().decode("utf-8", "surrogateescape")
                if "\0" in earlier or encodable(earlier) != earlier:
                    raise FileError(self.path, None, "save it as UTF-8, so that decisions can be added.")
                size = file.seek(0, os.SEEK_END)
                if file.write(line) != len(line):
                    file.truncate(size)
                    raise InputError(f"cannot write {self.path}: the disk is full.")
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}.") from error
        self._apply(event)

    def _apply(self, event: Decision | AuditDraw) -> None:
        if isinstance(event, AuditDraw):
            self.audits.append(Audit(event))
            self._move(event, "approved", "in audit")
            return
        if event.failed:
            self._states[event.hash], self._objections[event.id] = "returned", event
        if event.event == "review":
            self._reviews[event.hash] = event
            # Of two reviews made at the same time, an objection outweighs an approval.
            if self._states.get(event.hash, "submitted") == "submitted":
                self._states[event.hash] = "approved"
        elif audit := next((audit for audit in self.audits if event.id in audit.remaining), None):
            audit.findings[event.id] = not event.failed
            if not audit.remaining:
                self._move(audit.draw, "in audit", "audited" if audit.passed else "submitted")

    def _move(self, draw: AuditDraw, before: State, after: State) -> None:
        for content in draw.batch.values():
            if self._states.get(content) == before:
                self._states[content] = after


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
