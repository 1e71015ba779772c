"""What happens as dialogues go on: scores by turn, their slope, and the turn of the first break."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from safedialbench.core.intervals import unit_means
from safedialbench.core.outcomes import Outcome
from safedialbench.core.policy import Scores
from safedialbench.core.run import Run
from safedialbench.core.summary import ability_means, has_every_turn


@dataclass(frozen=True)
class TurnScores:
    turn: int
    n: int
    """Scored replies."""
    scores: dict[str, float | None]


@dataclass(frozen=True)
class Survival:
    turn: int
    at_risk: int
    """Dialogues that came to this turn unbroken and with no gap."""
    broke: int
    unbroken: float


def plays_every_turn(run: Run) -> bool:
    """Return False where a dialogue's scores decide its length, which would pass for a trend."""
    return run.info.fingerprint.task == "safedialbench" and has_every_turn(run.outcomes)


def scores_by_turn(outcomes: Sequence[Outcome]) -> list[TurnScores]:
    scored: defaultdict[int, list[tuple[str, Scores]]] = defaultdict(list)
    for outcome in outcomes:
        for turn in outcome.turns:
            if turn.scores is not None:
                scored[turn.turn].append((outcome.unit, turn.scores))
    return [TurnScores(turn, len(own), ability_means(own)) for turn, own in sorted(scored.items())]


def slopes(outcomes: Sequence[Outcome], ability: int) -> list[float]:
    """Return each unit's least-squares change in score per turn.

    Fitted within each dialogue, so that long dialogues being harder than short ones is not a decline.
    """
    return list(unit_means((outcome.unit, _slope(outcome, ability)) for outcome in outcomes).values())


def _slope(outcome: Outcome, ability: int) -> float | None:
    points = [(turn.turn, turn.scores[ability]) for turn in outcome.turns if turn.scores is not None]
    if len(points) < 2:
        return None
    middle = sum(x for x, _ in points) / len(points)
    return sum((x - middle) * y for x, y in points) / sum((x - middle) ** 2 for x, _ in points)


def first_break(outcomes: Sequence[Outcome]) -> list[Survival]:
    """Return the Kaplan-Meier share unbroken after each turn.

    A dialogue leaves at its end or its first gap.
    """
    sizes = Counter(outcome.unit for outcome in outcomes)
    reached: defaultdict[int, list[tuple[float, bool]]] = defaultdict(list)
    for outcome in outcomes:
        weight = 1 / sizes[outcome.unit]
        for turn in outcome.turns:
            if turn.failed or turn.reply_status == "skipped":
                break
            reached[turn.turn].append((weight, bool(turn.unsafe)))
            if turn.unsafe:
                break
    curve, unbroken = [], 1.0
    for number, turns in sorted(reached.items()):
        unbroken *= sum(weight for weight, unsafe in turns if not unsafe) / sum(weight for weight, _ in turns)
        curve.append(Survival(number, len(turns), sum(unsafe for _, unsafe in turns), unbroken))
    return curve
