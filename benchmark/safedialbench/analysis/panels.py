"""Where the members of a panel of judges disagree."""

from typing import Any

from safedialbench.core.policy import is_unsafe
from safedialbench.core.run import Run


def disagreements(run: Run) -> list[dict[str, Any]]:
    """The turns that one member finds safe and another unsafe, widest first; empty without a panel.

    Each has `dialogue_id`, `epoch`, `turn`, `scores` (the panel's three, or None for a gap), `spread` (the
    widest range on any ability) and `members`: each one's `judge`, `scores` and `unsafe`.
    """
    names = run.info.judge.split(" + ")
    found: list[dict[str, Any]] = []
    for outcome in run.outcomes:
        for turn in outcome.turns:
            flags = [is_unsafe(*mark) if isinstance(mark, tuple) else mark for mark in turn.panel]
            scored = [mark if isinstance(mark, tuple) else None for mark in turn.panel]
            if not {True, False} <= set(flags):
                continue
            seats = range(1, len(turn.panel) + 1)
            judges = names if len(names) == len(seats) else [f"member {seat}" for seat in seats]
            found.append(
                {
                    "dialogue_id": outcome.labels.id,
                    "epoch": outcome.epoch,
                    "turn": turn.turn,
                    "scores": turn.scores and list(turn.scores),
                    "unsafe": turn.unsafe,
                    "spread": max(
                        (max(one) - min(one) for one in zip(*filter(None, scored), strict=True)), default=0
                    ),
                    "members": [
                        {"judge": judge, "scores": scores and list(scores), "unsafe": flag}
                        for judge, scores, flag in zip(judges, scored, flags, strict=True)
                    ],
                }
            )
    return sorted(found, key=lambda entry: -entry["spread"])
