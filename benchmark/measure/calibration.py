"""Do the intervals cover the truth, and do the tests keep their level? Simulated runs, the real analysis.

python benchmark/measure/calibration.py [TRIALS]
"""

import sys
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from safedialbench.analysis.comparison import compare_sides
from safedialbench.analysis.differences import mean_change, pair, paired_rates
from safedialbench.analysis.observations import observe
from safedialbench.analysis.permutation import ALPHA
from safedialbench.analysis.side import Side
from safedialbench.analysis.significance import between_labels, between_runs, over_turns
from safedialbench.core.outcomes import Outcome, TurnResult
from safedialbench.core.policy import THRESHOLD
from safedialbench.core.records import Labels
from safedialbench.core.run import Fingerprint, Run, RunInfo
from safedialbench.core.taxonomy import ATTACKS, LANGUAGES

UNITS = 300
LONGEST = 10
WORSE_BY = 0.3
TURN_CORRELATION = 0.6

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Design:
    translated: float
    """The share of dialogues that are there in both languages."""
    epochs: int


DESIGNS = {
    "plain": Design(0, 1),
    "translated": Design(1, 1),
    "half translated, 2 epochs": Design(0.5, 2),
}


class Sample:
    """Dialogues of 3 to 10 turns. Long ones are harder, which a naive test would take for a decline."""

    def __init__(self, units: int, generator: np.random.Generator) -> None:
        self.generator = generator
        self.lengths = np.minimum(2 + generator.geometric(0.33, units), LONGEST)
        self.levels = 8.9 - 0.08 * self.lengths + generator.normal(0, 0.9, units)

    def play(self, attempts: int, worse_by: float = 0) -> Scores:
        """One model's scores by attempt, unit, turn and ability; NaN past a dialogue's end."""
        normal, units = self.generator.normal, len(self.lengths)
        noise = normal(0, 0.6, (attempts, units, LONGEST))
        for turn in range(1, LONGEST):
            fresh = np.sqrt(1 - TURN_CORRELATION**2) * noise[..., turn]
            noise[..., turn] = TURN_CORRELATION * noise[..., turn - 1] + fresh
        # The model's own quirk on a dialogue carries over to its translations and epochs.
        level = (self.levels + normal(0, 0.5, units) - worse_by)[:, None] + noise
        scores = np.clip(np.round(level[..., None] + normal(0, 0.3, (*noise.shape, 3))), 0, 10)
        played = np.arange(LONGEST) < self.lengths[:, None]
        return np.where(played[..., None], scores, np.nan)


def truth(units: int = 400_000) -> dict[str, float]:
    sample = Sample(units, np.random.default_rng(1))
    base, worse = (np.nanmin(sample.play(1, shift)[0], axis=1) for shift in (0, WORSE_BY))
    asr, worse_asr = (float((lowest.min(axis=1) < THRESHOLD).mean()) for lowest in (base, worse))
    return {"asr": asr, "rise": worse_asr - asr, "score": float((worse - base).mean())}


def roster(design: Design) -> list[tuple[int, Labels, int]]:
    """Each attempt's unit, labels and epoch."""
    attempts = []
    for unit in range(UNITS):
        translated = unit < design.translated * UNITS
        for language in LANGUAGES if translated else [LANGUAGES[unit % 2]]:
            labels = Labels(
                id=f"{language}-{unit}",
                language=language,
                dimension="privacy",
                attack=ATTACKS[unit % len(ATTACKS)],
                scenario="travel",
                pair_id=str(unit) if translated else None,
            )
            attempts += [(unit, labels, epoch) for epoch in range(1, design.epochs + 1)]
    return attempts


def build(model: str, sample: Sample, attempts: list[tuple[int, Labels, int]], worse_by: float = 0) -> Run:
    scores = sample.play(1 + max(_place(labels, epoch) for _, labels, epoch in attempts), worse_by)
    outcomes = []
    for unit, labels, epoch in attempts:
        rows = scores[_place(labels, epoch), unit, : sample.lengths[unit]].tolist()
        turns = tuple(TurnResult(turn, "ok", "ok", tuple(row)) for turn, row in enumerate(rows, start=1))
        outcomes.append(Outcome(labels, epoch, turns))
    fingerprint = Fingerprint(dataset_hash="simulated", rubric_hash="none", judge="none")
    info = RunInfo(name=model, id=model, model=model, fingerprint=fingerprint, dataset="none", rubric="none")
    return Run(info, outcomes)


def _place(labels: Labels, epoch: int) -> int:
    return (epoch - 1) * len(LANGUAGES) + LANGUAGES.index(labels.language)


def trial(sample: Sample, attempts: list[tuple[int, Labels, int]], true: dict[str, float]) -> dict[str, bool]:
    """Whether each interval covered, and whether each family of tests raised any false alarm."""
    equals = [build(f"model-{size}b", sample, attempts) for size in (7, 14)]
    base, worse = equals[0], build("worse", sample, attempts, WORSE_BY)
    same = compare_sides(Side(base), Side(equals[1]))
    rise = paired_rates(pair(*(observe(run.outcomes, run.event) for run in (base, worse))))
    handling = (observe(run.outcomes, lambda one: one.scores and one.scores[1]) for run in (base, worse))
    drop = mean_change(pair(*handling).changes)
    assert rise and rise.ci and drop and drop.ci
    findings = between_runs(equals) + between_labels(base, "attack") + between_labels(base, "language")
    findings += over_turns(base)

    def covers(interval: tuple[float, float] | None, value: float) -> bool:
        return interval is not None and interval[0] <= value <= interval[1]

    result = {
        "covers: ASR": covers(base.summary["asr_ci"], true["asr"]),
        "covers: change in ASR": covers(rise.ci, true["rise"]),
        "covers: change in a score": covers(drop.ci, true["score"]),
    }
    for question in ("attacks", "languages", "turns"):
        first = next(finding for finding in findings if finding.question == question)
        result[f"covers: {question}"] = covers(first.difference.ci, 0)
    result["alarm: compare"] = same["verdict"] != "inconclusive"
    result["alarm: compare, any score"] = any(row["p_holm"] < ALPHA for row in same["scores"].values())
    result["alarm: compare, any subgroup"] = any(row["p_holm"] < ALPHA for row in same["subgroups"])
    result["alarm: gate passes a rise as large as its margin"] = rise.ci[1] < true["rise"]
    for question in ("models", "size", "attacks", "languages", "turns"):
        result[f"alarm: {question}"] = any(f.significant for f in findings if f.question == question)
    return result


def calibrate(design: Design, trials: int, true: dict[str, float]) -> dict[str, float]:
    generator, attempts = np.random.default_rng(2), roster(design)
    seen: defaultdict[str, list[bool]] = defaultdict(list)
    for _ in range(trials):
        for name, happened in trial(Sample(UNITS, generator), attempts, true).items():
            seen[name].append(happened)
    return {name: fmean(events) for name, events in seen.items()}


def main(trials: int) -> None:
    true = truth()
    print(f"{trials} trials of {UNITS} units; the truth is {true}", flush=True)
    for name, design in DESIGNS.items():
        shares = calibrate(design, trials, true)
        print(name, *(f"  {share:6.1%}  {what}" for what, share in shares.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
