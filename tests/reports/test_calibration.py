"""A short form of benchmark/measure/calibration.py, and the exact figures for runs without units."""

import runpy
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

from safedialbench.analysis.differences import Pairs, paired_rates, tango
from safedialbench.analysis.permutation import sign_flip
from safedialbench.core.intervals import wilson

N = 300


@pytest.mark.parametrize("asr", [0.05, 0.15, 0.3, 0.5])
def test_the_interval_of_a_rate_covers(asr):
    covering = [k for k in range(N + 1) if wilson(k / N, N)[0] <= asr <= wilson(k / N, N)[1]]
    assert 0.93 <= stats.binom.pmf(covering, N, asr).sum() <= 0.97


@pytest.mark.parametrize(("rise", "fall"), [(0.05, 0.05), (0.12, 0.04), (0.03, 0.01)])
def test_the_interval_of_a_change_covers_and_the_test_keeps_its_level(rise, fall):
    covered = alarms = 0
    for rises in range(70):
        chances = stats.multinomial.pmf(
            [(rises, f, N - rises - f) for f in range(40)], N, [rise, fall, 1 - rise - fall]
        )
        for falls in np.flatnonzero(chances > 1e-6):
            low, high = tango(rises, int(falls), N)
            covered += chances[falls] * (low <= rise - fall <= high)
            alarms += chances[falls] * (rise == fall and sign_flip([1] * rises + [-1] * falls) < 0.05)
    assert 0.93 <= covered <= 0.97
    assert alarms <= 0.05


def test_changes_averaged_within_units_are_covered():
    generator, covered = np.random.default_rng(0), []
    for _ in range(300):
        hardness = generator.beta(1, 3, N)
        base, new = (generator.binomial(2, chance) / 2 for chance in (hardness, 0.8 * hardness))
        low, high = paired_rates(Pairs(["d"], base, new, clustered=True)).ci
        covered.append(low <= -0.05 <= high)
    assert fmean(covered) == pytest.approx(0.95, abs=0.03)


def test_simulated_runs_with_correlated_turns_translations_and_unequal_lengths():
    simulation = runpy.run_path(Path(__file__).parents[2] / "benchmark/measure/calibration.py")
    trials = 20
    shares = simulation["calibrate"](simulation["Design"](0.5, 1), trials, simulation["truth"](40_000))
    most_misses = stats.binom.ppf(0.999, trials, 0.05) / trials
    misses = {name: 1 - share if name.startswith("covers") else share for name, share in shares.items()}
    assert {name: share for name, share in misses.items() if share > most_misses + 1e-9} == {}
    assert fmean(misses.values()) < 0.08
