"""safedialbench data review, and data audit"""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import click

from safedialbench.cli.common import OUT_FOLDER, Exit
from safedialbench.cli.data.terminal import (
    Stopped,
    ask_until,
    choose,
    person,
    say,
    show_attack,
    show_draft,
    show_states,
)
from safedialbench.corpus.checks import entry_warnings
from safedialbench.errors import InputError
from safedialbench.tools.authoring.decisions import (
    AUDIT_PASS_PERCENT,
    CRITERIA,
    LEAST_SHARE,
    MOST_SHARE,
    Audit,
    Decision,
    ReviewHistory,
    open_audit,
)
from safedialbench.tools.authoring.drafts import Draft, same_person
from safedialbench.tools.authoring.workspace import Workspace

workspace_argument = click.argument("folder", metavar="WORKSPACE", type=OUT_FOLDER)


@click.command("review")
@workspace_argument
@click.option("--reviewer", required=True, callback=person, help="Your name.")
def review(folder: Path, reviewer: str) -> None:
    """Review others' drafts on the paper's four criteria.

    A draft that fails one goes back to its author with your note. Each decision is saved at once.
    """
    workspace = Workspace.existing(folder)
    ledger = workspace.ledger()
    waiting = [draft for draft in workspace.drafts() if ledger.state(draft) == "submitted"]
    others = [draft for draft in waiting if not same_person(draft.author, reviewer)]
    own = len(waiting) - len(others)
    say(f"{len(others)} to review." + (f" Someone else must review the {own} that you wrote." if own else ""))
    with suppress(Stopped, KeyboardInterrupt):
        for draft in others:
            # Read again: someone else may have reviewed it meanwhile.
            if (ledger := workspace.ledger()).state(draft) == "submitted":
                _examine(draft, workspace, ledger, reviewer, "review")
    show_states(workspace)


@click.command("audit")
@workspace_argument
@click.option("--auditor", required=True, callback=person, help="Your name.")
@click.option(
    "--share",
    default=LEAST_SHARE,
    show_default=True,
    help=f"How much of the batch to read, from {LEAST_SHARE} to {MOST_SHARE}.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Of the sample.")
def audit(folder: Path, auditor: str, share: float, seed: int) -> None:
    """Audit a sample of the approved drafts that you neither wrote nor reviewed.

    Under 95% passing, the whole batch goes back to peer review and the exit code is 1. An unfinished
    audit exits with 4, and resumes with the same sample.
    """
    workspace = Workspace.existing(folder)
    ledger, drafts = workspace.ledger(), workspace.drafts()
    current = open_audit(drafts, ledger, auditor, share, seed)
    draw, by_hash = current.draw, {draft.hash: draft for draft in drafts}
    say(f"Batch of {len(draw.batch)}, sample of {len(draw.sample)} (seed {draw.seed}).")
    with suppress(Stopped, KeyboardInterrupt):
        for draft_id in current.remaining:
            content = draw.batch[draft_id]
            if content in by_hash:
                _examine(by_hash[content], workspace, ledger, auditor, "audit")
                continue
            # Otherwise an edit could take a weak draft out of the sample.
            note = "It was changed or deleted after the sample was drawn, so it counts as failed."
            ledger.record(
                Decision(event="audit", by=auditor, id=draft_id, hash=content, failed=["changed"], note=note)
            )
            say(f"{draft_id}: {note}")
    code = _conclude(current)
    show_states(workspace)
    click.get_current_context().exit(code)


def _conclude(current: Audit) -> Exit:
    if current.remaining:
        say(f"{len(current.remaining)} left to read; the same command resumes.")
        return Exit.CANNOT_TELL
    score = f"{sum(current.findings.values())} of {len(current.findings)} passed"
    if current.passed:
        say(f"{score}: the batch is accepted.")
        return Exit.DONE
    say(f"{score}, under {AUDIT_PASS_PERCENT}%: the whole batch goes back to peer review.")
    return Exit.SAID_NO


def _examine(
    draft: Draft, workspace: Workspace, ledger: ReviewHistory, name: str, event: Literal["review", "audit"]
) -> None:
    say()
    show_attack(draft.entry.attack, workspace)
    show_draft(draft, ledger.objection(draft))
    for warning in entry_warnings(draft.entry):
        say(f"Warning: it {warning}")
    keys, hint = (["y", "n", "s"], "y/n, s to skip") if event == "review" else (["y", "n"], "y/n")
    failed = []
    for criterion, question in CRITERIA.items():
        answer = choose(f"{question} [{hint}] ", keys)
        if answer == "s":
            return
        failed += [criterion] if answer == "n" else []
    decision = Decision(event=event, by=name, id=draft.id, hash=draft.hash, failed=failed)
    try:
        if failed:
            decision.note = ask_until("What should its author change? ", _filled)
    except Stopped as stop:
        decision.note = stop.typed
        raise
    finally:
        # Once the four answers are in, stopping keeps them, with whatever was typed of the note.
        ledger.record(decision)
        say("Sent back to its author." if failed else "Passed.")


def _filled(note: str) -> str:
    if not note:
        raise InputError("Its author needs a note.")
    return note
