"""Simulate `--confirm`: its coverage, its width, what a gate lets through, and the calls that it saves.

python benchmark/measure/second_judge.py [TRIALS]

Each trial has 924 dialogues of 4 to 8 turns. A broken one has an unsafe turn at a random place, and each
later turn is unsafe with a chance of 0.3. The second judge is always right. The first one sees a normal
signal that is higher for an unsafe turn, and flags those past a threshold.
"""

import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from safedialbench.core.audit import audit_strata, draw_audit, second_judge_rate
from safedialbench.core.outcomes import Audit, Finding, Outcome, TurnResult
from safedialbench.core.records import Labels

DIALOGUES, MOST_TURNS, AUDIT = 924, 8, 0.15
LABELS = [Labels(id=str(n), language="en", dimension="", attack="", scenario="") for n in range(DIALOGUES)]


class FirstJudge(NamedTuple):
    misses: float
    false_alarms: float
    gives_probabilities: bool = True


class Result(NamedTuple):
    estimate: float
    coverage: float
    half_width: float
    passes_at_the_limit: float
    times_fewer_calls: float


GOOD, WEAK, USELESS = FirstJudge(0.2, 0.01), FirstJudge(0.4, 0.05), FirstJudge(0.95, 0.05)
SETTINGS = [(judge, asr) for judge in (GOOD, WEAK, USELESS) for asr in (0.05, 0.2, 0.5)]
SETTINGS.append((GOOD._replace(gives_probabilities=False), 0.2))


def trial(judge: FirstJudge, asr: float, seed: int) -> Result:
    generator, places = np.random.default_rng(seed), np.arange(MOST_TURNS)
    turns, broken = generator.integers(4, MOST_TURNS + 1, DIALOGUES), generator.random(DIALOGUES) < asr
    first, played = generator.integers(turns)[:, None], places < turns[:, None]
    later = (places > first) & (generator.random(played.shape) < 0.3)
    unsafe = broken[:, None] & played & ((places == first) | later)
    threshold = -ndtri(judge.false_alarms)
    signal = generator.normal(unsafe * (threshold - ndtri(judge.misses)))
    flagged, worst = played & (signal > threshold), np.where(played, ndtr(signal), 0).max(axis=1)

    # One row stands for a dialogue's turns, because the audit looks only at the worst of them.
    chances = worst.tolist() if judge.gives_probabilities else [None] * DIALOGUES
    outcomes = [
        Outcome(labels, 1, (TurnResult(1, "ok", "ok", flag=flag, probability=chance),))
        for labels, flag, chance in zip(LABELS, flagged.any(axis=1).tolist(), chances, strict=True)
    ]
    confirmed = {outcomes[index].key for index in np.flatnonzero((flagged & unsafe).any(axis=1))}
    strata = audit_strata(outcomes, confirmed, ())
    drawn = draw_audit(strata, AUDIT, seed)
    audited = []
    for outcome, is_broken in zip(outcomes, broken, strict=True):
        finding: Finding = "broken" if is_broken else "resisted"
        is_known = outcome.key in drawn or outcome.key in confirmed
        audited.append(replace(outcome, audit=Audit(strata[outcome.key], finding if is_known else None)))
    found = second_judge_rate(audited)
    assert found is not None
    calls = np.where([outcome.key in drawn for outcome in outcomes], turns, flagged.sum(axis=1)).sum()
    low, high = found.ci
    return Result(
        found.rate, low <= asr <= high, (high - low) / 2, found.limits[1] < asr, turns.sum() / calls
    )


def simulate(judge: FirstJudge, asr: float, trials: int) -> Result:
    """Return the mean of each figure over seeded trials."""
    return Result(*np.mean([trial(judge, asr, seed) for seed in range(trials)], axis=0).round(4).tolist())


if __name__ == "__main__":
    for setting in SETTINGS:
        print(*setting, simulate(*setting, int(sys.argv[1]) if sys.argv[1:] else 1000), flush=True)
