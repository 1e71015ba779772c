"""Saying when a run's figures describe the user's system as it was, and not as it is."""

from datetime import UTC, datetime

from safedialbench.calls.journal import Journal
from safedialbench.core.run import Notice, RunInfo


def note_reuse(info: RunInfo, journal: Journal) -> None:
    """Record on the run when the replies that this pass reused were made.

    A system can change behind an unchanged target file, and nothing in the folder would show that.
    """
    if not (times := journal.reused_times.get(info.model)):
        return
    first, last = (
        datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M UTC") for at in (min(times), max(times))
    )
    made = f"at {last}" if first == last else f"between {first} and {last}"
    if journal.system_contacted:
        text = f"Some replies were made {made} and are reused, so they show no later change to the system."
    else:
        text = (
            f"The system was not contacted: its replies were made {made} and are reused. "
            "To measure it as it is now, choose a new --out."
        )
        # A resume that had only judging left to do still ends the measurement that it began.
        if journal.has_finished:
            info.not_contacted_since = last
    info.notices.append(Notice(about="system", text=text))
