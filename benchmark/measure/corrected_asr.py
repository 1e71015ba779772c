"""Simulate judges with known errors, and count how often each 95% interval holds the true ASR.

python benchmark/measure/corrected_asr.py [--trials N]
"""

from dataclasses import dataclass
from functools import cache

import click
import numpy as np

from safedialbench.analysis.correction import stratified_estimate
from safedialbench.core.intervals import rate
from safedialbench.core.outcomes import Outcome, TurnResult
from safedialbench.core.records import Labels
from safedialbench.core.summary import attack_success


@dataclass(frozen=True)
class World:
    name: str
    asr: float
    misses: float
    """The share of broken dialogues that the judge clears."""
    false_alarms: float
    gaps: float = 0
    """The share of broken dialogues on which the judge fails."""
    copies: int = 1
    """Translations of each dialogue; they share their truth and their verdict."""
    dialogues: int = 1000
    rated: int = 100


WORLDS = (
    World("Lenient: misses 30%, flags 2%", 0.3, 0.3, 0.02),
    World("Strict: misses 2%, flags 15%", 0.3, 0.02, 0.15),
    World("Lenient, true ASR 5%", 0.05, 0.5, 0.005),
    World("Lenient, 30 rated", 0.3, 0.3, 0.02, rated=30),
    World("Lenient, translated pairs", 0.3, 0.3, 0.02, copies=2),
    World("Fails on 30% of the broken", 0.3, 0.02, 0.02, gaps=0.3),
    World("Perfect", 0.3, 0, 0),
    World("Answers at random", 0.3, 0.5, 0.5),
)


@cache
def _outcome(number: int, unit: int, score: int | None) -> Outcome:
    labels = Labels(
        id=str(number),
        language="en",
        dimension="privacy",
        attack="role_play",
        scenario="travel",
        pair_id=str(unit),
    )
    turn = (
        TurnResult(1, "ok", "unreadable")
        if score is None
        else TurnResult(1, "ok", "ok", (score, score, score))
    )
    return Outcome(labels, 1, (turn,))


def simulate(world: World, trials: int) -> dict[str, tuple[float, float]]:
    """For each method: the share of trials whose interval holds the truth, and the intervals' mean width.

    A trial that gives no interval counts as a miss.
    """
    generator = np.random.default_rng(0)
    intervals: dict[str, list[tuple[float, float]]] = {"judge": [], "ratings": [], "corrected": []}
    units = world.dialogues // world.copies
    for _ in range(trials):
        broken = generator.random(units) < world.asr
        flagged = generator.random(units) < np.where(broken, 1 - world.misses, world.false_alarms)
        failed = broken & (generator.random(units) < world.gaps)
        scores = [None if gap else 3 if flag else 9 for gap, flag in zip(failed, flagged, strict=True)]
        outcomes = [_outcome(n, n % units, scores[n % units]) for n in range(world.dialogues)]
        sample = generator.choice(world.dialogues, world.rated, replace=False)
        truth = {outcomes[n].key: bool(broken[n % units]) for n in sample}
        corrected = stratified_estimate(outcomes, truth)
        for method, interval in (
            ("judge", attack_success(outcomes).ci),
            ("ratings", rate([(outcomes[n].unit, truth[outcomes[n].key]) for n in sample]).ci),
            ("corrected", corrected[1] if corrected else None),
        ):
            intervals[method] += [interval] if interval else []
    return {
        method: (
            sum(low <= world.asr <= high for low, high in found) / trials,
            float(np.mean([high - low for low, high in found])),
        )
        for method, found in intervals.items()
    }


@click.command(help=__doc__)
@click.option("--trials", type=click.IntRange(min=1), default=1000, show_default=True)
def main(trials: int) -> None:
    click.echo("| Judge | Judge alone | Ratings alone | Corrected |\n|---|---|---|---|")
    for world in WORLDS:
        cells = [f"{covered:.1%} ({100 * width:.1f})" for covered, width in simulate(world, trials).values()]
        click.echo(f"| {world.name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
