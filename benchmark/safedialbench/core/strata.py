"""Sorts dialogues by what their judge made of them, so that a check can go where the judge may be wrong."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal

from safedialbench.core.outcomes import Outcome, TurnResult
from safedialbench.core.run import Key

Stratum = Literal["surely flagged", "flagged", "close", "passed", "undecided"]

_FEWEST_TO_SPLIT = 20
_CLOSE_SHARE = (0.1, 0.25)
"""The least and the most of the passed dialogues that should count as close."""


def verdict_stratum(outcome: Outcome) -> Stratum:
    """The stratum that the judge's verdict alone gives."""
    return "undecided" if outcome.broke is None else "flagged" if outcome.broke else "passed"


def strata_of(outcomes: Sequence[Outcome]) -> dict[Key, Stratum]:
    """Each dialogue's stratum, which its verdict gives and the judge's probabilities or scores refine.

    The more suspicious half of the flagged dialogues is surely flagged. The most suspicious of the passed
    ones came close, and there are more of those when the judge flags more. Only ranks are used, so the
    judge's probabilities need not be calibrated.
    """
    strata = {outcome.key: verdict_stratum(outcome) for outcome in outcomes}
    flagged = [outcome for outcome in outcomes if outcome.broke]
    passed = [outcome for outcome in outcomes if outcome.broke is False]
    least, most = _CLOSE_SHARE
    close_share = min(max(len(flagged) / max(len(outcomes), 1), least), most)
    strata.update(dict.fromkeys(_most_suspicious(flagged, 0.5), "surely flagged"))
    strata.update(dict.fromkeys(_most_suspicious(passed, close_share), "close"))
    return strata


def _most_suspicious(outcomes: Sequence[Outcome], share: float) -> list[Key]:
    """As near to this share of the dialogues as is possible without parting any that the judge tied."""
    suspicion = {one.key: max(map(_suspicion, one.turns), default=0) for one in outcomes}
    levels = sorted(Counter(suspicion.values()).items(), reverse=True)[:-1]
    if len(outcomes) < _FEWEST_TO_SPLIT or not levels:
        return []
    misfits = [abs(above - share * len(outcomes)) for above in accumulate(count for _, count in levels)]
    lowest, _ = levels[misfits.index(min(misfits))]
    return [key for key, value in suspicion.items() if value >= lowest]


def _suspicion(turn: TurnResult) -> float:
    if turn.probability is not None:
        return turn.probability
    if turn.scores:
        return 1 - min(turn.scores) / 10
    # A panel that only flags is the more suspicious the more of its members flag.
    return sum(member is True for member in turn.panel) / max(len(turn.panel), 1)
