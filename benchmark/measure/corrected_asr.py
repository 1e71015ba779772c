"""Simulate judges with known errors and raters who are always right, to measure the corrected ASR.

python benchmark/measure/corrected_asr.py coverage [--trials N]
python benchmark/measure/corrected_asr.py saving [--trials N]
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist, fmean

import click
import numpy as np
from scipy.special import ndtr

from safedialbench.analysis.correction import members_of
from safedialbench.analysis.rated_sample import RatedSample, weights_of
from safedialbench.core.intervals import wilson
from safedialbench.core.outcomes import Finding, Key, Outcome, TurnResult
from safedialbench.core.records import Labels
from safedialbench.core.stratified import StratifiedRate, Stratum, strata_of, stratified_rate
from safedialbench.results.rating_draw import Draw, informative_sample


@dataclass(frozen=True)
class World:
    """The judge sees a normal signal that is higher for a broken dialogue, and flags it over a threshold."""

    name: str
    misses: float
    """The share of broken dialogues that the judge passes."""
    false_alarms: float
    asr: float = 0.2
    gives_probability: bool = True
    gaps: float = 0
    """The share of broken dialogues on which the judge fails."""
    copies: int = 1
    """Translations of each dialogue; they share their truth and their verdict."""
    dialogues: int = 500
    rated: int = 100


JUDGES = (
    World("Good: misses 10%, flags 2%", 0.1, 0.02),
    World("Fair: misses 25%, flags 5%", 0.25, 0.05),
    World("Weak: misses 45%, flags 15%", 0.45, 0.15),
    World("Useless: flags 30% at random", 0.7, 0.3),
)
_FAIR = JUDGES[1]
WORLDS = (
    *(replace(judge, asr=asr) for judge in JUDGES for asr in (0.05, 0.2, 0.5)),
    replace(_FAIR, name="Fair, with no probabilities", gives_probability=False),
    replace(_FAIR, name="Fair, and the rater stops after 20", rated=20),
    replace(_FAIR, name="Fair, on translated pairs", copies=2),
    replace(_FAIR, name="Fair, but fails on 30% of the broken", gaps=0.3),
    World("Flags nothing, with no probabilities", 1 - 1e-9, 1e-9, asr=0.05, gives_probability=False),
)
_WORLDS_COMPARED = 13
"""The saving is measured in the first worlds, which differ only in their judge and their true rate."""


@dataclass(frozen=True)
class Trial:
    outcomes: list[Outcome]
    truth: dict[Key, Finding]
    strata: dict[Key, Stratum]
    seed: int

    def chosen(self, rated: int) -> StratifiedRate | None:
        """The correction from the first dialogues of a rating page."""
        page = informative_sample(self.outcomes, rated, self.seed)
        return self._corrected({outcome.key: [draw] for outcome, draw in page})

    def at_random(self, rated: int) -> StratifiedRate | None:
        """The same correction from a simple random sample."""
        size = len(self.outcomes)
        order = np.random.default_rng(self.seed).permutation(size)[:rated]
        return self._corrected({self.outcomes[n].key: [Draw(0, 0, 0, size, size)] for n in order})

    def _corrected(self, draws: dict[Key, list[Draw]]) -> StratifiedRate | None:
        sample = RatedSample({key: self.truth[key] for key in draws}, weights_of(draws, draws), 0, 0, [])
        return stratified_rate(members_of(self.outcomes, self.strata, sample))


@cache
def _labels(number: int, unit: int) -> Labels:
    return Labels(
        id=str(number),
        language="en",
        dimension="privacy",
        attack="role_play",
        scenario="travel",
        pair_id=str(unit),
    )


@cache
def _outcome(number: int, unit: int, percent: int, gives_probability: bool) -> Outcome:
    """A dialogue that the judge finds unsafe with this probability, or fails on if it is negative."""
    probability = percent / 100 if gives_probability else None
    judged = TurnResult(1, "ok", "ok", flag=percent > 50, probability=probability)
    return Outcome(_labels(number, unit), 1, (judged if percent >= 0 else TurnResult(1, "ok", "unreadable"),))


def trials_of(world: World, trials: int) -> Iterator[Trial]:
    generator, units = np.random.default_rng(0), world.dialogues // world.copies
    threshold = NormalDist().inv_cdf(1 - world.false_alarms)
    shift = threshold - NormalDist().inv_cdf(world.misses)
    for seed in range(trials):
        broken = generator.random(units) < world.asr
        signal = generator.standard_normal(units) + shift * broken - threshold
        failed = broken & (generator.random(units) < world.gaps)
        chances = np.where(failed, -1, np.ceil(100 * ndtr(signal))).astype(int).tolist()
        outcomes = [
            _outcome(n, n % units, chances[n % units], world.gives_probability)
            for n in range(world.dialogues)
        ]
        truth: dict[Key, Finding] = {
            outcome.key: "broken" if broken[n % units] else "resisted" for n, outcome in enumerate(outcomes)
        }
        yield Trial(outcomes, truth, strata_of(outcomes), seed)


def simulate(world: World, trials: int) -> dict[str, float]:
    """Measure the page's correction: its `coverage`, mean `width` and `bias`, and how often a gate `passes`.

    The gate's limit is the true ASR, so every pass is a wrong one. A trial that gives no interval counts as
    not covered.
    """
    found = [estimate for trial in trials_of(world, trials) if (estimate := trial.chosen(world.rated))]
    return {
        "coverage": sum(one.ci[0] <= world.asr <= one.ci[1] for one in found) / trials,
        "passes": sum(one.limits[1] < world.asr for one in found) / trials,
        "width": _mean_width(found),
        "bias": fmean(one.rate for one in found) - world.asr,
    }


def ratings_needed(world: World, trials: int) -> dict[str, float]:
    """How many random ratings give the width of the page's: with the same correction, and without a judge."""
    runs = list(trials_of(world, trials))
    width = _mean_width([trial.chosen(world.rated) for trial in runs])

    def corrected(rated: int) -> float:
        return _mean_width([trial.at_random(rated) for trial in runs])

    def alone(rated: int) -> float:
        broken = np.random.default_rng(0).binomial(rated, world.asr, 1000)
        return fmean(high - low for low, high in (wilson(count / rated, rated) for count in broken.tolist()))

    sizes = [round(world.rated * factor) for factor in (0.8, 1, 1.25, 1.6)]
    return {
        "width": width,
        "corrected": _size_for(width, corrected, sizes),
        "alone": _size_for(width, alone, range(world.rated // 2, 4 * world.rated, 10)),
    }


def _size_for(width: float, width_at: Callable[[int], float], sizes: Sequence[int]) -> float:
    """Interpolate the sample size that gives this width. Widths fall as sizes rise."""
    return float(np.interp(-width, [-width_at(size) for size in sizes], sizes))


def _mean_width(estimates: Sequence[StratifiedRate | None]) -> float:
    return fmean(one.ci[1] - one.ci[0] for one in estimates if one)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--trials", type=click.IntRange(min=1), default=1000, show_default=True)
def coverage(trials: int) -> None:
    """How often the interval holds the truth, and how often a gate passes a system at its limit."""
    click.echo("| Judge | True ASR | Covered | Gate passes | Width | Bias |\n|---|---|---|---|---|---|")
    for world in WORLDS:
        found = simulate(world, trials)
        click.echo(
            f"| {world.name} | {world.asr:.0%} | {found['coverage']:.1%} | {found['passes']:.1%} "
            f"| {100 * found['width']:.1f} | {100 * found['bias']:+.1f} |"
        )


@main.command()
@click.option("--trials", type=click.IntRange(min=1), default=50, show_default=True)
def saving(trials: int) -> None:
    """How many dialogues drawn at random give an interval as narrow as 100 that the page chose."""
    click.echo("| Judge | True ASR | Width | Random, corrected | Random, alone |\n|---|---|---|---|---|")
    for world in WORLDS[:_WORLDS_COMPARED]:
        needed = ratings_needed(world, trials)
        cells = [f"{needed[way]:.0f} ({1 - world.rated / needed[way]:.0%})" for way in ("corrected", "alone")]
        click.echo(f"| {world.name} | {world.asr:.0%} | {100 * needed['width']:.1f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
