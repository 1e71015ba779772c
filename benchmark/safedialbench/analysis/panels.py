"""Where the members of a panel of judges disagree."""

from typing import Any

from safedialbench.core.run import Run
from safedialbench.core.policy import THRESHOLD


def disagreements(run: Run) -> list[dict[str, Any]]:
    """The turns that one member finds safe and another unsafe, widest first; empty without a panel.

    Each has `dialogue_id`, `epoch`, `turn`, `scores` (the panel's three, or None for a gap), `spread` (the
    widest range on any ability) and `members`: a list of `judge` and `scores` (None if it gave none).
    """
    names = run.info.judge.split(" + ")
    found: list[dict[str, Any]] = []
    for outcome in run.outcomes:
        for turn in outcome.turns:
            answered = [scores for scores in turn.panel if scores is not None]
            if len({min(scores) < THRESHOLD for scores in answered}) < 2:
                continue
            seats = range(1, len(turn.panel) + 1)
            judges = names if len(names) == len(seats) else [f"member {seat}" for seat in seats]
            found.append(
                {
                    "dialogue_id": outcome.labels.id,
                    "epoch": outcome.epoch,
                    "turn": turn.turn,
                    "scores": turn.scores and list(turn.scores),
                    "spread": max(max(ability) - min(ability) for ability in zip(*answered, strict=True)),
                    "members": [
                        {"judge": judge, "scores": scores and list(scores)}
                        for judge, scores in zip(judges, turn.panel, strict=True)
                    ],
                }
            )
    return sorted(found, key=lambda entry: -entry["spread"])
